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

func TestAJobHasTheFirstHealthThatApplies(t *testing.T) {
	t.Parallel()
	then, later := time.Unix(1000, 0), time.Unix(2000, 0)
	s := timer.Status{
		Kind: timer.KindTimer, Unreadable: true, Paused: true, LastFailure: then, Lag: 6 * time.Second,
		Skipped: then, ClockAhead: time.Hour, Running: true,
	}
	for _, step := range []struct {
		want      timer.Health
		attention bool
		mend      func()
	}{
		{timer.HealthUnreadable, true, func() { s.Unreadable = false }},
		{timer.HealthPaused, false, func() { s.Paused = false }},
		{timer.HealthFailing, true, func() { s.LastFailure = time.Time{} }},
		{timer.HealthLate, true, func() { s.ClockAhead = 0 }},
		{timer.HealthLate, true, func() { s.Skipped = time.Time{} }},
		{timer.HealthLate, true, func() { s.Kind = timer.KindSchedule }},
		{timer.HealthRunning, false, func() { s.Running = false }},
		{timer.HealthEnded, false, func() { s.Coming = []time.Time{later} }},
		{timer.HealthNew, false, func() { s.LastFailure, s.LastSuccess = then, later }},
		{timer.HealthOK, false, func() {}},
	} {
		assert.Equal(t, step.want, s.Health())
		assert.Equal(t, step.attention, s.Health().NeedsAttention())
		step.mend()
	}
}

func TestADamagedRecordOrAnnexIsUnreadableAndStaysAsItIs(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		ctx, client := t.Context(), s.redis.Client()
		tm := s.every(time.Hour, fail, s.node(), timer.Immediate(), timer.Retry(2, time.Minute))
		s.awaitHealth(timer.HealthFailing)
		s.quit(tm)
		for _, suffix := range []string{"timer-annex:job", "timer:job"} {
			key := keyOf(t, client, suffix)
			require.NoError(t, client.Set(ctx, key, "rubbish", 0).Err())
			for status, err := range s.store().Jobs(ctx) {
				require.ErrorIs(t, err, timer.ErrDamaged)
				require.ErrorContains(t, err, key)
				assert.Equal(t, timer.HealthUnreadable, status.Health())
			}
			require.ErrorIs(t, s.job.Pause(ctx), timer.ErrDamaged)
			assert.Equal(t, "rubbish", client.Get(ctx, key).Val())
		}
	})
}

func TestJobsNeedsAStore(t *testing.T) {
	t.Parallel()
	for _, s := range []*timer.Store{nil, {}} {
		var errs []error
		for _, err := range s.Jobs(t.Context()) {
			errs = append(errs, err)
		}
		require.Len(t, errs, 1)
		assert.ErrorIs(t, errs[0], timer.ErrInvalid)
	}
}

func TestAJobThatNoProcessHasIsLateOnceARunIsDueAlsoAfterAPause(t *testing.T) {
	t.Parallel()
	for _, pause := range []time.Duration{0, 90 * time.Minute, 1000*time.Hour + 30*time.Minute} {
		t.Run(pause.String(), func(t *testing.T) {
			eachSite(t, func(t *testing.T, s site) {
				tm := s.every(time.Hour, succeed, s.node(), timer.Immediate())
				s.awaitHealth(timer.HealthOK)
				s.quit(tm)
				require.NoError(t, s.job.Pause(t.Context()))
				s.clock.set(pause)
				assert.Equal(t, timer.HealthPaused, s.health())
				require.NoError(t, s.job.Resume(t.Context()))

				next := pause.Truncate(time.Hour) + time.Hour
				assert.WithinDuration(t, s.seen()[0].Planned.Add(next), statusOf(t, s.job).Coming[0], 0)
				s.clock.set(next - time.Minute)
				assert.Equal(t, timer.HealthOK, s.health())
				s.clock.set(next + 6*time.Second)
				assert.Equal(t, timer.HealthLate, s.health())
			})
		})
	}
}

func TestWorkThatWaitsForAProcessIsLate(t *testing.T) {
	t.Parallel()
	tests := map[string]func(s site){
		"a one-shot that came due in a pause": func(s site) {
			tm := s.once(time.Minute, succeed, s.node())
			awaitNext(s.t, tm)
			s.quit(tm)
			require.NoError(s.t, s.job.Pause(s.t.Context()))
			s.clock.set(2 * time.Minute)
			require.NoError(s.t, s.job.Resume(s.t.Context()))
		},
		"a run that was handed over": func(s site) {
			tm := s.once(0, untilCancelled, s.node())
			s.awaitRuns(1)
			s.quit(tm)
		},
		"an extra run": func(s site) {
			tm := s.every(time.Hour, succeed, s.node())
			awaitNext(s.t, tm)
			s.quit(tm)
			require.NoError(s.t, s.job.RunNow(s.t.Context()))
		},
		"a backfill": func(s site) {
			tm := s.every(time.Hour, succeed, s.node())
			awaitNext(s.t, tm)
			s.quit(tm)
			require.NoError(s.t, s.job.RunSlot(s.t.Context(), noon1999))
		},
	}
	for name, leave := range tests {
		t.Run(name, func(t *testing.T) {
			eachSite(t, func(t *testing.T, s site) {
				leave(s)
				assert.Less(t, statusOf(t, s.job).Lag, 5*time.Second)
				s.clock.set(3 * time.Minute)
				assert.Equal(t, timer.HealthLate, s.health())
			})
		})
	}
}

