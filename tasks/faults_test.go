package tasks_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/tasks"
)

// onRealRedis gives a fixture for what miniredis cannot do.
func onRealRedis(t *testing.T, args ...string) (*fixture, *redistest.Server) {
	t.Parallel()
	server := redistest.Start(t, args...)
	return fixture{T: t, Redis: &redistest.Redis{Real: true}, ctx: t.Context()}.on(server.Client()), server
}

// everyCall makes each kind of call, with a mishap before each, and checks that
// it takes effect once and gets its own answer.
func everyCall(f *fixture, mishap func()) {
	mishap()
	f.put("a", time.Hour, "payload")
	mishap()
	added, err := f.q.Add(f.ctx, spec{ID: "b"})
	require.NoError(f, err)
	assert.True(f, added)
	mishap()
	assert.Equal(f, "payload", f.get("a").Payload)
	mishap()
	assert.ElementsMatch(f, []string{"a", "b"}, f.ids(tasks.Waiting))
	mishap()
	was, err := f.q.Cancel(f.ctx, "a")
	require.NoError(f, err)
	assert.Equal(f, tasks.Waiting, was)

	f.put("late", -time.Hour, "")
	handle, results := gated()
	mishap() // the claim
	w := f.work(handle, wait(0), tasks.Concurrency(1), tasks.MaxLateness(time.Minute))
	first := w.next()
	assert.Equal(f, 1, first.Attempt)
	require.ErrorContains(f, w.report(), "MaxLateness")
	mishap() // a renewal
	f.untilRenewedTwice(first.ID)
	require.NoError(f, first.ctx.Err())
	mishap() // a failure, and the next claim with it
	results <- errBoom
	assert.Equal(f, 2, w.next().Attempt)
	mishap()
	results <- tasks.Permanent(errBoom)
	require.ErrorContains(f, w.report(), "attempt 1 failed")
	require.ErrorContains(f, w.report(), "dead after attempt 2")

	mishap()
	require.NoError(f, f.q.Pause(f.ctx))
	mishap()
	was, err = f.q.Reset(f.ctx, "b", time.Hour)
	require.NoError(f, err)
	assert.Equal(f, tasks.Dead, was)
	mishap()
	n, err := f.q.RetryDead(f.ctx)
	require.NoError(f, err)
	assert.Equal(f, 1, n)
	mishap()
	require.NoError(f, f.q.Resume(f.ctx))
	assert.Equal(f, "late", w.next().ID)
	mishap()
	results <- nil
	w.stop()
	mishap()
	assert.Equal(f, tasks.Stats{Waiting: 1}, f.stats())
	assert.Empty(f, w.starts)
	assert.Empty(f, w.errors)
}

func TestALostReplyChangesNoAnswer(t *testing.T) {
	each(t, func(f *fixture) {
		f, faults := f.faulty(timer.LeaseTTL(f.leaseTTL()))
		everyCall(f, func() { faults.DropReplies(1) })
		assert.GreaterOrEqual(f, faults.Dropped(), 14)
	})
}

func TestScriptFlushFailsNoCall(t *testing.T) {
	each(t, func(f *fixture) {
		f = f.replica(timer.LeaseTTL(f.leaseTTL()))
		everyCall(f, func() { require.NoError(f, f.client.ScriptFlush(f.ctx).Err()) })
	})
}

func TestLostRepliesCostBusyWorkersNoAttempt(t *testing.T) {
	each(t, func(f *fixture) {
		lossy, faults := f.faulty()
		faults.DropEvery(rand.New(rand.NewPCG(1, 2)), 0.15)
		want := lossy.fill(500, 0)
		w := lossy.work(nil)
		f.untilEmpty()
		w.stop()
		var ran []string
		for len(w.starts) > 0 {
			got := w.next()
			assert.Equal(f, 1, got.Attempt)
			ran = append(ran, got.ID)
		}
		assert.ElementsMatch(f, want, ran)
		assert.Positive(f, faults.Dropped())
	})
}

