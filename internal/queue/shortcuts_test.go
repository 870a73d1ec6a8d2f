package queue

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
)

// A twin is one of two queues that get the same calls.
type twin struct {
	*Queue
	steps   *Stepper
	running []Claim
	starts  map[string]int // by lane
	hasMore bool           // its last step said to look again at once
}

// step ends the runs that have lasted longest, and claims more.
func (tw *twin) step(t *testing.T, ended, want int, result Result) (claimed []string) {
	ended = min(ended, len(tw.running))
	s := &Step{Endings: End(result, tw.running[:ended]...), Want: want, Lease: time.Hour}
	require.NoError(t, tw.steps.Do(t.Context(), s))
	require.NotContains(t, s.answers, string(NotHeld))
	tw.running = append(tw.running[ended:], s.Claims...)
	tw.hasMore = s.Wait <= 0
	for _, c := range s.Claims {
		claimed = append(claimed, fmt.Sprint(c.Task))
		tw.starts[c.Lane]++
	}
	return claimed
}

// describe returns all that can be seen of the queue, but for what depends on the moment.
func (tw *twin) describe(t *testing.T) (Counts, map[string]LaneStats) {
	counts := stats(t, tw.Queue).Counts
	counts.OldestDue = counts.OldestDue.Round(time.Hour)
	lanes := map[string]LaneStats{}
	for l, err := range tw.Lanes(t.Context()) {
		require.NoError(t, err)
		l.OldestDue = l.OldestDue.Round(time.Hour)
		lanes[l.Name] = l
	}
	return counts, lanes
}

// takeTurnsOf copies the order of the ready lanes. Those that join in one put may do so in
// any, and the shortcut may list one that is at its limit, for a claim to take out.
func (tw *twin) takeTurnsOf(t *testing.T, other *twin) {
	ctx, client := t.Context(), tw.backend.Client
	ready := client.ZRange(ctx, other.key("ready"), 0, -1).Val()
	for l, err := range tw.Lanes(ctx) {
		require.NoError(t, err)
		isAtLimit := l.Limit.Running > 0 && l.Running >= l.Limit.Running || l.Limit.Starts > 0 && tw.starts[l.Name] >= l.Limit.Starts
		if isAtLimit {
			require.NoError(t, client.ZRem(ctx, tw.key("ready"), l.Name).Err())
		}
	}
	require.ElementsMatch(t, ready, client.ZRange(ctx, tw.key("ready"), 0, -1).Val())
	for _, lane := range client.ZRangeWithScores(ctx, other.key("ready"), 0, -1).Val() {
		require.NoError(t, client.ZAdd(ctx, tw.key("ready"), lane).Err())
	}
	if turn := client.HGet(ctx, other.key("meta"), "turn").Val(); turn != "" {
		require.NoError(t, client.HSet(ctx, tw.key("meta"), "turn", turn).Err())
	}
}

func TestTheShortcutsForLanesDoWhatTheGeneralPathDoes(t *testing.T) {
	t.Parallel()
	limits := []Limit{{}, {Running: 2}, {Running: 3, Starts: 12, Per: time.Hour}}
	for seed := range 2 * len(limits) {
		limit, lanes := limits[seed/2], []int{12, 2}[seed%2]
		t.Run(fmt.Sprint(limit, lanes), func(t *testing.T) {
			t.Parallel()
			redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
				client, faults := r.Faulty()
				faults.DropEvery(rand.New(rand.NewPCG(uint64(seed), 1)), 0.03)
				store := open(t, client).store
				var twins [2]*twin
				for i := range twins {
					q := openWith(store, Ref{Tasks, strconv.Itoa(i)}, joinScripts(i == 0))
					twins[i] = &twin{Queue: q, steps: stepper(q), starts: map[string]int{}}
					require.NoError(t, q.SetLimits(t.Context(), nil, &limit))
					require.NoError(t, q.SetLaneLimit(t.Context(), "0", Limit{Running: 1}))
				}
				ops := 40
				if r.Real && !testing.Short() {
					ops = 250
				}
				playTwins(t, twins, rand.New(rand.NewPCG(uint64(seed), 0)), ops, lanes)
			})
		})
	}
}

