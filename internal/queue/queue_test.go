package queue

import (
	"log/slog"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/store"
	"github.com/timer/timer/internal/testrig/redistest"
)

func open(t *testing.T, client *redis.Client) *Queue {
	s := store.New(client, backend.Config{Prefix: "timer", LeaseTTL: 15 * time.Second, Logger: slog.New(slog.DiscardHandler)})
	t.Cleanup(s.Backend().Stop)
	return Open(s, Ref{HTTP, "jobs"})
}

func each(t *testing.T, test func(t *testing.T, r *redistest.Redis, q *Queue)) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) { test(t, r, open(t, r.Client())) })
}

// fill puts n overdue tasks, whose ids count from 0 in order of due time.
func fill(t *testing.T, q *Queue, n int, payload string) {
	t.Helper()
	specs := make([]Spec, n)
	for i := range specs {
		specs[i] = Spec{ID: strconv.Itoa(i), Payload: payload, At: time.Unix(int64(1000+i), 0)}
	}
	require.NoError(t, q.Put(t.Context(), specs...))
}

func stepper(q *Queue) *Stepper { return q.NewStepper(Rules{}, func([]Notice) {}) }

func take(t *testing.T, q *Queue, limit int) []Claim {
	t.Helper()
	s := &Step{Want: min(limit, MaxClaims), Lease: time.Hour}
	require.NoError(t, stepper(q).Do(t.Context(), s))
	return s.Claims
}

func stats(t *testing.T, q *Queue) Stats {
	t.Helper()
	s, err := q.Stats(t.Context())
	require.NoError(t, err)
	return s
}

func ids(claims []Claim) (ids []string) {
	for _, c := range claims {
		ids = append(ids, c.ID)
	}
	return ids
}

func conclude(t *testing.T, q *Queue, how Result, claims ...Claim) {
	t.Helper()
	held, err := stepper(q).End(t.Context(), End(how, claims...))
	require.NoError(t, err)
	require.Equal(t, len(claims), held)
}

func TestAnAcknowledgementCountsOnceAndOnlyWithinItsLease(t *testing.T) {
	each(t, func(t *testing.T, _ *redistest.Redis, q *Queue) {
		require.NoError(t, q.Put(t.Context(), Spec{ID: "a b.\x00\xff", Payload: "p"}))
		first := take(t, q, 10)[0]
		lapse(t, q, first.ID)
		acked, err := stepper(q).End(t.Context(), End(Acknowledged, first))
		require.NoError(t, err)
		assert.Zero(t, acked, "late")

		second := take(t, q, 10)[0]
		assert.Equal(t, 2, second.Attempt)
		assert.Greater(t, second.Token, first.Token)
		acked, err = stepper(q).End(t.Context(), End(Acknowledged, first, second, second))
		require.NoError(t, err)
		assert.Equal(t, 1, acked)
		_, err = q.Get(t.Context(), second.ID)
		require.ErrorIs(t, err, ErrNotFound)
	})
}

func TestTokensKeepToTheClockHoweverManyTasksAreWanted(t *testing.T) {
	each(t, func(t *testing.T, _ *redistest.Redis, q *Queue) {
		for range 50 {
			time.Sleep(2 * time.Microsecond)
			fill(t, q, 1, "")
			c := take(t, q, 256)[0]
			require.Equal(t, c.Stamp.Now.UnixMicro()+1, c.Token)
			conclude(t, q, Succeeded, c)
		}
	})
}

func TestAStepIsBoundedInTasksAndBytes(t *testing.T) {
	each(t, func(t *testing.T, _ *redistest.Redis, q *Queue) {
		fill(t, q, 600, "")
		var all []Claim
		for _, want := range []int{256, 256, 88} {
			claims := take(t, q, 1000)
			assert.Len(t, claims, want)
			all = append(all, claims...)
		}
		for _, c := range all {
			lapse(t, q, c.ID)
		}
		take(t, q, 1)
		assert.Equal(t, 600-256+1, stats(t, q).Running)

		big := Open(q.store, Ref{HTTP, "big"})
		fill(t, big, 6, strings.Repeat("x", MaxPayload))
		listed := 0
		for task, err := range big.List(t.Context(), Waiting, "") {
			require.NoError(t, err)
			assert.Len(t, task.Payload, MaxPayload)
			listed++
		}
		assert.Equal(t, 6, listed)
		assert.Equal(t, []string{"0", "1", "2", "3"}, ids(take(t, big, 10)))
		assert.Equal(t, []string{"4", "5"}, ids(take(t, big, 10)))
	})
}

