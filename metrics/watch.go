package metrics

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/timer/timer"
)

const (
	// scrapeWait is well within the 10 seconds that Prometheus gives a scrape.
	scrapeWait = 2 * time.Second

	// readTimeout is how long a reading goes on, and keeps another from starting.
	readTimeout = 10 * time.Second
)

// Watch makes every scrape read the queues and jobs of store. A Collector
// watches one store, the latest; nil is none.
func (c *Collector) Watch(store *timer.Store) {
	if store == nil {
		c.watched.Store(nil)
		return
	}
	// The store's names do not take the places of those that run here.
	s := survey{store: store, labels: newLabels(c.maxNames)}
	parts := []*part{{name: "queues", read: c.gauges.queues.read}, {name: "jobs", read: c.gauges.jobs.read}}
	c.watched.Store(&watch{c.gauges, s, parts})
}

// A watch reads the parts of a store side by side, so that each can fail alone.
type watch struct {
	gauges gauges
	survey survey
	parts  []*part
}

func (w *watch) collect(ch chan<- prometheus.Metric) {
	readings := make([]*reading, len(w.parts))
	for i, p := range w.parts {
		readings[i] = p.start(w.survey)
	}
	for i, r := range readings {
		metrics, ok := r.wait()
		for _, m := range metrics {
			ch <- m
		}
		ch <- gauge(w.gauges.up, oneIf(ok), w.parts[i].name)
	}
	for _, m := range w.gauges.replicaWaits(w.survey.store) {
		ch <- m
	}
}

// A part has at most one reading under way, so that scrapes do not pile up on a
// server that is silent.
type part struct {
	name string
	read func(context.Context, survey) (metrics []prometheus.Metric, whole bool)

	mu      sync.Mutex
	current *reading
}

type reading struct {
	due      time.Time // scrapes wait no longer
	finished chan struct{}
	metrics  []prometheus.Metric
	whole    bool
	soFar    atomic.Pointer[[]prometheus.Metric] // for scrapes that cannot wait for the end
}

func (p *part) start(s survey) *reading {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current != nil {
		return p.current
	}
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	r := &reading{due: time.Now().Add(scrapeWait), finished: make(chan struct{})}
	p.current = r
	s.offer = func(metrics []prometheus.Metric) { r.soFar.Store(&metrics) }
	go func() {
		defer cancel()
		r.metrics, r.whole = p.read(ctx, s)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.current = nil
		close(r.finished)
	}()
	return r
}

func (r *reading) wait() (metrics []prometheus.Metric, whole bool) {
	patience, cancel := context.WithDeadline(context.Background(), r.due)
	defer cancel()
	select {
	case <-r.finished:
	case <-patience.Done():
	}
	select {
	case <-r.finished:
		return r.metrics, r.whole
	default:
	}
	if soFar := r.soFar.Load(); soFar != nil {
		return *soFar, false
	}
	return nil, false
}
