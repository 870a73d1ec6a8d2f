package timer_test

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
)

func TestRecurringTimerRunsUntilCancelled(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		tm := tr.once(100*milli, succeed, timer.Recurring())
		tr.until(590 * milli)
		assert.False(t, isDone(tm))
		assert.True(t, tm.Cancel())
		assert.False(t, tm.Cancel())
		tr.until(time.Second)
		assert.Equal(t, millis(100, 200, 300, 400, 500), tr.started())
		assert.Equal(t, []timer.Reason{timer.ReasonUser}, tr.ends())
		assert.True(t, isDone(tm))
	})
}

func TestOneShotEndsByItself(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		tm := tr.once(100*milli, succeed)
		tr.once(0, succeed)
		tr.until(550 * milli)
		assert.True(t, isDone(tm))
		assert.False(t, tm.Cancel())
		assert.False(t, tm.Reset(0))
		tm.Pause()
		tm.Resume()
		tm.RunNow()
		tr.stop()
		tr.until(time.Second)
		assert.Equal(t, millis(0, 100), tr.started())
		assert.Empty(t, tr.ends())
		assert.Zero(t, tm.Next())
	})
}

func TestRunDescribesItsSlot(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		type key struct{}
		tr.ctx = context.WithValue(tr.ctx, key{}, "value")
		var contexts []context.Context
		tr.every(time.Second, func(ctx context.Context) error {
			tr.locked(func() { contexts = append(contexts, ctx) })
			assert.NoError(t, ctx.Err())
			return nil
		}, timer.Name("sweep"), timer.Jitter(500*milli))
		tr.until(2500 * milli)
		first, second := tr.began.Add(time.Second), tr.began.Add(2*time.Second)
		assert.Equal(t, []timer.Run{
			{Name: "sweep", Planned: first, Attempt: 1},
			{Name: "sweep", Planned: second, Previous: first, Attempt: 1},
		}, tr.seen())
		for _, ctx := range snapshot(tr, &contexts) {
			assert.Equal(t, "value", ctx.Value(key{}))
			assert.ErrorIs(t, ctx.Err(), context.Canceled, "a run's context ends with it")
		}
	})
}

func TestFixedRateDoesNotDrift(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		const interval = 7*milli + 13
		tr.every(interval, lasting(3*milli))
		tr.until(1000 * interval)
		require.Len(t, tr.started(), 1000)
		for i, at := range tr.started() {
			require.Equal(t, time.Duration(i+1)*interval, at)
		}
	})
}

func TestAfterAStallOnlyTheLatestSlotRuns(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		tr.every(5*time.Second, inTurn(lasting(time.Hour+2*time.Second)))
		tr.until(time.Hour + 15*time.Second)
		assert.Equal(t, millis(5000, 3_607_000, 3_610_000, 3_615_000), tr.started())
		assert.Equal(t, millis(5000, 3_605_000, 3_610_000, 3_615_000), tr.planned())
		assert.Empty(t, tr.reported())
	})
}

func TestBlockedRunPilesUpNoGoroutines(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		tr.every(10*milli, lasting(2*time.Second))
		tr.until(20 * milli)
		before := runtime.NumGoroutine()
		tr.until(2 * time.Second)
		assert.LessOrEqual(t, runtime.NumGoroutine(), before+2)
		assert.Len(t, tr.started(), 1)
	})
}

func TestCancelInterruptsTheRunAndThenCallsBack(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		tm := tr.once(0, func(ctx context.Context) error {
			<-ctx.Done()
			time.Sleep(50 * milli)
			return fmt.Errorf("query: %w", ctx.Err())
		}, timer.Grace(time.Hour), timer.Retry(3, 0))
		tr.until(10 * milli)
		assert.True(t, tm.Cancel())
		tr.until(59 * milli)
		assert.Empty(t, tr.ends())
		assert.False(t, isDone(tm))
		tr.until(60 * milli)
		assert.Equal(t, []timer.Reason{timer.ReasonUser}, tr.ends())
		assert.True(t, isDone(tm))
		assert.Len(t, tr.started(), 1)
		assert.Empty(t, tr.reported())
	})
}

func TestCancelCallbackIsNotOnTheCallersGoroutine(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		release := make(chan struct{})
		tm := tr.once(time.Hour, succeed, timer.OnCancel(func(timer.Reason) { <-release }))
		tm.Cancel()
		synctest.Wait()
		assert.False(t, isDone(tm), "Done waits for the cancel callback")
		close(release)
		<-tm.Done()
	})
}