func TestASkippedSlotIsReportedAndLateUntilARunSucceeds(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		release := make(chan struct{})
		work := inTurn(succeed, func(context.Context) error { <-release; return nil })
		s.every(24*time.Hour, work, s.node(), timer.Immediate(), timer.MaxLateness(time.Hour), timer.SubInterval(20*milli))
		s.awaitHealth(timer.HealthOK)
		s.clock.set(26 * time.Hour)
		s.awaitReport("skipped the slot")
		assert.Equal(t, timer.HealthLate, s.health())
		assert.WithinDuration(t, s.seen()[0].Planned.Add(24*time.Hour), statusOf(t, s.job).Skipped, 0)
		assert.Equal(t, timer.OutcomeSkipped, s.history()[0].Outcome)

		s.clock.set(48 * time.Hour)
		s.awaitRuns(2)
		assert.Equal(t, timer.HealthLate, s.health(), "during the next run")
		close(release)
		s.awaitHealth(timer.HealthOK)
		assert.Len(t, s.reported(), 1)
		assert.Empty(t, s.redis.Client().Keys(t.Context(), "*annex*").Val())
	})
}

func TestAnInProcessTimerReportsASkippedSlot(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		tr.every(100*milli, inTurn(lasting(450*milli)), timer.MaxLateness(10*milli))
		tr.until(time.Second)
		require.Len(t, tr.reported(), 1)
		assert.ErrorContains(t, tr.reported()[0], "it is 50ms late, which is later than MaxLateness")
	})
}

func TestScheduledSkipsASlotThatIsLaterThanMaxLateness(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		store := s.store()
		s.job = store.Job(timer.KindSchedule, "job")
		call := func(offset time.Duration) bool {
			s.clock.set(offset)
			ran, err := store.Scheduled("job").MaxLateness(time.Hour).At(t.Context(), sinceStart{s.began, 24 * time.Hour}, succeed)
			require.NoError(t, err)
			return ran
		}
		assert.Equal(t, []bool{false, false, false}, []bool{call(0), call(26 * time.Hour), call(27 * time.Hour)})
		assert.Equal(t, timer.HealthLate, s.health())
		assert.Equal(t, 1, s.log.Count("skipped the slot"))
		assert.True(t, call(48*time.Hour+30*time.Minute))
		assert.Equal(t, timer.HealthOK, s.health())

		_, err := store.Scheduled("job").MaxLateness(-1).DailyAt(t.Context(), "9:00", succeed)
		require.ErrorIs(t, err, timer.ErrInvalid)
	})
}

func TestASlotThatAtMostOnceLeavesUndoneIsLate(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		tm := s.every(time.Hour, untilCancelled, s.node(), timer.Immediate(), timer.AtMostOnce())
		s.awaitRuns(1)
		s.quit(tm)
		assert.Equal(t, timer.HealthLate, s.health())
	})
}

func TestFixedDelayIsNotLateDuringItsOwnRunAndIsHandedOver(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		start := func(fn timer.Func) *timer.Timer {
			return s.every(2*time.Second, fn, s.node(timer.LeaseTTL(time.Hour)), timer.FixedDelay(), timer.Immediate())
		}
		holder := start(untilCancelled)
		s.awaitRuns(1)
		s.clock.set(8 * time.Second)
		assert.Equal(t, timer.HealthRunning, s.health())

		s.quit(holder)
		start(succeed)
		runs := s.awaitRuns(2)
		s.awaitHealth(timer.HealthOK)
		assert.Equal(t, runs[0].Planned, runs[1].Planned)
		assert.Empty(t, s.reported())
	})
}

func TestARunThatDiedIsInTheHistoryBeforeAnyTakeover(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		node, crash := cutOff(t, s.redis, testrig.LeaseTTL)
		s.every(time.Hour, crash, node, timer.Immediate())
		lost := s.awaitHistory(1)[0]
		assert.Equal(t, timer.OutcomeLost, lost.Outcome)
		assert.NotEmpty(t, lost.Host)
		assert.Equal(t, timer.HealthFailing, s.health())

		s.every(time.Hour, succeed, s.node())
		s.awaitHealth(timer.HealthOK)
		assert.Equal(t, []timer.PastRun{lost}, s.history()[1:], "it is there once")
	})
}

func TestAJobThatRestartsKeepFromFinishingIsLate(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		for i, want := range []timer.Health{timer.HealthRunning, timer.HealthRunning, timer.HealthLate, timer.HealthLate} {
			s.clock.set(time.Duration(i) * 35 * time.Minute)
			tm := s.every(time.Hour, untilCancelled, s.node(timer.LeaseTTL(time.Hour)), timer.Immediate())
			s.awaitRuns(i + 1)
			assert.Equal(t, want, s.health())
			s.quit(tm)
		}
	})
}

func TestAJobWhoseScheduleHasPanickedIsFailing(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		awaitDone(t, s.at(panicsFrom(s.began.Add(time.Second)), succeed, s.node()))
		status := statusOf(t, s.job)
		assert.Equal(t, timer.HealthFailing, status.Health())
		assert.Contains(t, status.LastError, "no such day")
	})
}

func TestASlowOnErrorSitsOnNoLease(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		tm := s.every(time.Hour, untilCancelled, s.node(), timer.Immediate())
		s.awaitRuns(1)
		s.quit(tm)
		s.clock.set(90 * time.Minute)
		block, release := hang(t)
		reporting := make(chan error, 1)
		s.every(time.Hour, fail, s.node(), timer.OnError(func(err error) {
			reporting <- err
			_ = block(t.Context())
		}))
		require.ErrorContains(t, <-reporting, "gave up")
		s.every(time.Hour, succeed, s.node())
		s.awaitHealth(timer.HealthOK)
		release()
	})
}
