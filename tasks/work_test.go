package tasks_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/tasks"
)

var errBoom = errors.New("boom")

func TestATaskRunsOnceWhenDueAndIsDeleted(t *testing.T) {
	each(t, func(f *fixture) {
		handle, results := gated()
		w := f.replica().work(handle)
		f.untilListening(1)
		time.Sleep(900 * time.Microsecond) // off the whole milliseconds
		began := time.Now()
		f.put("a", 2*tick, "payload")
		due := f.get("a").Due

		got := w.next()
		f.after(began, 2*tick, got.at)
		assert.Less(f, got.at.Sub(began), 10*time.Second, "woken, not polled")
		assert.Equal(f, task{ID: "a", Payload: "payload", Due: due, State: tasks.Running, Attempt: 1}, got.task)
		run := timer.RunFrom(got.ctx)
		assert.Equal(f, timer.Run{Name: queueName, Planned: due, Attempt: 1, TaskID: "a", Token: run.Token}, run)
		assert.Positive(f, run.Token)

		results <- nil
		f.untilEmpty()
		_, err := f.q.Get(f.ctx, "a")
		require.ErrorIs(f, err, tasks.ErrNotFound)
		w.stop()
		assert.Empty(f, w.starts)
		assert.Empty(f, w.errors)
	})
}

func TestOverdueTasksRunAtOnceInOrderOfDueTime(t *testing.T) {
	each(t, func(f *fixture) {
		began := time.Now()
		for _, hours := range []int{3, 500_000, 1, 2} {
			require.NoError(f, f.q.At(f.ctx, strconv.Itoa(hours), began.Add(-time.Duration(hours)*time.Hour), ""))
		}
		w := f.work(nil, tasks.Concurrency(1))
		for _, id := range []string{"500000", "3", "2", "1"} {
			got := w.next()
			assert.Equal(f, id, got.ID)
			f.after(began, 0, got.at)
		}
	})
}

func TestManyWorkersRunEachTaskOnce(t *testing.T) {
	each(t, func(f *fixture) {
		var workers []*worker
		for range 3 {
			workers = append(workers, f.replica().work(nil))
		}
		specs := make([]spec, 400)
		for i := range specs {
			specs[i] = spec{ID: strconv.Itoa(i), Payload: strconv.Itoa(i), After: time.Duration(i%5) * tick}
		}
		require.NoError(f, f.q.Put(f.ctx, specs...))
		f.untilEmpty()

		runs, tokens := map[string]int{}, map[int64]bool{}
		for _, w := range workers {
			for w.stop(); len(w.starts) > 0; {
				got := w.next()
				runs[got.ID]++
				tokens[timer.RunFrom(got.ctx).Token] = true
				assert.Equal(f, got.ID, got.Payload)
				assert.False(f, got.at.Before(got.Due), "early")
			}
			assert.Empty(f, w.errors)
		}
		for _, s := range specs {
			assert.Equal(f, 1, runs[s.ID], s.ID)
		}
		assert.Len(f, tokens, len(specs))
	})
}

func TestAWorkerClaimsNoMoreThanItCanStart(t *testing.T) {
	for want, opts := range map[int][]tasks.WorkOption{16: nil, 3: {tasks.Concurrency(3)}, 300: {tasks.Concurrency(300)}} {
		t.Run(strconv.Itoa(want), func(t *testing.T) {
			each(t, func(f *fixture) {
				f.fill(want+10, 0)
				handle, results := gated()
				w := f.work(handle, opts...)
				for range want {
					w.next()
				}
				results <- nil
				w.next()
				time.Sleep(tick)
				stats := f.stats()
				assert.Equal(f, []int{want, 9}, []int{stats.Running, stats.Waiting})
				assert.Empty(f, w.starts)
			})
		})
	}
}