func TestEndOfContextShutsTheTimerDown(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		paused := tr.every(time.Hour, succeed)
		paused.Pause()
		timers := []*timer.Timer{paused, tr.every(time.Hour, succeed), tr.once(0, lasting(time.Hour)), tr.once(0, succeed, timer.Reusable())}
		tr.until(milli)
		tr.stop()
		assert.False(t, timers[1].Cancel(), "the context came first")
		timers = append(timers, tr.once(0, succeed))
		synctest.Wait()
		for _, tm := range timers {
			assert.True(t, isDone(tm))
		}
		assert.Equal(t, slices.Repeat([]timer.Reason{timer.ReasonShutdown}, 5), tr.ends())
		assert.Len(t, tr.started(), 2)
		assert.Empty(t, tr.reported())
	})
}

func TestErrStopEndsTheTimer(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		tm := tr.every(100*milli, inTurn(succeed, func(context.Context) error {
			return fmt.Errorf("all sent: %w", timer.ErrStop)
		}), timer.Retry(3, milli))
		tr.until(time.Second)
		assert.Equal(t, millis(100, 200), tr.started())
		assert.Equal(t, []timer.Reason{timer.ReasonUser}, tr.ends())
		assert.Empty(t, tr.reported())
		assert.True(t, isDone(tm))
	})
}

func TestMethodsWorkInsideCallbacks(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		var self atomic.Pointer[timer.Timer]
		useAll := func() {
			tm := self.Load()
			tm.Pause()
			tm.Resume()
			tm.Reset(time.Hour)
			tm.Next()
			tm.RunNow()
			tm.Done()
			tm.Cancel()
		}
		other := tr.every(time.Hour, succeed)
		self.Store(tr.every(10*milli, func(context.Context) error {
			other.Cancel()
			<-other.Done()
			<-tr.once(5*milli, succeed).Done()
			useAll()
			return errJob
		}, timer.OnError(func(error) { useAll() }), timer.OnCancel(func(timer.Reason) { useAll() })))
		<-self.Load().Done()
		assert.Equal(t, millis(10, 15), tr.started())
	})
}

func TestResetMovesTheNextRun(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		tm := tr.every(100*milli, succeed, timer.Jitter(50*milli))
		assert.True(t, tm.Reset(250*milli))
		assert.Equal(t, tr.began.Add(250*milli), tm.Next())
		tr.until(460 * milli)
		assert.True(t, tm.Reset(10*milli))
		tr.until(600 * milli)
		assert.True(t, tm.Reset(-time.Hour))
		tr.until(700 * milli)
		assert.Equal(t, millis(250, 350, 450, 470, 570, 600, 700), tr.started())
		assert.Equal(t, tr.started(), tr.planned())
	})
}

func TestResetDuringARunPlansTheNext(t *testing.T) {
	for name, opts := range map[string][]timer.Option{"one-shot": nil, "fixed delay": {timer.Recurring(), timer.FixedDelay()}} {
		t.Run(name, func(t *testing.T) {
			aloneAndGrouped(t, func(t *testing.T, tr *trace) {
				tm := tr.once(100*milli, lasting(50*milli), opts...)
				tr.until(120 * milli)
				assert.True(t, tm.Reset(60*milli))
				tr.until(300 * milli)
				assert.Equal(t, millis(100, 180), tr.started())
			})
		})
	}
}

func TestResetAllocatesNothing(t *testing.T) {
	for _, opts := range [][]timer.Option{nil, {timer.InGroup(timer.NewGroup())}} {
		tm, err := timer.New(t.Context(), time.Hour, succeed, opts...)
		require.NoError(t, err)
		assert.Zero(t, testing.AllocsPerRun(1000, func() {
			tm.Reset(time.Minute)
			tm.Reset(time.Hour)
		}))
	}
}

func TestPauseSkipsSlots(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		tm := tr.every(100*milli, succeed, timer.CatchUpAll())
		tm.Resume()
		tr.until(150 * milli)
		tm.Pause()
		tm.Pause()
		assert.Zero(t, tm.Next())
		tr.until(450 * milli)
		tm.Resume()
		assert.Equal(t, tr.began.Add(500*milli), tm.Next())
		tr.until(600 * milli)
		assert.Equal(t, millis(100, 500, 600), tr.started())
	})
}

func TestPausedOneShotRunsOnResume(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		tm := tr.once(100*milli, succeed)
		tm.Pause()
		tr.until(50 * milli)
		tm.Resume()
		tm.Pause()
		assert.True(t, tm.Reset(150*milli))
		tr.until(300 * milli)
		tm.Resume()
		<-tm.Done()
		assert.Equal(t, millis(300), tr.started())
		assert.Equal(t, millis(200), tr.planned())
	})
}

func TestRunNowAddsARunAndSpendsNoSlot(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		tm := tr.every(100*milli, lasting(10*milli))
		tr.until(105 * milli)
		tm.RunNow()
		tr.until(107 * milli)
		tm.RunNow()
		tr.until(250 * milli)
		tm.Pause()
		tm.RunNow()
		tr.until(time.Second)
		assert.Equal(t, millis(100, 110, 200, 250), tr.started())
		assert.Equal(t, millis(100, 105, 200, 250), tr.planned())
		assert.Equal(t, tr.began.Add(100*milli), tr.seen()[2].Previous)
	})
}

