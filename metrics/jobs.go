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
	health, attention, running, requests, lag, success *prometheus.Desc
}

func newJobGauges() jobGauges {
	return jobGauges{
		health:    desc("timer_jobs", "Node-wide timers, schedules, windows and leaders, by health.", "health"),
		attention: desc("timer_job_needs_attention", "1 if a job is failing, late or unreadable.", "kind", "name"),
		running:   desc("timer_job_running", "1 if a process is running a job, or leads.", "kind", "name"),
		requests:  desc("timer_job_extra_runs_waiting", "Extra runs that were asked for and have not begun.", "kind", "name"),
		lag:       desc("timer_job_lag_seconds", "How long a job's next run has been due, or nobody has led; 0 while it is paused.", "kind", "name"),
		success:   desc("timer_job_last_success_timestamp_seconds", "When a job's last successful run ended.", "kind", "name"),
	}
}

func (g jobGauges) all() []*prometheus.Desc {
	return []*prometheus.Desc{g.health, g.attention, g.running, g.requests, g.lag, g.success}
}

// jobTotals are the figures of the jobs that share a label.
type jobTotals struct {
	attention, running, requests int
	readable                     bool // some are
	lag                          time.Duration
	success                      time.Time // the longest ago
}

func (t *jobTotals) add(j display.Job) {
	t.attention += oneIf(j.Health.NeedsAttention())
	t.readable = t.readable || j.Health != timer.HealthUnreadable
	t.running += oneIf(j.Running)
	t.requests += len(j.Requested)
	if !j.Paused {
		t.lag = max(t.lag, j.Lag)
	}
	// A leader succeeds only by shutting down, so the time of that says nothing of its health.
	if j.Kind != timer.KindLeader && !j.LastSuccess.IsZero() && (t.success.IsZero() || j.LastSuccess.Before(t.success)) {
		t.success = j.LastSuccess
	}
}

func (g jobGauges) read(ctx context.Context, s survey) (metrics []prometheus.Metric, whole bool) {
	const offerEvery = 1000 // jobs, which is what a listing reads at a time
	counts := map[timer.Health]int{}
	merged := map[subject]jobTotals{}
	read := 0
	for status, err := range s.store.Jobs(ctx) {
		if err != nil && status.Name == "" {
			return nil, false
		}
		j := display.Assess(status, err)
		counts[j.Health]++
		about := subject{timer.Kind(display.Text(string(j.Kind))), s.labels.valueOf(j.Kind, j.Name)}
		totals := merged[about]
		totals.add(j)
		merged[about] = totals
		read++
		if read%offerEvery == 0 {
			s.offer(g.metricsOf(counts, merged))
		}
	}
	return g.metricsOf(counts, merged), true
}

func (g jobGauges) metricsOf(counts map[timer.Health]int, merged map[subject]jobTotals) (metrics []prometheus.Metric) {
	for _, h := range []timer.Health{
		timer.HealthUnreadable, timer.HealthFailing, timer.HealthLate, timer.HealthPaused, timer.HealthRunning, timer.HealthOK, timer.HealthNew, timer.HealthEnded,
	} {
		metrics = append(metrics, gauge(g.health, counts[h], string(h)))
	}
	for about, t := range merged {
		kind := string(about.kind)
		metrics = append(metrics, gauge(g.attention, t.attention, kind, about.name))
		if t.readable {
			metrics = append(metrics,
				gauge(g.running, t.running, kind, about.name),
				gauge(g.requests, t.requests, kind, about.name),
				gauge(g.lag, t.lag.Seconds(), kind, about.name))
		}
		if !t.success.IsZero() {
			metrics = append(metrics, gauge(g.success, float64(t.success.UnixMilli())/1000, kind, about.name))
		}
	}
	return metrics
}
