package tasks_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/tasks"
)

func TestASchedulesSlotsRunOnceEachOnTheRealClock(t *testing.T) {
	each(t, func(f *fixture) {
		began := time.Now().Add(tick).Truncate(time.Millisecond)
		repeat := tasks.Repeat{Every: tick, CatchUpAll: true}
		require.NoError(f, f.q.Put(f.ctx, spec{ID: "a", Payload: "p", At: began, Repeat: repeat}))
		first := f.get("a").Due
		w := f.work(nil)
		var previous time.Time
		for n := range 4 {
			got := w.next()
			run := timer.RunFrom(got.ctx)
			assert.Equal(f, first.Add(time.Duration(n)*tick), run.Planned)
			assert.Equal(f, []any{previous, 1, "a"}, []any{run.Previous, run.Attempt, run.TaskID})
			assert.Equal(f, []any{"p", repeat, run.Planned}, []any{got.Payload, got.Repeat, got.Due})
			assert.False(f, got.at.Before(run.Planned))
			previous = run.Planned
		}
		assert.Zero(f, first.Sub(began)%tick)
	})
}

func TestTheFirstSlot(t *testing.T) {
	eachDiary(t, func(d *diary) {
		every := tasks.Repeat{Every: time.Hour}
		for want, specs := range map[string][]spec{
			"0:10": {{At: at("0:10"), Repeat: every}},
			"0:15": {{After: 5 * time.Minute, Repeat: every}, {At: at("0:15").AddDate(-500, 0, 0), Repeat: every}},
			"1:00": {{Repeat: hourly}, {At: at("1:00"), Repeat: hourly}, {At: at("0:00"), Repeat: hourly}, {At: at("0:00"), Repeat: every}},
			"1:10": {{Repeat: every}, {Repeat: tasks.Repeat{Cron: "10 * * * *"}}, {After: -time.Hour, Repeat: every}},
			"3:00": {{After: 2 * time.Hour, Repeat: hourly}, {At: at("2:01"), Repeat: hourly}},
			"3:30": {
				{Repeat: tasks.Repeat{Cron: "0 9 * * MON", Zone: "Asia/Kolkata"}},
				{Repeat: tasks.Repeat{Cron: "CRON_TZ=Asia/Kolkata 0 9 * * *", Zone: "Europe/Berlin"}},
			},
		} {
			for i, s := range specs {
				s.ID = want + " " + strconv.Itoa(i)
				added, err := d.q.Add(d.ctx, s)
				require.NoError(d, err)
				assert.True(d, added)
				got := d.get(s.ID)
				assert.Equal(d, []any{want, s.Repeat}, []any{hhmm(got.Due), got.Repeat}, s.ID)
				added, err = d.q.Add(d.ctx, s)
				require.NoError(d, err)
				assert.False(d, added)
			}
		}
	})
}

func TestASlotIsInTheZoneOfItsScheduleThroughAChangeOfTheClocks(t *testing.T) {
	eachDiary(t, func(d *diary) {
		d.setTime(time.Date(2030, 3, 30, 0, 0, 0, 0, time.UTC))
		d.repeat(tasks.Repeat{Cron: "30 2 * * *", Zone: "Europe/Berlin"})
		w := d.work(nil)
		for _, want := range []string{"2030-03-30T02:30:00+01:00", "2030-03-31T03:30:00+02:00", "2030-04-01T02:30:00+02:00"} {
			d.setTime(d.get("a").Due)
			assert.Equal(d, want, timer.RunFrom(w.next().ctx).Planned.Format(time.RFC3339))
			d.settle()
		}
	})
}

