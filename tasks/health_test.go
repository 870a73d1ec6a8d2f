package tasks_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/tasks"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
)

// scriptHook sees each script call of a client before it is sent.
type scriptHook func(args []any)

func (scriptHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h scriptHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		h.see(cmd)
		return next(ctx, cmd)
	}
}

func (h scriptHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			h.see(cmd)
		}
		return next(ctx, cmds)
	}
}

func (h scriptHook) see(cmd redis.Cmder) {
	if strings.HasPrefix(cmd.Name(), "eval") {
		h(cmd.Args())
	}
}

// ahead returns a process for whose scripts the clock of Redis is d ahead.
func (f *fixture) ahead(d time.Duration) *fixture {
	client := f.Client()
	client.AddHook(clockAhead(f, d))
	return f.on(client)
}

func clockAhead(f *fixture, d time.Duration) scriptHook {
	return func(args []any) {
		if args[0] == "evalsha" {
			args[1] = strings.Repeat("0", 40) // so that the source follows
			return
		}
		const reading = "local now = "
		source := fmt.Sprint(args[1])
		assert.Contains(f, source, reading)
		args[1] = strings.Replace(source, reading, fmt.Sprintf("%s%d + ", reading, d.Microseconds()), 1)
	}
}

// counted returns a process whose script calls are added to n.
func (f *fixture) counted(n *atomic.Int64) *fixture {
	client := f.Client()
	client.AddHook(scriptHook(func(args []any) {
		if args[0] == "evalsha" {
			n.Add(1)
		}
	}))
	return f.on(client)
}

// hang returns a handler that ignores its context until release is called.
func hang() (handle handler, release func()) {
	released := make(chan struct{})
	return func(context.Context, task) error {
		<-released
		return nil
	}, sync.OnceFunc(func() { close(released) })
}

// dieHolding leaves the task that is due with a worker that has died, for a second.
func (f *fixture) dieHolding() {
	doomed, faults := f.faulty(timer.LeaseTTL(time.Second))
	doomed.die(faults)
}

func (f *fixture) queues() (names []string) {
	for name, err := range tasks.Queues(f.ctx, f.store) {
		require.NoError(f, err)
		names = append(names, name)
	}
	return names
}

func TestHealthIsTheFirstThatApplies(t *testing.T) {
	for stats, want := range map[tasks.Stats]timer.Health{
		{}: timer.HealthOK,
		{Waiting: 9, Due: 9, OldestDue: time.Minute, Done: 1}: timer.HealthOK,
		{Running: 1}: timer.HealthRunning,
		{Running: 1, Due: 1, OldestDue: time.Minute + 1}: timer.HealthLate,
		{Running: 1, Lapsed: 1}:                          timer.HealthLate,
		{Dead: 1, OldestDue: time.Hour}:                  timer.HealthFailing,
		{Running: 1, Stuck: 1}:                           timer.HealthFailing,
		{Paused: true, Dead: 1}:                          timer.HealthPaused,
	} {
		assert.Equal(t, want, stats.Health(), "%+v", stats)
	}
}

func TestAQueueWhoseOnlyWorkerDiedIsLate(t *testing.T) {
	each(t, func(f *fixture) {
		f.put("a", 0, "")
		f.dieHolding()
		assert.Equal(f, timer.HealthRunning, f.stats().Health())
		later := f.ahead(2 * time.Minute).stats()
		assert.Equal(f, tasks.Stats{Running: 1, Lapsed: 1}, later)
		assert.Equal(f, timer.HealthLate, later.Health())
	})
}

func TestAStuckHandlerIsReportedKeepsItsLeaseAndIsFreedByCancel(t *testing.T) {
	each(t, func(f *fixture) {
		ttl, began := f.leaseTTL(), time.Now()
		f.put("a", 0, "old")
		handle, release := hang()
		defer release()
		w := f.replica(timer.LeaseTTL(ttl)).work(handle, tasks.Timeout(tick), tasks.Concurrency(1))
		w.next()
		other := f.work(nil)

		report, ok := errors.AsType[*tasks.AttemptError](w.report())
		require.True(f, ok)
		assert.GreaterOrEqual(f, time.Since(began), tick+ttl)
		assert.Equal(f, []any{"a", 1, false}, []any{report.ID, report.Attempt, report.Dead})
		require.ErrorContains(f, report, `queue "orders": task "a": attempt 1: the callback is stuck`)
		f.until("it is failing", func() bool { return f.stats().Health() == timer.HealthFailing })
		assert.Equal(f, tasks.Stats{Running: 1, Stuck: 1}, f.stats())
		assert.Empty(f, other.starts, "it has outlived its first lease")
		assert.Equal(f, "1", f.client.HGet(f.ctx, f.key("meta"), "format").Val())

		_, err := f.q.Cancel(f.ctx, "a")
		require.NoError(f, err)
		f.put("a", 0, "new")
		assert.Equal(f, "new", other.next().Payload, "its lease has lapsed")
		f.untilEmpty()
		release()
		w.stop()
		assert.Empty(f, w.errors)
	})
}

