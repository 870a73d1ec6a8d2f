package tasks_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/tasks"
)

var halfPast = tasks.Repeat{Cron: "30 * * * *"}

func TestPuttingAScheduleAgainKeepsItsPlaceAttemptsAndPause(t *testing.T) {
	eachDiary(t, func(d *diary) {
		every := tasks.Repeat{Every: time.Hour}
		d.repeat(every)
		d.set("0:50")
		d.repeat(every)
		d.assertDue("1:10")

		handle, results := gated()
		w := d.work(handle, wait(10*time.Minute))
		d.set("1:10")
		w.next()
		d.repeat(every)
		results <- errBoom
		d.settle()
		d.repeat(every)
		d.assertDue("1:20")
		d.set("1:20")
		assert.Equal(d, "1:10#2", describe(w.next()))
		d.pause()
		d.repeat(every)
		results <- nil
		assert.Empty(d, d.runs(w, "5:00"))
		d.repeat(every)
		got := d.get("a")
		assert.Equal(d, []any{true, "1:20"}, []any{got.Paused, hhmm(got.LastSuccess)})
	})
}

func TestAfterAnEditTheDueSlotsRunAndThenTheNewSchedule(t *testing.T) {
	for name, c := range map[string]struct {
		catchUpAll   bool
		editAt, want string
	}{
		"none is due":  {false, "0:20", "3:30 4:30"},
		"the latest":   {false, "2:20", "2:00 3:30 4:30"},
		"all that are": {true, "2:20", "1:00 2:00 2:30 3:30 4:30"},
	} {
		t.Run(name, func(t *testing.T) {
			eachDiary(t, func(d *diary) {
				d.repeat(tasks.Repeat{Cron: "@hourly", CatchUpAll: c.catchUpAll})
				d.set(c.editAt)
				d.repeat(tasks.Repeat{Every: 5 * time.Minute, CatchUpAll: c.catchUpAll})
				d.repeat(tasks.Repeat{Cron: "30 * * * *", CatchUpAll: c.catchUpAll})
				d.set("3:45")
				assert.Equal(d, c.want, d.runs(d.work(nil), "4:30"))
			})
		})
	}
}

func TestARunNeverOverwritesAnEdit(t *testing.T) {
	for name, result := range map[string]error{"success": nil, "failure": errBoom, "snooze": tasks.Snooze(40 * time.Minute), "stop": timer.ErrStop} {
		t.Run(name, func(t *testing.T) {
			eachDiary(t, func(d *diary) {
				d.repeat(hourly)
				handle, results := gated()
				w := d.work(handle, wait(40*time.Minute))
				d.set("1:00")
				w.next()
				d.repeat(tasks.Repeat{Every: time.Minute})
				require.NoError(d, d.q.Put(d.ctx, spec{ID: "a", Payload: "new", Repeat: halfPast}))
				results <- result
				d.settle()
				got := d.get("a")
				assert.Equal(d, []any{"1:30", halfPast, "new", 0}, []any{hhmm(got.Due), got.Repeat, got.Payload, got.Attempt})
			})
		})
	}
}

func TestABackOffGivesWayToAnEditsFirstSlot(t *testing.T) {
	eachDiary(t, func(d *diary) {
		d.repeat(hourly)
		w := d.work(failing(errBoom), wait(50*time.Minute))
		d.runs(w, "1:00")
		d.repeat(halfPast)
		assert.Equal(d, "1:30", d.runs(w, "1:30"))
	})
}

func TestEditsThatNoWorkerCatchesUpWithAreBounded(t *testing.T) {
	eachDiary(t, func(d *diary) {
		edit := func(n int) error {
			d.set(strconv.Itoa(n) + ":00")
			return d.q.Put(d.ctx, spec{ID: "a", Repeat: tasks.Repeat{Every: time.Hour - time.Duration(n)*time.Second, CatchUpAll: true}})
		}
		for n := range 33 {
			require.NoError(d, edit(n+1))
		}
		require.ErrorIs(d, edit(34), timer.ErrInvalid)
		w := d.work(nil)
		d.settle()
		assert.Len(d, w.starts, 33)
		require.NoError(d, edit(34))
	})
}

func TestOnlyCancelTurnsAScheduleIntoAnotherTask(t *testing.T) {
	eachDiary(t, func(d *diary) {
		d.put("a", 0, "once")
		w := d.work(block)
		w.next()
		require.NoError(d, d.q.Put(d.ctx, spec{ID: "a"}, spec{ID: "a", Repeat: halfPast}, spec{ID: "b"}, spec{ID: "a", Repeat: hourly}))
		w.stop()
		require.ErrorIs(d, d.q.After(d.ctx, "a", 0, "once"), timer.ErrInvalid)
		assert.Equal(d, []any{hourly, ""}, []any{d.get("a").Repeat, d.get("a").Payload})
		_, err := d.q.Cancel(d.ctx, "b")
		require.NoError(d, err)

		w = d.work(block)
		d.set("1:00")
		run := w.next()
		_, err = d.q.Cancel(d.ctx, "a")
		require.NoError(d, err)
		receive(d.fixture, run.ctx.Done())
		d.settle()
		d.assertGone()
	})
}