func TestABadScheduleIsRefusedAndWritesNothing(t *testing.T) {
	each(t, func(f *fixture) {
		for want, bad := range map[string]spec{
			"needs a cron spec or an interval": {Repeat: tasks.Repeat{Zone: "UTC"}},
			"not both":                         {Repeat: tasks.Repeat{Cron: "@daily", Every: time.Hour}},
			"60ns is less than a millisecond":  {Repeat: tasks.Repeat{Every: 60}},
			"-1h0m0s is less":                  {Repeat: tasks.Repeat{Every: -time.Hour}},
			"an interval has no zone":          {Repeat: tasks.Repeat{Every: time.Hour, Zone: "UTC"}},
			"Repeat.Cron: timer: cron spec":    {Repeat: tasks.Repeat{Cron: "61 * * * *"}},
			"Repeat.Zone: unknown time zone":   {Repeat: tasks.Repeat{Cron: "@daily", Zone: "Mars/Olympus"}},
			"Repeat.Zone: Local":               {Repeat: tasks.Repeat{Cron: "@daily", Zone: "Local"}},
			"Repeat.Cron: Local":               {Repeat: tasks.Repeat{Cron: "TZ=Local @daily"}},
			"Repeat.Jitter":                    {Repeat: tasks.Repeat{Cron: "@daily", Jitter: -1}},
			"year 56971":                       {Repeat: tasks.Repeat{Cron: "@daily", Until: time.Unix(1735689600000, 0)}},
			"both MaxWait and Repeat":          {Repeat: hourly, MaxWait: time.Second},
		} {
			bad.ID = "a"
			_, errAdd := f.q.Add(f.ctx, bad)
			for _, err := range []error{errAdd, f.q.Put(f.ctx, spec{ID: "once"}, bad, spec{ID: "good", Repeat: hourly})} {
				require.ErrorContains(f, err, want)
				require.ErrorIs(f, err, timer.ErrInvalid)
			}
		}
		assert.Empty(f, f.client.Keys(f.ctx, "*").Val())
	})
}

func TestMissedSlotsRunAsTheLatestOrAllInOrder(t *testing.T) {
	for repeat, want := range map[tasks.Repeat]string{hourly: "3:00 4:00", everyOne: "1:00 2:00 3:00 4:00"} {
		t.Run(want, func(t *testing.T) {
			eachDiary(t, func(d *diary) {
				d.repeat(repeat)
				d.set("3:30")
				w := d.work(nil)
				assert.Equal(d, want, d.runs(w, "3:59", "4:01"))
				assert.Equal(d, "4:01", hhmm(d.get("a").LastSuccess))
				assert.Empty(d, w.errors)
			})
		})
	}
}

func TestRunsOfAScheduleNeverOverlapAndALongOneMakesItLate(t *testing.T) {
	eachDiary(t, func(d *diary) {
		d.repeat(hourly)
		handle, results := gated()
		w := d.work(handle)
		d.set("1:00")
		w.next()
		d.set("2:01")
		assert.Equal(d, timer.HealthRunning, d.stats().Health())
		d.set("3:30")
		assert.Equal(d, []any{90 * time.Minute, timer.HealthLate}, []any{d.stats().OldestDue, d.stats().Health()})
		d.pause()
		assert.Equal(d, timer.HealthRunning, d.stats().Health())
		d.resume()
		d.set("4:00")
		d.put("other", 0, "")
		assert.Equal(d, "other", w.next().ID)
		results <- nil
		results <- nil
		assert.Equal(d, "4:00", describe(w.next()))
	})
}

func TestJitterDelaysEveryRunOfAnIDAlike(t *testing.T) {
	eachDiary(t, func(d *diary) {
		repeat := tasks.Repeat{Cron: "@hourly", Jitter: 30 * time.Minute}
		delays := map[time.Duration]bool{}
		var delay time.Duration
		for _, id := range []string{"c", "b", "a"} {
			require.NoError(d, d.q.Put(d.ctx, spec{ID: id, Repeat: repeat}))
			delay = d.get(id).Due.Sub(at("1:00"))
			assert.True(d, delay >= 0 && delay < repeat.Jitter, delay)
			delays[delay] = true
			_, err := d.q.Cancel(d.ctx, id)
			require.NoError(d, err)
		}
		assert.Len(d, delays, 3)

		d.repeat(repeat)
		w := d.work(nil)
		d.setTime(at("1:00").Add(delay - time.Microsecond))
		assert.Empty(d, d.runs(w))
		d.setTime(at("2:00").Add(delay - time.Microsecond))
		assert.Equal(d, "1:00", d.runs(w))
		assert.Equal(d, at("2:00").Add(delay), d.get("a").Due.UTC())
		d.repeat(hourly)
		assert.Equal(d, "2:00", d.runs(w), "an edit of the jitter keeps the slot")
	})
}

