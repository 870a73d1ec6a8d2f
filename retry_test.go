package timer_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/testrig"
)

func TestEachFailedAttemptIsRecordedAndMakesTheJobFailing(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		tm := s.every(24*time.Hour, inTurn(fail, fail), s.node(), timer.Immediate(), timer.Retry(3, time.Hour), timer.SubInterval(20*milli))
		for i, wait := range inUnits(time.Hour, 1, 2) {
			last := s.awaitHistory(i + 1)[0]
			assert.Equal(t, []any{i + 1, timer.OutcomeError}, []any{last.Attempt, last.Outcome})
			status := statusOf(t, s.job)
			assert.Equal(t, timer.HealthFailing, status.Health())
			assert.Equal(t, errJob.Error(), status.LastError)
			assert.WithinDuration(t, status.LastFailure.Add(wait), status.Coming[0], time.Minute)
			testrig.Until(t, "Next to be the retry", func() bool { return tm.Next().Equal(status.Coming[0]) })
			s.clock.set(time.Until(status.Coming[0]))
		}
		assert.Equal(t, timer.OutcomeOK, s.awaitHistory(3)[0].Outcome)
		assert.Equal(t, timer.HealthOK, s.health())
		assert.Equal(t, []int{1, 2, 3}, s.attempts())
	})
}

func TestRetryCountsItsAttemptsThroughRestarts(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		for restart, attempts := range []int{1, 1, 2, 3, 3} {
			s.clock.set(inUnits(time.Minute, 0, 30, 61, 182, 600)[restart])
			tm := s.every(24*time.Hour, fail, s.node(), timer.Immediate(), timer.Retry(3, time.Hour))
			awaitNext(t, tm)
			s.awaitHistory(attempts)
			s.quit(tm)
			assert.Len(t, s.seen(), attempts)
		}
		assert.Equal(t, []int{1, 2, 3}, s.attempts())
		assert.Equal(t, timer.HealthFailing, s.health())
	})
}

func TestInterruptedAttemptsSpendNoRetryAndFailedOnesNoTakeover(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		retry := timer.Retry(5, milli)
		node, crash := cutOff(t, s.redis, testrig.LeaseTTL)
		s.once(0, inTurn(fail, fail, fail, crash), node, retry)
		s.awaitRuns(4)
		awaitDone(t, s.once(0, fail, s.node(), retry))
		assert.Equal(t, []int{1, 2, 3, 4, 5, 6}, s.attempts())
		assert.Zero(t, s.reportsOf("gave up"))
	})
}

func TestAtMostOnceRetriesFailures(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		awaitDone(t, s.once(0, fail, s.node(), timer.Retry(3, milli), timer.AtMostOnce()))
		assert.Equal(t, []int{1, 2, 3}, s.attempts())
	})
}

func TestJobRunNowEndsABackOffAndPauseHoldsTheRetries(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		tm := s.every(24*time.Hour, inTurn(fail, fail), s.node(), timer.Immediate(), timer.Retry(3, time.Hour), timer.SubInterval(20*milli))
		s.awaitHistory(1)
		require.NoError(t, s.job.RunNow(t.Context()))
		s.awaitHistory(2)

		require.NoError(t, s.job.Pause(t.Context()))
		testrig.Until(t, "the pause", func() bool { return tm.Next().IsZero() })
		s.clock.set(30 * time.Hour)
		time.Sleep(100 * milli)
		assert.Len(t, s.seen(), 2)

		require.NoError(t, s.job.Resume(t.Context()))
		s.awaitHealth(timer.HealthOK)
		assert.Equal(t, []int{1, 2, 3}, s.attempts())
		assert.Equal(t, s.seen()[0].Planned, s.seen()[2].Planned)
		assert.Empty(t, statusOf(t, s.job).Requested)
	})
}

func TestTimerRunNowCutsNodeWideRetriesShort(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		tm := s.every(24*time.Hour, inTurn(fail), s.node(), timer.Immediate(), timer.Retry(3, time.Hour))
		s.awaitHistory(1)
		tm.RunNow()
		assert.True(t, s.awaitHistory(2)[0].Extra)
		assert.Equal(t, []int{1, 1}, s.attempts())
	})
}

func TestATimersOwnPauseLetsItRetryWhatItHasBegun(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		paused := make(chan struct{})
		tm := s.once(0, inTurn(func(context.Context) error { <-paused; return errJob }), s.node(), timer.Retry(2, 20*milli))
		s.awaitRuns(1)
		tm.Pause()
		close(paused)
		awaitDone(t, tm)
		assert.Equal(t, []int{1, 2}, s.attempts())
	})
}

func TestAnotherProcessMakesTheRetryOnTime(t *testing.T) {
	inFleet(t, func(t *testing.T, f fleet) {
		opts := []timer.Option{timer.Immediate(), timer.Retry(2, 5*time.Second)}
		first := f.every(time.Hour, inTurn(func(context.Context) error { time.Sleep(time.Second); return errJob }), append(opts, f.node())...)
		f.until(milli)
		f.every(time.Hour, succeed, append(opts, f.node())...)
		f.stopAt(2*time.Second, first)
		f.until(time.Minute)
		assert.Equal(t, inUnits(time.Second, 0, 6), f.started())
	})
}

func TestARetryGivesWayToASlotThatCameDuringDowntime(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		opts := []timer.Option{timer.Immediate(), timer.Retry(3, time.Minute)}
		tm := s.every(time.Hour, fail, append(opts, s.node())...)
		s.awaitHistory(1)
		s.quit(tm)
		s.clock.set(90 * time.Minute)
		s.every(time.Hour, succeed, append(opts, s.node())...)
		s.awaitReport("a later slot has come")
		runs := s.awaitRuns(2)
		assert.Equal(t, []any{1, time.Hour}, []any{runs[1].Attempt, runs[1].Planned.Sub(runs[0].Planned)})
	})
}

func TestCatchingUpLeavesRoomForRetriesInProcessAndNodeWide(t *testing.T) {
	inFleet(t, func(t *testing.T, f fleet) {
		inProcess := newTrace(t)
		opts := []timer.Option{timer.CatchUpAll(), timer.Retry(2, 10*milli)}
		inProcess.every(100*milli, inTurn(lasting(250*milli), fail), opts...)
		f.every(100*milli, inTurn(lasting(250*milli), fail), append(opts, f.node())...)
		f.until(450 * milli)
		for _, tr := range []*trace{inProcess, f.trace} {
			assert.Equal(t, millis(100, 200, 200, 300, 400), tr.planned())
			assert.Equal(t, millis(100, 350, 360, 360, 400), tr.started())
		}
	})
}

func TestMaxLatenessSparesRetries(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		tm := s.once(0, inTurn(fail), s.node(), timer.Retry(2, time.Hour), timer.MaxLateness(time.Minute), timer.SubInterval(20*milli))
		s.awaitHistory(1)
		s.clock.set(2 * time.Hour)
		awaitDone(t, tm)
		assert.Equal(t, []int{1, 2}, s.attempts())
	})
}