func TestAClaimWhoseRepliesAreAllLostCostsNoAttempt(t *testing.T) {
	each(t, func(f *fixture) {
		f.put("a", 0, "")
		lossy, faults := f.faulty(timer.LeaseTTL(time.Hour))
		faults.DropReplies(1000)
		w := lossy.work(nil)
		require.Error(f, w.report())
		assert.Equal(f, tasks.Running, f.get("a").State)
		faults.Heal()
		assert.Equal(f, 1, w.next().Attempt)
	})
}

func TestALongRunKeepsItsLease(t *testing.T) {
	each(t, func(f *fixture) {
		f.put("a", 0, "")
		w := f.replica(timer.LeaseTTL(f.leaseTTL())).work(block)
		got := w.next()
		rival := f.work(nil)
		time.Sleep(2 * f.leaseTTL())
		require.NoError(f, got.ctx.Err())
		assert.Empty(f, rival.starts)
		assert.Empty(f, w.starts)
	})
}

func TestAWorkerThatIsCutOffStopsBeforeAnotherTakesOver(t *testing.T) {
	each(t, func(f *fixture) {
		f.put("a", 0, "")
		cut, faults := f.faulty(timer.LeaseTTL(time.Second))
		linger, cancel := context.WithCancel(f.ctx)
		defer cancel()
		old := cut.work(func(context.Context, task) error {
			<-linger.Done()
			return nil
		}, tasks.Concurrency(1))
		first := old.next()
		faults.Cut()

		second := f.work(block).next()
		if f.Real { // where a process that has stood still wakes to both at once
			receive(f, first.ctx.Done())
		}
		require.ErrorIs(f, context.Cause(first.ctx), timer.ErrLeaseLost)
		assert.Equal(f, 2, second.Attempt)
		assert.Contains(f, second.LastError, "lease lapsed")
		assert.Greater(f, timer.RunFrom(second.ctx).Token, timer.RunFrom(first.ctx).Token)

		faults.Heal()
		cancel()
		require.Error(f, old.report())
		old.stop()
		assert.Equal(f, second.task, f.get("a"), "the former holder changes nothing")
	})
}

func TestATaskThatKillsItsWorkersDiesToo(t *testing.T) {
	each(t, func(f *fixture) {
		f.put("a", 0, "payload")
		for attempt := 1; attempt <= 3; attempt++ {
			doomed, faults := f.faulty(timer.LeaseTTL(time.Second))
			assert.Equal(f, attempt, doomed.die(faults, tasks.MaxAttempts(3)).Attempt)
		}
		w := f.work(nil, tasks.MaxAttempts(3))
		require.ErrorContains(f, w.report(), "dead after attempt 3: the lease lapsed")
		assert.Equal(f, "payload", f.untilDead("a").Payload)
		assert.Empty(f, w.starts)
	})
}

func TestWorkOutlivesAnOutage(t *testing.T) {
	for name, fault := range map[string]func(*redistest.Faults){"cut": (*redistest.Faults).Cut, "silent": (*redistest.Faults).Silence} {
		t.Run(name, func(t *testing.T) {
			each(t, func(f *fixture) {
				away, faults := f.faulty()
				w := away.work(nil)
				f.untilListening(1)
				fault(faults)
				began := time.Now()
				f.put("a", 2*time.Second, "") // its wake-up is lost
				time.Sleep(time.Second)
				faults.Heal()
				got := w.next()
				f.after(began, 2*time.Second, got.at)
				assert.Equal(f, 1, got.Attempt)
			})
		})
	}
}

func TestAnOutageIsReportedOnceAndFinishedWorkIsNotRepeated(t *testing.T) {
	each(t, func(f *fixture) {
		f.put("a", 0, "")
		away, faults := f.faulty()
		handle, results := gated()
		w := away.work(handle)
		w.next()
		faults.Cut()
		results <- nil
		require.ErrorContains(f, w.report(), `queue "orders"`)
		time.Sleep(2 * time.Second)
		assert.Empty(f, w.errors)
		faults.Heal()
		f.untilEmpty()
		assert.Empty(f, w.starts)
	})
}