func playTwins(t *testing.T, twins [2]*twin, rng *rand.Rand, ops, lanes int) {
	ctx, began := t.Context(), time.Now().Truncate(time.Microsecond)
	for op := range ops {
		anyLane := func() string { return strconv.Itoa(op/20 + rng.IntN(lanes)) }
		switch kind := rng.IntN(20); {
		case kind < 7:
			specs := make([]Spec, 1+rng.IntN(8))
			for i := range specs {
				due := began.Add(time.Duration(rng.IntN(6)-4)*time.Hour + time.Duration(op*8+i)*time.Microsecond - time.Minute)
				specs[i] = Spec{ID: strconv.Itoa(rng.IntN(2000)), Payload: strconv.Itoa(op), At: due, Lane: anyLane()}
			}
			for _, tw := range twins {
				require.NoError(t, tw.Put(ctx, specs...))
			}
			twins[0].takeTurnsOf(t, twins[1])
		case kind == 7:
			lane, change := anyLane(), [...]func(*Queue, string) error{
				func(q *Queue, lane string) error { return q.PauseLane(ctx, lane) },
				func(q *Queue, lane string) error { return q.ResumeLane(ctx, lane) },
			}[rng.IntN(2)]
			for _, tw := range twins {
				require.NoError(t, change(tw.Queue, lane))
			}
		default:
			ended, want, result := rng.IntN(8), 1+rng.IntN(6), Succeeded
			if kind == 8 {
				result = HandedBack
			}
			require.Equal(t, twins[1].step(t, ended, want, result), twins[0].step(t, ended, want, result), "operation %d", op)
			require.True(t, twins[0].hasMore || !twins[1].hasMore, "operation %d", op)
		}
		wantCounts, wantLanes := twins[1].describe(t)
		counts, lanes := twins[0].describe(t)
		require.Equal(t, wantCounts, counts, "operation %d", op)
		require.Equal(t, wantLanes, lanes, "operation %d", op)
	}
}

// openWithLanes returns a queue in format 2.
func openWithLanes(t *testing.T, r *redistest.Redis, shortcuts bool) *Queue {
	q := openWith(open(t, r.Client()).store, Ref{Tasks, strconv.FormatBool(shortcuts)}, joinScripts(shortcuts))
	require.NoError(t, q.SetLimits(t.Context(), nil, &Limit{Running: 100}))
	return q
}

func eachPath(t *testing.T, test func(t *testing.T, q *Queue, shortcuts bool)) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		for _, shortcuts := range []bool{true, false} {
			test(t, openWithLanes(t, r, shortcuts), shortcuts)
		}
	})
}

func (q *Queue) key(part string) string { return q.keys[slices.Index(parts[:], part)] }

func TestTheUsualCallsWithLanesTakeTheShortcuts(t *testing.T) {
	eachPath(t, func(t *testing.T, q *Queue, shortcuts bool) {
		ctx, steps := t.Context(), stepper(q)
		require.NoError(t, steps.Do(ctx, &Step{Want: 1, Lease: time.Hour})) // the first one mends
		require.NoError(t, q.Put(ctx, Spec{ID: "later", Lane: "a", After: time.Hour}))
		require.Equal(t, shortcuts, q.backend.Client.Exists(ctx, q.key("oldest")).Val() == 0)

		steps.mendAt.Store(math.MaxInt64)
		require.NoError(t, q.Put(ctx, Spec{ID: "now", Lane: "b"}))
		s := &Step{Want: 1, Lease: time.Hour}
		require.NoError(t, steps.Do(ctx, s))
		require.Equal(t, []string{"now"}, ids(s.Claims))
		require.Equal(t, shortcuts, s.Wait <= 0, "only the general path works out that nothing else is due")
	})
}