func TestAScheduleEndsWithItsLastSlot(t *testing.T) {
	eachDiary(t, func(d *diary) {
		repeat := tasks.Repeat{Cron: "@hourly", Until: at("2:00")}
		d.repeat(repeat)
		d.set("5:00")
		d.repeat(repeat) // as at a start-up, with the last slot still to run
		w := d.work(nil)
		assert.Equal(d, "2:00", d.runs(w))
		d.assertGone()

		d.repeat(repeat)
		added, err := d.q.Add(d.ctx, spec{ID: "a", Repeat: repeat})
		require.NoError(d, err)
		assert.False(d, added)
		d.assertGone()

		for _, until := range []time.Time{at("4:00"), at("5:30"), time.Unix(-5, 0)} {
			d.repeat(hourly)
			d.repeat(tasks.Repeat{Cron: "@hourly", Until: until})
			d.assertGone()
			d.put("a", time.Hour, "")
			d.repeat(tasks.Repeat{Cron: "@hourly", Until: until})
			d.assertGone()
		}
	})
}

func TestAFinishedScheduleIsKeptAsDone(t *testing.T) {
	eachDiary(t, func(d *diary) {
		d.repeat(tasks.Repeat{Cron: "@hourly", Until: at("2:00")})
		w := d.work(nil, tasks.KeepDone(time.Hour))
		assert.Equal(d, "1:00 2:00", d.runs(w, "1:00", "2:00"))
		assert.Equal(d, tasks.Stats{Done: 1}, d.stats())
		assert.Equal(d, "2:00", hhmm(d.get("a").LastSuccess))
		require.ErrorIs(d, d.q.PauseTask(d.ctx, "a"), tasks.ErrNotFound)
		d.put("a", time.Minute, "once")
		assert.Zero(d, d.get("a").Repeat)
		assert.Equal(d, "2:01", d.runs(w, "2:01", "2:30"))
		assert.Equal(d, tasks.Stats{Done: 1}, d.stats())
	})
}

func TestErrStopEndsAScheduleUnlessItWasEditedDuringTheRun(t *testing.T) {
	eachDiary(t, func(d *diary) {
		d.repeat(hourly)
		handle, results := gated()
		w := d.work(handle)
		d.set("1:00")
		w.next()
		require.NoError(d, d.q.Put(d.ctx, spec{ID: "a", Payload: "renewed", Repeat: hourly}))
		results <- timer.ErrStop
		d.set("2:00")
		assert.Equal(d, "renewed", w.next().Payload)
		require.NoError(d, d.q.Put(d.ctx, spec{ID: "a", Payload: "renewed", Repeat: hourly}))
		results <- timer.ErrStop
		d.settle()
		d.assertGone()
		assert.Empty(d, w.errors)
	})
}

func TestAFailedSlotIsRetriedAndThenGivenUp(t *testing.T) {
	snooze := tasks.Snooze(25 * time.Minute)
	for name, c := range map[string]struct {
		repeat       tasks.Repeat
		results      []error
		runs, report string
	}{
		"it succeeds":      {hourly, []error{errBoom}, "1:00 1:00#2 2:00", ""},
		"no attempts left": {everyOne, []error{errBoom, errBoom, errBoom, errBoom}, "1:00 1:00#2 1:00#3 1:00#4 2:00", "after attempt 4: boom"},
		"permanent":        {hourly, []error{tasks.Permanent(errBoom)}, "1:00 2:00", "after attempt 1: boom"},
		"the next slot":    {hourly, []error{errBoom, errBoom, errBoom}, "1:00 1:00#2 1:00#3 2:00", "after attempt 3: boom"},
		"snoozed":          {hourly, []error{snooze, snooze, snooze}, "1:00 1:00 1:00 2:00", "snoozed until its next slot"},
		"snoozed, for all": {everyOne, []error{snooze, snooze, snooze}, "1:00 1:00 1:00 1:00 2:00", ""},
	} {
		t.Run(name, func(t *testing.T) {
			eachDiary(t, func(d *diary) {
				d.repeat(c.repeat)
				w := d.work(failing(c.results...), wait(25*time.Minute), tasks.MaxAttempts(4))
				assert.Equal(d, c.runs, d.runs(w, "1:00", "1:25", "1:50", "2:15"))
				assert.Equal(d, tasks.Stats{Waiting: 1, Repeating: 1}, d.stats())
				assert.Empty(d, d.get("a").LastError)
				w.stop()
				close(w.errors)
				var givenUp []error
				for err := range w.errors {
					var attempt *tasks.AttemptError
					require.ErrorAs(d, err, &attempt)
					assert.False(d, attempt.Dead)
					if strings.Contains(err.Error(), `task "a": gave up the slot of 2030-01-07T01:00:00Z`) {
						givenUp = append(givenUp, err)
					}
				}
				if c.report == "" {
					assert.Empty(d, givenUp)
				} else if assert.Len(d, givenUp, 1) {
					assert.ErrorContains(d, givenUp[0], c.report)
				}
			})
		})
	}
}

