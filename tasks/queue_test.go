package tasks_test

import (
	"context"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/tasks"
)

func roundTrip[T any](f *fixture, payload T, stored string) {
	f.Helper()
	q := open[T](f, queueName)
	require.NoError(f, q.After(f.ctx, "a", 0, payload))
	assert.Equal(f, stored, f.client.HGet(f.ctx, f.key("payloads"), "a").Val())
	got, err := q.Get(f.ctx, "a")
	require.NoError(f, err)
	assert.Equal(f, payload, got.Payload)

	ctx, cancel := context.WithTimeout(f.ctx, testrig.Patience)
	defer cancel()
	got = tasks.Task[T]{}
	require.NoError(f, open[T](f.replica(), queueName).Work(ctx, func(_ context.Context, run tasks.Task[T]) error {
		got = run
		cancel()
		return nil
	}))
	assert.Equal(f, "a", got.ID)
	assert.Equal(f, payload, got.Payload)
}

func TestPayloadsReachAnotherProcessUnchanged(t *testing.T) {
	each(t, func(f *fixture) {
		type record struct {
			N    uint64
			None []int
		}
		roundTrip(f, record{math.MaxUint64, []int{}}, `{"N":18446744073709551615,"None":[]}`)
		roundTrip(f, (*record)(nil), "null")
		roundTrip(f, []byte("\x00\xff raw"), "\x00\xff raw")
		roundTrip(f, []byte{}, "")
		roundTrip(f, json.RawMessage(`{ "a": 1.00 }`), `{ "a": 1.00 }`)
		roundTrip(f, make([]byte, 1<<20), string(make([]byte, 1<<20)))
	})
}

func TestAnyTextIsANameOrAnID(t *testing.T) {
	each(t, func(f *fixture) {
		texts := []string{"}{", "a:b", " ", "\x00\xff", "1e3", "-inf", "%s", "*", strings.Repeat("é", 256)}
		for _, name := range texts {
			f.q = open[string](f, name)
			for _, id := range texts {
				f.put(id, 0, "")
			}
			assert.ElementsMatch(f, texts, f.ids(tasks.Waiting))
		}
		w := f.work(always(errBoom), wait(0), tasks.MaxAttempts(2))
		f.until("all are dead", func() bool { return f.stats().Dead == len(texts) })
		assert.Len(f, w.starts, 2*len(texts))
		assert.ElementsMatch(f, texts, f.ids(tasks.Dead))
	})
}

func TestBadInputIsRefusedAndWritesNothing(t *testing.T) {
	each(t, func(f *fixture) {
		long := strings.Repeat("x", 513)
		for want, bad := range map[string]spec{
			"the id is empty":   {},
			"the limit is 512":  {ID: long},
			"(1 MiB)":           {ID: "a", Payload: strings.Repeat("x", 1<<20-1)},
			"both At and After": {ID: "a", At: time.Now(), After: 1},
			"year 56971":        {ID: "a", At: time.Unix(1735689600000, 0).UTC()},
		} {
			require.ErrorContains(f, f.q.Put(f.ctx, spec{ID: "good"}, bad), want)
			_, err := f.q.Add(f.ctx, bad)
			require.ErrorContains(f, err, want)
		}
		require.ErrorContains(f, open[float64](f, queueName).After(f.ctx, "a", 0, math.NaN()), "encoding the payload")
		for _, id := range []string{"", long} {
			_, errGet := f.q.Get(f.ctx, id)
			_, errReset := f.q.Reset(f.ctx, id, 0)
			_, errCancel := f.q.Cancel(f.ctx, id)
			for _, err := range []error{errGet, errReset, errCancel} {
				require.ErrorContains(f, err, "the id")
			}
			_, err := tasks.New[string](f.store, id)
			require.ErrorContains(f, err, "name")
		}
		_, err := tasks.New[string](nil, "a")
		require.ErrorContains(f, err, "store")
		for _, err = range f.q.List(f.ctx, "finished") { //nolint:revive // the last error is what is checked
		}
		require.ErrorContains(f, err, `"finished" is not waiting, running, dead or done`)
		require.NoError(f, f.q.Put(f.ctx))
		assert.Empty(f, f.client.Keys(f.ctx, "*").Val())
	})
}

func TestDueTimesAreKeptAndRoundedUp(t *testing.T) {
	each(t, func(f *fixture) {
		for given, want := range map[time.Time]time.Time{
			time.Unix(2e9, 0):         time.Unix(2e9, 0),
			time.Unix(2e9, 1):         time.Unix(2e9, 1000),
			time.Unix(2e9, 999999000): time.Unix(2e9, 999999000),
			time.Unix(-1e9, 0):        time.Unix(-1e9, 0),
			time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC): time.Unix(253402300799, 0),
		} {
			require.NoError(f, f.q.At(f.ctx, "a", given, ""))
			assert.Equal(f, want, f.get("a").Due)
		}
		f.put("a", math.MaxInt64, "")
		f.put("c", math.MinInt64, "")
		w := f.work(nil)
		assert.Equal(f, "c", w.next().ID)
		time.Sleep(tick)
		assert.Empty(f, w.starts)
	})
}

