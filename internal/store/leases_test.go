package store_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/memredis"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/tasks"
)

// holders are runs that keep their leases until they are released.
type holders struct {
	p        *process
	released chan struct{}
	started  atomic.Int32
	ended    chan error // nil, or why a run was cancelled
	count    int32
}

func (p *process) holders() *holders {
	return &holders{p: p, released: make(chan struct{}), ended: make(chan error, 2000)}
}

func (h *holders) hold(ctx context.Context) error {
	h.started.Add(1)
	select {
	case <-h.released:
	case <-ctx.Done():
	}
	h.ended <- context.Cause(ctx)
	return nil
}

// addTask starts a task in a queue of its own.
func (h *holders) addTask(name string) {
	h.count++
	q := h.p.queue(name)
	h.p.work(q, func(ctx context.Context, _ task) error { return h.hold(ctx) }, tasks.Concurrency(1))
}

// addOneOfEach starts a task, a timer and the three helpers.
func (h *holders) addOneOfEach(name string) {
	p, t := h.p, h.p.t
	require.NoError(t, p.queue(name).After(t.Context(), "id", 0, nil))
	h.addTask(name)
	h.count += 4
	_, err := timer.New(t.Context(), 0, h.hold, timer.NodeWide(p.Store, name))
	require.NoError(t, err)
	require.NoError(t, ignoring(p.Scheduled(name).DailyAt(t.Context(), "9:00", succeed)))
	require.NoError(t, p.Job(timer.KindSchedule, name).RunNow(t.Context()))
	var helpers sync.WaitGroup
	t.Cleanup(helpers.Wait)
	helpers.Go(func() { _, _ = p.RateLimit(name).OnceEvery(t.Context(), time.Hour, h.hold) })
	helpers.Go(func() { _, _ = p.Scheduled(name).DailyAt(t.Context(), "9:00", h.hold) })
	helpers.Go(func() {
		_, _ = p.SlidingWindow(name).Advance(t.Context(), time.Hour, func(ctx context.Context, _, _ time.Time) error { return h.hold(ctx) })
	})
}

func (h *holders) awaitAll() {
	testrig.Until(h.p.t, "every run to start", func() bool { return h.started.Load() >= h.count })
}

// release ends the runs, and returns how many had been cancelled.
func (h *holders) release() (cancelled int) {
	close(h.released)
	for range h.count {
		if <-h.ended != nil {
			cancelled++
		}
	}
	return cancelled
}

var outages = map[string]func(*redistest.Faults){"cut": (*redistest.Faults).Cut, "silent": (*redistest.Faults).Silence}

func TestTheDefaultLeaseOutlastsAnyOutageOfEightAndAHalfSeconds(t *testing.T) {
	eachClient(t, func(t *testing.T, kind clientKind) {
		rng := rand.New(rand.NewPCG(1, 11))
		for name, begin := range outages {
			// The worst is just before a renewal.
			for _, after := range []time.Duration{3700 * milli, 3744 * milli, time.Duration(rng.IntN(8000)) * milli} {
				inBubble(t, func(t *testing.T, server *memredis.Server) {
					p := connect(t, server.Options(), kind)
					h := p.holders()
					h.addOneOfEach("n")
					h.awaitAll()
					time.Sleep(after)
					begin(p.faults)
					time.Sleep(8500 * milli)
					p.faults.Heal()
					time.Sleep(time.Minute)
					assert.Zero(t, h.release(), "%s after %v", name, after)
				})
			}
		}
	})
}

func TestLeasesOutlastAnOutageOfARealServer(t *testing.T) {
	t.Parallel()
	for name, begin := range outages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := connect(t, at(redistest.Start(t)), byDefault())
			h := p.holders()
			h.addOneOfEach("n")
			h.awaitAll()
			begin(p.faults)
			time.Sleep(7600 * milli) // which takes two renewals, and leaves the machine time to stall
			p.faults.Heal()
			time.Sleep(7400 * milli) // the rest of the TTL
			assert.Zero(t, h.release())
		})
	}
}

func TestRunsEndATenthOfTheTTLBeforeTheirLeasesLapse(t *testing.T) {
	t.Parallel()
	for _, begin := range outages {
		inBubble(t, func(t *testing.T, server *memredis.Server) {
			p := connect(t, server.Options(), byDefault())
			h, began := p.holders(), time.Now()
			h.addOneOfEach("n")
			h.awaitAll()
			begin(p.faults)
			for range h.count {
				assert.Equal(t, timer.ErrLeaseLost, <-h.ended)
				assert.Equal(t, 13500*milli, time.Since(began))
			}
		})
	}
}