func TestAScheduleIsFailingUntilARunSucceeds(t *testing.T) {
	eachDiary(t, func(d *diary) {
		d.repeat(hourly)
		w := d.work(failing(nil, tasks.Permanent(errBoom)))
		d.runs(w, "1:00", "2:00")
		got := d.get("a")
		assert.Equal(d, []any{"boom", "1:00", 0, tasks.Waiting}, []any{got.LastError, hhmm(got.LastSuccess), got.Attempt, got.State})
		d.repeat(hourly)
		d.reset(time.Minute)
		assert.Equal(d, tasks.Stats{Waiting: 1, Repeating: 1, Failing: 1}, d.stats())
		assert.Equal(d, timer.HealthFailing, d.stats().Health())
		d.pause()
		assert.Equal(d, timer.HealthOK, d.stats().Health())
		d.resume()
		assert.Equal(d, 1, d.stats().Failing)

		d.set("2:01")
		assert.Equal(d, "1:00", hhmm(timer.RunFrom(w.next().ctx).Previous))
		d.settle()
		assert.Equal(d, timer.HealthOK, d.stats().Health())
	})
}

func TestAScheduleDiesOnlyOfItsLastSlot(t *testing.T) {
	eachDiary(t, func(d *diary) {
		repeat := tasks.Repeat{Cron: "@hourly", Until: at("2:30")}
		d.repeat(repeat)
		w := d.work(failing(errBoom, errBoom, errBoom), wait(2*time.Hour), tasks.MaxAttempts(2), tasks.MaxLateness(time.Minute))
		assert.Equal(d, "1:00 2:00 2:00#2", d.runs(w, "1:00", "2:00", "4:00"))
		d.repeat(repeat)
		assert.Equal(d, tasks.Stats{Dead: 1, Repeating: 1, Failing: 1}, d.stats())
		var deaths []bool
		for range 3 {
			var attempt *tasks.AttemptError
			require.ErrorAs(d, w.report(), &attempt)
			deaths = append(deaths, attempt.Dead)
		}
		assert.ElementsMatch(d, []bool{false, false, true}, deaths)

		d.pause()
		_, err := d.q.RetryDead(d.ctx)
		require.NoError(d, err)
		d.resume()
		assert.Equal(d, "2:00", d.runs(w))
		d.assertGone()
	})
}

func TestMaxLatenessGivesUpSlotsAndUsesNoStarts(t *testing.T) {
	eachDiary(t, func(d *diary) {
		require.NoError(d, d.q.SetLimits(d.ctx, tasks.Limit{Starts: 1, Per: time.Hour}, tasks.Limit{}))
		d.repeat(everyOne)
		d.set("3:05")
		w := d.work(nil, tasks.MaxLateness(10*time.Minute))
		assert.Equal(d, "3:00", d.runs(w))
		require.ErrorContains(d, w.report(), "skipped the slot of 2030-01-07T02:00:00Z: it is 1h5m0s late")
		d.repeat(tasks.Repeat{Cron: "@hourly", Until: at("5:00")})
		assert.Empty(d, d.runs(w, "4:30"))
		assert.Equal(d, tasks.Stats{Waiting: 1, Repeating: 1, Failing: 1}, d.stats())
		assert.Empty(d, d.runs(w, "5:30"))
		assert.Contains(d, d.untilDead("a").LastError, "MaxLateness")
	})
}

