package tasks_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/tasks"
)

func TestKeepDoneMakesAnIDAnIdempotencyKey(t *testing.T) {
	each(t, func(f *fixture) {
		require.NoError(f, f.q.Put(f.ctx, spec{ID: "a", Payload: "first", Lane: "lane"}))
		w := f.work(nil, tasks.KeepDone(time.Hour))
		want := w.next().task
		want.State = tasks.Done
		f.until("it is done", func() bool { return f.stats() == tasks.Stats{Done: 1} })
		assert.Equal(f, []string{"a"}, f.ids(tasks.Done))
		assert.Empty(f, f.lanes())

		added, err := f.q.Add(f.ctx, spec{ID: "a"})
		require.NoError(f, err)
		assert.False(f, added)
		_, err = f.q.Cancel(f.ctx, "a")
		require.ErrorIs(f, err, tasks.ErrNotFound)
		_, err = f.q.Reset(f.ctx, "a", 0)
		require.ErrorIs(f, err, tasks.ErrNotFound)
		assert.Equal(f, want, f.get("a"))

		f.put("a", 0, "again")
		got := w.next()
		assert.Equal(f, []any{"again", 1}, []any{got.Payload, got.Attempt})
		w.stop()

		later := f.ahead(time.Hour + time.Second)
		_, err = later.q.Get(f.ctx, "a")
		require.ErrorIs(f, err, tasks.ErrNotFound, "though no worker has deleted it")
		assert.Equal(f, tasks.Stats{}, later.stats())
		added, err = later.q.Add(f.ctx, spec{ID: "a"})
		require.NoError(f, err)
		assert.True(f, added)
	})
}

func TestDoneTasksAreDeletedInTime(t *testing.T) {
	each(t, func(f *fixture) {
		f.fill(300, 0)
		f.work(nil, tasks.KeepDone(tick), tasks.Concurrency(100))
		f.until("they are deleted", func() bool { return len(f.client.Keys(f.ctx, "*:tasks.*").Val()) == 1 })
	})
}

func TestMaxWaitCapsADebounce(t *testing.T) {
	each(t, func(f *fixture) {
		debounce := func(f *fixture) time.Time {
			require.NoError(f, f.q.Put(f.ctx, spec{ID: "a", After: 20 * time.Second, MaxWait: 45 * time.Second}))
			return f.get("a").Due
		}
		first := debounce(f).Add(-20 * time.Second)
		assert.WithinDuration(f, first.Add(30*time.Second), debounce(f.ahead(10*time.Second)), 10*time.Second-1)
		assert.Equal(f, first.Add(45*time.Second), debounce(f.ahead(30*time.Second)))

		later := f.ahead(50 * time.Second)
		handle, results := gated()
		w := later.work(handle)
		w.next()
		again := debounce(later)
		assert.False(f, again.Before(first.Add(70*time.Second)), "the claim has begun a new wait")
		results <- nil
		f.until("the put during the run is to run", func() bool { return f.get("a").State == tasks.Waiting })
		assert.Equal(f, again.Add(25*time.Second), debounce(f.ahead(80*time.Second)))

		_, err := f.q.Reset(f.ctx, "a", time.Hour)
		require.NoError(f, err)
		assert.True(f, debounce(f.ahead(10*time.Minute)).After(first.Add(10*time.Minute)), "and so has the reset")
	})
}

func TestOnErrorGetsAnAttemptError(t *testing.T) {
	each(t, func(f *fixture) {
		f.put("late", -time.Hour, "")
		w := f.work(always(errBoom), wait(0), tasks.MaxAttempts(2), tasks.MaxLateness(time.Minute), tasks.Concurrency(1))
		next := func() []any {
			e, ok := w.report().(*tasks.AttemptError) //nolint:errorlint // It is promised unwrapped.
			require.True(f, ok)
			return []any{e.ID, e.Attempt, e.Dead, errors.Is(e, errBoom)}
		}
		assert.Equal(f, []any{"late", 0, true, false}, next())
		f.put("a", 0, "")
		assert.Equal(f, []any{"a", 1, false, true}, next())
		assert.Equal(f, []any{"a", 2, true, true}, next())
	})
}