// lapse ends a lease as if its time had run out.
func lapse(t *testing.T, q *Queue, id string) {
	require.NoError(t, q.backend.Client.ZAddXX(t.Context(), q.keys[4], redis.Z{Member: id}).Err())
}

func TestRetryingTheDeadKeepsWhetherTheyWereExpedited(t *testing.T) {
	each(t, func(t *testing.T, _ *redistest.Redis, q *Queue) {
		fill(t, q, 2, "")
		_, err := q.Expedite(t.Context(), "1")
		require.NoError(t, err)
		for _, c := range take(t, q, 2) {
			conclude(t, q, Died(errReply), c)
		}
		revived, err := q.RetryDead(t.Context())
		require.NoError(t, err)
		require.Equal(t, 2, revived)
		for _, c := range take(t, q, 2) {
			assert.Equal(t, c.ID == "1", c.Early)
		}
	})
}

func TestOnlyAClaimHasTheSecretInAServerPayload(t *testing.T) {
	each(t, func(t *testing.T, _ *redistest.Redis, q *Queue) {
		fill(t, q, 1, "public\x00secret")
		task, err := q.Get(t.Context(), "0")
		require.NoError(t, err)
		assert.Equal(t, "public", task.Payload)
		assert.Equal(t, "public\x00secret", take(t, q, 1)[0].Payload)
	})
}

func TestPagesMergeTasksWithAndWithoutLanes(t *testing.T) {
	each(t, func(t *testing.T, _ *redistest.Redis, q *Queue) {
		rng, want := rand.New(rand.NewPCG(1, 1)), []string(nil)
		for i := range 30 {
			want = append(want, strconv.Itoa(i))
			require.NoError(t, q.Put(t.Context(), Spec{ID: want[i], At: time.Unix(int64(i), 0), Lane: []string{"", "", "a", "b"}[rng.IntN(4)]}))
		}
		for offset := range 33 {
			got := []string{}
			for task, err := range q.Page(t.Context(), Waiting, offset, 4, 0) {
				require.NoError(t, err)
				got = append(got, task.ID)
			}
			assert.Equal(t, want[min(offset, 30):min(offset+4, 30)], got)
		}
	})
}

func TestSurveys(t *testing.T) {
	each(t, func(t *testing.T, r *redistest.Redis, q *Queue) {
		ctx := t.Context()
		page := func(state State, offset, limit int) (got []string) {
			for task, err := range q.Page(ctx, state, offset, limit, 3) {
				require.NoError(t, err)
				got = append(got, task.ID+":"+task.Payload)
			}
			return got
		}
		assert.Empty(t, page(Waiting, 0, 10))
		assert.Zero(t, stats(t, q).Waiting)
		assert.Empty(t, take(t, q, 1))
		assert.Empty(t, r.Client().Keys(ctx, "*").Val(), "looking creates nothing")

		fill(t, q, 12, "payload")
		require.NoError(t, q.Put(ctx, Spec{ID: "soon", After: time.Hour}, Spec{ID: "later", After: 48 * time.Hour}))
		for range 2 {
			conclude(t, q, Died(errReply), take(t, q, 1)...)
			time.Sleep(time.Millisecond)
		}
		assert.Equal(t, []string{"1:pay", "0:pay"}, page(Dead, 0, 10))
		assert.Equal(t, []string{"10:pay", "11:pay", "soon:"}, page(Waiting, 8, 3))
		counts, err := q.Histogram(ctx, []time.Duration{0, time.Minute, 2 * time.Hour})
		require.NoError(t, err)
		assert.Equal(t, []int{10, 0, 1, 1}, counts)
		var prefixed []string
		for task, err := range q.List(ctx, Waiting, "1") {
			require.NoError(t, err)
			prefixed = append(prefixed, task.ID)
		}
		assert.ElementsMatch(t, []string{"10", "11"}, prefixed)

		twin := Open(q.store, Ref{Tasks, q.Name})
		assert.Zero(t, stats(t, twin).Waiting, "spaces are apart")
		require.NoError(t, twin.Pause(ctx))
		refs, err := All(ctx, q.store)
		require.NoError(t, err)
		assert.Equal(t, []Ref{q.Ref, twin.Ref}, refs)

		require.NoError(t, r.Client().FlushAll(ctx).Err())
		fill(t, q, 1, "")
		refs, err = All(ctx, q.store)
		require.NoError(t, err)
		assert.Equal(t, []Ref{q.Ref}, refs, "the index mends itself")
	})
}
