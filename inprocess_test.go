package timer_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
)

// A steppedClock is a wall clock that can move apart from the bubble's.
type steppedClock struct{ offset atomic.Int64 }

func (c *steppedClock) now() time.Time       { return time.Now().Add(time.Duration(c.offset.Load())) }
func (c *steppedClock) step(d time.Duration) { c.offset.Add(int64(d)) }

// dailyAtTen starts a timer whose wall clock reads the given time of day.
func dailyAtTen(tr *trace, now time.Duration) *steppedClock {
	daily, err := timer.Daily("10:00", nil)
	require.NoError(tr.t, err)
	clock := new(steppedClock)
	clock.step(now)
	tr.at(daily, succeed, timer.WallClock(clock.now))
	return clock
}

func TestAtRunsEachSlotInItsZoneAndEnds(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		zone := time.FixedZone("east", 3600)
		slots := listedSlots{tr.began.Add(-time.Hour), tr.began.Add(time.Hour).In(zone), tr.began.Add(49 * time.Hour).In(zone)}
		tm := tr.at(slots, succeed)
		assert.Equal(t, slots[1], tm.Next())
		assert.False(t, tm.Reset(0))
		<-tm.Done()
		assert.Equal(t, []time.Duration{time.Hour, 49 * time.Hour}, tr.started())
		assert.Equal(t, timer.Run{Planned: slots[2], Previous: slots[1], Attempt: 1}, tr.seen()[1])
		assert.True(t, isDone(tr.at(slots, succeed)), "it had run out before it began")
		assert.Empty(t, tr.ends())
	})
}

func TestAtTakesTheOptionsOfARecurringTimer(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		tr.until(10 * time.Minute)
		tm := tr.at(multiples(time.Hour), inTurn(fail), timer.Immediate(), timer.Jitter(time.Minute), timer.Retry(2, 5*time.Minute))
		tr.until(20 * time.Minute)
		jitter := tm.Next().Sub(tr.began) - time.Hour
		tm.Pause()
		tr.until(90 * time.Minute)
		tm.RunNow()
		tm.Resume()
		tr.until(150 * time.Minute)
		assert.Equal(t, []time.Duration{10 * time.Minute, 15 * time.Minute, 90 * time.Minute, 2*time.Hour + jitter}, tr.started())
	})
}

type stuckSchedule struct{}

func (stuckSchedule) Next(after time.Time) time.Time { return after }

func TestScheduleThatStandsStillHasRunOut(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		<-tr.at(stuckSchedule{}, succeed).Done()
		assert.Empty(t, tr.started())
	})
}

func TestCalendarFollowsTheWallClockAcrossSuspend(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		clock := dailyAtTen(tr, 9*time.Hour)
		clock.step(45 * time.Minute)
		tr.until(time.Hour)
		assert.Equal(t, []time.Duration{15 * time.Minute}, tr.started())

		clock.step(72 * time.Hour)
		tr.until(time.Hour + time.Minute)
		assert.Equal(t, []time.Duration{10 * time.Hour, 82 * time.Hour}, tr.planned())
	})
}

func TestCalendarWaitsForAWallClockThatLags(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		clock := dailyAtTen(tr, 10*time.Hour-time.Second)
		clock.step(-10 * milli)
		tr.until(time.Hour)
		assert.Equal(t, millis(1010), tr.started())
	})
}

func TestCalendarWaitsOutAStepBackOfUpToAnHour(t *testing.T) {
	tests := map[string]struct {
		step             time.Duration
		planned, started []time.Duration
		report           string
	}{
		"a small step is no news": {time.Minute, inUnits(time.Hour, 10, 34), inUnits(time.Minute, 60, 25*60+1), ""},
		"an hour repeats no slot": {time.Hour, inUnits(time.Hour, 10, 34), inUnits(time.Hour, 1, 26), "waits for it"},
		"a longer one goes on":    {3 * time.Hour, inUnits(time.Hour, 10, 10, 34), inUnits(time.Hour, 1, 4, 28), "goes on with its next slot"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			aloneAndGrouped(t, func(t *testing.T, tr *trace) {
				clock := dailyAtTen(tr, 9*time.Hour)
				tr.until(time.Hour + time.Second)
				clock.step(-test.step)
				tr.until(30 * time.Hour)
				assert.Equal(t, test.planned, tr.planned())
				assert.Equal(t, test.started, tr.started())
				assert.Len(t, tr.reported(), min(len(test.report), 1))
				assert.Len(t, tr.reported(), tr.reportsOf(test.report))
			})
		})
	}
}

func TestCalendarGoesOnAfterARunUnderAClockThatWasAYearFast(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		clock := dailyAtTen(tr, 9*time.Hour)
		tr.until(59 * time.Second)
		clock.step(year)
		tr.until(61 * time.Second)
		clock.step(-year)
		tr.until(26 * time.Hour)
		assert.Equal(t, []time.Duration{year - 14*time.Hour, 10 * time.Hour, 34 * time.Hour}, tr.planned())
		assert.Equal(t, 1, tr.reportsOf("the clock has been"))
	})
}