func TestATaskOutlivesARestartAndAReadOnlySpell(t *testing.T) {
	f, server := onRealRedis(t, "--appendonly", "yes", "--appendfsync", "always")
	w := f.work(nil)
	f.put("a", 3*time.Second, "payload")
	require.NoError(t, server.Restart())
	got := w.next()
	assert.Equal(t, task{ID: "a", Payload: "payload", Due: got.Due, State: tasks.Running, Attempt: 1}, got.task)
	f.untilEmpty()
	w.stop()

	f.put("b", 0, "")
	silent := redistest.Start(t)
	silent.Freeze()
	host, port, _ := strings.Cut(silent.Addr(), ":")
	require.NoError(t, f.client.Do(f.ctx, "replicaof", host, port).Err())
	w = f.work(nil)
	require.ErrorContains(t, w.report(), "READONLY")
	require.NoError(t, f.client.Do(f.ctx, "replicaof", "no", "one").Err())
	assert.Equal(t, 1, w.next().Attempt)
}

// putUnannounced writes a task by hand, so that no worker is woken.
func (f *fixture) putUnannounced(id string) {
	require.NoError(f, f.client.HSet(f.ctx, f.key("payloads"), id, `""`).Err())
	require.NoError(f, f.client.ZAdd(f.ctx, f.key("waiting"), redis.Z{Member: id}).Err())
}

func TestATaskRunsThoughItsWakeUpIsLost(t *testing.T) {
	simulated(t, func(f *fixture) {
		began := time.Now()
		w := f.work(nil)
		f.untilListening(1)
		f.putUnannounced("a")
		got := w.next()
		assert.Equal(f, "a", got.ID)
		f.after(began, queue.MaxSleep, got.at)
	})
}

func TestALookFindsATaskThatWasNeverAnnounced(t *testing.T) {
	each(t, func(f *fixture) {
		f.putUnannounced("a")
		assert.Equal(f, "a", f.work(nil).next().ID)
	})
}

func TestWorkEndsWithItsClient(t *testing.T) {
	each(t, func(f *fixture) {
		f.put("a", 0, "")
		err := f.q.Work(f.ctx, func(ctx context.Context, got task) error {
			assert.NoError(f, f.client.Close())
			return block(ctx, got)
		})
		require.ErrorIs(f, err, redis.ErrClosed)
	})
}

func TestAFullRedisRefusesNewTasksButDrains(t *testing.T) {
	f, server := onRealRedis(t)
	f = f.on(server.Client(), timer.LeaseTTL(f.leaseTTL()))
	f.fill(3, 0)
	require.NoError(t, f.client.ConfigSet(f.ctx, "maxmemory", "1").Err())

	require.ErrorContains(t, f.q.After(f.ctx, "new", 0, ""), "maxmemory")
	_, err := f.q.Add(f.ctx, spec{ID: "new"})
	require.ErrorContains(t, err, "maxmemory")
	_, err = f.q.Cancel(f.ctx, "2")
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"0", "1"}, f.ids(tasks.Waiting))

	handle, results := gated()
	w := f.work(handle, wait(0), tasks.Concurrency(1))
	first := w.next()
	f.untilRenewedTwice(first.ID)
	require.NoError(t, first.ctx.Err())
	for _, result := range []error{errBoom, nil, nil} {
		results <- result
	}
	f.untilEmpty()
	f.assertNothingStored()
}

func TestTokensRiseAfterDataLoss(t *testing.T) {
	each(t, func(f *fixture) {
		f = f.replica(timer.LeaseTTL(f.leaseTTL()))
		f.put("a", 0, "")
		w := f.work(block)
		first := w.next()
		time.Sleep(time.Millisecond) // tokens follow the clock, which a bubble holds still
		require.NoError(f, f.client.FlushAll(f.ctx).Err())
		require.ErrorIs(f, w.report(), timer.ErrLeaseLost)
		f.put("a", 0, "")
		assert.Greater(f, timer.RunFrom(w.next().ctx).Token, timer.RunFrom(first.ctx).Token)
		assert.Empty(f, w.errors, "the loss is reported once")
	})
}