func TestAHandlerThatIgnoresShutdownIsStuckUntilItReturns(t *testing.T) {
	each(t, func(f *fixture) {
		f.put("a", 0, "")
		handle, release := hang()
		defer release()
		w := f.replica(timer.LeaseTTL(f.leaseTTL())).work(handle)
		w.next()
		w.cancel()
		require.ErrorContains(f, w.report(), "stuck")
		f.until("it is failing", func() bool { return f.stats().Stuck == 1 })
		release()
		f.untilEmpty()
	})
}

func TestAfterAClockThatWasFastLeasesCountFromNow(t *testing.T) {
	each(t, func(f *fixture) {
		f.put("a", 0, "")
		f.put("far", 2*year, "")
		far := f.get("far").Due
		client, faults := f.Faulty()
		client.AddHook(clockAhead(f, year))
		old := f.on(client, timer.LeaseTTL(time.Second)).die(faults) // with a lease that ends in a year
		assert.Equal(f, timer.HealthLate, f.stats().Health())

		w := f.replica(timer.LeaseTTL(f.leaseTTL())).work(nil)
		require.ErrorContains(f, w.report(), `queue "orders": the clock has been 87`)
		got := w.next()
		assert.Equal(f, []any{"a", 2}, []any{got.ID, got.Attempt})
		assert.Greater(f, timer.RunFrom(got.ctx).Token, timer.RunFrom(old.ctx).Token)
		assert.Equal(f, far, f.get("far").Due)
		f.until("all is well", func() bool { return f.stats() == tasks.Stats{Waiting: 1} })
		assert.Empty(f, w.errors, "it is reported once")
	})
}

func TestAfterAClockThatWasFastLimitsAndSnoozesCountFromNow(t *testing.T) {
	each(t, func(f *fixture) {
		limit := tasks.Limit{Starts: 2, Per: time.Second}
		require.NoError(f, f.q.SetLimits(f.ctx, limit, tasks.Limit{Starts: 1, Per: time.Second}))
		f.putIn("limited", "1", "2")
		f.putIn("snoozed", "3")
		stopped := f.Client() // so that neither the limit nor the snooze ends
		stopped.AddHook(new(redistest.StoppedClock))
		require.NoError(f, redistest.SetClock(f.ctx, stopped, time.Now().Add(year)))
		fast := f.on(stopped).work(func(_ context.Context, got task) error {
			if got.Lane == "snoozed" {
				return tasks.SnoozeLane(time.Second)
			}
			return nil
		})
		fast.next()
		fast.next()
		fast.stop()

		began := time.Now()
		w := f.work(nil)
		require.ErrorContains(f, w.report(), "the clock has been")
		for range 2 {
			assert.GreaterOrEqual(f, w.next().at.Sub(began), time.Second)
		}
	})
}

func TestATaskThatKillsItsProcessTakesNoOtherWithIt(t *testing.T) {
	for _, attempts := range []int{2, 3} {
		t.Run(strconv.Itoa(attempts), func(t *testing.T) {
			each(t, func(f *fixture) {
				f.put("poison", -time.Second, "")
				f.fill(40, 0)
				for f.stats().Running+f.stats().Waiting > 0 {
					process, faults := f.faulty(timer.LeaseTTL(f.leaseTTL()))
					var crashed atomic.Bool
					w := process.work(func(_ context.Context, got task) error {
						if got.ID == "poison" {
							faults.Cut()
							crashed.Store(true)
						}
						time.Sleep(tick / 5)
						return nil
					}, tasks.MaxAttempts(attempts))
					f.until("it ends", func() bool { return crashed.Load() || f.stats() == tasks.Stats{Dead: 1} })
					w.cancel()
					f.endLeases(time.Now())
				}
				assert.Equal(f, []string{"poison"}, f.ids(tasks.Dead))
				assert.Equal(f, attempts, f.get("poison").Attempt)
			})
		})
	}
}

func TestALastAttemptAfterALapseRunsAlone(t *testing.T) {
	each(t, func(f *fixture) {
		f.put("suspect", 0, "")
		f.dieHolding()
		f.put("before", 0, "")
		handle, results := gated()
		w := f.work(handle, tasks.MaxAttempts(2))
		assert.Equal(f, "before", w.next().ID)
		f.until("it is reserved", func() bool { return strings.Contains(f.get("suspect").LastError, "alone") })
		f.put("after", 0, "")
		time.Sleep(tick)
		assert.Empty(f, w.starts)
		assert.Equal(f, 1, f.get("suspect").Attempt, "waiting costs no attempt")

		results <- nil
		got := w.next()
		assert.Equal(f, []any{"suspect", 2}, []any{got.ID, got.Attempt})
		assert.Equal(f, got.task, f.get("suspect"))
		time.Sleep(tick)
		assert.Empty(f, w.starts)
		results <- nil
		assert.Equal(f, "after", w.next().ID)
	})
}