func TestASlotWhoseWorkerDiesIsTakenOverOrGivenUp(t *testing.T) {
	eachDiary(t, func(d *diary) {
		three := tasks.MaxAttempts(3)
		d.repeat(hourly)
		d.set("2:30")
		assert.Equal(d, []string{"2:00", "2:00#2", "2:00#3"}, []string{d.crash(three), d.crash(three), d.crash(three)})
		w := d.work(nil, three)
		require.ErrorContains(d, w.report(), "gave up the slot of 2030-01-07T02:00:00Z: attempt 3 was its last, and the lease lapsed")
		assert.Equal(d, tasks.Stats{Waiting: 1, Repeating: 1, Failing: 1}, d.stats())
		w.stop()

		d.set("3:00")
		assert.Equal(d, []string{"3:00", "3:00#2"}, []string{d.crash(three), d.crash(three)})
		d.set("5:30")
		w = d.work(nil, three)
		assert.Equal(d, "5:00 6:00", d.runs(w, "6:00"))
		require.ErrorContains(d, w.report(), "gave up the slot of 2030-01-07T03:00:00Z: it has not succeeded, and a later slot has come")
	})
}

func TestAShutdownCostsASlotNoAttempt(t *testing.T) {
	eachDiary(t, func(d *diary) {
		d.repeat(hourly)
		d.set("2:30")
		w := d.work(block)
		w.next()
		w.stop()
		w = d.work(nil, tasks.MaxLateness(time.Minute))
		assert.Equal(d, "2:00", d.runs(w))
		assert.Empty(d, w.errors)
	})
}

func TestSchedulesKeepToTheirLanesAndLimits(t *testing.T) {
	eachDiary(t, func(d *diary) {
		require.NoError(d, d.q.SetLimits(d.ctx, tasks.Limit{}, tasks.Limit{Running: 1}))
		require.NoError(d, d.q.Put(d.ctx, spec{ID: "a", Lane: "x", Repeat: hourly}, spec{ID: "b", Lane: "x", Repeat: hourly}))
		handle, results := gated()
		w := d.work(handle)
		d.set("1:00")
		assert.Equal(d, "a", w.next().ID)
		results <- tasks.SnoozeLane(time.Minute)
		d.until("it is back", func() bool { return d.stats().Due == 2 })
		d.set("1:01")
		assert.Equal(d, "1:00", describe(w.next()))
		assert.Equal(d, 1, d.stats().Running)
		require.NoError(d, d.q.Put(d.ctx, spec{ID: "a", Lane: "y", Repeat: hourly}))
		results <- nil
		results <- nil
		assert.Equal(d, "1:00", d.runs(w))

		d.pause()
		for _, lane := range []string{"x", "y"} {
			n, err := d.q.CancelLane(d.ctx, lane)
			require.NoError(d, err)
			assert.Equal(d, 1, n)
		}
		d.assertGone()
	})
}

func TestAWorkerWithoutTheZonePutsTheTaskBackForAMinute(t *testing.T) {
	eachDiary(t, func(d *diary) {
		d.repeat(tasks.Repeat{Cron: "@hourly", Zone: "Europe/Berlin"})
		d.alter("Berlin", "Atlantis")
		w := d.work(nil)
		assert.Empty(d, d.runs(w, "1:00"))
		require.ErrorContains(d, w.report(), `task "a": it is put back for a minute: unknown time zone "Europe/Atlantis"`)
		d.assertDue("1:01")
		assert.Equal(d, []any{0, timer.HealthFailing}, []any{d.get("a").Attempt, d.stats().Health()})
		d.alter("Atlantis", "Berlin")
		assert.Equal(d, "1:00", d.runs(w, "1:01"))

		d.alter("Berlin", "Atlantis")
		assert.Empty(d, d.runs(w, "2:00"))
		d.repeat(hourly)
		assert.Equal(d, "2:00 3:00", d.runs(w, "3:00"), "an edit is a way out")
	})
}

