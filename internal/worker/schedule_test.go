package worker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/testrig/redistest"
)

func TestAPolledSlotEndsWithItsEndingInAnyProcess(t *testing.T) {
	each(t, func(t *testing.T, r *redistest.Redis, _ *queue.Queue) {
		ctx, midnight := t.Context(), time.Unix(1893456000, 0)
		process := func() *Poller {
			client := r.Client()
			client.AddHook(new(redistest.StoppedClock))
			return NewPoller(open(t, client), queue.Rules{MaxAttempts: 3})
		}
		p, other := process(), process()
		takeAt := func(minutes time.Duration) []queue.Claim {
			require.NoError(t, redistest.SetClock(ctx, r.Client(), midnight.Add(minutes)))
			claims, err := p.Take(ctx, 1, 10*time.Minute)
			require.NoError(t, err)
			return claims
		}
		end := func(c queue.Claim, result queue.Result) (held int) {
			held, err := other.End(ctx, []queue.Ending{{ID: c.ID, Token: c.Token, Result: result}})
			require.NoError(t, err)
			return held
		}
		assert.Empty(t, takeAt(0))
		require.NoError(t, p.Queue().Put(ctx, queue.Spec{ID: "a", Repeat: &queue.Repeat{Cron: "@hourly"}}))

		lapsed, again := takeAt(130 * time.Minute)[0], takeAt(140 * time.Minute)[0]
		assert.Equal(t, []int{1, 2}, []int{lapsed.Attempt, again.Attempt})
		assert.Equal(t, []time.Duration{2 * time.Hour, 2 * time.Hour}, []time.Duration{lapsed.Planned.Sub(midnight), again.Planned.Sub(midnight)})
		assert.Equal(t, []int{0, 1, 0}, []int{end(lapsed, queue.Acknowledged), end(again, queue.Acknowledged), end(again, queue.Acknowledged)})
		assert.Empty(t, takeAt(179*time.Minute))
		assert.Equal(t, 1, end(takeAt(3 * time.Hour)[0], queue.Succeeded))

		// A schedule with no slot to run hides no other task.
		for n := range 3 {
			require.Len(t, takeAt(4*time.Hour+time.Duration(n)*10*time.Minute), 1)
		}
		require.NoError(t, p.Queue().Put(ctx, queue.Spec{ID: "b", At: midnight.Add(275 * time.Minute)}))
		assert.Empty(t, takeAt(269*time.Minute))
		assert.Equal(t, "b", takeAt(280 * time.Minute)[0].ID)
	})
}
