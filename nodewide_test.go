package timer_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
)

// These tests run on miniredis and on a real server, so they wait for conditions
// and judge by slots. Those of nodewide_clock_test.go judge by the clock.

func eachNode(t *testing.T, test func(t *testing.T, tr *trace, r *redistest.Redis)) {
	t.Helper()
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) { test(t, newTrace(t), r) })
}

// process returns the option for the timer "job" in one more process.
func process(t *testing.T, client redis.UniversalClient, opts ...timer.StoreOption) timer.Option {
	t.Helper()
	return timer.NodeWide(storeOn(t, client, opts...), "job")
}

func (tr *trace) awaitRuns(n int) []timer.Run {
	tr.t.Helper()
	testrig.Until(tr.t, "runs", func() bool { return len(tr.seen()) >= n })
	return tr.seen()[:n]
}

func (tr *trace) awaitReport(text string) {
	tr.t.Helper()
	testrig.Until(tr.t, "a report of "+text, func() bool { return tr.reportsOf(text) > 0 })
}

func awaitDone(t *testing.T, timers ...*timer.Timer) {
	t.Helper()
	for _, tm := range timers {
		testrig.Until(t, "the timer to end", func() bool { return isDone(tm) })
	}
}

func awaitNext(t *testing.T, tm *timer.Timer) (next time.Time) {
	t.Helper()
	testrig.Until(t, "the next slot", func() bool { next = tm.Next(); return !next.IsZero() })
	return next
}

// assertEachSlotOnce checks that runs are for one slot after the other.
func assertEachSlotOnce(t *testing.T, runs []timer.Run, interval time.Duration) {
	t.Helper()
	for i, r := range runs {
		assert.Equal(t, 1, r.Attempt)
		assert.Equal(t, "job", r.Name)
		if i > 0 {
			assert.Equal(t, interval, r.Planned.Sub(runs[i-1].Planned), "run %d", i)
			assert.Equal(t, runs[i-1].Planned, r.Previous)
			assert.Greater(t, r.Token, runs[i-1].Token)
		}
	}
}

// untilCancelled is a callback that fails with the cause of its context's end.
func untilCancelled(ctx context.Context) error {
	<-ctx.Done()
	return context.Cause(ctx)
}

func TestNodeWideRunsEachSlotInOneProcess(t *testing.T) {
	eachNode(t, func(t *testing.T, tr *trace, r *redistest.Redis) {
		g := timer.NewGroup()
		for i := range 10 {
			opts := []timer.Option{process(t, r.Client()), timer.Immediate(), timer.CatchUpAll(), timer.InGroup(g)}
			tr.every(50*milli, succeed, opts[:3+i%2]...)
		}
		runs := tr.awaitRuns(8)
		assert.Zero(t, runs[0].Previous)
		assertEachSlotOnce(t, runs, 50*milli)
		for i, started := range tr.started()[:8] {
			assert.GreaterOrEqual(t, started, runs[i].Planned.Sub(tr.began), "early")
		}
	})
}

func TestNodeWideLosesNoSlotToALostReply(t *testing.T) {
	eachNode(t, func(t *testing.T, tr *trace, r *redistest.Redis) {
		var faults []*redistest.Faults
		for seed := range uint64(3) {
			client, f := r.Faulty()
			f.DropEvery(rand.New(rand.NewPCG(seed, 0)), 0.2)
			faults = append(faults, f)
			tr.every(20*milli, succeed, process(t, client), timer.CatchUpAll(), timer.AtMostOnce())
		}
		assertEachSlotOnce(t, tr.awaitRuns(40), 20*milli)
		assert.Positive(t, faults[0].Dropped()+faults[1].Dropped()+faults[2].Dropped())
	})
}

func TestNodeWideSlotsSurviveRestarts(t *testing.T) {
	eachNode(t, func(t *testing.T, tr *trace, r *redistest.Redis) {
		stop := func(context.Context) error { return timer.ErrStop }
		for range 4 {
			awaitDone(t, tr.every(50*milli, stop, process(t, r.Client()), timer.Immediate(), timer.CatchUpAll()))
			require.NoError(t, r.Client().ScriptFlush(t.Context()).Err())
		}
		assertEachSlotOnce(t, tr.awaitRuns(4), 50*milli)
		assert.Equal(t, slices.Repeat([]timer.Reason{timer.ReasonUser}, 4), tr.ends())
	})
}

