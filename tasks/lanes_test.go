package tasks_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/tasks"
)

// putIn puts tasks in a lane, overdue and in order.
func (f *fixture) putIn(lane string, ids ...string) {
	f.Helper()
	specs := make([]spec, len(ids))
	for i, id := range ids {
		specs[i] = spec{ID: id, Lane: lane, After: time.Duration(i)*time.Microsecond - time.Second}
	}
	require.NoError(f, f.q.Put(f.ctx, specs...))
}

func numbered(prefix string, n int) (ids []string) {
	for i := range n {
		ids = append(ids, prefix+strconv.Itoa(i))
	}
	return ids
}

func (f *fixture) lanes() map[string]tasks.LaneStats {
	f.Helper()
	lanes := map[string]tasks.LaneStats{}
	for lane, err := range f.q.Lanes(f.ctx) {
		require.NoError(f, err)
		lanes[lane.Name] = lane
	}
	return lanes
}

func (f *fixture) format() string { return f.client.HGet(f.ctx, f.key("meta"), "format").Val() }

func (w *worker) nextIDs(n int) (ids []string) {
	for range n {
		ids = append(ids, w.next().ID)
	}
	return ids
}

func TestLanesTakeTurnsAndKeepTheirOrder(t *testing.T) {
	each(t, func(f *fixture) {
		f.putIn("flood", numbered("f", 500)...)
		f.putIn("small", "s0", "s1")
		f.putIn("", "p0", "p1", "p2")
		w := f.work(nil, tasks.Concurrency(1))
		assert.Equal(f, strings.Fields("p0 f0 s0 p1 f1 s1 p2 f2 f3"), w.nextIDs(9))
	})
}

func TestAnyTextIsALaneAndRetriesKeepIt(t *testing.T) {
	each(t, func(f *fixture) {
		names := []string{"a", "a b", "a!", "a,l=b", "%20", "\x00\xff\n", "{}", strings.Repeat(" ", 512)}
		for _, name := range names {
			f.putIn(name, name)
		}
		for _, name := range names {
			assert.Equal(f, 1, f.lanes()[name].Due, "%q", name)
		}
		assert.ElementsMatch(f, names, f.ids(tasks.Waiting))
		w := f.work(always(errBoom), wait(0), tasks.MaxAttempts(2))
		for range 2 * len(names) {
			got := w.next()
			assert.Equal(f, got.ID, got.Lane)
		}
		assert.Equal(f, "a b", f.untilDead("a b").Lane)
		f.until("the dead keep no lane", func() bool { return len(f.lanes()) == 0 })
	})
}

func TestAPutMovesATaskToItsLane(t *testing.T) {
	each(t, func(f *fixture) {
		far := time.Date(9999, 1, 1, 0, 0, 0, 1000, time.UTC)
		require.NoError(f, f.q.Put(f.ctx, spec{ID: "x", Lane: "a"}, spec{ID: "x", Lane: "b", At: far}, spec{ID: "old", Lane: "b", At: time.Unix(-9, 0)}))
		assert.Equal(f, []int{1, 2, 1}, []int{len(f.lanes()), f.lanes()["b"].Waiting, f.lanes()["b"].Due})
		f.put("x", 0, "")
		assert.Empty(f, f.get("x").Lane)
		w := f.work(nil, tasks.Concurrency(1))
		w.next()
		assert.Equal(f, time.Unix(-9, 0), w.next().Due)
		f.untilEmpty()
		f.assertNothingStored()
	})
}

