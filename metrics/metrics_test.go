package metrics_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/store"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/metrics"
	"github.com/timer/timer/tasks"
)

var errJob = errors.New("job failed")

func succeed(context.Context) error { return nil }

// distantTime returns a time of day that the test does not live to see.
func distantTime() string { return time.Now().UTC().Add(12 * time.Hour).Format("15:04") }

// watched returns a store that c observes and watches.
func watched(t *testing.T, c *metrics.Collector, client *redis.Client, opts ...timer.StoreOption) *timer.Store {
	t.Helper()
	s, err := timer.NewStore(client, append(opts, timer.Observe(c.Observe), timer.Logger(slog.New(slog.DiscardHandler)))...)
	require.NoError(t, err)
	t.Cleanup((*store.Store)(s).Backend().Stop)
	c.Watch(s)
	return s
}

func queueOn(t *testing.T, s *timer.Store, name string) *tasks.Queue[int] {
	t.Helper()
	q, err := tasks.New[int](s, name)
	require.NoError(t, err)
	return q
}

// scrape returns each sample under its name and its label values, which are in
// the order of the labels' names. A histogram gives its sum.
func scrape(t *testing.T, c *metrics.Collector) map[string]float64 {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	assert.NoError(t, registry.Register(c))
	families, err := registry.Gather()
	assert.NoError(t, err)
	samples := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			key := []string{family.GetName()}
			for _, label := range m.GetLabel() {
				key = append(key, label.GetValue())
			}
			samples[strings.Join(key, " ")] = m.GetCounter().GetValue() + m.GetGauge().GetValue() + m.GetHistogram().GetSampleSum()
		}
	}
	return samples
}

// wholeScrape returns the first scrape that has read all of the store. On a busy machine one may run out of time.
func wholeScrape(t *testing.T, c *metrics.Collector) (samples map[string]float64) {
	t.Helper()
	testrig.Until(t, "a whole scrape", func() bool {
		samples = scrape(t, c)
		return samples["timer_store_up queues"] == 1 && samples["timer_store_up jobs"] == 1
	})
	return samples
}

func TestATimersRunsAreCountedAndTimed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, calls := metrics.New(), 0
		_, err := timer.Every(t.Context(), 10*time.Second, func(ctx context.Context) error {
			switch calls++; calls {
			case 1:
				<-ctx.Done() // and so the second is 2 s late
				return ctx.Err()
			case 2:
				return errJob
			case 3:
				panic("boom")
			}
			return nil
		}, timer.Name("sync"), timer.Timeout(12*time.Second), timer.Observe(c.Observe), timer.OnError(func(error) {}))
		require.NoError(t, err)

		time.Sleep(11 * time.Second)
		assert.Subset(t, scrape(t, c), map[string]float64{"timer_runs_in_progress timer sync": 1, "timer_runs_total timer sync error": 0})
		time.Sleep(40 * time.Second)
		assert.Equal(t, map[string]float64{
			"timer_runs_total timer sync ok":        2,
			"timer_runs_total timer sync error":     1,
			"timer_runs_total timer sync panic":     1,
			"timer_runs_total timer sync timeout":   1,
			"timer_runs_total timer sync cancelled": 0,
			"timer_runs_total timer sync lost":      0,
			"timer_leases_lost_total timer sync":    0,
			"timer_runs_in_progress timer sync":     0,
			"timer_run_duration_seconds timer sync": 12,
			"timer_run_lateness_seconds timer sync": 2,
		}, scrape(t, c))
	})
}