func TestPutsBehindALimitDoNotListTheLaneAgain(t *testing.T) {
	eachPath(t, func(t *testing.T, q *Queue, _ bool) {
		ctx := t.Context()
		require.NoError(t, q.SetLaneLimit(ctx, "a", Limit{Running: 1}))
		require.NoError(t, q.Put(ctx, Spec{ID: "running", Lane: "a"}))
		running := take(t, q, 1)
		require.NoError(t, q.Put(ctx, Spec{ID: "first", Lane: "a"}))
		require.Empty(t, take(t, q, 1))

		require.NoError(t, q.Put(ctx, Spec{ID: "second", Lane: "a"}))
		require.NoError(t, q.Put(ctx, Spec{ID: "third", Lane: "a", After: time.Millisecond}))
		require.Zero(t, q.backend.Client.Exists(ctx, q.key("ready"), q.key("resting")).Val())

		s := &Step{Endings: End(Succeeded, running...), Want: 2, Lease: time.Hour}
		require.NoError(t, stepper(q).Do(ctx, s))
		require.Equal(t, []string{"first"}, ids(s.Claims))
	})
}

func TestPlacesThatAStepFreesAndLeavesWakeTheWorkers(t *testing.T) {
	eachPath(t, func(t *testing.T, q *Queue, _ bool) {
		ctx, steps := t.Context(), stepper(q)
		steps.mendAt.Store(math.MaxInt64)
		require.NoError(t, q.SetLaneLimit(ctx, "a", Limit{Running: 2}))
		for i := range 4 {
			require.NoError(t, q.Put(ctx, Spec{ID: strconv.Itoa(i), Lane: "a"}))
		}
		running := take(t, q, 4)
		require.Len(t, running, 2)
		signals := q.backend.Client.Subscribe(ctx, q.channel)
		defer signals.Close()
		_, err := signals.Receive(ctx)
		require.NoError(t, err)

		s := &Step{Endings: End(Succeeded, running...), Want: 1, Lease: time.Hour}
		require.NoError(t, steps.Do(ctx, s))
		require.Equal(t, []string{"2"}, ids(s.Claims))
		signal, err := signals.ReceiveTimeout(ctx, testrig.Patience)
		require.NoError(t, err)
		require.Contains(t, signal.(*redis.Message).Payload, "due ")
	})
}

func TestAStepThatDrainsTheLanesSaysWhenTheNextTaskIsDue(t *testing.T) {
	eachPath(t, func(t *testing.T, q *Queue, _ bool) {
		ctx, steps := t.Context(), stepper(q)
		steps.mendAt.Store(math.MaxInt64)
		began := time.Now()
		require.NoError(t, q.Put(ctx, Spec{ID: "now", Lane: "a"}, Spec{ID: "later", Lane: "a", After: 14 * time.Second}))
		s := &Step{Want: 5, Lease: time.Hour}
		require.NoError(t, steps.Do(ctx, s))
		require.Equal(t, []string{"now"}, ids(s.Claims))
		require.InDelta(t, 14, s.Wait.Seconds(), time.Since(began).Seconds()+0.001)
	})
}

func TestALaneCountsFromTheEarliestTaskOfAPut(t *testing.T) {
	eachPath(t, func(t *testing.T, q *Queue, _ bool) {
		ctx := t.Context()
		require.NoError(t, q.Put(ctx, Spec{ID: "soon", Lane: "a", After: time.Millisecond}, Spec{ID: "late", Lane: "a", After: time.Hour},
			Spec{ID: "old", Lane: "b", After: -time.Hour}, Spec{ID: "new", Lane: "b"}))
		require.Equal(t, time.Hour, stats(t, q).OldestDue.Round(time.Hour))
		time.Sleep(2 * time.Millisecond)
		require.ElementsMatch(t, []string{"soon", "old", "new"}, ids(take(t, q, 10)))
	})
}

