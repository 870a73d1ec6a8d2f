package slots_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/slots"
)

// listed is a schedule that runs out.
type listed []time.Time

func (l listed) Next(after time.Time) time.Time {
	if i := slices.IndexFunc(l, after.Before); i >= 0 {
		return l[i]
	}
	return time.Time{}
}

// The model looks at every slot in turn.
func TestChoicesMatchAWalkThroughTheSlots(t *testing.T) {
	t.Parallel()
	rng := rand.New(rand.NewPCG(1, 2))
	seconds := func(below int) time.Duration { return time.Duration(rng.IntN(below)) * time.Second }
	for range 5000 {
		all := listed{time.Unix(1000, 0)}
		for range rng.IntN(12) {
			all = append(all, all[len(all)-1].Add(time.Second+seconds(5)))
		}
		p := slots.Policy{CatchUpAll: rng.IntN(2) == 0, Jitter: seconds(4), MaxLateness: seconds(6)}
		due := all[0].Add(p.Jitter)
		now := due.Add(seconds(40))
		late := func(i int) time.Duration { return now.Sub(all[i]) - p.Jitter }

		come, tooLate := 0, 0
		for i := range all {
			if late(i) >= 0 {
				come++
			}
			if p.MaxLateness > 0 && late(i) > p.MaxLateness {
				tooLate++
			}
		}
		chosen := come - 1
		if p.CatchUpAll {
			chosen = max(tooLate-1, 0)
		}
		want := slots.Choice[time.Time]{Slot: all[chosen], Late: late(chosen), Skipped: chosen < tooLate, More: chosen+1 < len(all)}
		want.Next = all.Next(want.Slot)
		series := slots.Calendar{Schedule: all}
		require.Equal(t, want, slots.Choose(p, series, all[0], due, now), "%+v at %v of %v", p, now, all)

		slot, ok := slots.FirstDueAfter(p, series, all[0], due, now)
		require.Equal(t, all.Next(all[come-1]), slot)
		require.Equal(t, come < len(all), ok)
	}
}

func TestAnImmediateSlotHasNoJitter(t *testing.T) {
	t.Parallel()
	start := time.Unix(1000, 0)
	p, series := slots.Policy{Jitter: time.Minute}, slots.Calendar{Schedule: listed{start.Add(time.Hour)}}
	assert.Equal(t, time.Second, slots.Choose(p, series, start, start, start.Add(time.Second)).Late)
	slot, _ := slots.FirstDueAfter(p, series, start, start, start.Add(time.Second))
	assert.Equal(t, start.Add(time.Hour), slot)
}

func TestRetriesDoubleTheirPauseUntilTheAttemptsOrTheTimeRunOut(t *testing.T) {
	t.Parallel()
	pauses := func(r slots.Retry, nextSlot time.Duration) (all []time.Duration) {
		for failures := 1; ; failures++ {
			pause, again := r.Pause(failures, nextSlot)
			if !again {
				return all
			}
			all = append(all, pause)
		}
	}
	assert.Empty(t, pauses(slots.Retry{}, time.Hour))
	assert.Equal(t, []time.Duration{1, 2, 4}, pauses(slots.Retry{Attempts: 4, Wait: 1}, time.Hour))
	assert.Equal(t, []time.Duration{1, 2}, pauses(slots.Retry{Attempts: 4, Wait: 1}, 4))
}
