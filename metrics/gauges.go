package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/script"
	"github.com/timer/timer/internal/store"
)

// gauges describes the metrics that are read from a store.
type gauges struct {
	up, waits *prometheus.Desc
	queues    queueGauges
	jobs      jobGauges
}

func newGauges() gauges {
	return gauges{
		up:     desc("timer_store_up", "1 if this scrape read that part of the store in full.", "part"),
		waits:  desc("timer_store_replica_wait", "Masters, by whether this process's changes of work wait for a replica.", "state"),
		queues: newQueueGauges(),
		jobs:   newJobGauges(),
	}
}

func desc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

func (g gauges) describe(ch chan<- *prometheus.Desc) {
	for _, d := range slices.Concat([]*prometheus.Desc{g.up, g.waits}, g.queues.all(), g.jobs.all()) {
		ch <- d
	}
}

func gauge[N int | float64](d *prometheus.Desc, value N, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(value), labels...)
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}

// A survey reads a store's gauges. Names that share a label are merged: counts
// add up, and of ages the greatest stands.
type survey struct {
	store  *timer.Store
	labels *labels
	offer  func([]prometheus.Metric) // takes what has been read so far
}

// replicaWaits counts the masters by whether this process waits for their replicas.
func (g gauges) replicaWaits(on *timer.Store) (metrics []prometheus.Metric) {
	counts := make(map[script.WaitState]int)
	for _, state := range (*store.Store)(on).Sender().WaitStates() {
		counts[state]++
	}
	for state, n := range counts {
		metrics = append(metrics, gauge(g.waits, n, string(state)))
	}
	return metrics
}
