package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
)

// gauges describes the metrics that are read from a store.
type gauges struct {
	up, depth, due, parked, oldest, paused, health, lag, success *prometheus.Desc
}

func newGauges() gauges {
	desc := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, labels, nil)
	}
	return gauges{
		up:      desc("timer_store_up", "1 if this scrape read that part of the store in full.", "part"),
		depth:   desc("timer_queue_depth", "Tasks in a queue, by state.", "space", "name", "state"),
		due:     desc("timer_queue_due", "Waiting tasks whose time has come.", "space", "name"),
		parked:  desc("timer_queue_parked", "Waiting tasks that the server holds back, for a missing handler or a busy host.", "space", "name"),
		oldest:  desc("timer_queue_oldest_due_seconds", "How long the oldest due task has waited for a worker.", "space", "name"),
		paused:  desc("timer_queue_paused", "1 if the queue is paused.", "space", "name"),
		health:  desc("timer_jobs", "Node-wide timers, schedules and windows, by health.", "health"),
		lag:     desc("timer_job_lag_seconds", "How long a job's next run has been due; 0 while it is paused.", "kind", "name"),
		success: desc("timer_job_last_success_timestamp_seconds", "When a job's last successful run ended.", "kind", "name"),
	}
}

func (g gauges) describe(ch chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{g.up, g.depth, g.due, g.parked, g.oldest, g.paused, g.health, g.lag, g.success} {
		ch <- d
	}
}

func gauge[N int | float64](d *prometheus.Desc, value N, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(value), labels...)
}

func truth(b bool) int {
	if b {
		return 1
	}
	return 0
}

// A survey reads a store's gauges. Names that share a label are merged: counts
// add up, and of ages the greatest stands.
type survey struct {
	gauges
	store  *timer.Store
	labels *labels
}

func (s survey) queues(ctx context.Context) (metrics []prometheus.Metric, whole bool) {
	merged, whole := map[[2]string]queue.Stats{}, true
	for q, err := range display.Queues(ctx, s.store) {
		if err != nil {
			return nil, false
		}
		if q.Problem != "" {
			whole = false
			continue
		}
		// Each space has its own limit, so that names from HTTP clients cannot
		// crowd out those of programs.
		key := [2]string{display.Text(string(q.Space)), s.labels.of(timer.Kind(q.Space), q.Name)}
		m := merged[key]
		merged[key] = queue.Stats{
			Waiting: m.Waiting + q.Waiting, Due: m.Due + q.Due, Running: m.Running + q.Running, Dead: m.Dead + q.Dead,
			Parked: m.Parked + q.Parked, OldestDue: max(m.OldestDue, q.OldestDue), Paused: m.Paused || q.Paused,
		}
	}
	for key, q := range merged {
		space, name := key[0], key[1]
		metrics = append(metrics,
			gauge(s.depth, q.Waiting, space, name, string(queue.Waiting)),
			gauge(s.depth, q.Running, space, name, string(queue.Running)),
			gauge(s.depth, q.Dead, space, name, string(queue.Dead)),
			gauge(s.due, q.Due, space, name),
			gauge(s.parked, q.Parked, space, name),
			gauge(s.oldest, q.OldestDue.Seconds(), space, name),
			gauge(s.paused, truth(q.Paused), space, name))
	}
	return metrics, whole
}

func (s survey) jobs(ctx context.Context) (metrics []prometheus.Metric, whole bool) {
	jobs, err := display.Jobs(ctx, s.store)
	if err != nil {
		return nil, false
	}
	counts, lags, successes := map[display.Health]int{}, map[subject]time.Duration{}, map[subject]time.Time{}
	for _, j := range jobs {
		if counts[j.Health]++; j.Health == display.Unreadable {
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
	for _, h := range []display.Health{
		display.Unreadable, display.Failing, display.Late, display.Paused, display.Running, display.OK, display.New, display.Ended,
	} {
		metrics = append(metrics, gauge(s.health, counts[h], string(h)))
	}
	for of, lag := range lags {
		metrics = append(metrics, gauge(s.lag, lag.Seconds(), string(of.kind), of.name))
	}
	for of, at := range successes {
		metrics = append(metrics, gauge(s.success, float64(at.UnixMilli())/1000, string(of.kind), of.name))
	}
	return metrics, true
}
