package tasks_test

import (
	"context"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/store"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/tasks"
)

const (
	queueName = "orders"
	tick      = 50 * time.Millisecond
)

type (
	task    = tasks.Task[string]
	spec    = tasks.Spec[string]
	handler = func(context.Context, task) error
)

func TestMain(m *testing.M) { testrig.Main(m) }

// A fixture is an empty Redis, and a process with a queue on it.
type fixture struct {
	*testing.T
	*redistest.Redis
	ctx    context.Context
	client *redis.Client
	store  *timer.Store
	q      *tasks.Queue[string]
}

// each runs a test on both kinds of server.
func each(t *testing.T, test func(f *fixture)) {
	t.Parallel()
	redistest.Each(t, withFixture(test))
}

// simulated runs a test of timing alone, in simulated time.
func simulated(t *testing.T, test func(f *fixture)) {
	t.Parallel()
	redistest.Simulated(t, withFixture(test))
}

func withFixture(test func(f *fixture)) func(*testing.T, *redistest.Redis) {
	return func(t *testing.T, r *redistest.Redis) {
		f := &fixture{T: t, Redis: r, ctx: t.Context()}
		test(f.on(r.Client()))
	}
}

// on returns another process, which uses the given client.
func (f fixture) on(client *redis.Client, opts ...timer.StoreOption) *fixture {
	var err error
	f.client = client
	f.store, err = timer.NewStore(client, append([]timer.StoreOption{timer.Logger(slog.New(slog.DiscardHandler))}, opts...)...)
	require.NoError(f, err)
	f.Cleanup(f.backend().Stop)
	f.q = open[string](&f, queueName)
	return &f
}

func (f *fixture) replica(opts ...timer.StoreOption) *fixture { return f.on(f.Client(), opts...) }

func (f *fixture) faulty(opts ...timer.StoreOption) (*fixture, *redistest.Faults) {
	client, faults := f.Faulty()
	return f.on(client, opts...), faults
}

func open[T any](f *fixture, name string) *tasks.Queue[T] {
	q, err := tasks.New[T](f.store, name)
	require.NoError(f, err)
	return q
}

func (f *fixture) backend() *backend.Backend { return (*store.Store)(f.store).Backend() }

func (f *fixture) key(part string) string {
	return f.backend().Key(backend.ShardOf(queueName), "tasks."+part, queueName)
}

func (f *fixture) put(id string, d time.Duration, payload string) {
	f.Helper()
	require.NoError(f, f.q.After(f.ctx, id, d, payload))
}

func (f *fixture) get(id string) task {
	f.Helper()
	got, err := f.q.Get(f.ctx, id)
	require.NoError(f, err)
	return got
}

func (f *fixture) stats() tasks.Stats {
	f.Helper()
	stats, err := f.q.Stats(f.ctx)
	require.NoError(f, err)
	return stats
}

func (f *fixture) ids(state tasks.State) (ids []string) {
	f.Helper()
	for got, err := range f.q.List(f.ctx, state) {
		require.NoError(f, err)
		ids = append(ids, got.ID)
	}
	return ids
}

func (f *fixture) until(what string, holds func() bool) {
	f.Helper()
	testrig.Until(f, what, func() bool {
		if !f.Real {
			synctest.Wait() // so that no time passes for what takes none
		}
		return holds()
	})
}

func (f *fixture) channel() string { return f.backend().Channel("tasks:" + queueName) }

// untilListening waits for so many processes to hear the queue's news.
func (f *fixture) untilListening(processes int64) {
	f.Helper()
	f.until("the workers listen", func() bool { return f.client.PubSubNumSub(f.ctx, f.channel()).Val()[f.channel()] == processes })
}

// leaseTTL returns the length of a lease that must not lapse by chance, though the test waits
// for some part of it.
func (f *fixture) leaseTTL() time.Duration {
	if f.Real {
		return testrig.LeaseTTL
	}
	return time.Second
}

// untilRenewedTwice waits for the lease of a running task.
func (f *fixture) untilRenewedTwice(id string) {
	f.Helper()
	ends := map[float64]bool{}
	f.until("the lease is renewed twice", func() bool {
		if end, err := f.client.ZScore(f.ctx, f.key("running"), id).Result(); err == nil {
			ends[end] = true
		}
		return len(ends) == 3
	})
}