func TestOneDamagedTaskHoldsUpNoOther(t *testing.T) {
	each(t, func(f *fixture) {
		f.fill(4, 0)
		require.NoError(f, f.client.HDel(f.ctx, f.key("payloads"), "0").Err())
		require.NoError(f, f.client.HSet(f.ctx, f.key("records"), "1", "garbage").Err())
		w := f.work(nil, tasks.Concurrency(1))
		assert.Equal(f, []string{"2", "3"}, []string{w.next().ID, w.next().ID})
		reports := errors.Join(w.report(), w.report())
		require.ErrorContains(f, reports, `task "0": dead without an attempt: its payload is missing`)
		const damaged = `task "1": unreadable data in Redis: its record is damaged`
		require.ErrorContains(f, reports, damaged)
		time.Sleep(tick)
		w.stop()
		assert.Empty(f, w.errors)

		_, errGet := f.q.Get(f.ctx, "1")
		_, errCancel := f.q.Cancel(f.ctx, "1")
		for _, err := range []error{errGet, errCancel, f.q.After(f.ctx, "1", 0, "")} {
			require.ErrorContains(f, err, damaged)
		}
		f.put("sound", 0, "")
		listed := map[string]bool{}
		for got, err := range f.q.List(f.ctx, tasks.Waiting) {
			listed[got.ID] = err == nil
		}
		assert.Equal(f, map[string]bool{"1": false, "sound": true}, listed)
		assert.Equal(f, "garbage", f.client.HGet(f.ctx, f.key("records"), "1").Val())
	})
}

func TestUnreadableKeysFailOneQueueAndAreLeftAlone(t *testing.T) {
	each(t, func(f *fixture) {
		snapshot := func() (values []any) {
			for _, part := range []string{"meta", "payloads", "records", "waiting", "running"} {
				key := f.key(part)
				values = append(values, f.client.Get(f.ctx, key).Val(), f.client.HGetAll(f.ctx, key).Val(), f.client.ZRangeWithScores(f.ctx, key, 0, -1).Val())
			}
			return values
		}
		for i, damage := range []struct {
			want    string
			command []any
		}{
			{"stored in format 3", []any{"hset", f.key("meta"), "format", 3}},
			{"meta hash is damaged", []any{"hset", f.key("meta"), "token", "x"}},
			{"wrong type", []any{"set", f.key("meta"), "x"}},
			{"wrong type", []any{"set", f.key("payloads"), "x"}},
			{"wrong type", []any{"set", f.key("records"), "x"}},
			{"wrong type", []any{"set", f.key("waiting"), "x"}},
		} {
			require.NoError(f, f.client.FlushAll(f.ctx).Err())
			f.put("a", 0, "")
			require.NoError(f, f.client.Do(f.ctx, damage.command...).Err())
			before := snapshot()

			_, errGet := f.q.Get(f.ctx, "a")
			_, errCancel := f.q.Cancel(f.ctx, "a")
			w := f.work(nil)
			for _, err := range []error{errGet, errCancel, f.q.After(f.ctx, "b", 0, ""), w.report()} {
				require.ErrorContains(f, err, `queue "orders": unreadable data in Redis`)
				require.ErrorContains(f, err, damage.want)
			}
			w.stop()
			assert.Equal(f, before, snapshot())
			require.NoError(f, open[string](f, "other").After(f.ctx, strconv.Itoa(i), 0, ""))
		}
	})
}

func TestQueuesWorkOnCluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 0)
	client := redis.NewClusterClient(cluster.Options())
	t.Cleanup(func() { _ = client.Close() })
	store, err := timer.NewStore(client)
	require.NoError(t, err)
	for i := range 12 {
		f := &fixture{T: t, Redis: &redistest.Redis{Real: true}, ctx: t.Context(), store: store}
		f.q = open[string](f, "}"+strconv.Itoa(i))
		w := f.work(nil)
		f.put("a", 0, "payload")
		assert.Equal(t, "payload", w.next().Payload)
		f.untilEmpty()
	}
	for _, master := range cluster.Masters() {
		assert.NotEmpty(t, master.Client().Keys(t.Context(), "*:tasks.meta:*").Val())
	}
}