func TestADistantTaskLeavesNothingInItsLane(t *testing.T) {
	eachPath(t, func(t *testing.T, q *Queue, _ bool) {
		require.NoError(t, q.Put(t.Context(), Spec{ID: "far", Lane: "a", At: time.Date(2270, 1, 1, 0, 0, 0, 1000, time.UTC)}))
		_, err := q.Cancel(t.Context(), "far")
		require.NoError(t, err)
		require.Equal(t, []string{q.key("meta")}, q.backend.Client.Keys(t.Context(), "*:"+q.Name).Val())
	})
}

func TestATaskDoesNotInheritTheTurnOfADamagedOne(t *testing.T) {
	eachPath(t, func(t *testing.T, q *Queue, _ bool) {
		ctx := t.Context()
		for _, lane := range []string{"a", "b", ""} {
			require.NoError(t, q.Put(ctx, Spec{ID: "x" + lane, Lane: "a"}))
			require.NoError(t, q.backend.Client.HSet(ctx, q.key("records"), "x"+lane, "junk").Err())
			_, err := q.DeleteDamaged(ctx, "x"+lane)
			require.NoError(t, err)
			require.NoError(t, q.Put(ctx, Spec{ID: "x" + lane, Lane: lane, After: time.Hour}))
			require.Empty(t, take(t, q, 1))
		}
		require.EqualValues(t, 2, q.backend.Client.ZCard(ctx, q.key("order")).Val())
	})
}

func TestLanesRunThoughOneOfTheirKeysIsLost(t *testing.T) {
	eachPath(t, func(t *testing.T, q *Queue, _ bool) {
		ctx := t.Context()
		for _, part := range []string{"laned", "order", "ready", "resting", "oldest", "lanes"} {
			require.NoError(t, q.Put(ctx, Spec{ID: "now", Lane: "a"}, Spec{ID: "soon", Lane: "b", After: time.Millisecond}))
			require.NoError(t, q.backend.Client.Del(ctx, q.key(part)).Err())
			time.Sleep(2 * time.Millisecond)
			claims := take(t, q, 10)
			require.ElementsMatch(t, []string{"now", "soon"}, ids(claims), part)
			conclude(t, q, Succeeded, claims...)
		}
	})
}

func TestLanesTakeTurnsAfterTheLossOfTheMetaHash(t *testing.T) {
	eachPath(t, func(t *testing.T, q *Queue, _ bool) {
		ctx := t.Context()
		for i, lane := range []string{"a", "a", "a", "b"} {
			require.NoError(t, q.Put(ctx, Spec{ID: lane + strconv.Itoa(i), Lane: lane}))
		}
		time.Sleep(time.Millisecond) // turns follow the clock, which a bubble holds still
		require.NoError(t, q.backend.Client.Del(ctx, q.key("meta")).Err())
		require.Equal(t, []string{"a0", "b3"}, ids(append(take(t, q, 1), take(t, q, 1)...)))
	})
}

func TestPutsIntoLanesThatAreHeldBackHideNoOtherLane(t *testing.T) {
	eachPath(t, func(t *testing.T, q *Queue, _ bool) {
		ctx := t.Context()
		require.NoError(t, q.SetLaneLimit(ctx, "full", Limit{Running: 1}))
		require.NoError(t, q.SetLaneLimit(ctx, "spent", Limit{Starts: 1, Per: time.Hour}))
		held := []string{"snoozed", "full", "spent"}
		for _, lane := range held {
			require.NoError(t, q.Put(ctx, Spec{ID: lane, Lane: lane}))
		}
		conclude(t, q, SnoozedLane(time.Hour), take(t, q, 3)[0])

		for i, want := range [][]string{{"a"}, {"a", "b"}, {"a", "b", "a"}} {
			for _, lane := range held {
				require.NoError(t, q.Put(ctx, Spec{ID: fmt.Sprint(lane, i), Lane: lane, After: -time.Duration(i+1) * time.Hour}))
			}
			for j, lane := range want {
				require.NoError(t, q.Put(ctx, Spec{ID: fmt.Sprint(i, j), Lane: lane}))
			}
			var got []string
			for _, c := range take(t, q, len(want)) {
				got = append(got, c.Lane)
			}
			require.Equal(t, want, got)
		}
	})
}