func TestALimitOnRunningBindsAllWorkers(t *testing.T) {
	each(t, func(f *fixture) {
		require.NoError(f, f.q.SetLimits(f.ctx, tasks.Limit{Running: 7}, tasks.Limit{Running: 2}))
		require.NoError(f, f.q.SetLaneLimit(f.ctx, "big", tasks.Limit{Running: 3}))
		f.putIn("big", numbered("b", 9)...)
		f.putIn("small", numbered("s", 9)...)
		handle, results := gated()
		for range 3 {
			f.replica().work(handle, tasks.Concurrency(4))
		}
		running := func(big, small, all int) {
			f.Helper()
			f.until("they run", func() bool { return f.stats().Running >= all })
			time.Sleep(tick)
			assert.Equal(f, []int{big, small, all}, []int{f.lanes()["big"].Running, f.lanes()["small"].Running, f.stats().Running})
		}
		running(3, 2, 5)
		assert.Equal(f, tasks.Limit{Running: 2}, f.lanes()["small"].Limit)
		assert.Zero(f, f.get("s8").Attempt)
		f.putIn("", numbered("p", 3)...)
		running(3, 2, 7)

		require.NoError(f, f.q.SetLaneLimit(f.ctx, "big", tasks.Limit{}))
		require.NoError(f, f.q.SetLimits(f.ctx, tasks.Limit{}, tasks.Limit{Running: 1}))
		running(3, 2, 8) // no run is interrupted, and tasks without a lane have no limit
		require.NoError(f, f.q.SetLimits(f.ctx, tasks.Limit{}, tasks.Limit{Running: 4}))
		running(4, 4, 11)
		for range 21 {
			results <- nil
		}
		f.untilEmpty()
		f.assertNothingStored()
	})
}

func TestADeadWorkersPlacesComeFree(t *testing.T) {
	for name, limits := range map[string][2]tasks.Limit{"total": {{Running: 1}, {}}, "per lane": {{}, {Running: 1}}} {
		t.Run(name, func(t *testing.T) {
			each(t, func(f *fixture) {
				require.NoError(f, f.q.SetLimits(f.ctx, limits[0], limits[1]))
				f.putIn("lane", "a", "b")
				began := time.Now()
				f.dieHolding()
				w := f.work(nil)
				first := w.next()
				assert.Equal(f, []string{"b", "a"}, []string{first.ID, w.next().ID})
				assert.WithinRange(f, first.at, began.Add(time.Second), began.Add(10*time.Second))
			})
		})
	}
}

// A token is the time of its claim by Redis's clock, and a few microseconds.
func TestNoSpanHoldsMoreStartsThanItsLimit(t *testing.T) {
	const starts, per, backlog = 6, 200 * time.Millisecond, 36
	limit := tasks.Limit{Starts: starts, Per: per}
	for name, limits := range map[string][2]tasks.Limit{"total": {limit, {}}, "per lane": {{}, limit}} {
		t.Run(name, func(t *testing.T) {
			each(t, func(f *fixture) {
				require.NoError(f, f.q.SetLimits(f.ctx, limits[0], limits[1]))
				f.putIn("lane", numbered("", backlog)...)
				var (
					scripts atomic.Int64
					mu      sync.Mutex
					claimed []time.Duration
					rng     = rand.New(rand.NewPCG(1, 2))
				)
				handle := func(ctx context.Context, _ task) error {
					mu.Lock()
					claimed = append(claimed, time.Duration(timer.RunFrom(ctx).Token)*time.Microsecond)
					takes := time.Duration(rng.IntN(40)) * time.Millisecond
					mu.Unlock()
					time.Sleep(takes)
					return nil
				}
				workers := []*worker{f.counted(&scripts).work(handle, tasks.Concurrency(2)), f.counted(&scripts).work(handle, tasks.Concurrency(1))}
				f.untilEmpty()
				for _, w := range workers {
					w.stop()
				}
				slices.Sort(claimed)
				require.Len(f, claimed, backlog)
				for i := starts; i < backlog; i++ {
					span := claimed[i] - claimed[i-starts]
					assert.GreaterOrEqual(f, span, per-10*time.Microsecond)
					assert.True(f, f.Real || span <= per+per/16+40*time.Millisecond, "start %d waited %v", i, span)
				}
				scriptsEach := 3
				if f.Real { // a result, a look by each worker, and one that came before its news
					scriptsEach = 4
				}
				assert.LessOrEqual(f, scripts.Load(), int64(scriptsEach*backlog))
			})
		})
	}
}

