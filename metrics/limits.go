package metrics

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/store"
)

// limitGauges describes the metrics of a queue's lanes and limits. A lane's name is
// never a label, since there may be one per user.
type limitGauges struct {
	lanes, held, running, starts *prometheus.Desc
}

func newLimitGauges() limitGauges {
	return limitGauges{
		lanes:   desc("timer_queue_lanes", "Lanes of a queue.", "space", "name"),
		held:    desc("timer_queue_held", "1 if a snooze or a limit keeps the whole queue from starting tasks.", "space", "name", "reason"),
		running: desc("timer_queue_running_limit", "How many tasks may run at once, in the queue or in each lane.", "space", "name", "scope"),
		starts:  desc("timer_queue_start_rate_limit", "How many tasks may start a second on average, in the queue or in each lane.", "space", "name", "scope"),
	}
}

func (g limitGauges) all() []*prometheus.Desc {
	return []*prometheus.Desc{g.lanes, g.held, g.running, g.starts}
}

// read inspects some queues, a few at a time.
func (g limitGauges) read(ctx context.Context, on *timer.Store, queues map[queueLabels]queue.Ref) (metrics []prometheus.Metric, whole bool) {
	const atOnce = 16
	for some := range slices.Chunk(slices.Collect(maps.Keys(queues)), atOnce) {
		var (
			wg    sync.WaitGroup
			found [atOnce]queue.Inspection
			errs  [atOnce]error
		)
		for i, by := range some {
			wg.Go(func() { found[i], errs[i] = queue.Open((*store.Store)(on), queues[by]).Inspect(ctx) })
		}
		wg.Wait()
		for i, by := range some {
			if errs[i] != nil {
				return metrics, false
			}
			metrics = append(metrics, g.metricsOf(by, found[i])...)
		}
	}
	return metrics, true
}

func (g limitGauges) metricsOf(by queueLabels, found queue.Inspection) []prometheus.Metric {
	metrics := []prometheus.Metric{gauge(g.lanes, found.Lanes, by.space, by.name)}
	for _, reason := range []queue.HoldReason{queue.HeldBySnooze, queue.HeldByRunning, queue.HeldByStarts} {
		metrics = append(metrics, gauge(g.held, oneIf(found.Queue.Reason == reason), by.space, by.name, string(reason)))
	}
	for scope, limit := range map[string]queue.Limit{"queue": found.Queue.Limit, "lane": found.PerLane} {
		if limit.Running > 0 {
			metrics = append(metrics, gauge(g.running, limit.Running, by.space, by.name, scope))
		}
		if limit.Starts > 0 && limit.Per > 0 {
			metrics = append(metrics, gauge(g.starts, float64(limit.Starts)/limit.Per.Seconds(), by.space, by.name, scope))
		}
	}
	return metrics
}
