package timer_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
)

// hang returns a callback that ignores its context until it is released, or the test ends.
func hang(t *testing.T) (fn timer.Func, release func()) {
	released, release := context.WithCancel(t.Context())
	return func(context.Context) error { <-released.Done(); return nil }, release
}

func TestAnInProcessCallbackIsReportedAsStuck(t *testing.T) {
	tests := map[string]struct {
		opts []timer.Option
		end  func(*trace, *timer.Timer)
		want time.Duration
	}{
		"after its Timeout":   {[]timer.Option{timer.Timeout(2 * time.Second)}, func(*trace, *timer.Timer) {}, 17 * time.Second},
		"after Cancel":        {nil, func(_ *trace, tm *timer.Timer) { tm.Cancel() }, 16 * time.Second},
		"after its context":   {nil, func(tr *trace, _ *timer.Timer) { tr.stop() }, 16 * time.Second},
		"after its grace too": {[]timer.Option{timer.Grace(time.Minute)}, func(tr *trace, _ *timer.Timer) { tr.stop() }, 76 * time.Second},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			aloneAndGrouped(t, func(t *testing.T, tr *trace) {
				fn, _ := hang(t)
				tm := tr.once(0, fn, test.opts...)
				tr.until(time.Second)
				test.end(tr, tm)
				tr.until(test.want - milli)
				assert.Empty(t, tr.reported())
				tr.until(test.want)
				assert.Equal(t, 1, tr.reportsOf("stuck"))
				tr.until(time.Hour)
				assert.Len(t, tr.reported(), 1)
			})
		})
	}
}

func TestAStuckRunKeepsItsLeaseUntilItIsInterrupted(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		fn, release := hang(t)
		opts := []timer.Option{timer.Timeout(10 * milli), timer.Retry(3, milli), timer.CatchUpAll(), timer.Immediate()}
		s.every(time.Second, inTurn(fn), append(opts, s.node(timer.LeaseTTL(testrig.LeaseTTL)))...)
		s.awaitRuns(1)
		s.every(time.Second, succeed, append(opts, s.node())...)
		s.awaitReport("stuck")
		s.awaitHealth(timer.HealthFailing)
		status := statusOf(t, s.job)
		assert.Contains(t, status.LastError, "stuck")
		assert.True(t, status.Running)
		assert.Len(t, s.seen(), 1)

		require.NoError(t, s.job.Interrupt(t.Context()))
		assert.Equal(t, status.Holder, s.history()[len(s.history())-1].Host)
		runs := s.awaitRuns(2)
		assert.Equal(t, []any{1, time.Second}, []any{runs[1].Attempt, runs[1].Planned.Sub(runs[0].Planned)}, "its slot has failed")
		assert.Greater(t, runs[1].Token, runs[0].Token)
		s.awaitHealth(timer.HealthOK)

		release()
		s.awaitReport("interrupted by an operator")
		reports := s.reported()
		if s.redis.Real { // where a slot can come during any run
			reports = slices.DeleteFunc(reports, func(err error) bool { return strings.Contains(err.Error(), "outlasted the next slot") })
		}
		assert.Len(t, reports, 2)
	})
}

func TestAnInterruptedLeaseLapsesNoSoonerThanItWould(t *testing.T) {
	inFleet(t, func(t *testing.T, f fleet) {
		fn, release := hang(t)
		defer release()
		f.every(time.Second, fn, f.node(), timer.Immediate())
		f.until(milli)
		f.every(time.Second, succeed, f.node())
		f.until(2 * time.Second)
		require.NoError(t, f.server.Store().Job(timer.KindTimer, "job").Interrupt(t.Context()))
		f.until(15 * time.Second)
		assert.Equal(t, inUnits(time.Second, 0, 15), f.started())
	})
}