func TestNodeWideRunsNeverOverlap(t *testing.T) {
	eachNode(t, func(t *testing.T, tr *trace, r *redistest.Redis) {
		const long = testrig.LeaseTTL * 3 / 2
		var inside atomic.Int32
		work := inTurn(lasting(long))
		for range 2 {
			tr.every(100*milli, func(ctx context.Context) error {
				assert.EqualValues(t, 1, inside.Add(1))
				defer inside.Add(-1)
				return work(ctx)
			}, process(t, r.Client(), timer.LeaseTTL(testrig.LeaseTTL)))
		}
		runs := tr.awaitRuns(2)
		assert.GreaterOrEqual(t, runs[1].Planned.Sub(runs[0].Planned), long, "only the latest slot")
		tr.awaitReport("outlasted the next slot")
	})
}

func TestNodeWideErrorSpendsTheSlot(t *testing.T) {
	eachNode(t, func(t *testing.T, tr *trace, r *redistest.Redis) {
		work := inTurn(fail, exitGoroutine, func(context.Context) error { return panicThreeDeep(1) })
		for range 2 {
			tr.every(50*milli, work, process(t, r.Client()), timer.CatchUpAll())
		}
		assertEachSlotOnce(t, tr.awaitRuns(4), 50*milli)
		testrig.Until(t, "the report", func() bool { return slices.Contains(tr.reported(), errJob) })
	})
}

func TestNodeWideRetriesUnderALeaseEach(t *testing.T) {
	eachNode(t, func(t *testing.T, tr *trace, r *redistest.Redis) {
		work := inTurn(fail, lasting(time.Hour))
		opts := []timer.Option{timer.Retry(5, 20*milli), timer.Timeout(30 * milli)}
		awaitDone(t,
			tr.once(0, work, append(opts, process(t, r.Client()))...),
			tr.once(0, work, append(opts, process(t, r.Client()))...))
		assert.Equal(t, []int{1, 2, 3}, tr.attempts())
		assert.IsIncreasing(t, []int64{tr.seen()[0].Token, tr.seen()[1].Token, tr.seen()[2].Token})
		assert.ElementsMatch(t, []error{errJob, context.DeadlineExceeded}, tr.reported())
	})
}

// briefLease is for a process that has no rival until its run has begun, and is then to lose it.
const briefLease = 400 * milli

// cutOff returns a process whose run cuts it off from Redis, as a crash would.
func cutOff(t *testing.T, r *redistest.Redis, ttl time.Duration) (timer.Option, timer.Func) {
	t.Helper()
	client, faults := r.Faulty()
	return process(t, client, timer.LeaseTTL(ttl)), func(ctx context.Context) error {
		faults.Cut()
		err := untilCancelled(ctx)
		assert.ErrorIs(t, err, timer.ErrLeaseLost)
		return err
	}
}

func TestNodeWideTakesOverUpToAttemptThree(t *testing.T) {
	eachNode(t, func(t *testing.T, tr *trace, r *redistest.Redis) {
		for i := range 4 {
			if r.Real {
				tr.awaitRuns(i)
			}
			node, crash := cutOff(t, r, briefLease)
			tr.every(time.Hour, crash, node, timer.Immediate())
		}
		tr.awaitReport("all 3 attempts were interrupted")
		runs := tr.seen()
		require.Equal(t, []int{1, 2, 3}, tr.attempts())
		assert.Equal(t, runs[0].Planned, runs[2].Planned)
		assert.IsIncreasing(t, []int64{runs[0].Token, runs[1].Token, runs[2].Token})
		assert.Equal(t, 1, tr.reportsOf("gave up"))
	})
}

func TestNodeWideTakeoverOfAnOldSlot(t *testing.T) {
	t.Parallel()
	tests := map[string]struct {
		opts  []timer.Option
		again bool
		why   string
	}{
		"gives way to a later one": {why: "a later slot has come"},
		"happens with CatchUpAll":  {opts: []timer.Option{timer.CatchUpAll()}, again: true},
		"is off with AtMostOnce":   {opts: []timer.Option{timer.CatchUpAll(), timer.AtMostOnce()}, why: "at most once"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			eachNode(t, func(t *testing.T, tr *trace, r *redistest.Redis) {
				node, crash := cutOff(t, r, briefLease)
				tr.every(100*milli, crash, append([]timer.Option{node}, test.opts...)...)
				tr.awaitRuns(1)
				tr.every(100*milli, succeed, append([]timer.Option{process(t, r.Client())}, test.opts...)...)
				runs := tr.awaitRuns(2)
				assert.Equal(t, test.again, runs[1].Planned.Equal(runs[0].Planned))
				assert.Equal(t, test.again, runs[1].Attempt == 2)
				if test.why != "" {
					tr.awaitReport(test.why)
				}
			})
		})
	}
}