func TestResetSetsTheNextSlot(t *testing.T) {
	eachDiary(t, func(d *diary) {
		d.repeat(tasks.Repeat{Every: time.Hour})
		handle, results := gated()
		w := d.work(handle, tasks.MaxLateness(time.Minute))
		d.reset(0)
		assert.Equal(d, "0:10", describe(w.next()))
		d.reset(5 * time.Minute)
		d.set("0:30")
		results <- nil
		run := timer.RunFrom(w.next().ctx)
		assert.Equal(d, []string{"0:15", "0:10"}, []string{hhmm(run.Planned), hhmm(run.Previous)}, "the run that was under way counts")
		results <- nil
		close(results)
		d.settle()
		d.assertDue("1:10")

		d.reset(2 * time.Hour)
		d.repeat(tasks.Repeat{Every: time.Hour})
		assert.Equal(d, "2:30 3:10", d.runs(w, "1:10", "2:30", "3:10"))
		d.pause()
		d.reset(0)
		assert.Empty(d, d.runs(w, "5:30"), "it ends no pause")
		d.resume()
		assert.Equal(d, "3:10 6:10", d.runs(w, "6:10"))
	})
}

func TestAPausedScheduleSkipsItsSlots(t *testing.T) {
	eachDiary(t, func(d *diary) {
		d.repeat(everyOne)
		w := d.work(nil)
		d.pause()
		d.resume()
		d.resume()
		assert.Equal(d, "1:00", d.runs(w, "1:00"))
		d.pause()
		assert.Empty(d, d.runs(w, "3:30"))
		assert.Equal(d, tasks.Stats{Waiting: 1, Repeating: 1}, d.stats())
		d.resume()
		assert.Equal(d, "4:00", d.runs(w, "4:00"))

		d.pause()
		d.set("5:10")
		d.repeat(tasks.Repeat{Cron: "30 * * * *", Until: at("8:00")})
		d.resume()
		assert.Equal(d, "5:30", d.runs(w, "5:30"))
		d.pause()
		d.set("7:45")
		d.resume()
		d.assertGone()
	})
}

func TestAPauseHoldsRetriesAndLetsARunEnd(t *testing.T) {
	eachDiary(t, func(d *diary) {
		d.repeat(hourly)
		handle, results := gated()
		w := d.work(handle, wait(time.Minute))
		d.set("1:00")
		w.next()
		d.pause()
		results <- errBoom
		assert.Empty(d, d.runs(w, "1:30"))
		d.resume()
		assert.Equal(d, "1:00#2", describe(w.next()))
		d.pause()
		d.set("3:30")
		d.resume()
		results <- nil
		d.settle()
		d.assertDue("4:00")

		d.set("4:00")
		results <- errBoom
		assert.Equal(d, "4:00", d.runs(w))
		d.pause()
		d.set("6:30")
		d.resume()
		close(results)
		assert.Equal(d, "7:00", d.runs(w, "7:00"), "a later slot came during the pause")
	})
}

func TestAnyTaskCanBePaused(t *testing.T) {
	for _, lane := range []string{"", "x"} {
		t.Run("lane "+lane, func(t *testing.T) {
			eachDiary(t, func(d *diary) {
				require.ErrorIs(d, d.q.PauseTask(d.ctx, "a"), tasks.ErrNotFound)
				require.ErrorIs(d, d.q.ResumeTask(d.ctx, "a"), tasks.ErrNotFound)
				require.NoError(d, d.q.Put(d.ctx, spec{ID: "a", Lane: lane, At: at("1:00")}))
				d.pause()
				d.assertDue("1:00")
				w := d.work(failing(tasks.Permanent(errBoom)))
				require.NoError(d, d.q.Put(d.ctx, spec{ID: "a", Lane: lane, At: at("2:00")}))
				assert.Empty(d, d.runs(w, "3:00"))
				assert.Equal(d, []string{"a"}, d.ids(tasks.Waiting))
				assert.Equal(d, tasks.Stats{Waiting: 1}, d.stats())
				d.resume()
				assert.Equal(d, "2:00", d.runs(w))

				d.pause()
				_, err := d.q.RetryDead(d.ctx)
				require.NoError(d, err)
				assert.Empty(d, d.runs(w))
				assert.True(d, d.get("a").Paused)
				d.resume()
				assert.Equal(d, "3:00", d.runs(w))
				d.assertGone()
			})
		})
	}
}