func TestATaskWhoseLeaseLapsedGoesBehindThoseThatAreDue(t *testing.T) {
	each(t, func(f *fixture) {
		f.put("a", -time.Hour, "")
		f.dieHolding()
		f.put("b", time.Minute, "")
		w := f.ahead(2*time.Minute).work(nil, tasks.Concurrency(1))
		assert.Equal(f, []string{"b", "a"}, []string{w.next().ID, w.next().ID})
	})
}

func TestATaskWhoseEntryIsLostRunsAgain(t *testing.T) {
	each(t, func(f *fixture) {
		f.put("a", 0, "old")
		f.dieHolding()
		f.put("b", time.Hour, "")
		require.NoError(f, f.client.HSet(f.ctx, f.key("records"), "b", "w 1 1 1 0 failed").Err())
		require.NoError(f, f.client.Del(f.ctx, f.key("running"), f.key("waiting")).Err())
		f.put("a", 0, "new")

		w := f.replica(timer.LeaseTTL(f.leaseTTL())).work(nil)
		assert.Equal(f, "b", w.next().ID)
		assert.Equal(f, "new", w.next().Payload)
		f.untilEmpty()
		f.assertNothingStored()
	})
}

func TestAQueueThatHasBeenEmptyForADayGoesAway(t *testing.T) {
	each(t, func(f *fixture) {
		f.putIn("lane", "a")
		w := f.work(nil, tasks.KeepDone(time.Hour))
		f.until("it is done", func() bool { return f.stats().Done == 1 })
		w.stop()
		require.NoError(f, open[string](f, "cancelled").After(f.ctx, "a", 0, ""))
		_, err := open[string](f, "cancelled").Cancel(f.ctx, "a")
		require.NoError(f, err)
		require.NoError(f, open[string](f, "waits").After(f.ctx, "a", year, ""))
		require.NoError(f, open[string](f, "paused").Pause(f.ctx))
		require.NoError(f, open[string](f, "paused lane").PauseLane(f.ctx, "a"))
		require.NoError(f, open[string](f, "limited").SetLimits(f.ctx, tasks.Limit{}, tasks.Limit{Running: 1}))
		require.NoError(f, open[string](f, "limited lane").SetLaneLimit(f.ctx, "a", tasks.Limit{Running: 1}))
		kept := []string{"limited", "limited lane", "paused", "paused lane", "waits"}

		assert.Len(f, f.ahead(day-time.Minute).queues(), 7)
		assert.Len(f, f.ahead(day+time.Minute).queues(), 6)
		assert.Equal(f, kept, f.ahead(day+2*time.Hour).queues())
		assert.Equal(f, kept, f.queues())
		assert.Empty(f, f.client.Keys(f.ctx, "*:"+queueName).Val())
		assert.EqualValues(f, len(kept), f.client.HLen(f.ctx, f.client.Keys(f.ctx, "*:index:queues").Val()[0]).Val())

		f.put("again", 0, "")
		assert.Contains(f, f.queues(), queueName)
	})
}

func TestQueuesGoAwayThoughNobodyListsThem(t *testing.T) {
	simulated(t, func(f *fixture) {
		f.put("a", 0, "")
		_, err := f.q.Cancel(f.ctx, "a")
		require.NoError(f, err)
		time.Sleep(day + time.Minute)
		require.NoError(f, open[string](f, "another").After(f.ctx, "a", 0, ""))
		f.until("it is gone", func() bool { return f.client.Exists(f.ctx, f.key("meta")).Val() == 0 })
	})
}

func TestALongWaitToRunAloneIsReportedAndEndsWithCancel(t *testing.T) {
	each(t, func(f *fixture) {
		f.put("suspect", 0, "")
		f.dieHolding()
		f.put("long", 0, "")
		w := f.replica(timer.LeaseTTL(f.leaseTTL())).work(block, tasks.MaxAttempts(2))
		assert.Equal(f, "long", w.next().ID)
		require.ErrorContains(f, w.report(), fmt.Sprintf(`task "suspect": attempt 2: it has waited %v to run alone`, 4*f.leaseTTL()))
		f.until("it is failing", func() bool { return f.stats().Health() == timer.HealthFailing })

		_, err := f.q.Cancel(f.ctx, "suspect")
		require.NoError(f, err)
		f.put("fresh", 0, "")
		assert.Equal(f, "fresh", w.next().ID)
		assert.Equal(f, timer.HealthRunning, f.stats().Health())
	})
}

func TestAQueueThatIsInUseReturnsToTheIndex(t *testing.T) {
	each(t, func(f *fixture) {
		f.put("a", 0, "")
		for _, use := range []func(*fixture){
			func(f *fixture) { f.put("b", time.Hour, "") },
			func(f *fixture) { f.work(nil) },
		} {
			require.NoError(f, f.client.Del(f.ctx, f.client.Keys(f.ctx, "*:index:queues").Val()...).Err())
			use(f.replica())
			f.until("it is listed", func() bool { return len(f.queues()) == 1 })
		}
	})
}