func TestBackoffCountsFromTheEndOfTheAttempt(t *testing.T) {
	each(t, func(f *fixture) {
		f.put("a", 0, "payload")
		w := f.work(func(context.Context, task) error {
			time.Sleep(3 * tick)
			return errBoom
		}, tasks.Concurrency(1), tasks.MaxAttempts(3), tasks.Backoff(func(attempt int) time.Duration { return time.Duration(2*attempt) * tick }))

		first, second, third := w.next(), w.next(), w.next()
		f.after(first.at, 5*tick, second.at)
		f.after(second.at, 7*tick, third.at)
		assert.Equal(f, []int{1, 2, 3}, []int{first.Attempt, second.Attempt, third.Attempt})
		assert.Equal(f, "boom", second.LastError)

		assert.Equal(f, task{ID: "a", Payload: "payload", Due: third.Due, State: tasks.Dead, Attempt: 3, LastError: "boom"}, f.untilDead("a"))
		for _, want := range []string{"attempt 1 failed", "attempt 2 failed", "dead after attempt 3"} {
			err := w.report()
			require.ErrorIs(f, err, errBoom)
			require.EqualError(f, err, `tasks: queue "orders": task "a": `+want+": boom")
		}
	})
}

func TestDefaultsAre25AttemptsAndAboutASecond(t *testing.T) {
	each(t, func(f *fixture) {
		f.put("a", 0, "")
		w := f.work(func(_ context.Context, got task) error {
			if got.Attempt == 1 {
				return errBoom
			}
			return tasks.RetryAfter(errBoom, 0)
		})
		first, second := w.next(), w.next()
		assert.GreaterOrEqual(f, second.at.Sub(first.at), time.Second)
		assert.Equal(f, 25, f.untilDead("a").Attempt)
	})
}

func TestSnoozeCostsNoAttemptAndRetryAfterDoes(t *testing.T) {
	each(t, func(f *fixture) {
		f.put("a", 0, "")
		handle, results := gated()
		w := f.work(handle, wait(time.Hour))
		w.next()
		for _, step := range []struct {
			result  error
			attempt int
		}{
			{tasks.Snooze(tick), 1},
			{fmt.Errorf("wrapped: %w", tasks.Snooze(tick)), 1},
			{tasks.RetryAfter(errBoom, tick), 2},
			{tasks.Snooze(tick), 2},
		} {
			began := time.Now()
			results <- step.result
			got := w.next()
			f.after(began, tick, got.at)
			assert.Equal(f, step.attempt, got.Attempt)
		}
		results <- fmt.Errorf("wrapped: %w", tasks.Permanent(errBoom))
		dead := f.untilDead("a")
		assert.Equal(f, 2, dead.Attempt)
		assert.Equal(f, "wrapped: boom", dead.LastError)
		w.stop()
		assert.Len(f, w.errors, 2, "a snooze is not reported")
	})
	assert.NoError(t, tasks.Permanent(nil))
	assert.NoError(t, tasks.RetryAfter(nil, time.Second))
}

func TestEveryWayToFailIsAnAttempt(t *testing.T) {
	each(t, func(f *fixture) {
		reasons := map[string]string{
			"panic": "work_test.go", "goexit": "runtime.Goexit", "slow": "timed out after 250ms",
			"undecodable": "decoding the payload", "wordy": "é…",
		}
		for id := range reasons {
			f.put(id, time.Hour, "")
		}
		require.NoError(f, open[int](f, queueName).After(f.ctx, "undecodable", time.Hour, 7))
		w := f.work(func(ctx context.Context, got task) error {
			switch got.ID {
			case "panic":
				panic(errBoom)
			case "goexit":
				runtime.Goexit()
			case "wordy":
				return errors.New("x" + strings.Repeat("é", 1<<20))
			}
			return block(ctx, got)
		}, tasks.Concurrency(1), tasks.MaxAttempts(2), tasks.Timeout(5*tick), wait(0))

		for id, want := range reasons {
			_, err := f.q.Reset(f.ctx, id, 0)
			require.NoError(f, err)
			require.ErrorContains(f, w.report(), "attempt 1 failed")
			require.ErrorContains(f, w.report(), "dead after attempt 2")
			dead, _ := f.q.Get(f.ctx, id)
			assert.Equal(f, tasks.Dead, dead.State)
			assert.Contains(f, dead.LastError, want)
			assert.Less(f, len(dead.LastError), 2100)
		}
	})
}

func TestAPanicInAnOptionDoesNotStopTheWorker(t *testing.T) {
	each(t, func(f *fixture) {
		f.put("a", 0, "")
		w := f.work(always(errBoom), tasks.OnError(func(error) { panic("hook") }),
			tasks.Backoff(func(int) time.Duration { panic("backoff") }))
		first, second := w.next(), w.next()
		assert.GreaterOrEqual(f, second.at.Sub(first.at), time.Second)
	})
}

