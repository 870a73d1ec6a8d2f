package store_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/memredis"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/server"
	"github.com/timer/timer/tasks"
)

func TestABadArgumentIsInvalidAndNeverReachesRedis(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, embedded *memredis.Server) {
		ctx, p := t.Context(), newProcess(t, redis.NewClient(embedded.Options()))
		q, long := p.queue("q"), strings.Repeat("x", 513)
		unencodable, err := tasks.New[func()](p.Store, "q")
		require.NoError(t, err)
		_, _, allowed := p.RateLimit("n").Burst(0).Allow(ctx, time.Second)
		handle := func(context.Context, task) error { return nil }
		for name, err := range map[string]error{
			"no client":          ignoring(timer.NewStore(nil)),
			"prefix":             ignoring(timer.NewStore(p.client, timer.Prefix("{a}"))),
			"empty prefix":       ignoring(timer.NewStore(p.client, timer.Prefix(""))),
			"lease":              ignoring(timer.NewStore(p.client, timer.LeaseTTL(0))),
			"replicas":           ignoring(timer.NewStore(p.client, timer.WaitForReplicas(-1))),
			"no store":           new(timer.Store).Ping(ctx),
			"no store to list":   firstError(new(timer.Store).Jobs(ctx)),
			"interval":           ignoring(timer.Every(ctx, 0, succeed)),
			"no callback":        ignoring(timer.New(ctx, 0, nil)),
			"option":             ignoring(timer.New(ctx, 0, succeed, timer.Retry(0, 0))),
			"conflict":           ignoring(timer.New(ctx, 0, succeed, timer.AtMostOnce())),
			"group":              ignoring(timer.New(ctx, 0, succeed, timer.InGroup(timer.NewGroup(timer.MaxConcurrent(-1))))),
			"no schedule":        ignoring(timer.At(ctx, nil, succeed)),
			"no owner":           ignoring(timer.Attach(ctx, nil, 0, func(*int, context.Context) error { return nil })),
			"cron":               ignoring(timer.Cron("61 * * * *", nil)),
			"time of day":        ignoring(p.Scheduled("n").DailyAt(ctx, "25:00", succeed)),
			"burst":              allowed,
			"name":               ignoring(p.RateLimit(long).OnceEvery(ctx, time.Second, succeed)),
			"width":              ignoring(p.SlidingWindow("n").Advance(ctx, 0, passWindow)),
			"position":           p.SlidingWindow("n").MoveTo(ctx, time.Time{}),
			"kind":               p.Job("cron", "n").Pause(ctx),
			"pause a limit":      p.Job(timer.KindRateLimit, "n").Pause(ctx),
			"run a window":       p.Job(timer.KindWindow, "n").RunNow(ctx),
			"queue name":         ignoring(tasks.New[int](p.Store, "")),
			"queue's store":      ignoring(tasks.New[int](nil, "q")),
			"id":                 q.After(ctx, long, 0, nil),
			"payload size":       q.After(ctx, "id", 0, make([]byte, 1<<20+1)),
			"payload type":       unencodable.After(ctx, "id", 0, func() {}),
			"state":              firstError(q.List(ctx, "asleep")),
			"no handler":         q.Work(ctx, nil),
			"concurrency":        q.Work(ctx, handle, tasks.Concurrency(0)),
			"server's settings":  ignoring(server.New(p.Store, server.Config{PerHost: -1})),
			"server's own store": ignoring(server.New(nil, server.Config{})),
		} {
			assert.ErrorIs(t, err, timer.ErrInvalid, name)
		}
		assert.Zero(t, p.client.PoolStats().TotalConns)
	})
}

func TestNewWorkOnAFullRedisIsErrFull(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	p := connect(t, at(server), byDefault())
	p.put("old")
	require.NoError(t, server.Client().ConfigSet(t.Context(), "maxmemory", "1").Err())
	calls := claims()
	for _, name := range []string{"After", "Add", "MoveTo", "Ping"} {
		calls[name] = changes()[name]
	}
	calls["NodeWide"] = func(ctx context.Context, p *process) error {
		reported := make(chan error, 1)
		tm, err := timer.New(ctx, 0, succeed, timer.NodeWide(p.Store, "new"), timer.OnError(func(err error) { reported <- err }))
		if err != nil {
			return err
		}
		defer tm.Cancel()
		return <-reported
	}
	p.together(t.Context(), calls, func(name string, err error, _ time.Duration) {
		assert.ErrorIs(t, err, timer.ErrFull, name)
		assert.ErrorContains(t, err, "OOM", name)
	})
}

func TestUnreadableDataIsErrDamaged(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		ctx, p := t.Context(), newProcess(t, r.Client())
		p.prepare()
		p.together(ctx, allCalls(), func(name string, err error, _ time.Duration) { require.NoError(t, err, name) })
		for _, key := range p.client.Keys(ctx, "*").Val() {
			if !strings.Contains(key, ":resend:") {
				require.NoError(t, p.client.Del(ctx, key).Err())
				require.NoError(t, p.client.SAdd(ctx, key, "junk").Err())
			}
		}
		calls := allCalls()
		delete(calls, "Ping")
		delete(calls, "Job.Forget") // that job is gone
		newProcess(t, r.Client()).together(ctx, calls, func(name string, err error, _ time.Duration) {
			assert.ErrorIs(t, err, timer.ErrDamaged, name)
		})
	})
}

func TestAPanicIsAPanicError(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, server *memredis.Server) {
		p, reported := newProcess(t, redis.NewClient(server.Options())), make(chan error)
		report := func(err error) { reported <- err }
		expect := func(value any) {
			t.Helper()
			failure, ok := errors.AsType[*timer.PanicError](<-reported)
			require.True(t, ok)
			assert.Equal(t, value, failure.Value)
			assert.Contains(t, strings.SplitN(string(failure.Stack), "\n", 2)[0], "TestAPanicIsAPanicError")
		}

		require.NoError(t, ignoring(timer.New(t.Context(), 0, func(context.Context) error { panic("timer") }, timer.OnError(report))))
		expect("timer")
		require.NoError(t, ignoring(timer.New(t.Context(), 0, func(context.Context) error {
			runtime.Goexit()
			return nil
		}, timer.OnError(report), timer.NodeWide(p.Store, "job"))))
		expect(nil)
		require.NoError(t, p.queue("q").After(t.Context(), "id", 0, nil))
		p.work(p.queue("q"), func(context.Context, task) error { panic(42) }, tasks.OnError(report), tasks.MaxAttempts(1))
		expect(42)
	})
}
