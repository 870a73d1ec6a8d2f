package queue

import (
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/testrig/redistest"
)

func listed(t *testing.T, tasks iter.Seq2[Task, error]) (ids []string) {
	t.Helper()
	for task, err := range tasks {
		require.NoError(t, err)
		ids = append(ids, task.ID)
	}
	return ids
}

// takeSlots claims what is due, as a worker does.
func takeSlots(t *testing.T, q *Queue) (claims []Claim) {
	t.Helper()
	for _, c := range take(t, q, 100) {
		toRun, _, err := stepper(q).ChooseSlots(t.Context(), &c)
		require.NoError(t, err)
		if len(toRun) > 0 {
			claims = append(claims, c)
		}
	}
	return claims
}

func TestRepeatingTasksAreListedApartFromOthers(t *testing.T) {
	each(t, func(t *testing.T, _ *redistest.Redis, q *Queue) {
		ctx := t.Context()
		var specs []Spec
		var all []string
		for i := range 300 {
			all = append(all, fmt.Sprintf("%03d", i))
			specs = append(specs, Spec{ID: all[i], Repeat: &Repeat{Every: time.Hour}}, Spec{ID: all[i] + " once", After: time.Hour})
		}
		require.NoError(t, q.Put(ctx, specs...))
		failing := []string{"127", "128", "299"}
		for _, id := range failing {
			_, err := q.Reset(ctx, id, 0)
			require.NoError(t, err)
		}
		conclude(t, q, Died(errors.New("boom")), takeSlots(t, q)...)

		assert.Equal(t, Counts{Waiting: 600, Repeating: 300, Failing: 3}, stats(t, q).Counts)
		assert.Equal(t, all, listed(t, q.ListRepeating(ctx, RepeatingFilter{})))
		assert.Equal(t, failing, listed(t, q.ListRepeating(ctx, RepeatingFilter{Failing: true})))
		assert.Equal(t, all[126:130], listed(t, q.ListRepeating(ctx, RepeatingFilter{Prefix: "12", After: "125"})))
		assert.Equal(t, []string{"128", "299", "000"}, listed(t, q.PageRepeating(ctx, 1, 3, 0)))
	})
}

func TestComingRuns(t *testing.T) {
	each(t, func(t *testing.T, _ *redistest.Redis, q *Queue) {
		ctx, first := t.Context(), time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)
		coming := func(now time.Time) (hours []float64) {
			task, err := q.Get(ctx, "a")
			require.NoError(t, err)
			runs, err := task.ComingRuns(now, 4)
			require.NoError(t, err)
			for _, run := range runs {
				hours = append(hours, run.Sub(first).Hours())
			}
			return hours
		}
		repeat := &Repeat{Every: time.Hour, Until: first.Add(5 * time.Hour)}
		require.NoError(t, q.Put(ctx, Spec{ID: "a", At: first, Repeat: repeat}))
		assert.Equal(t, []float64{0, 1, 2, 3}, coming(time.Now()))
		assert.Equal(t, []float64{0, 4, 5}, coming(first.Add(3*time.Hour)))

		_, err := q.Reset(ctx, "a", 0)
		require.NoError(t, err)
		require.Len(t, takeSlots(t, q), 1)
		assert.Equal(t, []float64{0, 1, 2, 3}, coming(time.Now()), "the one that runs is not to come")
		require.NoError(t, q.Put(ctx, Spec{ID: "a", Repeat: repeat, Paused: true}))
		assert.Empty(t, coming(time.Now()))
	})
}

func TestOnlyADamagedTaskIsDeletedAsSuch(t *testing.T) {
	each(t, func(t *testing.T, r *redistest.Redis, q *Queue) {
		ctx, client := t.Context(), r.Client()
		require.NoError(t, q.Put(ctx, Spec{ID: "running", Lane: "a"}))
		require.Len(t, take(t, q, 1), 1)
		require.NoError(t, q.Put(ctx, Spec{ID: "plain"}, Spec{ID: "laned", Lane: "a"}, Spec{ID: "lane lost", Lane: "b"}, Spec{ID: "repeats", Repeat: &Repeat{Cron: "@yearly"}}))
		for id, damage := range map[string]string{"running": "?", "plain": "?", "laned": "?,l=a ", "lane lost": "?", "repeats": "w 0 0 1 0,r=? "} {
			deleted, err := q.DeleteDamaged(ctx, id)
			require.NoError(t, err)
			assert.False(t, deleted, id)
			require.NoError(t, client.HSet(ctx, q.keys[2], id, damage).Err())
			deleted, err = q.DeleteDamaged(ctx, id)
			require.NoError(t, err)
			assert.True(t, deleted, id)
		}
		assert.Empty(t, take(t, q, 10))
		assert.Equal(t, []string{q.keys[0]}, client.Keys(ctx, "*:jobs").Val())
	})
}