func TestErrStopIsASuccess(t *testing.T) {
	each(t, func(f *fixture) {
		f.put("a", 0, "")
		w := f.work(always(fmt.Errorf("enough: %w", timer.ErrStop)), wait(0))
		assert.Equal(f, "a", timer.RunFrom(w.next().ctx).TaskID)
		f.untilEmpty()
		assert.Empty(f, w.starts)
		assert.Empty(f, w.errors)
	})
}

func TestMaxLatenessSparesATaskThatWaitedForItsOwnRun(t *testing.T) {
	each(t, func(f *fixture) {
		handle, results := gated()
		w := f.work(handle, tasks.MaxLateness(time.Minute))
		f.put("a", 0, "old")
		w.next()
		f.put("a", -time.Hour, "new") // as if the run then took an hour
		results <- nil
		got := w.next()
		assert.Equal(f, []any{"new", 1}, []any{got.Payload, got.Attempt})
		assert.Empty(f, w.errors)
	})
}

func TestOneTaskForManyIdleWorkersCostsAFewScripts(t *testing.T) {
	simulated(t, func(f *fixture) {
		var scripts, ran atomic.Int64
		process := f.counted(&scripts)
		for range 200 {
			process.work(func(context.Context, task) error {
				ran.Add(1)
				return nil
			})
		}
		time.Sleep(time.Second)
		for i, d := range []time.Duration{0, 0, 0, 6 * tick} {
			scripts.Store(0)
			f.put("a", d, "")
			time.Sleep(2 * time.Second)
			assert.Equal(f, int64(i+1), ran.Load())
			assert.LessOrEqual(f, scripts.Load(), int64(25))
		}
	})
}

// What that saves depends on how fast the news travels, which the test above holds still.
func TestACrowdOfProcessesHearsItsSizeAndThatATaskIsTaken(t *testing.T) {
	f, server := onRealRedis(t)
	const processes = 8
	for range processes {
		looked, hasLooked := context.WithCancel(f.ctx)
		client := server.Client()
		client.AddHook(scriptHook(func([]any) { hasLooked() }))
		f.on(client).work(nil)
		receive(f, looked.Done())
	}
	news := f.client.Subscribe(f.ctx, f.channel())
	defer news.Close()
	messages := news.Channel()
	f.untilListening(processes + 1)

	f.put("a", 0, "")
	assert.Equal(t, fmt.Sprint("due ", processes+1), receive(f, messages).Payload)
	assert.Regexp(t, `^taken 0 [1-9]\d*$`, receive(f, messages).Payload)
	f.untilEmpty()
}

// failingReads fails the first reads of a payload that a claim has withheld.
type failingReads struct {
	scriptHook
	left atomic.Int64
}

func (h *failingReads) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		args := cmd.Args()
		if strings.HasPrefix(cmd.Name(), "eval") && args[len(args)-1] == "large" && h.left.Add(-1) >= 0 {
			args[0] = "no-such-command"
		}
		return next(ctx, cmd)
	}
}

func TestAPayloadThatCannotBeReadCostsNoAttempt(t *testing.T) {
	each(t, func(f *fixture) {
		f.put("large", 0, strings.Repeat("x", 100<<10))
		client, faults := f.Faulty()
		reads := &failingReads{scriptHook: func([]any) {}}
		reads.left.Store(1)
		client.AddHook(reads)
		faults.DropReplies(1)
		w := f.on(client).work(nil, tasks.MaxAttempts(1))
		require.ErrorContains(f, w.report(), "reading the payload")
		assert.Equal(f, 1, w.next().Attempt)
	})
}
