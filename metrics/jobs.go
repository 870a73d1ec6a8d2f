package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/display"
)

// jobGauges describes the metrics that are read from a store's jobs.
type jobGauges struct {
	health, lag, success *prometheus.Desc
}

func newJobGauges() jobGauges {
	return jobGauges{
		health:  desc("timer_jobs", "Node-wide timers, schedules and windows, by health.", "health"),
		lag:     desc("timer_job_lag_seconds", "How long a job's next run has been due; 0 while it is paused.", "kind", "name"),
		success: desc("timer_job_last_success_timestamp_seconds", "When a job's last successful run ended.", "kind", "name"),
	}
}

func (g jobGauges) all() []*prometheus.Desc {
	return []*prometheus.Desc{g.health, g.lag, g.success}
}

func (g jobGauges) read(ctx context.Context, s survey) (metrics []prometheus.Metric, whole bool) {
	jobs, err := display.Jobs(ctx, s.store)
	if err != nil {
		return nil, false
	}
	counts, lags, successes := map[timer.Health]int{}, map[subject]time.Duration{}, map[subject]time.Time{}
	for _, j := range jobs {
		counts[j.Health]++
		if j.Health == timer.HealthUnreadable {
			continue
		}
		if j.Paused {
			j.Lag = 0
		}
		of := subject{timer.Kind(display.Text(string(j.Kind))), s.labels.of(j.Kind, j.Name)}
		lags[of] = max(lags[of], j.Lag)
		if oldest, ok := successes[of]; !j.LastSuccess.IsZero() && (!ok || j.LastSuccess.Before(oldest)) {
			successes[of] = j.LastSuccess
		}
	}
	for _, h := range []timer.Health{
		timer.HealthUnreadable, timer.HealthFailing, timer.HealthLate, timer.HealthPaused, timer.HealthRunning, timer.HealthOK, timer.HealthNew, timer.HealthEnded,
	} {
		metrics = append(metrics, gauge(g.health, counts[h], string(h)))
	}
	for of, lag := range lags {
		metrics = append(metrics, gauge(g.lag, lag.Seconds(), string(of.kind), of.name))
	}
	for of, at := range successes {
		metrics = append(metrics, gauge(g.success, float64(at.UnixMilli())/1000, string(of.kind), of.name))
	}
	return metrics, true
}