func TestRenewalsThatHangCostNoLease(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		client := r.Client()
		p := newProcess(t, client, timer.LeaseTTL(testrig.LeaseTTL))
		h := p.holders()
		for i := range 10 {
			h.addOneOfEach(strconv.Itoa(i))
		}
		h.awaitAll()
		var calls, returned atomic.Int32
		client.AddHook(hooks{pipeline: func([]redis.Cmder) {
			if calls.Add(1) <= 2 {
				time.Sleep(testrig.LeaseTTL)
				returned.Add(1)
			}
		}})
		testrig.Until(t, "two renewals to hang and return", func() bool { return returned.Load() == 2 })
		assert.Zero(t, h.release())
	})
}

func TestAThousandQueuesShareTheirRenewals(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		const queues = 1000
		client, faults := r.Faulty()
		p := newProcess(t, client)
		h := p.holders()
		for i := range queues {
			require.NoError(t, p.queue(strconv.Itoa(i)).After(t.Context(), "id", 0, nil))
		}
		faults.Delay(100 * milli)
		for i := range queues {
			h.addTask(strconv.Itoa(i))
		}
		h.awaitAll()

		var roundTrips, renewed atomic.Int32
		client.AddHook(hook(func(cmds []redis.Cmder) {
			roundTrips.Add(1)
			renewed.Add(int32(len(cmds)))
		}))
		testrig.Until(t, "four renewals of each", func() bool { return renewed.Load() >= 4*queues })
		if !r.Real {
			assert.LessOrEqual(t, roundTrips.Load(), int32(10))
		}
		faults.Delay(0)
		assert.Zero(t, h.release())
	})
}

func TestRenewalsWaitBehindNoOtherCall(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		client := r.Client()
		p := newProcess(t, client, timer.LeaseTTL(testrig.LeaseTTL))
		h := p.holders()
		h.addOneOfEach("n")
		h.awaitAll()
		var renewals atomic.Int32
		var callers sync.WaitGroup
		defer callers.Wait()
		hang := make(chan struct{})
		defer close(hang)
		client.AddHook(hooks{single: func([]redis.Cmder) { <-hang }, pipeline: func([]redis.Cmder) { renewals.Add(1) }})
		for range 5 {
			callers.Go(func() { p.together(t.Context(), allCalls(), func(string, error, time.Duration) {}) })
		}
		time.Sleep(testrig.LeaseTTL)
		testrig.Until(t, "a TTL's renewals", func() bool { return renewals.Load() > 5 })
		assert.Zero(t, h.release())
	})
}

// slowLog takes its time over each record.
type slowLog struct {
	slog.Handler
	each time.Duration
}

func (slowLog) Enabled(context.Context, slog.Level) bool { return true }

func (l slowLog) Handle(context.Context, slog.Record) error {
	time.Sleep(l.each)
	return nil
}

func TestSlowReportsKillNoTask(t *testing.T) {
	t.Parallel()
	for _, through := range []string{"OnError", "the logger"} {
		t.Run(through, func(t *testing.T) {
			t.Parallel()
			redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
				each := 100 * milli
				opts := []tasks.WorkOption{tasks.MaxLateness(30 * time.Minute), tasks.MaxAttempts(1), tasks.Concurrency(250)}
				if through == "OnError" {
					opts = append(opts, tasks.OnError(func(error) { time.Sleep(each) }))
				}
				if r.Real {
					each = 30 * milli // 200 of them still outlast the lease
				}
				p := newProcess(t, r.Client(), timer.LeaseTTL(testrig.LeaseTTL), timer.Logger(slog.New(slowLog{slog.DiscardHandler, each})))
				q := p.queue("q")
				for i := range 250 {
					due := time.Now()
					if i < 200 {
						due = due.Add(-time.Hour)
					}
					require.NoError(t, q.At(t.Context(), strconv.Itoa(i), due, nil))
				}
				var ran atomic.Int32
				stop := p.work(q, func(context.Context, task) error {
					ran.Add(1)
					return nil
				}, opts...)
				var stats tasks.Stats
				var err error
				testrig.Until(t, "the queue to empty", func() bool {
					stats, err = q.Stats(t.Context())
					return err == nil && stats.Waiting+stats.Running == 0
				})
				stop()
				assert.Equal(t, 200, stats.Dead)
				assert.EqualValues(t, 50, ran.Load())
			})
		})
	}
}