func TestRepeatingTasksOfFormat2AreReadAndRun(t *testing.T) {
	each(t, func(t *testing.T, r *redistest.Redis, _ *Queue) {
		ctx, client, midnight := t.Context(), r.Client(), time.Unix(1893456000, 0)
		restore(t, client, "testdata/format2_repeating.json")
		client.AddHook(new(redistest.StoppedClock))
		require.NoError(t, redistest.SetClock(ctx, client, midnight.Add(time.Minute)))
		q := open(t, client)
		get := func(id string) Task {
			task, err := q.Get(ctx, id)
			require.NoError(t, err)
			return task
		}
		assert.Equal(t, Counts{Waiting: 6, Due: 5, Running: 1, Repeating: 6, Failing: 1, OldestDue: 61 * time.Minute}, stats(t, q).Counts)
		cron := get("cron").Schedule
		assert.Equal(t, Repeat{Cron: "0 9 * * *", Zone: "Asia/Tokyo", Until: midnight.Add(40 * time.Hour), Jitter: time.Minute}, cron.Repeat)
		assert.Equal(t, []time.Time{midnight.Add(-24 * time.Hour), midnight.Add(-24*time.Hour + 5*time.Second)}, []time.Time{cron.Previous, cron.LastSuccess})
		assert.Equal(t, "traceparent=00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01&baggage=a%3Db", get("traced").Trace)
		assert.True(t, get("paused").Paused)

		var runs []string
		for claims := takeSlots(t, q); len(claims) > 0; claims = takeSlots(t, q) {
			for _, c := range claims {
				runs = append(runs, fmt.Sprint(c.ID, " ", c.Planned.Sub(midnight), " #", c.Attempt))
			}
			conclude(t, q, Succeeded, claims...)
		}
		assert.Equal(t, []string{"edited -1h0m0s #1", "cron 0s #1", "failing 0s #2", "reset 3s #1", "traced 4s #1", "edited 0s #1"}, runs)
		_, err := stepper(q).End(ctx, []Ending{{ID: "running", Token: 1893456000000009, Result: Stopped}})
		require.NoError(t, err)
		require.NoError(t, q.ResumeTask(ctx, "paused"))
		for id, want := range map[string]time.Duration{
			"cron": 24*time.Hour + time.Second, "edited": time.Hour / 2, "failing": time.Hour, "paused": time.Hour, "reset": 24 * time.Hour, "running": time.Hour / 2,
		} {
			assert.Equal(t, want, get(id).Due.Sub(midnight), id)
		}
		assert.Contains(t, client.HGet(ctx, q.keys[2], "cron").Val(), ",later=kept")
	})
}

func TestTheShortcutForSchedulesStoresWhatTheGeneralPathDoes(t *testing.T) {
	each(t, func(t *testing.T, r *redistest.Redis, _ *Queue) {
		ctx, client, rng := t.Context(), r.Client(), rand.New(rand.NewPCG(1, 2))
		client.AddHook(new(redistest.StoppedClock))
		store := open(t, client).store
		short, general := openWith(store, Ref{Tasks, "short"}, joinScripts(true)), openWith(store, Ref{Tasks, "general"}, joinScripts(false))
		stored := func(q *Queue) []any {
			return []any{
				client.HGet(ctx, q.keys[0], "clock").Val(), client.HGetAll(ctx, q.keys[1]).Val(), client.HGetAll(ctx, q.keys[2]).Val(),
				client.ZRangeWithScores(ctx, q.keys[3], 0, -1).Val(), listed(t, q.ListRepeating(ctx, RepeatingFilter{})),
			}
		}
		now, rounds := time.Unix(1893456000, 0), 30
		if r.Real {
			rounds = 300
		}
		for n := range rounds {
			now = now.Add(time.Duration(rng.IntN(200)) * time.Second)
			require.NoError(t, redistest.SetClock(ctx, client, now))
			repeat := modelRepeats[rng.IntN(3)]
			repeat.CatchUpAll, repeat.Jitter = rng.IntN(2) == 0, time.Duration(rng.IntN(5)/4)*time.Minute
			if rng.IntN(4) == 0 {
				repeat.Until = now.Add(time.Duration(rng.IntN(60)) * time.Minute)
			}
			spec := Spec{ID: strconv.Itoa(n/8 + rng.IntN(2)), Payload: strconv.Itoa(n % 10), Repeat: &repeat, Trace: "trace"[:rng.IntN(2)]}
			for _, q := range []*Queue{short, general} {
				if n%5 == 0 {
					conclude(t, q, Succeeded, takeSlots(t, q)...)
				}
				require.NoError(t, q.Put(ctx, spec))
			}
			require.Equal(t, stored(general), stored(short), "put %d", n)
		}
	})
}

func TestAnEditHoldsAlsoDuringAClaimAfterAStepOfTheClock(t *testing.T) {
	each(t, func(t *testing.T, r *redistest.Redis, _ *Queue) {
		ctx, client, midnight := t.Context(), r.Client(), time.Unix(1893456000, 0)
		client.AddHook(new(redistest.StoppedClock))
		q := open(t, client)
		for _, step := range []time.Duration{5 * time.Minute, 24 * time.Hour} {
			for _, handsBack := range []bool{false, true} {
				require.NoError(t, redistest.SetClock(ctx, client, midnight.Add(step)))
				require.NoError(t, q.Put(ctx, Spec{ID: "a", Repeat: &Repeat{Cron: "@monthly"}}))
				require.NoError(t, redistest.SetClock(ctx, client, midnight))
				claims := take(t, q, 1)
				require.Len(t, claims, 1)
				require.NoError(t, q.Put(ctx, Spec{ID: "a", Repeat: &Repeat{Cron: "@hourly"}}))
				if handsBack {
					stepper(q).HandBack(ctx, claims...)
				} else {
					_, _, err := stepper(q).ChooseSlots(ctx, &claims[0])
					require.NoError(t, err)
				}
				assert.Empty(t, takeSlots(t, q))
				got, err := q.Get(ctx, "a")
				require.NoError(t, err)
				assert.Equal(t, time.Hour, got.Due.Sub(midnight), "a step of %v", step)
				_, err = q.Cancel(ctx, "a")
				require.NoError(t, err)
			}
		}
	})
}
