package store_test

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"maps"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/memredis"
	"github.com/timer/timer/internal/store"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/tasks"
)

// The tests of this package are about the link to Redis, as the public API shows it.

func TestMain(m *testing.M) { testrig.Main(m) }

const milli = time.Millisecond

type task = tasks.Task[[]byte]

func succeed(context.Context) error { return nil }

func passWindow(context.Context, time.Time, time.Time) error { return nil }

// wrapped hides everything about a client but redis.UniversalClient.
type wrapped struct{ redis.UniversalClient }

// A clientKind is one way in which people make their client.
type clientKind struct {
	edit func(*redis.Options)
	wrap func(*redis.Client) redis.UniversalClient
}

func noTimeouts(o *redis.Options) { o.ReadTimeout, o.WriteTimeout = -1, -1 }

func clientKinds() map[string]clientKind {
	asItIs := func(c *redis.Client) redis.UniversalClient { return c }
	hide := func(c *redis.Client) redis.UniversalClient { return wrapped{c} }
	return map[string]clientKind{
		"default":                  {func(*redis.Options) {}, asItIs},
		"context time-outs":        {func(o *redis.Options) { o.ContextTimeoutEnabled = true }, asItIs},
		"no time-outs":             {noTimeouts, asItIs},
		"wrapped":                  {func(*redis.Options) {}, hide},
		"wrapped and no time-outs": {noTimeouts, hide},
	}
}

// inBubble runs a test in simulated time, on the embedded store.
func inBubble(t *testing.T, test func(t *testing.T, server *memredis.Server)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		server := memredis.New()
		t.Cleanup(server.Close)
		test(t, server)
	})
}

// A process is a store, its log, and its network.
type process struct {
	*timer.Store
	t      *testing.T
	client redis.UniversalClient
	faults *redistest.Faults // nil if it has a client of the test's own
	log    *testrig.Output
}

// connect returns a process whose connections pass through faults.
func connect(t *testing.T, options *redis.Options, kind clientKind, opts ...timer.StoreOption) *process {
	t.Helper()
	faults := redistest.NewFaults(options.Dialer)
	options.Dialer = faults.Dial
	kind.edit(options)
	p := newProcess(t, kind.wrap(redis.NewClient(options)), opts...)
	p.faults = faults
	t.Cleanup(faults.Close) // first, so that nothing waits for a silent connection
	return p
}

func byDefault() clientKind { return clientKinds()["default"] }

func at(server *redistest.Server) *redis.Options { return &redis.Options{Addr: server.Addr()} }

// newProcess stops the store and closes its client when the test ends.
func newProcess(t *testing.T, client redis.UniversalClient, opts ...timer.StoreOption) *process {
	t.Helper()
	p := &process{t: t, client: client, log: new(testrig.Output)}
	var err error
	p.Store, err = timer.NewStore(client, append([]timer.StoreOption{timer.Logger(slog.New(slog.NewTextHandler(p.log, nil)))}, opts...)...)
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = client.Close()
		p.inside().Backend().Stop()
	})
	return p
}

func (p *process) inside() *store.Store { return (*store.Store)(p.Store) }

func (p *process) queue(name string) *tasks.Queue[[]byte] {
	q, err := tasks.New[[]byte](p.Store, name)
	require.NoError(p.t, err)
	return q
}

// work runs a worker until stop is called, which waits for it, or the test ends.
func (p *process) work(q *tasks.Queue[[]byte], handle func(context.Context, task) error, opts ...tasks.WorkOption) (stop func()) {
	ctx, cancel := context.WithCancel(p.t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		assert.NoError(p.t, q.Work(ctx, handle, opts...))
	}()
	stop = func() {
		cancel()
		<-done
	}
	p.t.Cleanup(stop)
	return stop
}

// hook calls before ahead of each round trip that has a script call.
func hook(before func(cmds []redis.Cmder)) redis.Hook { return hooks{before, before} }

// hooks is a hook that tells single commands from pipelines. With one server, only renewals and
// calls that wait for a replica go as pipelines.
type hooks struct{ single, pipeline func(cmds []redis.Cmder) }

func (hooks) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h hooks) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if h.single != nil && isScript(cmd) {
			h.single([]redis.Cmder{cmd})
		}
		return next(ctx, cmd)
	}
}

func (h hooks) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if isScript(cmds[0]) {
			h.pipeline(cmds)
		}
		return next(ctx, cmds)
	}
}

func isScript(cmd redis.Cmder) bool { return strings.HasPrefix(cmd.Name(), "eval") }

// waitCalls returns how often a real server has run WAIT.
func waitCalls(t *testing.T, client *redis.Client) int {
	t.Helper()
	info, err := client.InfoMap(t.Context(), "commandstats").Result()
	require.NoError(t, err)
	calls, _, _ := strings.Cut(strings.TrimPrefix(info["Commandstats"]["cmdstat_wait"], "calls="), ",")
	n, _ := strconv.Atoi(calls) // 0 if it is not listed
	return n
}

// A call is one use of the API that runs no callback. It needs what prepare makes.
type call func(ctx context.Context, p *process) error

func ignoring[T any](_ T, err error) error { return err }