func TestCalendarReplaysNothingAfterAClockThatWasSlowForAMoment(t *testing.T) {
	for name, slowAt := range map[string]time.Duration{"before any run": 30 * time.Minute, "after one": 2 * time.Hour} {
		t.Run(name, func(t *testing.T) {
			aloneAndGrouped(t, func(t *testing.T, tr *trace) {
				tr.opts = append(tr.opts, timer.CatchUpAll())
				clock := dailyAtTen(tr, 9*time.Hour)
				tr.until(slowAt - time.Second)
				clock.step(-year)
				tr.until(slowAt + time.Second)
				clock.step(year)
				tr.until(26 * time.Hour)
				assert.Equal(t, inUnits(time.Hour, 10, 34), tr.planned())
			})
		})
	}
}

func TestCalendarRecoversFromAClockThatWasFarAhead(t *testing.T) {
	aloneAndGrouped(t, func(t *testing.T, tr *trace) {
		clock := dailyAtTen(tr, year)
		clock.step(-year)
		tr.until(11 * time.Hour)
		assert.Equal(t, []time.Duration{10 * time.Hour}, tr.started())
	})
}

// The model is the plain rule: each run is for the latest slot that has come,
// or the oldest with CatchUpAll, and starts as soon as the last has returned.
func TestRunsMatchAModelOfTheGrid(t *testing.T) {
	for seed := range uint64(100) {
		aloneAndGrouped(t, func(t *testing.T, tr *trace) {
			rng := rand.New(rand.NewPCG(seed, 1))
			interval, catchUp := time.Duration(1+rng.IntN(5000))*milli, rng.IntN(2) == 0
			var (
				starts, slots []time.Duration
				fns           []timer.Func
				opts          []timer.Option
				slot, free    time.Duration
			)
			for range 30 {
				slot += interval
				start := max(slot, free)
				if !catchUp {
					slot = start.Truncate(interval)
				}
				took := (milli + time.Duration(rng.ExpFloat64()*float64(interval))).Truncate(milli)
				starts, slots, fns, free = append(starts, start), append(slots, slot), append(fns, lasting(took)), start+took
			}
			if catchUp {
				opts = append(opts, timer.CatchUpAll())
			}
			if rng.IntN(2) == 0 {
				tr.every(interval, inTurn(fns...), opts...)
			} else {
				tr.at(sinceStart{tr.began, interval}, inTurn(fns...), opts...)
			}
			tr.until(starts[len(starts)-1])
			require.Equal(t, starts, tr.started(), "seed %d", seed)
			require.Equal(t, slots, tr.planned(), "seed %d", seed)
		})
	}
}

type sinceStart struct {
	start time.Time
	step  time.Duration
}

func (s sinceStart) Next(after time.Time) time.Time {
	return s.start.Add(after.Sub(s.start).Truncate(s.step) + s.step)
}

func TestInvariantsHoldUnderRandomCalls(t *testing.T) {
	kinds := [][]timer.Option{
		{timer.Reusable()},
		{timer.Recurring(), timer.Immediate(), timer.Jitter(5 * milli)},
		{timer.Recurring(), timer.FixedDelay(), timer.Retry(3, milli)},
		{timer.Recurring(), timer.CatchUpAll(), timer.MaxLateness(4 * milli), timer.Grace(milli)},
		{timer.Reusable(), timer.Retry(5, 2*milli), timer.Timeout(milli)},
	}
	for seed := range uint64(60) {
		aloneAndGrouped(t, func(t *testing.T, tr *trace) {
			var inside, cancels atomic.Int32
			rng, runRNG := rand.New(rand.NewPCG(seed, 2)), rand.New(rand.NewPCG(seed, 3))
			tm := tr.once(3*milli, func(ctx context.Context) error {
				assert.EqualValues(t, 1, inside.Add(1), "overlap, seed %d", seed)
				defer inside.Add(-1)
				assert.False(t, time.Now().Before(timer.RunFrom(ctx).Planned), "early, seed %d", seed)
				assert.Empty(t, tr.ends(), "a run after the cancel callback, seed %d", seed)
				return []timer.Func{succeed, fail, exitGoroutine, lasting(2 * milli), lasting(7 * milli)}[runRNG.IntN(5)](ctx)
			}, kinds[rng.IntN(len(kinds))]...)

			var wg sync.WaitGroup
			for caller := range uint64(3) {
				rng := rand.New(rand.NewPCG(seed, 4+caller))
				calls := []func(){tm.Pause, tm.Resume, tm.Resume, tm.RunNow, func() { tm.Next() }, func() { tm.Reset(time.Duration(rng.IntN(8)) * milli) }}
				wg.Go(func() {
					for range 40 {
						time.Sleep(time.Duration(rng.IntN(4)) * milli)
						calls[rng.IntN(len(calls))]()
					}
				})
			}
			wg.Wait()

			before := len(tr.started())
			tm.Resume()
			tm.Reset(10 * milli)
			time.Sleep(30 * milli)
			assert.Greater(t, len(tr.started()), before, "stuck, seed %d", seed)

			for range 3 {
				wg.Go(func() {
					if tm.Cancel() {
						cancels.Add(1)
					}
				})
			}
			wg.Go(tr.stop)
			wg.Wait()
			<-tm.Done()
			assert.Zero(t, inside.Load())
			assert.Equal(t, []timer.Reason{[]timer.Reason{timer.ReasonShutdown, timer.ReasonUser}[cancels.Load()]}, tr.ends())
		})
	}
}