func TestReplacingARunningTaskLetsItsRunFinish(t *testing.T) {
	for name, result := range map[string]error{"success": nil, "failure": errBoom, "permanent": tasks.Permanent(errBoom), "snooze": tasks.Snooze(time.Hour)} {
		t.Run(name, func(t *testing.T) {
			each(t, func(f *fixture) {
				f.put("a", 0, "old")
				handle, results := gated()
				w := f.work(handle)
				old := w.next()

				f.put("a", 0, "new")
				time.Sleep(tick)
				assert.Empty(f, w.starts, "one id has one lease")
				require.NoError(f, old.ctx.Err())
				assert.Equal(f, tasks.Running, f.get("a").State)
				results <- result
				got := w.next()
				assert.Equal(f, task{ID: "a", Payload: "new", Due: got.Due, State: tasks.Running, Attempt: 1}, got.task)

				began := time.Now()
				was, err := f.q.Reset(f.ctx, "a", tick)
				require.NoError(f, err)
				assert.Equal(f, tasks.Running, was)
				results <- result
				got = w.next()
				f.after(began, tick, got.at)
				assert.Equal(f, task{ID: "a", Payload: "new", Due: got.Due, State: tasks.Running, Attempt: 1}, got.task)
			})
		})
	}
}

func TestCancelReachesARunInAnotherProcess(t *testing.T) {
	each(t, func(f *fixture) {
		f.put("a", 0, "")
		w := f.replica(timer.LeaseTTL(time.Hour)).work(block, wait(0))
		got := w.next()
		was, err := f.q.Cancel(f.ctx, "a")
		require.NoError(f, err)
		assert.Equal(f, tasks.Running, was)
		_, err = f.q.Get(f.ctx, "a")
		require.ErrorIs(f, err, tasks.ErrNotFound)

		receive(f, got.ctx.Done())
		require.ErrorContains(f, context.Cause(got.ctx), "the task was cancelled")
		f.untilEmpty()
		w.stop()
		assert.Empty(f, w.starts)
		assert.Empty(f, w.errors)
	})
}

func TestANewTaskWaitsForTheCancelledRunOfItsID(t *testing.T) {
	each(t, func(f *fixture) {
		f.put("a", 0, "old")
		linger, cancel := context.WithCancel(f.ctx)
		defer cancel()
		w := f.replica(timer.LeaseTTL(time.Hour)).work(func(_ context.Context, got task) error { return block(linger, got) })
		old := w.next()

		_, err := f.q.Cancel(f.ctx, "a")
		require.NoError(f, err)
		added, err := f.q.Add(f.ctx, spec{ID: "a", Payload: "new"})
		require.NoError(f, err)
		assert.True(f, added)
		receive(f, old.ctx.Done())
		time.Sleep(4 * tick)
		assert.Empty(f, w.starts, "the lease lasts until the handler returns")

		cancel()
		got := w.next()
		assert.Equal(f, "new", got.Payload)
		assert.Equal(f, 1, got.Attempt)
	})
}

func TestMaxLatenessSparesTasksThatWereEverClaimed(t *testing.T) {
	each(t, func(f *fixture) {
		f.put("begun", -time.Hour, "")
		first := f.work(block)
		first.next()
		first.stop()
		f.put("late", -time.Hour, "payload")
		f.put("timely", -time.Second, "")

		w := f.work(nil, tasks.MaxLateness(time.Minute), tasks.Concurrency(1))
		assert.Equal(f, []string{"begun", "timely"}, []string{w.next().ID, w.next().ID})
		require.ErrorContains(f, w.report(), `task "late": dead without an attempt: it was later than MaxLateness`)
		dead := f.untilDead("late")
		assert.Equal(f, task{ID: "late", Payload: "payload", Due: dead.Due, State: tasks.Dead, LastError: "it was later than MaxLateness allows"}, dead)
	})
}

