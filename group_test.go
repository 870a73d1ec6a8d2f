package timer_test

import (
	"context"
	"errors"
	"reflect"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/testrig"
)

func inGroup(t *testing.T, test func(t *testing.T, tr *trace, g *timer.Group), opts ...timer.GroupOption) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		g := timer.NewGroup(opts...)
		test(t, newTrace(t, timer.InGroup(g)), g)
	})
}

func TestBlockedCallbacksDelayNoOther(t *testing.T) {
	inGroup(t, func(t *testing.T, tr *trace, _ *timer.Group) {
		for range 100 {
			tr.once(10*milli, lasting(time.Hour))
			tr.once(10*milli, exitGoroutine)
		}
		tr.until(10 * milli)
		assert.Equal(t, slices.Repeat(millis(10), 200), tr.started())
	})
}

func TestMaxConcurrentQueuesRunsInOrder(t *testing.T) {
	inGroup(t, func(t *testing.T, tr *trace, _ *timer.Group) {
		for _, d := range millis(50, 40, 30, 20, 10) {
			tr.once(d, lasting(100*milli))
		}
		tr.once(5*milli, exitGoroutine)
		tr.once(45*milli, succeed).Cancel()
		tr.until(time.Second)
		assert.Equal(t, millis(5, 10, 20, 110, 120, 210), tr.started())
		assert.Equal(t, millis(5, 10, 20, 30, 40, 50), tr.planned())
	}, timer.MaxConcurrent(2))
}

func TestMaxConcurrentCountsNoCancelCallbackOrRetryPause(t *testing.T) {
	inGroup(t, func(t *testing.T, tr *trace, _ *timer.Group) {
		other := tr.once(0, fail, timer.Retry(2, time.Hour))
		<-tr.once(10*milli, func(context.Context) error {
			other.Cancel()
			<-other.Done()
			return nil
		}).Done()
		assert.Equal(t, millis(0, 10), tr.started())
		assert.Equal(t, []timer.Reason{timer.ReasonUser}, tr.ends())
	}, timer.MaxConcurrent(1))
}

func TestShutdownLetsRunsFinish(t *testing.T) {
	inGroup(t, func(t *testing.T, tr *trace, g *timer.Group) {
		timers := []*timer.Timer{tr.every(time.Hour, succeed), tr.every(10*milli, lasting(200*milli))}
		tr.until(10 * milli)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.NoError(t, g.Shutdown(ctx))
		assert.Equal(t, 210*milli, time.Since(tr.began))
		assert.True(t, isDone(timers[0]) && isDone(timers[1]))
		assert.Equal(t, []timer.Reason{timer.ReasonShutdown, timer.ReasonShutdown}, tr.ends())
		assert.Len(t, tr.started(), 1)

		cancel()
		require.NoError(t, g.Shutdown(ctx), "nothing is left to wait for")
		_, err := timer.New(t.Context(), 0, succeed, timer.InGroup(g))
		assert.ErrorIs(t, err, timer.ErrGroupShutDown)
	})
}

func TestShutdownCancelsRunsAtItsDeadline(t *testing.T) {
	inGroup(t, func(t *testing.T, tr *trace, g *timer.Group) {
		polite := tr.once(0, lasting(time.Hour), timer.Grace(time.Hour))
		stuck := tr.once(0, func(context.Context) error {
			time.Sleep(time.Minute)
			return nil
		})
		synctest.Wait()
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, errors.New("out of time"))
		defer cancel()
		assert.Equal(t, context.DeadlineExceeded, g.Shutdown(ctx))
		assert.Equal(t, time.Second, time.Since(tr.began))
		synctest.Wait()
		assert.True(t, isDone(polite))
		assert.False(t, isDone(stuck))
		require.NoError(t, g.Shutdown(t.Context()))
		assert.True(t, isDone(stuck))
		assert.Len(t, tr.reported(), 1)
		assert.Equal(t, 1, tr.reportsOf("stuck"))
	})
}

