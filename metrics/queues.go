package metrics

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
)

// queueGauges describes the metrics that are read from a store's queues.
type queueGauges struct {
	health, depth, due, parked, oldest, paused *prometheus.Desc
}

func newQueueGauges() queueGauges {
	return queueGauges{
		health: desc("timer_queues", "Queues, by health.", "health"),
		depth:  desc("timer_queue_depth", "Tasks in a queue, by state.", "space", "name", "state"),
		due:    desc("timer_queue_due", "Waiting tasks whose time has come.", "space", "name"),
		parked: desc("timer_queue_parked", "Waiting tasks that the server holds back, for a missing handler or a busy host.", "space", "name"),
		oldest: desc("timer_queue_oldest_due_seconds", "How long the oldest due task has waited to start, leaving out paused lanes.", "space", "name"),
		paused: desc("timer_queue_paused", "1 if the queue is paused.", "space", "name"),
	}
}

func (g queueGauges) all() []*prometheus.Desc {
	return []*prometheus.Desc{g.health, g.depth, g.due, g.parked, g.oldest, g.paused}
}

func (g queueGauges) read(ctx context.Context, s survey) (metrics []prometheus.Metric, whole bool) {
	// A slow reading stops in time for the scrape to get what it has.
	ctx, cancel := context.WithTimeout(ctx, scrapeWait-scrapeWait/10)
	defer cancel()
	merged, healths, whole := map[[2]string]queue.Stats{}, map[timer.Health]int{}, true
	for q, err := range display.Queues(ctx, s.store, nil) {
		if err != nil && len(healths) == 0 {
			return nil, false
		}
		if err == nil {
			healths[q.Health()]++
		}
		if err != nil || q.Problem != "" {
			whole = false
			continue
		}
		// Each space has its own limit, so that names from HTTP clients cannot
		// crowd out those of programs.
		key := [2]string{display.Text(string(q.Space)), s.labels.of(timer.Kind(q.Space), q.Name)}
		m := merged[key]
		merged[key] = queue.Stats{Parked: m.Parked + q.Parked, Behind: max(m.Behind, q.Behind), Counts: queue.Counts{
			Waiting: m.Waiting + q.Waiting, Due: m.Due + q.Due, Running: m.Running + q.Running, Dead: m.Dead + q.Dead,
			Paused: m.Paused || q.Paused,
		}}
	}
	for _, h := range []timer.Health{
		timer.HealthUnreadable, timer.HealthPaused, timer.HealthFailing, timer.HealthLate, timer.HealthRunning, timer.HealthOK,
	} {
		metrics = append(metrics, gauge(g.health, healths[h], string(h)))
	}
	for key, q := range merged {
		space, name := key[0], key[1]
		metrics = append(metrics,
			gauge(g.depth, q.Waiting, space, name, string(queue.Waiting)),
			gauge(g.depth, q.Running, space, name, string(queue.Running)),
			gauge(g.depth, q.Dead, space, name, string(queue.Dead)),
			gauge(g.due, q.Due, space, name),
			gauge(g.parked, q.Parked, space, name),
			gauge(g.oldest, q.Behind.Seconds(), space, name),
			gauge(g.paused, truth(q.Paused), space, name))
	}
	return metrics, whole
}