// endLeases makes every lease last until the given time.
func (f *fixture) endLeases(at time.Time) {
	f.Helper()
	for _, id := range f.client.ZRange(f.ctx, f.key("running"), 0, -1).Val() {
		require.NoError(f, f.client.ZAddXX(f.ctx, f.key("running"), redis.Z{Member: id, Score: float64(at.UnixMicro())}).Err())
	}
}

func (f *fixture) untilEmpty() {
	f.Helper()
	f.until("the queue is empty", func() bool { return f.stats() == tasks.Stats{} })
}

func (f *fixture) untilDead(id string) task {
	f.Helper()
	f.until(id+" is dead", func() bool { return f.get(id).State == tasks.Dead })
	return f.get(id)
}

// after checks that got is d after from: exactly on the bubble's clock, and at
// least on a real one.
func (f *fixture) after(from time.Time, d time.Duration, got time.Time) {
	f.Helper()
	if f.Real {
		assert.GreaterOrEqual(f, got.Sub(from), d-time.Microsecond)
	} else {
		assert.Equal(f, d, got.Sub(from))
	}
}

// A start is a call of a handler.
type start struct {
	task
	ctx context.Context
	at  time.Time
}

// A worker is a call of Work, and what it has started and reported.
type worker struct {
	f      *fixture
	starts chan start
	errors chan error
	cancel func()
	stop   func() // and wait
}

// work starts a worker. A nil handler succeeds at once.
func (f *fixture) work(handle handler, opts ...tasks.WorkOption) *worker {
	ctx, cancel := context.WithCancel(context.Background())
	w := &worker{f: f, starts: make(chan start, 5000), errors: make(chan error, 5000), cancel: cancel}
	done := make(chan error)
	opts = append([]tasks.WorkOption{tasks.Grace(0), tasks.OnError(func(err error) { w.errors <- err })}, opts...)
	go func() {
		done <- f.q.Work(ctx, func(ctx context.Context, got task) error {
			w.starts <- start{got, ctx, time.Now()}
			if handle == nil {
				return nil
			}
			return handle(ctx, got)
		}, opts...)
	}()
	w.stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(f, <-done)
	})
	f.Cleanup(w.stop)
	return w
}

// die starts a worker that is cut off as it begins its first task, and returns that start.
func (f *fixture) die(faults *redistest.Faults, opts ...tasks.WorkOption) start {
	f.Helper()
	cut, isCut := context.WithCancel(context.Background())
	defer isCut()
	w := f.work(func(ctx context.Context, got task) error {
		faults.Cut()
		isCut()
		return block(ctx, got)
	}, append(opts, tasks.Concurrency(1))...)
	receive(f, cut.Done())
	return w.next()
}

func (w *worker) next() start {
	w.f.Helper()
	return receive(w.f, w.starts)
}

func (w *worker) report() error {
	w.f.Helper()
	return receive(w.f, w.errors)
}

func receive[T any](f *fixture, from <-chan T) (value T) {
	f.Helper()
	select {
	case value = <-from:
	case <-time.After(testrig.Patience):
		f.Fatal("nothing came")
	}
	return value
}

// block is a handler that runs until its context ends.
func block(ctx context.Context, _ task) error {
	<-ctx.Done()
	return ctx.Err()
}

// gated returns a handler that returns each result sent to the channel.
func gated() (handler, chan<- error) {
	results := make(chan error)
	return func(ctx context.Context, _ task) error {
		select {
		case err := <-results:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}, results
}

func always(err error) handler { return func(context.Context, task) error { return err } }

func wait(d time.Duration) tasks.WorkOption {
	return tasks.Backoff(func(int) time.Duration { return d })
}

// fill puts n tasks, whose ids count from 0.
func (f *fixture) fill(n int, d time.Duration) (ids []string) {
	f.Helper()
	specs := make([]spec, n)
	for i := range specs {
		specs[i] = spec{ID: strconv.Itoa(i), After: d}
		ids = append(ids, specs[i].ID)
	}
	require.NoError(f, f.q.Put(f.ctx, specs...))
	return ids
}

// kill is fill for dead tasks.
func (f *fixture) kill(n int) {
	f.Helper()
	f.fill(n, 0)
	w := f.work(always(tasks.Permanent(errBoom)), tasks.Concurrency(100))
	f.until("all are dead", func() bool { return f.stats().Dead == n })
	w.stop()
}

func (f *fixture) assertNothingStored() {
	f.Helper()
	assert.Equal(f, []string{f.key("meta")}, f.client.Keys(f.ctx, "*:tasks.*").Val())
}