func TestQueuesAndJobsAreReadFromTheStore(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		c := metrics.New()
		s := watched(t, c, r.Client())
		q := queueOn(t, s, "mail\xff")
		require.NoError(t, q.Put(t.Context(), tasks.Spec[int]{ID: "ok"}, tasks.Spec[int]{ID: "dead"}, tasks.Spec[int]{ID: "snoozed"}))
		ctx, stop := context.WithCancel(t.Context())
		var worker sync.WaitGroup
		worker.Go(func() {
			assert.NoError(t, q.Work(ctx, func(_ context.Context, task tasks.Task[int]) error {
				return map[string]error{"dead": tasks.Permanent(errJob), "snoozed": tasks.Snooze(time.Hour)}[task.ID]
			}))
		})
		testrig.Until(t, "the tasks to have run", func() bool {
			stats, err := q.Stats(ctx)
			return err == nil && stats == tasks.Stats{Waiting: 1, Dead: 1}
		})
		stop()
		worker.Wait()
		require.NoError(t, q.After(t.Context(), "overdue", -time.Hour, 0))
		require.NoError(t, q.Pause(t.Context()))
		_, err := s.SlidingWindow("export\xff").From(time.Now().Add(-10*time.Hour)).MaxWindows(1).
			Advance(t.Context(), time.Minute, func(context.Context, time.Time, time.Time) error { return nil })
		require.NoError(t, err)

		got := wholeScrape(t, c)
		for key, want := range map[string]float64{
			`timer_runs_total queue mail\xff ok`:       1,
			`timer_runs_total queue mail\xff error`:    1,
			`timer_runs_total queue mail\xff snoozed`:  1,
			`timer_runs_total window export\xff ok`:    1,
			`timer_queue_depth mail\xff tasks waiting`: 2,
			`timer_queue_depth mail\xff tasks dead`:    1,
			`timer_queue_due mail\xff tasks`:           1,
			`timer_queue_paused mail\xff tasks`:        1,
			`timer_jobs late`:                          1,
		} {
			assert.InDelta(t, want, got[key], 0, key)
		}
		assert.InDelta(t, 3600, got[`timer_queue_oldest_due_seconds mail\xff tasks`], 60)
		assert.InDelta(t, 10*3600, got[`timer_job_lag_seconds window export\xff`], 180)
		assert.InDelta(t, time.Now().Unix(), got[`timer_job_last_success_timestamp_seconds window export\xff`], 60)

		problems, err := testutil.CollectAndLint(c)
		require.NoError(t, err)
		assert.Empty(t, problems)
	})
}

func TestALostLeaseIsCounted(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		c, client := metrics.New(), r.Client()
		s := watched(t, c, client, timer.LeaseTTL(testrig.LeaseTTL))
		_, err := s.RateLimit("user:1").OnceEvery(t.Context(), time.Hour, func(ctx context.Context) error {
			assert.NoError(t, client.FlushAll(ctx).Err())
			<-ctx.Done()
			return context.Cause(ctx)
		})
		require.ErrorIs(t, err, timer.ErrLeaseLost)
		assert.Subset(t, scrape(t, c), map[string]float64{"timer_leases_lost_total ratelimit ": 1, "timer_runs_total ratelimit  lost": 1})
	})
}

func TestNamesPastTheCapShareASeries(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		c := metrics.New(metrics.MaxNames(2))
		s := watched(t, c, r.Client())
		for i := range 20 {
			_, err := s.RateLimit(fmt.Sprint("user:", i)).OnceEvery(t.Context(), time.Hour, succeed)
			require.NoError(t, err)
			_, err = s.Scheduled(fmt.Sprint("job", i)).DailyAt(t.Context(), distantTime(), succeed)
			require.NoError(t, err)
			require.NoError(t, queueOn(t, s, fmt.Sprint("queue", i)).After(t.Context(), "id", time.Hour, 0))
		}
		got := wholeScrape(t, c)
		assert.Subset(t, got, map[string]float64{
			"timer_runs_total ratelimit  ok":          20,
			"timer_queue_depth queue0 tasks waiting":  1,
			"timer_queue_depth (other) tasks waiting": 18,
			"timer_job_lag_seconds schedule (other)":  0,
		})
		assert.NotContains(t, fmt.Sprint(got), "user:")

		require.NoError(t, queueOn(t, s, "earlier by name").After(t.Context(), "id", time.Hour, 0))
		later := wholeScrape(t, c)
		for key := range got {
			assert.Contains(t, later, key, "a name keeps its series")
		}
		assert.Len(t, later, len(got))
	})
}