func TestResetMovesATask(t *testing.T) {
	each(t, func(f *fixture) {
		f.put("a", 2*tick, "payload")
		began := time.Now()
		was, err := f.q.Reset(f.ctx, "a", 6*tick)
		require.NoError(f, err)
		assert.Equal(f, tasks.Waiting, was)
		w := f.work(nil)
		got := w.next()
		f.after(began, 6*tick, got.at)
		assert.Equal(f, "payload", got.Payload)
		f.untilEmpty()
		assert.Empty(f, w.starts)

		_, err = f.q.Reset(f.ctx, "a", 0)
		require.ErrorIs(f, err, tasks.ErrNotFound)
		_, err = f.q.Cancel(f.ctx, "a")
		require.ErrorIs(f, err, tasks.ErrNotFound)
		f.assertNothingStored()
	})
}

func TestADeadTaskCanBeResetReplacedOrCancelled(t *testing.T) {
	each(t, func(f *fixture) {
		f.kill(4)
		was, err := f.q.Reset(f.ctx, "0", time.Hour)
		require.NoError(f, err)
		assert.Equal(f, tasks.Dead, was)
		f.put("1", time.Hour, "")
		added, err := f.q.Add(f.ctx, spec{ID: "2"})
		require.NoError(f, err)
		assert.True(f, added)
		was, err = f.q.Cancel(f.ctx, "3")
		require.NoError(f, err)
		assert.Equal(f, tasks.Dead, was)

		assert.Empty(f, f.ids(tasks.Dead))
		for _, id := range []string{"0", "1", "2"} {
			got := f.get(id)
			assert.Equal(f, task{ID: id, Due: got.Due, State: tasks.Waiting}, got)
			_, err = f.q.Cancel(f.ctx, id)
			require.NoError(f, err)
		}
		f.assertNothingStored()
	})
}

func TestOfManyCallsAtOnceOneAddsAndOneCancels(t *testing.T) {
	each(t, func(f *fixture) {
		winners := func(try func() bool) int32 {
			var (
				wg sync.WaitGroup
				n  atomic.Int32
			)
			for i := range 50 {
				wg.Go(func() {
					if try() {
						n.Add(1)
					}
				})
				wg.Go(func() { assert.NoError(f, f.q.After(f.ctx, strconv.Itoa(i), 0, "")) })
			}
			wg.Wait()
			return n.Load()
		}
		assert.EqualValues(f, 1, winners(func() bool {
			added, err := f.q.Add(f.ctx, spec{ID: "a"})
			return assert.NoError(f, err) && added
		}))
		assert.EqualValues(f, 1, winners(func() bool {
			_, err := f.q.Cancel(f.ctx, "a")
			return err == nil
		}))
		assert.Equal(f, 50, f.stats().Waiting)
	})
}

func TestInABulkPutTheLaterTaskStands(t *testing.T) {
	each(t, func(f *fixture) {
		specs := make([]spec, 2500)
		for i := range specs {
			specs[i] = spec{ID: strconv.Itoa(i % 7), Payload: strconv.Itoa(i), At: time.Unix(int64(i+1), 0)}
		}
		require.NoError(f, f.q.Put(f.ctx, specs...))
		for _, s := range specs[len(specs)-7:] {
			assert.Equal(f, task{ID: s.ID, Payload: s.Payload, Due: s.At, State: tasks.Waiting}, f.get(s.ID))
		}
	})
}

func TestListMissesNoTaskThatStaysInItsState(t *testing.T) {
	each(t, func(f *fixture) {
		n := 100
		if f.Real {
			n = 3000 // many pages
		}
		all := f.fill(n, time.Hour)
		seen := map[string]int{}
		for got, err := range f.q.List(f.ctx, tasks.Waiting) {
			require.NoError(f, err)
			seen[got.ID]++
			// The set shrinks, and tasks to come move ahead of all that have been.
			if len(seen)%10 != 0 {
				_, err = f.q.Cancel(f.ctx, got.ID)
				require.NoError(f, err)
			}
			_, _ = f.q.Reset(f.ctx, all[n-len(seen)], -time.Hour) // it may be cancelled by now
		}
		for _, id := range all {
			require.Equal(f, 1, seen[id], id)
		}
		for _, err := range f.q.List(f.ctx, tasks.Waiting) {
			require.NoError(f, err)
			break
		}
	})
}
