package queue

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/redistest"
)

// A twin is one of two queues that get the same calls.
type twin struct {
	*Queue
	steps   *Stepper
	running []Claim
}

// step ends the runs that have lasted longest, and claims more.
func (tw *twin) step(t *testing.T, ended, want int, result Result) (claimed []string) {
	ended = min(ended, len(tw.running))
	s := &Step{Endings: End(result, tw.running[:ended]...), Want: want, Lease: time.Hour}
	require.NoError(t, tw.steps.Do(t.Context(), s))
	require.NotContains(t, s.answers, string(NotHeld))
	tw.running = append(tw.running[ended:], s.Claims...)
	for _, c := range s.Claims {
		claimed = append(claimed, fmt.Sprint(c.Task))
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

// takeTurnsOf copies the order of the ready lanes. Those that join in one put may do so in any.
func (tw *twin) takeTurnsOf(t *testing.T, other *twin) {
	ctx, client, ready := t.Context(), tw.backend.Client, slices.Index(parts[:], "ready")
	require.ElementsMatch(t, client.ZRange(ctx, other.keys[ready], 0, -1).Val(), client.ZRange(ctx, tw.keys[ready], 0, -1).Val())
	for _, lane := range client.ZRangeWithScores(ctx, other.keys[ready], 0, -1).Val() {
		require.NoError(t, client.ZAdd(ctx, tw.keys[ready], lane).Err())
	}
	if turn := client.HGet(ctx, other.keys[0], "turn").Val(); turn != "" {
		require.NoError(t, client.HSet(ctx, tw.keys[0], "turn", turn).Err())
	}
}

func TestTheShortcutsForLanesDoWhatTheGeneralPathDoes(t *testing.T) {
	t.Parallel()
	for seed, limit := range []Limit{{}, {Running: 2}, {Running: 3, Starts: 12, Per: time.Hour}} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			t.Parallel()
			redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
				client, faults := r.Faulty()
				faults.DropEvery(rand.New(rand.NewPCG(uint64(seed), 1)), 0.03)
				store := open(t, client).store
				var twins [2]*twin
				for i := range twins {
					q := openWith(store, Ref{Tasks, strconv.Itoa(i)}, joinScripts(i == 0))
					twins[i] = &twin{Queue: q, steps: stepper(q)}
					require.NoError(t, q.SetLimits(t.Context(), nil, &limit))
					require.NoError(t, q.SetLaneLimit(t.Context(), "0", Limit{Running: 1}))
				}
				ops := 40
				if r.Real && !testing.Short() {
					ops = 400
				}
				playTwins(t, twins, rand.New(rand.NewPCG(uint64(seed), 0)), ops)
			})
		})
	}
}

func playTwins(t *testing.T, twins [2]*twin, rng *rand.Rand, ops int) {
	ctx, began := t.Context(), time.Now().Truncate(time.Microsecond)
	for op := range ops {
		anyLane := func() string { return strconv.Itoa(op/20 + rng.IntN(12)) }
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
			ended, want, result := rng.IntN(5), 1+rng.IntN(4), Succeeded
			if kind == 8 {
				result = HandedBack
			}
			require.Equal(t, twins[1].step(t, ended, want, result), twins[0].step(t, ended, want, result), "operation %d", op)
		}
		wantCounts, wantLanes := twins[1].describe(t)
		counts, lanes := twins[0].describe(t)
		require.Equal(t, wantCounts, counts, "operation %d", op)
		require.Equal(t, wantLanes, lanes, "operation %d", op)
	}
}
