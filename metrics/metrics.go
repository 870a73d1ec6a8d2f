// Package metrics is a Prometheus collector for timers, helpers and tasks.
//
// [Collector.Observe] counts the runs of this process. [Collector.Watch] adds
// what the whole store holds, such as the depth of its queues, which every
// process that watches it reports alike.
//
// Label sets are bounded. A rate limit's name never becomes a label, since
// there may be one per user. Of each other kind, the first 100 names get their
// own series (see [MaxNames]), and the rest share the name "(other)".
package metrics

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/timer/timer"
)

const defaultMaxNames = 100

// A Collector is a [prometheus.Collector] of the timer_* metrics. It is safe
// for concurrent use, and holds a goroutine only while it reads a store.
type Collector struct {
	maxNames int
	labels   *labels
	series   sync.Map // of *series, by subject

	runs, lost         *prometheus.CounterVec
	running            *prometheus.GaugeVec
	lateness, duration *prometheus.HistogramVec

	gauges  gauges
	watched atomic.Pointer[watch]
}

// An Option is a setting for [New].
type Option func(*Collector)

// MaxNames sets how many names of each kind get series of their own. The
// default is 100, and each costs about 45 series. With 0 or less, none does.
func MaxNames(n int) Option { return func(c *Collector) { c.maxNames = n } }

// New returns a Collector, for the caller to register.
func New(opts ...Option) *Collector {
	by := []string{"kind", "name"}
	seconds := []float64{0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60, 300, 900, 3600}
	c := &Collector{
		maxNames: defaultMaxNames,
		gauges:   newGauges(),
		runs: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "timer_runs_total", Help: "Attempts that have ended in this process, by outcome.",
		}, []string{"kind", "name", "outcome"}),
		lost: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "timer_leases_lost_total", Help: "Attempts in this process that lost their lease.",
		}, by),
		running: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "timer_runs_in_progress", Help: "Attempts that are going on in this process.",
		}, by),
		lateness: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "timer_run_lateness_seconds", Help: "How long after their due time attempts started.", Buckets: seconds,
		}, by),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "timer_run_duration_seconds", Help: "How long attempts took.", Buckets: seconds,
		}, by),
	}
	for _, opt := range opts {
		opt(c)
	}
	c.labels = newLabels(c.maxNames)
	return c
}

// Observe is a [timer.Observer]. Pass timer.Observe(c.Observe) to
// [timer.NewStore], and to the timers that have no store.
func (c *Collector) Observe(ctx context.Context, kind timer.Kind, late time.Duration) (context.Context, func(timer.Outcome, error)) {
	s := c.seriesOf(subject{kind, c.labels.valueOf(kind, timer.RunFrom(ctx).Name)})
	s.lateness.Observe(max(late, 0).Seconds())
	s.running.Inc()
	began := time.Now()
	return ctx, func(outcome timer.Outcome, _ error) {
		s.duration.Observe(time.Since(began).Seconds())
		s.running.Dec()
		if counter, ok := s.runs[outcome]; ok {
			counter.Inc()
		}
		if outcome == timer.OutcomeLost {
			s.lost.Inc()
		}
	}
}

// series are the metrics of one subject, looked up once.
type series struct {
	runs               map[timer.Outcome]prometheus.Counter
	lost               prometheus.Counter
	running            prometheus.Gauge
	lateness, duration prometheus.Observer
}

// seriesOf starts every outcome at zero, so that increase() sees the first failure.
func (c *Collector) seriesOf(about subject) *series {
	if s, ok := c.series.Load(about); ok {
		return s.(*series)
	}
	kind := string(about.kind)
	s := &series{
		runs:     map[timer.Outcome]prometheus.Counter{},
		lost:     c.lost.WithLabelValues(kind, about.name),
		running:  c.running.WithLabelValues(kind, about.name),
		lateness: c.lateness.WithLabelValues(kind, about.name),
		duration: c.duration.WithLabelValues(kind, about.name),
	}
	outcomes := []timer.Outcome{
		timer.OutcomeOK, timer.OutcomeError, timer.OutcomePanic, timer.OutcomeTimeout, timer.OutcomeCancelled, timer.OutcomeLost,
	}
	if about.kind == timer.KindQueue {
		outcomes = append(outcomes, timer.OutcomeSnoozed)
	}
	for _, outcome := range outcomes {
		s.runs[outcome] = c.runs.WithLabelValues(kind, about.name, string(outcome))
	}
	c.series.Store(about, s)
	return s
}

func (c *Collector) vectors() []prometheus.Collector {
	return []prometheus.Collector{c.runs, c.lost, c.running, c.lateness, c.duration}
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(ch chan<- *prometheus.Desc) {
	for _, v := range c.vectors() {
		v.Describe(ch)
	}
	c.gauges.describe(ch)
}

// Collect implements [prometheus.Collector]. It waits at most two seconds for
// a watched store. If that does not answer, timer_store_up is 0 and only the
// store's own gauges are missing.
func (c *Collector) Collect(ch chan<- prometheus.Metric) {
	for _, v := range c.vectors() {
		v.Collect(ch)
	}
	if w := c.watched.Load(); w != nil {
		w.collect(ch)
	}
}