func TestAStepPassesOverABoundedNumberOfLanesThatAreHeldBack(t *testing.T) {
	each(t, func(t *testing.T, r *redistest.Redis, _ *Queue) {
		ctx, q := t.Context(), openWithLanes(t, r, true)
		require.NoError(t, q.SetLimits(ctx, nil, &Limit{Running: 1}))
		putInEach := func(prefix string) {
			specs := make([]Spec, 300)
			for i := range specs {
				specs[i] = Spec{ID: fmt.Sprint(prefix, i), Lane: strconv.Itoa(i)}
			}
			require.NoError(t, q.Put(ctx, specs...))
		}
		putInEach("running")
		require.Len(t, append(take(t, q, 150), take(t, q, 150)...), 300)
		putInEach("held")
		require.NoError(t, q.Put(ctx, Spec{ID: "free", Lane: "free"}))

		s := &Step{Want: 1, Lease: time.Hour}
		require.NoError(t, stepper(q).Do(ctx, s))
		require.Empty(t, s.Claims)
		require.LessOrEqual(t, s.Wait, time.Duration(0))
		require.Equal(t, []string{"free"}, ids(take(t, q, 1)))
	})
}

func TestADelayThatEndsBefore1970BlocksNoLane(t *testing.T) {
	eachPath(t, func(t *testing.T, q *Queue, _ bool) {
		due := time.UnixMicro(-time.Now().UnixMicro() / 10) // with its sign, as long as now
		require.NoError(t, q.Put(t.Context(), Spec{ID: "old", Lane: "a", After: time.Until(due)}, Spec{ID: "new", Lane: "a"}))
		require.Equal(t, []string{"old", "new"}, ids(take(t, q, 2)))
	})
}

func TestAFreedLaneWakesWorkersThatSleepThroughASnooze(t *testing.T) {
	eachPath(t, func(t *testing.T, q *Queue, _ bool) {
		ctx, steps := t.Context(), stepper(q)
		steps.mendAt.Store(math.MaxInt64)
		require.NoError(t, q.Put(ctx, Spec{ID: "plain"}))
		conclude(t, q, SnoozedLane(3*time.Hour), take(t, q, 1)...)
		require.NoError(t, q.Put(ctx, Spec{ID: "plain", After: time.Hour}))
		require.NoError(t, q.SetLaneLimit(ctx, "a", Limit{Running: 1}))
		require.NoError(t, q.Put(ctx, Spec{ID: "running", Lane: "a"}, Spec{ID: "next", Lane: "a", After: 2 * time.Hour}))
		running := take(t, q, 1)
		signals := q.backend.Client.Subscribe(ctx, q.channel)
		defer signals.Close()
		_, err := signals.Receive(ctx)
		require.NoError(t, err)

		require.NoError(t, steps.Do(ctx, &Step{Endings: End(Succeeded, running...), Want: 1, Lease: time.Hour}))
		signal, err := signals.ReceiveTimeout(ctx, testrig.Patience)
		require.NoError(t, err)
		require.Contains(t, signal.(*redis.Message).Payload, "due ")
	})
}

func TestAStepStoresTheFormatAgainAfterTheLossOfTheMetaHash(t *testing.T) {
	eachPath(t, func(t *testing.T, q *Queue, _ bool) {
		ctx, steps := t.Context(), stepper(q)
		steps.mendAt.Store(math.MaxInt64)
		require.NoError(t, q.Put(ctx, Spec{ID: "x", Lane: "a"}))
		require.NoError(t, q.backend.Client.Del(ctx, q.key("meta")).Err())
		s := &Step{Want: 1, Lease: time.Hour}
		require.NoError(t, steps.Do(ctx, s))
		require.Len(t, s.Claims, 1)
		require.Equal(t, "2", q.backend.Client.HGet(ctx, q.key("meta"), "format").Val())
	})
}
