package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
)

// queueGauges describes the metrics that are read from a store's queues.
type queueGauges struct {
	health, attention, depth, due, stuck, oldest, paused *prometheus.Desc
	schedules, failing                                   *prometheus.Desc
	limits                                               limitGauges
}

func newQueueGauges() queueGauges {
	return queueGauges{
		health:    desc("timer_queues", "Queues, by health.", "health"),
		attention: desc("timer_queue_needs_attention", "1 if a queue is failing, late or unreadable.", "space", "name"),
		depth:     desc("timer_queue_depth", "Tasks in a queue, by state.", "space", "name", "state"),
		due:       desc("timer_queue_due", "Waiting tasks whose time has come.", "space", "name"),
		stuck:     desc("timer_queue_stuck", "Running tasks whose handler does not return.", "space", "name"),
		oldest:    desc("timer_queue_oldest_due_seconds", "How long the oldest due task has waited to start, leaving out paused lanes.", "space", "name"),
		paused:    desc("timer_queue_paused", "1 if the queue is paused.", "space", "name"),
		schedules: desc("timer_queue_schedules", "Repeating tasks in a queue.", "space", "name"),
		failing:   desc("timer_queue_schedules_failing", "Repeating tasks whose latest attempt failed, leaving out the paused.", "space", "name"),
		limits:    newLimitGauges(),
	}
}

func (g queueGauges) all() []*prometheus.Desc {
	return append(g.limits.all(), g.health, g.attention, g.depth, g.due, g.stuck, g.oldest, g.paused, g.schedules, g.failing)
}

// queueLabels are the values of the labels space and name.
type queueLabels struct{ space, name string }

// queueTotals are the figures of the queues that share their labels.
type queueTotals struct {
	queue.Counts
	attention int
	readable  bool // some are
	behind    time.Duration
}

func (t *queueTotals) add(q display.Queue) {
	t.attention += oneIf(q.Health().NeedsAttention())
	if q.Problem != "" {
		return
	}
	// A paused queue must not hide one that is behind, so they count as paused only if all are.
	t.Paused = q.Paused && (t.Paused || !t.readable)
	t.readable = true
	t.behind = max(t.behind, q.Behind)
	t.OldestDue = max(t.OldestDue, q.OldestDue)
	t.Waiting += q.Waiting
	t.Due += q.Due
	t.Running += q.Running
	t.Stuck += q.Stuck
	t.Dead += q.Dead
	t.Done += q.Done
	t.Repeating += q.Repeating
	t.Failing += q.Failing
}

func (g queueGauges) read(ctx context.Context, s survey) (metrics []prometheus.Metric, whole bool) {
	// A slow reading stops in time for the scrape to get what it has.
	ctx, cancel := context.WithTimeout(ctx, scrapeWait-scrapeWait/10)
	defer cancel()
	whole = true
	merged := map[queueLabels]queueTotals{}
	healths := map[timer.Health]int{}
	named := map[queueLabels]queue.Ref{}
	for q, err := range display.Queues(ctx, s.store, nil) {
		if err != nil && len(healths) == 0 {
			return nil, false
		}
		whole = whole && err == nil && q.Problem == ""
		if err != nil {
			break
		}
		healths[q.Health()]++
		// Each space has its own limit, so that names from HTTP clients cannot
		// crowd out those of programs.
		by := queueLabels{display.Text(string(q.Space)), s.labels.valueOf(timer.Kind(q.Space), q.Name)}
		totals := merged[by]
		totals.add(q)
		merged[by] = totals
		if by.name != otherLabel && q.Problem == "" {
			named[by] = q.Ref
		}
	}
	for _, h := range []timer.Health{
		timer.HealthUnreadable, timer.HealthPaused, timer.HealthFailing, timer.HealthLate, timer.HealthRunning, timer.HealthOK,
	} {
		metrics = append(metrics, gauge(g.health, healths[h], string(h)))
	}
	for by, totals := range merged {
		metrics = append(metrics, g.metricsOf(by, totals)...)
	}
	limits, allRead := g.limits.read(ctx, s.store, named)
	return append(metrics, limits...), whole && allRead
}

func (g queueGauges) metricsOf(by queueLabels, t queueTotals) []prometheus.Metric {
	attention := gauge(g.attention, t.attention, by.space, by.name)
	if !t.readable {
		return []prometheus.Metric{attention}
	}
	if !t.Paused {
		t.behind = t.OldestDue
	}
	return []prometheus.Metric{
		attention,
		gauge(g.depth, t.Waiting, by.space, by.name, string(queue.Waiting)),
		gauge(g.depth, t.Running, by.space, by.name, string(queue.Running)),
		gauge(g.depth, t.Dead, by.space, by.name, string(queue.Dead)),
		gauge(g.depth, t.Done, by.space, by.name, string(queue.Done)),
		gauge(g.due, t.Due, by.space, by.name),
		gauge(g.stuck, t.Stuck, by.space, by.name),
		gauge(g.oldest, t.behind.Seconds(), by.space, by.name),
		gauge(g.paused, oneIf(t.Paused), by.space, by.name),
		gauge(g.schedules, t.Repeating, by.space, by.name),
		gauge(g.failing, t.Failing, by.space, by.name),
	}
}