func TestAClaimedTaskKeepsItsLeaseWhileUsersCodeTakesItsTime(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		const ttl = testrig.LeaseTTL
		slowObserver := timer.Observe(func(ctx context.Context, _ timer.Kind, _ time.Duration) (context.Context, func(timer.Outcome, error)) {
			if timer.RunFrom(ctx).TaskID == "second" {
				time.Sleep(ttl + ttl/10)
			}
			return ctx, nil
		})
		p, rival := newProcess(t, r.Client(), timer.LeaseTTL(ttl), slowObserver), newProcess(t, r.Client())
		q := p.queue("q")
		require.NoError(t, q.At(t.Context(), "first", time.Now().Add(-time.Minute), nil))
		require.NoError(t, q.After(t.Context(), "second", 0, nil))

		// The second is claimed with the result of the first, before that is reported.
		reporting, ran := make(chan struct{}), make(chan error, 2)
		p.work(q, func(ctx context.Context, got task) error {
			if got.ID == "first" {
				return tasks.Permanent(errors.New("no"))
			}
			ran <- context.Cause(ctx)
			return nil
		}, tasks.Concurrency(1), tasks.OnError(func(error) {
			close(reporting)
			time.Sleep(ttl + ttl/10)
		}))
		<-reporting
		rival.work(rival.queue("q"), func(_ context.Context, got task) error {
			ran <- fmt.Errorf("a rival took %s over", got.ID)
			return nil
		})
		assert.NoError(t, <-ran)
	})
}

func TestALostLeaseStaysTheCauseWhenTheParentEndsLater(t *testing.T) {
	t.Parallel()
	redistest.Simulated(t, func(t *testing.T, r *redistest.Redis) {
		client, faults := r.Faulty()
		p := newProcess(t, client, timer.LeaseTTL(time.Second))
		parent, cancel := context.WithCancel(t.Context())
		defer cancel()
		ran, _ := p.RateLimit("n").OnceEvery(parent, time.Hour, func(ctx context.Context) error {
			// A younger lease is lost no earlier, and can be watched in its place.
			time.Sleep(10 * milli)
			_, _ = p.RateLimit("younger").OnceEvery(t.Context(), time.Hour, func(ctx context.Context) error {
				faults.Cut()
				<-ctx.Done()
				time.Sleep(10 * milli)
				return nil
			})
			cancel()
			assert.Equal(t, timer.ErrLeaseLost, context.Cause(ctx))
			return nil
		})
		assert.True(t, ran)
	})
}

func TestAGrantThatWasSlowToArriveIsProvenBeforeItsRun(t *testing.T) {
	t.Parallel()
	for _, taken := range []bool{false, true} {
		inBubble(t, func(t *testing.T, server *memredis.Server) {
			p := connect(t, server.Options(), clientKinds()["wrapped"], timer.LeaseTTL(time.Second))
			rival := newProcess(t, redis.NewClient(server.Options()))
			require.NoError(t, ignoring(p.RateLimit("warm").OnceEvery(t.Context(), time.Hour, succeed)))
			time.Sleep(time.Second)

			p.faults.Delay(1500 * milli)
			time.AfterFunc(1200*milli, func() {
				p.faults.Delay(0)
				if taken {
					assert.NoError(t, ignoring(rival.RateLimit("n").OnceEvery(t.Context(), time.Hour, succeed)))
				}
			})
			ran, err := p.RateLimit("n").OnceEvery(t.Context(), time.Hour, func(ctx context.Context) error {
				time.Sleep(time.Minute)
				return context.Cause(ctx)
			})
			assert.Equal(t, !taken, ran)
			assert.Equal(t, taken, errors.Is(err, timer.ErrLeaseLost), "%v", err)
		})
	}
}

func TestAResultIsRecordedForAsLongAsItsLeaseLasts(t *testing.T) {
	t.Parallel()
	for outage, recorded := range map[time.Duration]bool{12 * time.Second: true, 15 * time.Second: false} {
		inBubble(t, func(t *testing.T, server *memredis.Server) {
			p, began := connect(t, server.Options(), byDefault()), time.Now()
			_, err := p.RateLimit("n").OnceEvery(t.Context(), time.Hour, func(context.Context) error {
				p.faults.Cut()
				time.AfterFunc(outage, p.faults.Heal)
				return nil
			})
			assert.Equal(t, recorded, err == nil, "%v", err)
			assert.Less(t, time.Since(began), 15*time.Second)
		})
	}
}