func TestAnyNamesGiveBoundedSeriesAndLoseNoRun(t *testing.T) {
	t.Parallel()
	const goroutines, each, limit = 8, 500, 30
	pieces := []string{"", "a", `\xff`, "\xff", "\x00", "\n", `"`, "(other)", strings.Repeat("é", 400)}
	c := metrics.New(metrics.MaxNames(limit))
	var wg sync.WaitGroup
	for g := range uint64(goroutines) {
		wg.Go(func() {
			rng := rand.New(rand.NewPCG(7, g))
			for range each {
				name := pieces[rng.IntN(len(pieces))] + pieces[rng.IntN(len(pieces))] + pieces[rng.IntN(len(pieces))]
				_, end := c.Observe(run.New(t.Context(), run.Info{Name: name}), timer.KindTimer, -time.Second)
				end(timer.OutcomeOK, nil)
			}
		})
	}
	wg.Wait()
	names, runs := 0, 0
	for key, value := range scrape(t, c) {
		if strings.HasPrefix(key, "timer_runs_total") && strings.HasSuffix(key, " ok") {
			names, runs = names+1, runs+int(value)
		}
	}
	assert.Equal(t, goroutines*each, runs)
	assert.LessOrEqual(t, names, limit+2) // with no name, and the others
}

func TestAScrapeOutlivesASilentRedis(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		c := metrics.New()
		client, faults := r.Faulty(func(o *redis.Options) { o.ReadTimeout, o.ContextTimeoutEnabled = -1, false })
		s := watched(t, c, client)
		require.NoError(t, queueOn(t, s, "mail").After(t.Context(), "id", 0, 0))
		_, err := s.RateLimit("n").OnceEvery(t.Context(), time.Hour, succeed)
		require.NoError(t, err)

		silentScrapes := func() {
			var scrapes sync.WaitGroup
			for range 10 {
				scrapes.Go(func() {
					got := scrape(t, c)
					assert.Subset(t, got, map[string]float64{"timer_store_up queues": 0, "timer_store_up jobs": 0, "timer_runs_total ratelimit  ok": 1})
					assert.NotContains(t, got, "timer_queue_due mail tasks")
				})
			}
			scrapes.Wait()
		}
		if r.Real {
			faults.Silence()
			silentScrapes()
		} else {
			// A reading keeps its connection until that times out, so their number depends on the time.
			synctest.Wait() // for the store's question about eviction, which would keep one too
			faults.Silence()
			for range 20 {
				silentScrapes()
			}
			assert.LessOrEqual(t, client.PoolStats().TotalConns, uint32(3), "readings do not pile up")
		}

		faults.Cut()
		faults.Heal()
		assert.Subset(t, wholeScrape(t, c), map[string]float64{"timer_queue_due mail tasks": 1})
		c.Watch(nil)
		assert.NotContains(t, scrape(t, c), "timer_store_up jobs")
	})
}

func TestADamagedQueueHidesNoOther(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		c, client := metrics.New(), r.Client()
		s := watched(t, c, client)
		for _, name := range []string{"broken", "mail"} {
			require.NoError(t, queueOn(t, s, name).After(t.Context(), "id", 0, 0))
		}
		require.NoError(t, client.Set(t.Context(), client.Keys(t.Context(), "*waiting:broken").Val()[0], "junk", 0).Err())
		var got map[string]float64
		testrig.Until(t, "a scrape with the jobs and the sound queue", func() bool {
			got = scrape(t, c)
			return got["timer_store_up jobs"] == 1 && got["timer_queue_due mail tasks"] == 1
		})
		assert.Subset(t, got, map[string]float64{"timer_store_up queues": 0})
	})
}

func BenchmarkObserve(b *testing.B) {
	c, ctx := metrics.New(), run.New(b.Context(), run.Info{Name: "sync"})
	for b.Loop() {
		_, end := c.Observe(ctx, timer.KindTimer, time.Millisecond)
		end(timer.OutcomeOK, nil)
	}
}