func TestNodeWideHandsOverAnInterruptedRun(t *testing.T) {
	eachNode(t, func(t *testing.T, tr *trace, r *redistest.Redis) {
		start := func(fn timer.Func, opts ...timer.Option) *timer.Timer {
			return tr.every(time.Hour, fn, append(opts, process(t, r.Client(), timer.LeaseTTL(time.Hour)), timer.Immediate())...)
		}
		holder := start(untilCancelled)
		tr.awaitRuns(1)
		for i := range 4 {
			heir := start(untilCancelled)
			if i == 1 {
				heir.Cancel()
				heir = start(untilCancelled, timer.Retry(2, time.Minute))
			}
			awaitNext(t, heir)
			holder.Cancel()
			tr.awaitRuns(i + 2)
			holder = heir
		}
		assert.Equal(t, []int{1, 1, 1, 1, 1}, tr.attempts())
		assert.Len(t, slices.Compact(tr.planned()), 1)
		assert.Empty(t, tr.reported())
	})
}

func TestNodeWideKeepsARunThatSucceedsInItsGrace(t *testing.T) {
	eachNode(t, func(t *testing.T, tr *trace, r *redistest.Redis) {
		awaitDone(t, tr.once(0, func(ctx context.Context) error {
			tr.stop()
			return lasting(50 * milli)(ctx)
		}, process(t, r.Client()), timer.Grace(time.Minute)))
		next := newTrace(t)
		awaitDone(t, next.once(0, succeed, process(t, r.Client())))
		assert.Empty(t, next.seen())
	})
}

func TestAtMostOnceHandsNothingOver(t *testing.T) {
	eachNode(t, func(t *testing.T, tr *trace, r *redistest.Redis) {
		first := tr.once(0, untilCancelled, process(t, r.Client()), timer.AtMostOnce())
		tr.awaitRuns(1)
		second := tr.once(0, succeed, process(t, r.Client()), timer.AtMostOnce())
		first.Cancel()
		awaitDone(t, first, second)
		assert.Len(t, tr.seen(), 1)
	})
}

func TestNodeWideOneShotRunsOnceEver(t *testing.T) {
	eachNode(t, func(t *testing.T, tr *trace, r *redistest.Redis) {
		start := func() *timer.Timer { return tr.once(50*milli, lasting(50*milli), process(t, r.Client())) }
		awaitDone(t, start(), start(), start())
		awaitDone(t, start())
		assert.Len(t, tr.seen(), 1)
		assert.Empty(t, tr.ends())
		client := r.Client()
		assert.Negative(t, client.PTTL(t.Context(), keyOf(t, client, "timer:job")).Val(), "it never expires")
	})
}

func TestNodeWidePauseAndCancelAreLocal(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		other, often := newTrace(t), timer.SubInterval(20*milli)
		schedule := notBefore{sinceStart{s.began.Add(time.Hour).Truncate(milli), 50 * milli}}
		paused := other.at(schedule, succeed, s.node(), timer.CatchUpAll(), often)
		paused.Pause()
		other.at(schedule, succeed, s.node(), often).Cancel()
		active := s.at(schedule, succeed, s.node(), timer.CatchUpAll(), often)
		assert.False(t, active.Reset(0))
		awaitNext(t, active)
		s.clock.set(time.Hour)
		assertEachSlotOnce(t, s.awaitRuns(3), 50*milli)
		assert.Empty(t, other.seen())
		assert.Zero(t, paused.Next())

		active.Cancel()
		awaitDone(t, active)
		paused.Resume()
		other.awaitRuns(2)
	})
}

// notBefore is a grid that has no slots before its start.
type notBefore struct{ sinceStart }

func (s notBefore) Next(after time.Time) time.Time {
	if after.Before(s.start) {
		return s.start
	}
	return s.sinceStart.Next(after)
}

func TestNodeWideRunNowRunsOnceAnywhere(t *testing.T) {
	eachNode(t, func(t *testing.T, tr *trace, r *redistest.Redis) {
		release := make(chan struct{})
		work := inTurn(func(context.Context) error { <-release; return nil })
		a := tr.every(time.Hour, work, process(t, r.Client()))
		a.RunNow() // during its first claim
		tr.awaitRuns(1)
		b := tr.every(time.Hour, work, process(t, r.Client()))
		slot := awaitNext(t, b)
		a.Pause()
		a.RunNow() // during the run
		a.RunNow()
		close(release)
		tr.awaitRuns(2)
		b.Pause()
		b.RunNow()
		tr.awaitRuns(3)
		b.Resume()
		assert.Equal(t, slot, awaitNext(t, b))
		assert.Len(t, tr.seen(), 3)
		assert.Zero(t, tr.seen()[2].Previous)
	})
}

