package queue

import (
	"encoding/json"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/memredis"
	"github.com/timer/timer/internal/testrig/redistest"
)

// restore loads a fixture, which is data that users have stored. It must never change.
func restore(t *testing.T, client *redis.Client, path string) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var commands [][]any
	require.NoError(t, json.Unmarshal(text, &commands))
	for _, command := range commands {
		require.NoError(t, client.Do(t.Context(), command...).Err())
	}
}

func TestFormat1IsReadAndRun(t *testing.T) {
	each(t, func(t *testing.T, r *redistest.Redis, q *Queue) {
		ctx, client := t.Context(), r.Client()
		restore(t, client, "testdata/format1.json")

		for _, want := range []Task{
			{ID: "new", Payload: `{"n":1}`, Due: time.Unix(1, 0), State: Waiting},
			{ID: "retried", Payload: "2", Due: time.Unix(2, 0), State: Waiting, Attempt: 2, LastError: "no route to host"},
			{ID: "early", Payload: "3", Due: time.Unix(3, 0), State: Waiting, Early: true},
			{ID: "parked", Payload: "4", Due: time.Unix(4, 0), State: Waiting},
			{ID: "running", Payload: "5", Due: time.Unix(5, 0), State: Running, Attempt: 1},
			{ID: "replaced", Payload: "6", Due: time.Unix(6, 0), State: Running, Attempt: 4},
			{ID: "recreated", Payload: "7", Due: time.Unix(7, 0), State: Running, Attempt: 1},
			{ID: "dead", Due: time.Unix(9, 0), State: Dead, Attempt: 25, LastError: "two\nlines"},
		} {
			got, err := q.Get(ctx, want.ID)
			require.NoError(t, err)
			assert.Equal(t, want, got)
		}
		_, err := q.Get(ctx, "cancelled")
		require.ErrorIs(t, err, ErrNotFound)

		_, err = q.FreeParked(ctx)
		require.NoError(t, err)
		_, err = q.RetryDead(ctx)
		require.NoError(t, err)
		claims := take(t, q, 100)
		assert.Equal(t, []string{"new", "retried", "early", "parked", "replaced", "recreated", "running", "dead"}, ids(claims))
		assert.Greater(t, claims[0].Token, int64(946684800000017))
		conclude(t, q, Succeeded, claims...)
		assert.Equal(t, []string{q.keys[0]}, client.Keys(ctx, "*:jobs").Val())
	})
}

func TestFormat2IsReadAndRun(t *testing.T) {
	each(t, func(t *testing.T, r *redistest.Redis, q *Queue) {
		ctx, client := t.Context(), r.Client()
		restore(t, client, "testdata/format2.json")
		for _, want := range []Task{
			{ID: "plain", Payload: "1", Due: time.Unix(1, 0), State: Waiting},
			{ID: "debounced", Payload: "2", Due: time.Unix(2, 0), State: Waiting},
			{ID: "new", Payload: "3", Lane: "a b", Due: time.Unix(3, 0), State: Waiting},
			{ID: "retried", Payload: "4", Lane: "a b", Due: time.Unix(4, 0), State: Waiting, Attempt: 2, LastError: "no route to host"},
			{ID: "moved", Payload: "5", Lane: "paused", Due: time.Unix(5, 0), State: Running, Attempt: 1},
			{ID: "far", Payload: "7", Lane: "resting", Due: time.Unix(7258118400, 0), State: Waiting},
			{ID: "dead", Payload: "8", Lane: "gone", Due: time.Unix(9, 0), State: Dead, Attempt: 25, LastError: "two\nlines"},
			{ID: "done", Payload: "9", Lane: "gone", Due: time.Unix(10, 0), State: Done, Attempt: 1},
		} {
			got, err := q.Get(ctx, want.ID)
			require.NoError(t, err)
			assert.Equal(t, want, got)
		}
		require.ErrorIs(t, q.Put(ctx, Spec{ID: "newer"}), backend.ErrDamaged, "it has a field that a reader must know")
		counts := stats(t, q).Counts
		assert.Equal(t, Counts{Waiting: 7, Due: 5, Running: 1, Dead: 1, Done: 1, Stuck: 1, Lapsed: 1, OldestDue: counts.OldestDue}, counts)
		total, perLane, err := q.Limits(ctx)
		require.NoError(t, err)
		assert.Equal(t, []Limit{{50, 1000, time.Minute}, {Running: 2}}, []Limit{total, perLane})
		resting, _, err := q.Lane(ctx, "resting")
		require.NoError(t, err)
		assert.Equal(t, LaneStats{Name: "resting", Waiting: 1, Limit: Limit{Starts: 5, Per: time.Second}}, resting)

		require.NoError(t, q.Put(ctx, Spec{ID: "debounced", After: time.Hour, MaxWait: time.Second}))
		claims := take(t, q, 100)
		assert.Equal(t, []string{"plain", "new", "debounced", "retried"}, ids(claims))
		conclude(t, q, Retried(time.Hour, errReply), claims...)
		require.NoError(t, q.ResumeLane(ctx, "paused"))
		assert.Equal(t, []string{"moved", "held"}, ids(take(t, q, 100)))

		require.NoError(t, q.Put(ctx, Spec{ID: "retried", Lane: "another"}))
		assert.Contains(t, client.HGet(ctx, q.keys[2], "retried").Val(), ",later=kept")
		assert.Contains(t, client.HGet(ctx, q.keys[11], "paused").Val(), ",later=kept")
		assert.Equal(t, "kept", client.HGet(ctx, q.keys[0], "later").Val())
	})
}