func TestAScheduleThatCannotBeReadFailsAloneAndIsNeverOverwritten(t *testing.T) {
	for old, damage := range map[string]string{",r=": ",r=?", "@hourly": "@never", "@hourly;": "@hourly;,h=1:x:1000|", "hourly;": "hourly;,j=x"} {
		t.Run(damage, func(t *testing.T) {
			eachDiary(t, func(d *diary) {
				require.NoError(d, d.q.Put(d.ctx, spec{ID: "a", Repeat: hourly}, spec{ID: "b", Repeat: hourly}))
				record := d.alter(old, damage)
				require.ErrorIs(d, d.q.Put(d.ctx, spec{ID: "a", Repeat: hourly}, spec{ID: "b", Payload: "new", Repeat: hourly}), timer.ErrDamaged)
				require.Error(d, d.q.Put(d.ctx, spec{ID: "a"}))
				assert.Equal(d, record, d.client.HGet(d.ctx, d.key("records"), "a").Val())

				w := d.work(nil)
				d.set("1:00")
				assert.Equal(d, "new", w.next().Payload)
				require.ErrorIs(d, w.report(), timer.ErrDamaged)
				assert.Empty(d, d.runs(w))
				assert.Equal(d, timer.HealthFailing, d.stats().Health())
				_, schedule, _ := strings.Cut(record, ",r=")
				assert.Contains(d, d.client.HGet(d.ctx, d.key("records"), "a").Val(), schedule)
			})
		})
	}
}

func TestATaskThatCannotBePutKeepsNoOtherFromIt(t *testing.T) {
	eachDiary(t, func(d *diary) {
		require.NoError(d, d.q.Put(d.ctx, spec{ID: "a", Repeat: hourly}, spec{ID: "b", Repeat: hourly}))
		d.alter("@hourly", "@never")
		var repeating, once []spec
		for i := range 130 {
			repeating = append(repeating, spec{ID: strconv.Itoa(i), Repeat: hourly})
			once = append(once, spec{ID: "once " + strconv.Itoa(i)})
		}
		require.ErrorIs(d, d.q.Put(d.ctx, slices.Concat(once[:1], repeating, []spec{{ID: "a", Repeat: hourly}})...), timer.ErrDamaged)
		assert.Equal(d, 133, d.stats().Waiting)
		require.ErrorIs(d, d.q.Put(d.ctx, slices.Concat([]spec{{ID: "b"}}, once)...), timer.ErrInvalid)
		assert.Equal(d, 262, d.stats().Waiting)
	})
}

func TestAScheduleWhoseOldestSlotIsAlwaysTooLateRunsItsLatest(t *testing.T) {
	// Its lane wakes behind the other, so its turn comes after two slow tasks. Under a
	// limit on starts it takes one more turn to pass over the slots that are too late.
	for want, limit := range map[int]tasks.Limit{3: {}, 2: {Starts: 100, Per: time.Second}} {
		t.Run(strconv.Itoa(want), func(t *testing.T) {
			eachDiary(t, func(d *diary) {
				require.NoError(d, d.q.SetLimits(d.ctx, tasks.Limit{}, limit))
				require.NoError(d, d.q.Put(d.ctx, spec{ID: "a", Lane: "x", Repeat: tasks.Repeat{Every: 10 * time.Second}}, spec{ID: "0", Lane: "y"}))
				runs := 0
				w := d.work(func(_ context.Context, got task) error {
					n, notSlow := strconv.Atoi(got.ID)
					if notSlow != nil {
						runs++
					} else if n < 6 {
						d.setTime(d.now.Add(45 * time.Second))
						return d.q.Put(d.ctx, spec{ID: strconv.Itoa(n + 1), Lane: "y"})
					}
					return nil
				}, tasks.Concurrency(1), tasks.MaxLateness(30*time.Second))
				d.settle()
				w.stop()
				assert.Equal(d, want, runs)
				assert.Empty(d, w.errors)
			})
		})
	}
}

func TestCatchUpAllLosesNoSlotOfAnEarlierZoneThatAWorkerLacks(t *testing.T) {
	eachDiary(t, func(d *diary) {
		d.repeat(tasks.Repeat{Cron: "@hourly", Zone: "Europe/Berlin", CatchUpAll: true})
		d.set("2:10")
		d.repeat(tasks.Repeat{Cron: "30 * * * *", CatchUpAll: true})
		d.alter("Berlin", "Atlantis")
		w := d.work(nil)
		require.ErrorContains(d, w.report(), "unknown time zone")
		d.alter("Atlantis", "Berlin")
		assert.Equal(d, "1:00 2:00 2:30", d.runs(w, "2:30"))
	})
}