func TestSchedulesGoOnAfterAClockThatWasFast(t *testing.T) {
	for want, s := range map[string]spec{
		"1:00 2:00": {Repeat: hourly},
		"1:20":      {Repeat: tasks.Repeat{Every: time.Hour}},
		"1:30":      {Repeat: tasks.Repeat{Every: time.Hour}, At: at("1:30")},
	} {
		t.Run(want, func(t *testing.T) {
			eachDiary(t, func(d *diary) {
				s.ID = "a"
				require.NoError(d, d.q.Put(d.ctx, s))
				w := d.work(nil)
				assert.NotEmpty(d, d.runs(w, "9000:00"))
				d.set("0:20")
				require.ErrorContains(d, w.report(), "the clock has been 8999h40m0s ahead")
				assert.Equal(d, want, d.runs(w, "1:00", "1:30", "2:00"))
				assert.Equal(d, timer.HealthOK, d.stats().Health())
			})
		})
	}
}

func TestManySchedulesThatAFastClockHasPutAreSetRight(t *testing.T) {
	eachDiary(t, func(d *diary) {
		d.set("9000:00")
		specs := make([]spec, 300)
		for i := range specs {
			specs[i] = spec{ID: strconv.Itoa(i), Lane: strconv.Itoa(i % 2), Repeat: hourly}
		}
		require.NoError(d, d.q.Put(d.ctx, specs...))
		d.repeat(hourly)
		d.pause()
		d.set("0:10")
		d.work(nil, tasks.Concurrency(200))
		untilSetRight := func(want int) {
			d.until("they are set right", func() bool {
				right := 0
				for got, err := range d.q.List(d.ctx, tasks.Waiting) {
					require.NoError(d, err)
					if !got.Paused && hhmm(got.Due) == "1:00" {
						right++
					}
				}
				return right == want
			})
		}
		untilSetRight(len(specs))
		d.resume()
		untilSetRight(len(specs) + 1)
	})
}

func TestACalendarWaitsOutASmallStepBackAsLate(t *testing.T) {
	eachDiary(t, func(d *diary) {
		d.repeat(tasks.Repeat{Cron: "*/10 * * * *"})
		w := d.work(nil)
		assert.Equal(d, "1:00", d.runs(w, "1:00"))
		d.set("0:15")
		require.ErrorContains(d, w.report(), "the clock has been 45m0s ahead")
		d.until("it is late", func() bool { return d.stats().Health() == timer.HealthLate })
		d.repeat(tasks.Repeat{Cron: "*/20 * * * *"})
		assert.Equal(d, "1:20", d.runs(w, "0:20", "0:40", "1:00", "1:20"))
		assert.Equal(d, timer.HealthOK, d.stats().Health())
	})
}

func TestAClockThatWasSlowMakesNoScheduleReplayThePast(t *testing.T) {
	eachDiary(t, func(d *diary) {
		d.repeat(everyOne)
		w := d.work(nil)
		assert.Equal(d, "1:00", d.runs(w, "1:00"))
		d.setTime(midnight.Add(-year))
		require.ErrorContains(d, w.report(), "the clock has been")
		d.settle()
		d.set("2:05")
		run := timer.RunFrom(w.next().ctx)
		assert.Equal(d, []string{"2:00", "1:00"}, []string{hhmm(run.Planned), hhmm(run.Previous)})
		assert.Empty(d, d.runs(w))
	})
}

func TestAFailureCountsAlsoIfTheTaskWasResetDuringTheRun(t *testing.T) {
	eachDiary(t, func(d *diary) {
		d.repeat(hourly)
		handle, results := gated()
		w := d.work(handle)
		d.set("1:00")
		w.next()
		d.reset(24 * time.Hour)
		results <- errBoom
		d.settle()
		d.assertDue("25:00")
		assert.Equal(d, []any{"boom", 1}, []any{d.get("a").LastError, d.stats().Failing})
	})
}

func TestASlotThatWasPutOffStaysAsFarAheadAfterAStepBack(t *testing.T) {
	eachDiary(t, func(d *diary) {
		every, month := tasks.Repeat{Every: time.Hour}, 720*time.Hour
		d.set("5:10")
		require.NoError(d, d.q.Put(d.ctx, spec{ID: "a", Repeat: every}, spec{ID: "every", After: month, Repeat: every}, spec{ID: "cron", After: month, Repeat: hourly}))
		d.reset(month)
		d.set("0:10")
		w := d.work(nil)
		require.ErrorContains(d, w.report(), "the clock has been")
		d.settle()
		for id, want := range map[string]string{"a": "720:10", "every": "720:10", "cron": "721:00"} {
			assert.Equal(d, want, hhmm(d.get(id).Due), id)
		}
		assert.Equal(d, "720:10 720:10", d.runs(w, "1:10", "720:30"))
		d.assertDue("721:10")
	})
}
