package timer_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/timertest"
)

func TestExtraRunsNeverStarveANodeWideTimersSlots(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		tm := s.every(200*milli, lasting(30*milli), s.node(), timer.CatchUpAll(), timer.Immediate())
		first := s.awaitRuns(1)[0].Planned
		ranSlot := func(n int) bool {
			return slices.ContainsFunc(s.seen(), func(r timer.Run) bool { return r.Planned.Sub(first) == time.Duration(n)*200*milli })
		}
		extras := func() int {
			return len(slices.DeleteFunc(s.seen(), func(r timer.Run) bool { return r.Planned.Sub(first)%(200*milli) == 0 }))
		}
		testrig.Until(t, "the fifth slot", func() bool {
			tm.RunNow()
			require.NoError(t, s.job.RunNow(t.Context()))
			// After a stall, the slots have waited longer than any extra run.
			return ranSlot(5) && (!s.redis.Real || extras() > 1)
		})
		assert.True(t, ranSlot(1) && ranSlot(2) && ranSlot(3) && ranSlot(4))
		assert.Greater(t, extras(), 1, "nor the slots the extra runs")
	})
}

func TestRunSlotBackfillsEachSlotOnceAndSpendsNone(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		ctx := t.Context()
		require.ErrorIs(t, s.job.RunSlot(ctx, noon1999), timer.ErrNoJob)
		start := func() *timer.Timer {
			return s.every(time.Hour, succeed, s.node(), timer.Immediate(), timer.MaxLateness(time.Minute))
		}
		tm := start()
		s.awaitHealth(timer.HealthOK)
		s.quit(tm)
		before := statusOf(t, s.job)

		slots := []time.Time{noon1999, noon1999.Add(-time.Hour), noon1999.Add(time.Hour)}
		for _, slot := range append(slots, noon1999) {
			require.NoError(t, s.job.RunSlot(ctx, slot))
		}
		assert.Equal(t, slots, statusOf(t, s.job).Requested)
		require.NoError(t, s.job.Pause(ctx))
		start()
		start()
		history := s.awaitHistory(4)
		for i, r := range s.seen()[1:] {
			assert.WithinDuration(t, slots[i], r.Planned, 0)
			assert.Equal(t, s.seen()[0].Planned, r.Previous)
			assert.True(t, history[i].Extra)
		}
		assert.False(t, history[3].Extra)
		assert.Equal(t, before.Coming, statusOf(t, s.job).Coming)
		assert.Empty(t, statusOf(t, s.job).Requested)

		require.NoError(t, s.job.RunSlot(ctx, noon1999))
		assert.Len(t, s.awaitHistory(5), 5, "a sleeping timer is woken")
	})
}

func TestRunSlotRefusesWhatCannotRun(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		ctx, store := t.Context(), s.store()
		awaitNext(t, s.every(time.Hour, succeed, s.node()))
		require.ErrorIs(t, s.job.RunSlot(ctx, time.Now().Add(time.Minute)), timer.ErrInvalid)
		require.ErrorIs(t, s.job.RunSlot(ctx, time.Time{}), timer.ErrInvalid)
		require.ErrorIs(t, store.Job(timer.KindWindow, "job").RunSlot(ctx, noon1999), timer.ErrInvalid)
		require.ErrorIs(t, store.Job(timer.KindRateLimit, "job").RunSlot(ctx, noon1999), timer.ErrInvalid)
		assert.Empty(t, statusOf(t, s.job).Requested)
	})
}

func TestBackfillsYieldToEverySlot(t *testing.T) {
	inFleet(t, func(t *testing.T, f fleet) {
		f.every(time.Second, lasting(400*milli), f.node())
		f.until(milli)
		job := f.server.Store().Job(timer.KindTimer, "job")
		for i := range 10 {
			require.NoError(t, job.RunSlot(t.Context(), noon1999.Add(time.Duration(i)*time.Hour)))
		}
		f.until(10 * time.Second)
		assert.Subset(t, f.planned(), inUnits(time.Second, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10))
		assert.Len(t, f.planned(), 20)
	})
}

func TestAScheduleRunsABackfillAtItsNextCall(t *testing.T) {
	t.Parallel()
	store, ctx := timertest.NewStore(t), t.Context()
	var planned []time.Time
	call := func() {
		_, err := store.Scheduled("job").At(ctx, multiples(100*year), func(ctx context.Context) error {
			planned = append(planned, timer.RunFrom(ctx).Planned.UTC())
			return nil
		})
		require.NoError(t, err)
	}
	call()
	require.NoError(t, store.Job(timer.KindSchedule, "job").RunSlot(ctx, noon1999))
	call()
	call()
	assert.Equal(t, []time.Time{noon1999}, planned)
}

func TestAnExtraRunIsTakenOverWithinALease(t *testing.T) {
	inFleet(t, func(t *testing.T, f fleet) {
		cut := f.server.Store()
		holder := f.every(time.Hour, func(ctx context.Context) error {
			f.server.Disconnect(cut)
			return untilCancelled(ctx)
		}, timer.NodeWide(cut, "job"))
		f.every(time.Hour, succeed, f.node())
		f.until(time.Second)
		holder.RunNow()
		f.until(time.Minute)
		assert.Equal(t, inUnits(time.Second, 1, 16), f.started())
	})
}

func TestBackfillsLeaveRoomForSlotsThatMayNotBeLate(t *testing.T) {
	inFleet(t, func(t *testing.T, f fleet) {
		f.every(time.Minute, lasting(18*time.Second), f.node(), timer.MaxLateness(5*time.Second), timer.Immediate())
		f.until(milli)
		job := f.server.Store().Job(timer.KindTimer, "job")
		for i := range 10 {
			require.NoError(t, job.RunSlot(t.Context(), noon1999.Add(time.Duration(i)*time.Hour)))
		}
		f.until(59900 * milli)
		assert.Equal(t, timer.HealthOK, statusOf(t, job).Health())
		f.until(5 * time.Minute)
		assert.Subset(t, f.planned(), inUnits(time.Minute, 0, 1, 2, 3, 4, 5))
		assert.Len(t, f.planned(), 16)
		assert.Empty(t, f.reported())
	})
}