func TestABacklogBehindALimitCostsNothingAndIsLate(t *testing.T) {
	each(t, func(f *fixture) {
		require.NoError(f, f.q.SetLimits(f.ctx, tasks.Limit{}, tasks.Limit{Starts: 3, Per: time.Hour}))
		f.putIn("lane", numbered("", 300)...)
		var scripts atomic.Int64
		w := f.counted(&scripts).work(nil)
		f.until("three have run", func() bool { return f.stats().Waiting == 297 && f.stats().Running == 0 })
		time.Sleep(4 * tick)
		assert.Len(f, w.starts, 3)
		assert.LessOrEqual(f, scripts.Load(), int64(9))
		w.stop()

		later := f.ahead(2 * time.Minute)
		assert.Equal(f, 297, later.stats().Due)
		assert.Equal(f, timer.HealthLate, later.stats().Health())
		assert.Greater(f, later.lanes()["lane"].OldestDue, 2*time.Minute)
		require.NoError(f, f.q.PauseLane(f.ctx, "lane"))
		assert.Equal(f, tasks.Stats{Waiting: 297, Due: 297}, later.stats())
		require.NoError(f, f.q.ResumeLane(f.ctx, "lane"))

		f.ahead(2*time.Hour).work(nil, tasks.MaxLateness(time.Hour))
		f.until("the time behind the limit counts", func() bool { return f.stats().Dead == 297 })
	})
}

func TestRaisingTheLimitOfAllLanesFreesEach(t *testing.T) {
	each(t, func(f *fixture) {
		const lanes = 300
		require.NoError(f, f.q.SetLimits(f.ctx, tasks.Limit{}, tasks.Limit{Starts: 1, Per: time.Hour}))
		var specs []spec
		for _, lane := range numbered("a name so long that Redis keeps the lanes in a table, which it scans in parts: ", lanes) {
			specs = append(specs, spec{ID: lane + "a", Lane: lane}, spec{ID: lane + "b", Lane: lane})
		}
		require.NoError(f, f.q.Put(f.ctx, specs...))
		f.work(nil, tasks.Concurrency(100))
		f.until("each has had one", func() bool { return f.stats().Waiting == lanes && f.stats().Running == 0 })
		require.NoError(f, f.q.SetLimits(f.ctx, tasks.Limit{}, tasks.Limit{}))
		began := time.Now()
		f.until("one more has begun", func() bool { return f.stats().Waiting < lanes })
		assert.Less(f, time.Since(began), 10*time.Second, "woken, not polled")
		f.untilEmpty()
		assert.True(f, f.Real || time.Since(began) < time.Second, "all are woken")
		f.until("the lanes are gone", func() bool { return f.client.Exists(f.ctx, f.key("lanes")).Val() == 0 })
	})
}

func TestALaneLastsAsLongAsItsStartsCount(t *testing.T) {
	each(t, func(f *fixture) {
		require.NoError(f, f.q.SetLimits(f.ctx, tasks.Limit{}, tasks.Limit{Starts: 1, Per: time.Hour}))
		f.putIn("lane", "a")
		w := f.work(nil)
		f.untilEmpty()
		w.stop()
		assert.Contains(f, f.lanes(), "lane")
		later := f.ahead(time.Hour + time.Minute)
		assert.Empty(f, later.lanes())
		later.work(nil)
		f.until("it is deleted", func() bool { return len(f.client.Keys(f.ctx, "*:tasks.*").Val()) == 1 })
	})
}

func TestASnoozeHoldsBackALaneOrTheQueueAtNoCost(t *testing.T) {
	for name, c := range map[string]struct {
		lane   string
		snooze error
		spared bool // the other lane
	}{
		"lane":    {"a", tasks.SnoozeLane(0), true},
		"no lane": {"", tasks.SnoozeLane(-time.Hour), true},
		"queue":   {"a", tasks.SnoozeQueue(time.Millisecond), false},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(f *fixture) {
				f.putIn(c.lane, "first", "second")
				var calls atomic.Int64
				w := f.work(func(context.Context, task) error {
					if calls.Add(1) == 1 {
						assert.NoError(f, f.q.Put(f.ctx, spec{ID: "other", Lane: "b", After: tick}))
						return c.snooze
					}
					return nil
				}, tasks.Concurrency(1))
				before := w.next()
				for range 3 {
					got := w.next()
					if got.ID == "other" && c.spared {
						f.after(before.at, tick, got.at)
					} else {
						f.after(before.at, time.Second, got.at)
					}
					if got.ID == "first" {
						assert.Equal(f, before.task, got.task)
					}
				}
				assert.Empty(f, w.errors)
			})
		})
	}
}