func TestInterruptCancelsARunAtOnceAndFailsItsSlot(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		ctx := t.Context()
		require.ErrorIs(t, s.job.Interrupt(ctx), timer.ErrNoJob)
		causes := make(chan error, 1)
		s.every(time.Hour, inTurn(func(ctx context.Context) error {
			causes <- untilCancelled(ctx)
			return ctx.Err()
		}), s.node(timer.LeaseTTL(time.Hour)), timer.Immediate(), timer.Retry(3, milli))
		s.awaitRuns(1)
		require.NoError(t, errors.Join(s.job.Interrupt(ctx), s.job.Interrupt(ctx)))

		history := s.awaitHistory(1)
		require.ErrorIs(t, <-causes, timer.ErrInterrupted)
		require.Len(t, history, 1)
		assert.Equal(t, timer.OutcomeError, history[0].Outcome)
		assert.Equal(t, timer.HealthFailing, s.health())
		s.awaitReport("interrupted")
		assert.ErrorIs(t, s.reported()[0], timer.ErrInterrupted)

		require.NoError(t, s.job.Interrupt(ctx), "there is no run")
		require.NoError(t, s.job.RunNow(ctx))
		s.awaitHealth(timer.HealthOK)
		assert.Equal(t, []int{1, 1}, s.attempts())
		assert.Len(t, s.reported(), 1)
	})
}

func TestInterruptEndsABackOff(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		tm := s.once(0, fail, s.node(), timer.Retry(3, time.Hour))
		s.awaitHistory(1)
		require.NoError(t, s.job.Interrupt(t.Context()))
		awaitDone(t, tm)
		assert.Len(t, s.seen(), 1)
		assert.Equal(t, timer.HealthFailing, s.health())
	})
}

func TestAStuckHelperIsReportedAndCanBeInterrupted(t *testing.T) {
	eachHelper(t, func(t *testing.T, r *redistest.Redis, kind timer.Kind, call helperCall) {
		s := newSite(t, r)
		holder, heir := s.store(timer.LeaseTTL(testrig.LeaseTTL)), s.store()
		s.job = heir.Job(kind, "job")
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		ran, err := call(ctx, holder, "job", func(context.Context) error {
			cancel()
			testrig.Until(t, "the report", func() bool { return s.log.Count("stuck") == 1 })
			if kind != timer.KindRateLimit {
				s.awaitHealth(timer.HealthFailing)
			}
			assert.True(t, statusOf(t, s.job).Running)
			require.NoError(t, s.job.Interrupt(t.Context()))
			testrig.Until(t, "another to run", func() bool {
				ran, err := call(t.Context(), heir, "job", succeed)
				require.NoError(t, err)
				return ran
			})
			return nil
		})
		assert.True(t, ran)
		require.ErrorIs(t, err, timer.ErrInterrupted)
	})
}

func TestAnInterruptedHelperFreesItsLeaseWhenItReturns(t *testing.T) {
	eachHelper(t, func(t *testing.T, r *redistest.Redis, kind timer.Kind, call helperCall) {
		store := storeOn(t, r.Client(), timer.LeaseTTL(testrig.LeaseTTL))
		job := store.Job(kind, "job")
		_, err := call(t.Context(), store, "job", func(ctx context.Context) error {
			require.NoError(t, job.Interrupt(ctx))
			assert.ErrorIs(t, untilCancelled(ctx), timer.ErrInterrupted)
			return nil
		})
		require.ErrorIs(t, err, timer.ErrInterrupted)
		status := statusOf(t, job)
		assert.False(t, status.Running)
		assert.Zero(t, status.LastSuccess)
	})
}

func TestFixedDelayCountsFromTheEndOfAnInterruptedRun(t *testing.T) {
	inFleet(t, func(t *testing.T, f fleet) {
		slow := func(context.Context) error { time.Sleep(9 * time.Second); return nil }
		f.every(10*time.Second, inTurn(slow), f.node(), timer.FixedDelay(), timer.Immediate())
		f.until(time.Second)
		require.NoError(t, f.server.Store().Job(timer.KindTimer, "job").Interrupt(t.Context()))
		f.until(20 * time.Second)
		assert.Equal(t, inUnits(time.Second, 0, 19), f.started())
	})
}