// changes are the calls that put, change, pause or cancel work.
func changes() map[string]call {
	job := func(p *process, name string) timer.Job { return p.Job(timer.KindSchedule, name) }
	return map[string]call{
		"After": func(ctx context.Context, p *process) error { return p.queue("q").After(ctx, "new", time.Hour, nil) },
		"Add": func(ctx context.Context, p *process) error {
			return ignoring(p.queue("q").Add(ctx, tasks.Spec[[]byte]{ID: "added", After: time.Hour}))
		},
		"Reset":      func(ctx context.Context, p *process) error { return ignoring(p.queue("q").Reset(ctx, "a", time.Hour)) },
		"Cancel":     func(ctx context.Context, p *process) error { return ignoring(p.queue("q").Cancel(ctx, "b")) },
		"Pause":      func(ctx context.Context, p *process) error { return p.queue("paused").Pause(ctx) },
		"Resume":     func(ctx context.Context, p *process) error { return p.queue("q").Resume(ctx) },
		"RetryDead":  func(ctx context.Context, p *process) error { return ignoring(p.queue("q").RetryDead(ctx)) },
		"Job.Pause":  func(ctx context.Context, p *process) error { return job(p, "paused").Pause(ctx) },
		"Job.Resume": func(ctx context.Context, p *process) error { return job(p, "resumed").Resume(ctx) },
		"Job.RunNow": func(ctx context.Context, p *process) error { return job(p, "asked").RunNow(ctx) },
		"Job.Forget": func(ctx context.Context, p *process) error { return job(p, "forgotten").Forget(ctx) },
		"MoveTo":     func(ctx context.Context, p *process) error { return p.SlidingWindow("w").MoveTo(ctx, time.Now()) },
		"Ping":       func(ctx context.Context, p *process) error { return p.Ping(ctx) },
	}
}

// reads are the calls that change nothing.
func reads() map[string]call {
	return map[string]call{
		"Get":    func(ctx context.Context, p *process) error { return ignoring(p.queue("q").Get(ctx, "a")) },
		"Stats":  func(ctx context.Context, p *process) error { return ignoring(p.queue("q").Stats(ctx)) },
		"List":   func(ctx context.Context, p *process) error { return firstError(p.queue("q").List(ctx, tasks.Waiting)) },
		"Jobs":   func(ctx context.Context, p *process) error { return firstError(p.Jobs(ctx)) },
		"Status": func(ctx context.Context, p *process) error { return ignoring(p.Job(timer.KindWindow, "w").Status(ctx)) },
		"Runs":   func(ctx context.Context, p *process) error { return ignoring(p.Job(timer.KindWindow, "w").Runs(ctx)) },
	}
}

// claims are the calls that ask for a turn.
func claims() map[string]call {
	return map[string]call{
		"Allow": func(ctx context.Context, p *process) error {
			_, _, err := p.RateLimit("tries").Allow(ctx, time.Hour)
			return err
		},
		"OnceEvery": func(ctx context.Context, p *process) error {
			return ignoring(p.RateLimit("successes").OnceEvery(ctx, time.Hour, succeed))
		},
		"DailyAt": func(ctx context.Context, p *process) error {
			return ignoring(p.Scheduled("daily").DailyAt(ctx, "9:00", succeed))
		},
		"Advance": func(ctx context.Context, p *process) error {
			return ignoring(p.SlidingWindow("hourly").Advance(ctx, time.Hour, passWindow))
		},
	}
}

func allCalls() map[string]call {
	all := changes()
	maps.Copy(all, reads())
	maps.Copy(all, claims())
	return all
}

func firstError[T any](items iter.Seq2[T, error]) error {
	for _, err := range items {
		if err != nil {
			return err
		}
	}
	return nil
}

// prepare makes the tasks and jobs that the calls act on.
func (p *process) prepare() {
	p.t.Helper()
	ctx := p.t.Context()
	for _, id := range []string{"a", "b"} {
		require.NoError(p.t, p.queue("q").After(ctx, id, time.Hour, nil))
	}
	for _, name := range []string{"paused", "resumed", "asked", "forgotten"} {
		require.NoError(p.t, ignoring(p.Scheduled(name).DailyAt(ctx, "9:00", succeed)))
	}
	require.NoError(p.t, p.Job(timer.KindSchedule, "resumed").Pause(ctx))
	require.NoError(p.t, ignoring(p.SlidingWindow("w").Advance(ctx, time.Hour, passWindow)))
}

// together makes the calls at once, and passes each one's result and duration to check.
func (p *process) together(ctx context.Context, calls map[string]call, check func(name string, err error, took time.Duration)) {
	var callers sync.WaitGroup
	for name, call := range calls {
		callers.Go(func() {
			began := time.Now()
			err := call(ctx, p)
			check(name, err, time.Since(began))
		})
	}
	callers.Wait()
}

// useEverything makes every call, and runs a task and a timer for longer than a renewal takes.
func (p *process) useEverything() {
	t := p.t
	t.Helper()
	p.prepare()
	calls := allCalls()
	delete(calls, "Ping") // where keys are in slots, that is more scripts than all the others together
	p.together(t.Context(), calls, func(name string, err error, _ time.Duration) { assert.NoError(t, err, name) })
	assert.NoError(t, p.Ping(t.Context()))

	ended := make(chan error, 2)
	outlastLease := func(ctx context.Context) error {
		select {
		case <-time.After(p.inside().Backend().LeaseTTL):
		case <-ctx.Done():
		}
		ended <- context.Cause(ctx)
		return ctx.Err()
	}
	q := p.queue("work")
	require.NoError(t, q.After(t.Context(), "id", 0, nil))
	stop := p.work(q, func(ctx context.Context, _ task) error { return outlastLease(ctx) })
	once, err := timer.New(t.Context(), 0, outlastLease, timer.NodeWide(p.Store, "once"))
	require.NoError(t, err)
	assert.NoError(t, <-ended)
	assert.NoError(t, <-ended)
	<-once.Done()
	testrig.Until(t, "the task to finish", func() bool { return errors.Is(ignoring(q.Get(t.Context(), "id")), tasks.ErrNotFound) })
	stop()
}