func TestASnoozeIsNeverShortenedAndEndsWithResume(t *testing.T) {
	each(t, func(f *fixture) {
		f.putIn("lane", "a", "b")
		handle, results := gated()
		w := f.work(handle)
		w.nextIDs(2)
		for running, d := range []time.Duration{year, time.Minute} {
			results <- tasks.SnoozeLane(d)
			f.until("it is back", func() bool { return f.stats().Running == 1-running })
			assert.WithinDuration(f, time.Now().Add(day), f.lanes()["lane"].SnoozedUntil, time.Minute)
		}
		began := time.Now()
		require.NoError(f, f.q.ResumeLane(f.ctx, "lane"))
		w.nextIDs(2)

		results <- tasks.SnoozeQueue(time.Hour)
		results <- nil
		f.until("it is back", func() bool { return f.stats().Running == 0 })
		f.put("plain", 0, "")
		time.Sleep(tick)
		assert.Empty(f, w.starts)
		require.NoError(f, f.q.Resume(f.ctx))
		w.nextIDs(2)
		assert.Less(f, time.Since(began), 14*time.Second, "woken, not polled")
	})
}

func TestAPausedLaneHoldsUpNoOther(t *testing.T) {
	each(t, func(f *fixture) {
		require.NoError(f, f.q.PauseLane(f.ctx, "paused"))
		assert.Equal(f, map[string]tasks.LaneStats{"paused": {Name: "paused", Paused: true}}, f.lanes())
		f.putIn("paused", "a")
		f.putIn("other", "b")
		w := f.work(nil, tasks.Concurrency(1))
		assert.Equal(f, "b", w.next().ID)
		time.Sleep(tick)
		began := time.Now()
		require.NoError(f, f.q.ResumeLane(f.ctx, "paused"))
		got := w.next()
		assert.WithinRange(f, got.at, began, began.Add(10*time.Second))
	})
}

func TestCancelLaneTakesItsWaitingAndRunningTasks(t *testing.T) {
	each(t, func(f *fixture) {
		f.putIn("gone", numbered("", 600)...)
		f.putIn("gone too", "kept")
		w := f.work(block, tasks.Concurrency(3))
		running := []start{w.next(), w.next(), w.next()}
		n, err := f.q.CancelLane(f.ctx, "gone")
		require.NoError(f, err)
		assert.Equal(f, 600, n)
		f.until("the runs have ended", func() bool { return f.stats() == tasks.Stats{Running: 1} })
		for _, got := range running {
			assert.Equal(f, got.Lane == "gone", got.ctx.Err() != nil)
		}
		assert.Len(f, f.lanes(), 1)
	})
}

func TestABadLimitOrLaneIsInvalidAndWritesNothing(t *testing.T) {
	each(t, func(f *fixture) {
		errs := []error{
			f.q.Put(f.ctx, spec{ID: "a"}, spec{ID: "b", Lane: strings.Repeat("x", 513)}),
			f.q.Put(f.ctx, spec{ID: "a", MaxWait: -1}),
			f.q.Work(f.ctx, block, tasks.KeepDone(-1)),
		}
		for _, bad := range []tasks.Limit{
			{Running: -1}, {Starts: -1, Per: time.Second}, {Starts: 1}, {Per: time.Second}, {Starts: 1, Per: -1}, {Starts: 1, Per: 60}, {Starts: 1, Per: 99 * year},
		} {
			good := tasks.Limit{Running: 1}
			errs = append(errs, f.q.SetLimits(f.ctx, bad, good), f.q.SetLimits(f.ctx, good, bad), f.q.SetLaneLimit(f.ctx, "a", bad))
		}
		for _, bad := range []string{"", strings.Repeat("x", 513)} {
			_, err := f.q.CancelLane(f.ctx, bad)
			errs = append(errs, err, f.q.PauseLane(f.ctx, bad), f.q.ResumeLane(f.ctx, bad), f.q.SetLaneLimit(f.ctx, bad, tasks.Limit{Running: 1}))
		}
		for _, err := range tasks.Queues(f.ctx, nil) {
			errs = append(errs, err)
		}
		for i, err := range errs {
			require.ErrorIs(f, err, timer.ErrInvalid, i)
		}
		assert.Empty(f, f.client.Keys(f.ctx, "*").Val())
	})
}