// Whatever a record holds, Go and Lua agree on whether it is damaged, a damaged
// one is left as it is, and the task behind it is still claimed.
func FuzzRecord(f *testing.F) {
	for _, seed := range []string{
		"", "w", "w 0 0 0 0 ", "r 17 1 -5 1 why", "d 1 25 9 0 a\x00b\n", "p 9 0 1 0 ", "c 1 1 1 0 ", "w 1 1 1 0", "q 1 1 1 0 ",
		"w +1 1 1 0 ", "w 1 -1 1 0 ", "w 1 1 1e3 0 ", "w 1 1 1 2 ", "w  1 1 1 0 ", "w 1 9999999999 1 0 ", "w 1 1 9999999999999999999 0 ",
		"w 0 0 1 0,l=a ", "w 0 0 1 0,later=,x=%zz why", "w 0 0 1 0,R=1 ", "w 0 0 1 0, ", "w 0 0 1 0,=1 ", "w 0 0 1 0,a ", "w 0 0 1 00 ", "k 1 1 1 0,e=x ",
		"w 0 0 1 0,r= ", "w 0 0 1 0,r=1:1:1:0:0:0:0:0:1000 ", "w 0 0 1 0,r=1:1:1:0:0:0:0:0:,h=x|,k=1:,z=: ", "w 0 0 1 0,r=1:1:-1:0:0:0:0:0:1000 ",
		"w 0 0 1 0,r=1:1:1:0:0:0:0:9999999999999999999:1000 ", "w 0 0 1 0,r=1:1:1:0:0:0:0:0 ", "w 0 0 1 0,r=1:1:1:0:0:0:0:0:1000,r= ", "w 0 0 1 0,l=a,r=1:1:1:0:0:0:0:0:1000 ",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		server := memredis.New()
		t.Cleanup(server.Close)
		client := redis.NewClient(server.Options())
		t.Cleanup(func() { _ = client.Close() })
		ctx, q := t.Context(), open(t, client)
		fill(t, q, 2, "")
		require.NoError(t, client.HSet(ctx, q.keys[2], "0", text).Err())

		_, broken := decodeRecord("0", text)
		_, err := q.Get(ctx, "0")
		assert.Equal(t, broken != nil, errors.Is(err, backend.ErrDamaged))
		assert.Contains(t, ids(take(t, q, 2)), "1")
		if broken != nil {
			require.ErrorIs(t, q.Put(ctx, Spec{ID: "0"}), backend.ErrDamaged)
			assert.Equal(t, text, client.HGet(ctx, q.keys[2], "0").Val())
		}
	})
}