func TestDeadTasksAreKeptUntilKeepDeadHasPassed(t *testing.T) {
	each(t, func(f *fixture) {
		began := time.Now()
		f.kill(300)
		time.Sleep(2 * tick)
		assert.Equal(f, 300, f.stats().Dead)

		working := time.Now()
		f.work(nil, tasks.KeepDead(10*tick))
		f.untilEmpty()
		assert.GreaterOrEqual(f, time.Since(began), 10*tick)
		assert.Less(f, time.Since(working), 14*time.Second, "woken, not polled")
		f.assertNothingStored()
	})
}

func TestKeepDeadIsPunctualForATaskThatDiesWhileTheWorkerSleeps(t *testing.T) {
	each(t, func(f *fixture) {
		handle, results := gated()
		w := f.work(handle, tasks.KeepDead(2*tick))
		f.put("a", 0, "")
		w.next()
		time.Sleep(tick)
		died := time.Now()
		results <- tasks.Permanent(errBoom)
		f.untilEmpty()
		assert.GreaterOrEqual(f, time.Since(died), 2*tick)
		assert.Less(f, time.Since(died), 10*time.Second, "woken, not polled")
	})
}

func TestShutdownGivesGraceAndHandsBackTheRest(t *testing.T) {
	each(t, func(f *fixture) {
		const grace = time.Second
		f.put("quick", -2*time.Second, "")
		f.put("slow", -time.Second, "")
		f.put("unclaimed", 0, "")
		slow := f.get("slow")
		stopped := make(chan time.Time, 1)
		w := f.work(func(ctx context.Context, got task) error {
			if got.ID == "quick" {
				began := <-stopped
				time.Sleep(tick)
				assert.True(f, ctx.Err() == nil || time.Since(began) >= grace, "it is cancelled within the grace")
				return nil
			}
			defer time.Sleep(tick)
			return block(ctx, got)
		}, tasks.Concurrency(2), tasks.Grace(grace), tasks.MaxAttempts(1))
		w.next()
		w.next()

		began := time.Now()
		w.cancel()
		stopped <- began
		w.stop()
		f.after(began, grace+tick, time.Now())
		assert.ElementsMatch(f, []string{"slow", "unclaimed"}, f.ids(tasks.Waiting))
		assert.Equal(f, slow, f.get("slow"))
		assert.Empty(f, w.starts)
		assert.Empty(f, w.errors)
		assert.Equal(f, 1, f.work(nil).next().Attempt)
	})
}

func TestPauseStopsClaimsUntilResume(t *testing.T) {
	each(t, func(f *fixture) {
		w := f.replica().work(nil)
		require.NoError(f, f.q.Pause(f.ctx))
		f.put("a", -time.Minute, "")
		f.put("b", time.Hour, "")
		time.Sleep(2 * tick)
		stats := f.stats()
		assert.Equal(f, tasks.Stats{Waiting: 2, Due: 1, Paused: true}, stats, "OldestDue leaves out what is paused")
		assert.Empty(f, w.starts)

		began := time.Now()
		require.NoError(f, f.q.Resume(f.ctx))
		got := w.next()
		f.after(began, 0, got.at)
		assert.Less(f, got.at.Sub(began), 10*time.Second, "woken, not polled")
	})
}

func TestRetryDeadRevivesEachOnce(t *testing.T) {
	each(t, func(f *fixture) {
		f.kill(600)
		w := f.work(always(tasks.Permanent(errBoom)), tasks.Concurrency(100))
		n, err := f.q.RetryDead(f.ctx)
		require.NoError(f, err)
		assert.Equal(f, 600, n)
		for range 600 {
			assert.Equal(f, 1, w.next().Attempt)
		}
	})
}

func TestBadOptionsAreRefused(t *testing.T) {
	each(t, func(f *fixture) {
		f.put("a", 0, "")
		for name, opt := range map[string]tasks.WorkOption{
			"Concurrency": tasks.Concurrency(0), "MaxAttempts": tasks.MaxAttempts(-1), "Backoff": tasks.Backoff(nil),
			"Timeout": tasks.Timeout(-1), "Grace": tasks.Grace(-1), "MaxLateness": tasks.MaxLateness(-1),
			"KeepDead": tasks.KeepDead(-1), "WorkOption": nil,
		} {
			require.ErrorContains(f, f.q.Work(f.ctx, block, opt), name)
		}
		require.ErrorContains(f, f.q.Work(f.ctx, nil), "handler is nil")
		assert.Equal(f, 0, f.get("a").Attempt)
	})
}