func TestAFullRedisStillDrainsLanes(t *testing.T) {
	f, _ := onRealRedis(t)
	require.NoError(t, f.q.SetLimits(f.ctx, tasks.Limit{Starts: 1000, Per: time.Hour}, tasks.Limit{Running: 1}))
	f.putIn("a", numbered("a", 20)...)
	f.putIn("b", numbered("b", 20)...)
	f.putIn("c", "c")
	require.NoError(t, f.client.ConfigSet(f.ctx, "maxmemory", "1").Err())

	require.ErrorIs(t, f.q.Put(f.ctx, spec{ID: "new", Lane: "new"}), timer.ErrFull)
	assert.Len(t, f.lanes(), 3)
	_, err := f.q.CancelLane(f.ctx, "c")
	require.NoError(t, err)
	f.work(func(_ context.Context, got task) error {
		if got.Attempt == 1 {
			return errBoom
		}
		return nil
	}, wait(0))
	f.untilEmpty()
	f.assertNothingStored()
}

func TestADamagedLaneHoldsUpNoOtherAndIsLeftAlone(t *testing.T) {
	each(t, func(f *fixture) {
		f.putIn("damaged", "a")
		f.putIn("sound", "b", "c")
		require.NoError(f, f.client.HSet(f.ctx, f.key("lanes"), "damaged", "garbage").Err())
		require.NoError(f, f.client.HSet(f.ctx, f.key("records"), "b", "w 0 0 1 0,l=sound,R=later ").Err())
		w := f.work(nil, tasks.Concurrency(1))
		assert.Equal(f, "c", w.next().ID)
		require.ErrorIs(f, w.report(), timer.ErrDamaged)
		require.ErrorIs(f, f.q.PauseLane(f.ctx, "damaged"), timer.ErrDamaged)
		for lane, err := range f.q.Lanes(f.ctx) {
			assert.Equal(f, lane.Name == "damaged", err != nil)
		}
		n, err := f.q.CancelLane(f.ctx, "sound")
		require.NoError(f, err)
		assert.LessOrEqual(f, n, 1)
		require.NoError(f, f.client.HSet(f.ctx, f.key("lanes"), "empty", "garbage").Err())
		require.NoError(f, f.q.Put(f.ctx, spec{ID: "d", Lane: "empty", After: -time.Hour}))
		assert.GreaterOrEqual(f, f.stats().OldestDue, time.Hour)
		assert.True(f, f.stats().Damaged)
		assert.Equal(f, timer.HealthFailing, f.stats().Health())
		assert.Equal(f, "garbage", f.client.HGet(f.ctx, f.key("lanes"), "damaged").Val())
		assert.Equal(f, "w 0 0 1 0,l=sound,R=later ", f.client.HGet(f.ctx, f.key("records"), "b").Val())
	})
}