func TestEachContextEndsOnlyItsOwnTimers(t *testing.T) {
	inGroup(t, func(t *testing.T, tr *trace, g *timer.Group) {
		type key struct{}
		first, cancel := context.WithCancel(tr.ctx)
		for name, ctx := range map[string]context.Context{
			"a": first, "b": context.WithValue(first, key{}, 1), "c": tr.ctx, "d": context.Background(),
		} {
			tr.must(timer.New(ctx, time.Hour, succeed, timer.InGroup(g), timer.Name(name)))
		}
		cancel()
		synctest.Wait()
		due := tr.began.Add(time.Hour)
		assert.Equal(t, []timer.Member{{Name: "c", Next: due}, {Name: "d", Next: due}}, g.Timers())
	})
}

func TestTimersListsCountsAndDurations(t *testing.T) {
	inGroup(t, func(t *testing.T, tr *trace, g *timer.Group) {
		assert.Empty(t, g.Timers())
		tr.every(100*milli, inTurn(lasting(30*milli), fail, lasting(10*milli)), timer.Name("sweep"))
		tr.once(0, lasting(time.Hour), timer.Name("import"))
		tr.once(0, succeed, timer.Name("over"))
		tr.every(time.Second, succeed, timer.Name("poll")).Pause()
		tr.until(350 * milli)
		assert.Equal(t, []timer.Member{
			{Name: "import", Running: true},
			{Name: "poll", Paused: true},
			{Name: "sweep", Next: tr.began.Add(400 * milli), Runs: 3, Failures: 1, LastDuration: 10 * milli, TotalDuration: 40 * milli},
		}, g.Timers())
	})
}

func TestCancelledTimersLeaveNothingBehind(t *testing.T) {
	goroutines, g := runtime.NumGoroutine(), timer.NewGroup()
	var left []weak.Pointer[timer.Timer]
	for i := range 10_000 {
		opts := []timer.Option{timer.Jitter(time.Minute), timer.OnCancel(func(timer.Reason) {}), timer.InGroup(g)}
		tm, err := timer.Every(t.Context(), time.Hour, succeed, opts[:1+i%3]...)
		require.NoError(t, err)
		if left = append(left, weak.Make(tm)); i%6 != 2 {
			tm.Cancel()
		}
	}
	require.NoError(t, g.Shutdown(t.Context()))
	require.NoError(t, g.Shutdown(t.Context()))
	testrig.Until(t, "the timers to be collected", func() bool {
		runtime.GC()
		left = slices.DeleteFunc(left, func(p weak.Pointer[timer.Timer]) bool { return p.Value() == nil })
		return len(left) == 0 && runtime.NumGoroutine() <= goroutines
	})
	runtime.KeepAlive(g)
}

func TestTimerInAGroupIsOneSmallAllocation(t *testing.T) {
	assert.LessOrEqual(t, reflect.TypeFor[timer.Timer]().Size(), uintptr(224))
	g := timer.NewGroup()
	start := func() *timer.Timer {
		tm, _ := timer.Every(t.Context(), time.Hour, succeed, timer.InGroup(g))
		return tm
	}
	start()
	assert.InDelta(t, 1, testing.AllocsPerRun(1000, func() { start().Cancel() }), 0)
}

func TestShutdownFromCallbacksWaitsOnlyForTheOthers(t *testing.T) {
	inGroup(t, func(t *testing.T, tr *trace, g *timer.Group) {
		tr.once(0, lasting(time.Second))
		for range 2 {
			tr.once(0, func(ctx context.Context) error {
				time.Sleep(milli)
				derived, cancel := context.WithTimeout(ctx, time.Hour)
				defer cancel()
				assert.NoError(t, g.Shutdown(derived))
				assert.Equal(t, time.Second, time.Since(tr.began))
				return lasting(time.Second)(ctx)
			})
		}
		tr.until(2 * milli)
		require.NoError(t, g.Shutdown(t.Context()))
		assert.Equal(t, 2*time.Second, time.Since(tr.began), "from outside, it waits for them too")
		assert.Empty(t, tr.reported())
	})
}