func TestNodeWideOutlivesAnOutage(t *testing.T) {
	eachNode(t, func(t *testing.T, tr *trace, r *redistest.Redis) {
		client, faults := r.Faulty()
		faults.Cut()
		tm := tr.every(time.Hour, succeed, process(t, client), timer.Immediate())
		tm.RunNow()
		tr.awaitReport(`timer "job"`)
		assert.Empty(t, tr.seen())
		assert.Zero(t, tm.Next())
		faults.Heal()
		tr.awaitRuns(2)
	})
}

func TestNodeWideEndsWhenItsClientIsClosed(t *testing.T) {
	eachNode(t, func(t *testing.T, tr *trace, r *redistest.Redis) {
		client := r.Client()
		s := storeOn(t, client, timer.LeaseTTL(testrig.LeaseTTL))
		idle := tr.every(time.Hour, succeed, timer.NodeWide(s, "idle"), timer.SubInterval(time.Hour))
		running := tr.once(0, untilCancelled, timer.NodeWide(s, "running"))
		awaitNext(t, idle)
		tr.awaitRuns(1)
		require.NoError(t, client.Close())
		awaitDone(t, idle, running, tr.once(0, succeed, timer.NodeWide(s, "late")))
		assert.Equal(t, slices.Repeat([]timer.Reason{timer.ReasonShutdown}, 3), tr.ends())
	})
}

func TestNodeWideReportsADeletedRecordOnce(t *testing.T) {
	t.Parallel()
	tests := map[string]timer.Func{
		"the run is cancelled":      untilCancelled,
		"the run gives ctx.Err":     lasting(time.Hour),
		"the run swallows the loss": func(ctx context.Context) error { <-ctx.Done(); return nil },
		"the run does not notice":   succeed,
		"a retry is waiting":        fail,
	}
	for name, rest := range tests {
		t.Run(name, func(t *testing.T) {
			eachNode(t, func(t *testing.T, tr *trace, r *redistest.Redis) {
				admin := r.Client()
				tr.every(50*milli, inTurn(func(ctx context.Context) error {
					assert.NoError(t, admin.FlushAll(ctx).Err())
					return rest(ctx)
				}), process(t, r.Client(), timer.LeaseTTL(testrig.LeaseTTL)), timer.FixedDelay(), timer.Retry(2, time.Hour))
				runs := tr.awaitRuns(3)
				assert.IsIncreasing(t, []int64{runs[0].Token, runs[1].Token, runs[2].Token})
				errs := slices.DeleteFunc(tr.reported(), func(err error) bool { return err == errJob }) //nolint:errorlint // It is passed as it is.
				require.Len(t, errs, 1)
				assert.ErrorIs(t, errs[0], timer.ErrLeaseLost)
			})
		})
	}
}

func TestNodeWideRecordExpiresWhenNobodyLooks(t *testing.T) {
	eachNode(t, func(t *testing.T, tr *trace, r *redistest.Redis) {
		client := r.Client()
		awaitNext(t, tr.every(24*time.Hour, succeed, process(t, client)))
		ttl := client.PTTL(t.Context(), keyOf(t, client, "timer:job")).Val()
		assert.InDelta(t, 37*24*time.Hour, ttl, float64(time.Minute))
	})
}

func TestNodeWideJitterDerivesFromTheName(t *testing.T) {
	eachNode(t, func(t *testing.T, tr *trace, r *redistest.Redis) {
		slot := time.Now().Add(time.Hour).Truncate(time.Second)
		jitterOf := func(prefix, name string) time.Duration {
			node := timer.NodeWide(storeOn(t, r.Client(), timer.Prefix(prefix)), name)
			return awaitNext(t, tr.at(listedSlots{slot}, succeed, node, timer.Jitter(time.Minute))).Sub(slot)
		}
		jitter := jitterOf("a", "job")
		assert.True(t, jitter > 0 && jitter < time.Minute)
		assert.Equal(t, jitter, jitterOf("b", "job"))
		assert.NotEqual(t, jitter, jitterOf("a", "other"))
	})
}

func TestNodeWideTakesAnIntervalOfCenturies(t *testing.T) {
	eachNode(t, func(t *testing.T, tr *trace, r *redistest.Redis) {
		s := storeOn(t, r.Client())
		for _, years := range []int{100, 146, 200, 292} {
			tr.every(time.Duration(years)*365*24*time.Hour, succeed, timer.NodeWide(s, strconv.Itoa(years)), timer.Immediate())
		}
		tr.awaitRuns(4)
		time.Sleep(300 * milli)
		assert.Len(t, tr.seen(), 4)
		assert.Empty(t, tr.reported())
		assert.Equal(t, 4, countJobs(t, s))
	})
}