func TestAQueueChangesFormatOnlyAtItsFirstUseOfSomethingNew(t *testing.T) {
	finish := func(f *fixture, result error, opts ...tasks.WorkOption) error {
		w := f.work(always(result), opts...)
		w.next()
		w.stop()
		return nil
	}
	for name, use := range map[string]func(*fixture) error{
		"lane":        func(f *fixture) error { return f.q.Put(f.ctx, spec{ID: "b", Lane: "a"}) },
		"MaxWait":     func(f *fixture) error { return f.q.Put(f.ctx, spec{ID: "b", MaxWait: time.Hour}) },
		"limit":       func(f *fixture) error { return f.q.SetLimits(f.ctx, tasks.Limit{Running: 1}, tasks.Limit{}) },
		"lane limit":  func(f *fixture) error { return f.q.SetLaneLimit(f.ctx, "a", tasks.Limit{Running: 1}) },
		"paused lane": func(f *fixture) error { return f.q.PauseLane(f.ctx, "a") },
		"SnoozeLane":  func(f *fixture) error { return finish(f, tasks.SnoozeLane(0)) },
		"SnoozeQueue": func(f *fixture) error { return finish(f, tasks.SnoozeQueue(0)) },
		"KeepDone":    func(f *fixture) error { return finish(f, nil, tasks.KeepDone(time.Hour)) },
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(f *fixture) {
				f.put("a", 0, "")
				_, err := f.q.CancelLane(f.ctx, "a")
				require.NoError(f, errors.Join(err, f.q.SetLimits(f.ctx, tasks.Limit{}, tasks.Limit{}), f.q.SetLaneLimit(f.ctx, "a", tasks.Limit{}), f.q.ResumeLane(f.ctx, "a")))
				assert.Empty(f, f.lanes())
				assert.Equal(f, "1", f.format())
				require.NoError(f, use(f.replica()))
				assert.Equal(f, "2", f.format())
				added, err := f.q.Add(f.ctx, spec{ID: "c"}) // by a process that has yet to learn of it
				require.NoError(f, err)
				assert.True(f, added)
			})
		})
	}
}

func TestLanesOutliveTheLossOfTheMetaHash(t *testing.T) {
	each(t, func(f *fixture) {
		f.putIn("lane", "a")
		require.NoError(f, f.client.Del(f.ctx, f.key("meta")).Err())
		assert.Equal(f, "lane", f.work(nil).next().Lane)
		assert.Equal(f, "2", f.format())
	})
}

func TestALaneThatIsOnlyToBeForgottenHidesNoPut(t *testing.T) {
	each(t, func(f *fixture) {
		require.NoError(f, f.q.SetLimits(f.ctx, tasks.Limit{}, tasks.Limit{Starts: 100, Per: 4 * tick}))
		w := f.work(func(context.Context, task) error {
			time.Sleep(tick)
			return nil
		})
		runIn := func(lane string) {
			began := time.Now()
			f.putIn(lane, lane)
			assert.Less(f, w.next().at.Sub(began), 10*time.Second, "woken, not polled")
		}
		runIn("a")
		time.Sleep(time.Second + 6*tick) // its start counts no longer
		runIn("b")
	})
}

func TestAPlaceThatIsTakenAgainAtOnceWakesNobody(t *testing.T) {
	each(t, func(f *fixture) {
		require.NoError(f, f.q.SetLimits(f.ctx, tasks.Limit{}, tasks.Limit{Running: 1}))
		f.put("tomorrow", day, "")
		f.putIn("lane", numbered("", 60)...)
		var scripts atomic.Int64
		for range 4 {
			f.counted(&scripts).work(func(context.Context, task) error {
				time.Sleep(time.Millisecond)
				return nil
			})
		}
		f.until("they have run", func() bool { return f.stats() == tasks.Stats{Waiting: 1} })
		assert.Less(f, scripts.Load(), int64(90))
	})
}

func TestACancelledRunWhoseEntryIsLostFreesItsPlace(t *testing.T) {
	each(t, func(f *fixture) {
		require.NoError(f, f.q.SetLimits(f.ctx, tasks.Limit{}, tasks.Limit{Running: 1}))
		f.putIn("lane", "a", "b")
		f.dieHolding()
		_, err := f.q.Cancel(f.ctx, "a")
		require.NoError(f, err)
		require.NoError(f, f.client.Del(f.ctx, f.key("running")).Err())
		assert.Equal(f, "b", f.replica(timer.LeaseTTL(time.Second)).work(nil).next().ID)
	})
}