func TestRunNowLeavesAOneShotItsSlot(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		tm := tr.once(100*milli, lasting(10*milli))
		tm.RunNow()
		tr.until(105 * milli)
		tm.RunNow()
		<-tm.Done()
		assert.Equal(t, millis(0, 100, 110), tr.started())
	})
}

func TestEndlessRunNowStarvesNoSlot(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		var self atomic.Pointer[timer.Timer]
		self.Store(tr.every(100*milli, func(ctx context.Context) error {
			self.Load().RunNow()
			return lasting(30 * milli)(ctx)
		}))
		tr.until(390 * milli)
		assert.Subset(t, tr.planned(), millis(100, 200, 300))
	})
}

func TestHugeDurationsDoNotWrapAround(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		const huge = time.Duration(math.MaxInt64)
		tr.until(time.Second)
		idle := []*timer.Timer{tr.once(huge, succeed), tr.every(huge, succeed, timer.Jitter(huge)), tr.once(time.Hour, succeed)}
		idle[2].Reset(huge)
		idle = append(idle,
			tr.every(huge, succeed, timer.Immediate(), timer.MaxLateness(huge), timer.Timeout(huge), timer.Grace(huge)),
			tr.every(huge, fail, timer.Immediate(), timer.FixedDelay(), timer.Retry(math.MaxInt, huge)),
			tr.at(listedSlots{time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}, succeed))
		tr.until(2 * time.Hour)
		assert.Equal(t, millis(1000, 1000), tr.started())
		for _, tm := range idle {
			assert.Greater(t, tm.Next().Year(), 2200)
		}
		assert.Equal(t, 9999, idle[5].Next().Year())
	})
}

func TestDroppedHandleKeepsRunning(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		tr.every(100*milli, succeed)
		runtime.GC()
		tr.until(200 * milli)
		assert.Len(t, tr.started(), 2)
	})
}

// A session is an owner that holds its timer.
type session struct {
	name  string
	timer *timer.Timer
}

func (tr *trace) attach(opts ...timer.Option) *session {
	s := &session{name: "owner"}
	s.timer = tr.must(timer.Attach(tr.ctx, s, 100*milli, func(s *session, ctx context.Context) error {
		assert.Equal(tr.t, "owner", s.name)
		return tr.noting(succeed)(ctx)
	}, slices.Concat(tr.opts, opts)...))
	return s
}

func TestAttachedTimerEndsWithItsOwner(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		s := tr.attach(timer.Recurring())
		runtime.GC()
		tr.until(250 * milli)
		tm := s.timer
		runtime.GC()
		tr.until(300 * milli)
		assert.Equal(t, millis(100, 200), tr.started())
		assert.Equal(t, []timer.Reason{timer.ReasonCollected}, tr.ends())
		assert.True(t, isDone(tm))
	})
}

func TestPausedOrIdleAttachedTimerEndsToo(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		paused, idle := tr.attach(timer.Recurring()), tr.attach(timer.Reusable())
		paused.timer.Pause()
		tr.until(150 * milli)
		runtime.KeepAlive(paused)
		runtime.KeepAlive(idle)
		runtime.GC()
		tr.until(200 * milli)
		assert.Len(t, tr.ends(), 1)
		tr.until(2 * time.Minute)
		assert.Equal(t, []timer.Reason{timer.ReasonCollected, timer.ReasonCollected}, tr.ends())
	})
}

func TestReasonString(t *testing.T) {
	assert.Equal(t, "user shutdown collected Reason(0)",
		fmt.Sprint(timer.ReasonUser, timer.ReasonShutdown, timer.ReasonCollected, timer.Reason(0)))
}

func TestNoRunIsEarlyByTheRealClock(t *testing.T) {
	var wg sync.WaitGroup
	for _, opts := range [][]timer.Option{nil, {timer.InGroup(timer.NewGroup())}} {
		for i := range 500 {
			d, began := time.Duration(i)*37*time.Microsecond, time.Now()
			wg.Add(1)
			_, err := timer.New(t.Context(), d, func(context.Context) error {
				defer wg.Done()
				assert.GreaterOrEqual(t, time.Since(began), d)
				return nil
			}, opts...)
			require.NoError(t, err)
		}
	}
	wg.Wait()
}

func TestAttachRefusesAnOwnerOfZeroSize(t *testing.T) {
	t.Parallel()
	_, err := timer.Attach(t.Context(), new(struct{}), time.Second, func(*struct{}, context.Context) error { return nil })
	require.ErrorIs(t, err, timer.ErrInvalid)
	assert.ErrorContains(t, err, "zero size")
}
