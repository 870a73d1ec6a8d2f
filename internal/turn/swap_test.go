package turn

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/calendar"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/testrig/redistest"
)

// Goroutines count in two records and read a third of the wrong type, so that
// batches hold one key several times. Some replies are lost, and come from the
// resend record with their records read again.
func TestSwapsInOneBatchSeeEachOther(t *testing.T) {
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		client, faults := r.Faulty()
		turns, ctx := newTurns(client), t.Context()
		defer turns.backend.Stop()
		list := turns.Turn(run.Window, "list")
		require.NoError(t, client.RPush(ctx, list.key(), "item").Err())
		faults.Delay(time.Millisecond)

		const goroutines, each = 16, 5
		var (
			wg    sync.WaitGroup
			swaps atomic.Int64
		)
		for g := range goroutines {
			wg.Go(func() {
				for range each {
					_, _, err := turns.Turn(run.Window, strconv.Itoa(g%2)).update(ctx, nil, func(r *record) (*change, error) {
						if swaps.Add(1)%40 == 0 {
							faults.DropReplies(1)
						}
						if r.state == nil {
							r.state = &state{Last: hour(0)}
						}
						r.state.Last = r.state.Last.Add(time.Hour)
						return &change{lease: keep}, nil
					})
					assert.NoError(t, err)
					assert.ErrorIs(t, list.MoveTo(ctx, hour(0)), backend.ErrDamaged)
				}
			})
		}
		wg.Wait()

		assert.NotZero(t, faults.Dropped())
		for _, name := range []string{"0", "1"} {
			status, err := turns.Turn(run.Window, name).Status(ctx)
			require.NoError(t, err)
			assert.Equal(t, hour(goroutines*each/2), status.Position)
		}
	})
}

func TestTheHistoryStaysShortAndExpiresWithItsTimer(t *testing.T) {
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		client, ctx := r.Client(), t.Context()
		turns := newTurns(client)
		defer turns.backend.Stop()

		window := turns.Turn(run.Window, "w")
		windows := Windows{Edges: calendar.Grid{Step: time.Hour}, From: hour(-100), Max: 1}
		for i := range 65 {
			_, err := window.Advance(ctx, windows, func(context.Context, time.Time, time.Time) error { return nil })
			require.NoError(t, err)
			runs, err := window.Runs(ctx)
			require.NoError(t, err)
			require.Len(t, runs, min(i+1, runsKept))
			require.Less(t, client.LLen(ctx, window.historyKey()).Val(), int64(30))
		}

		timer := turns.Turn(run.Timer, "t")
		slots := timer.Slots(Plan{Interval: time.Hour, Immediate: true, Attempts: 3})
		step, err := slots.Claim(ctx, Local{})
		require.NoError(t, err)
		require.NoError(t, step.Grant.Hold(ctx, nil))
		_, err = slots.Finish(ctx, step.Grant, Result{Outcome: run.Succeeded}, Local{})
		require.NoError(t, err)
		assert.Greater(t, client.PTTL(ctx, timer.historyKey()).Val(), idleLife)
	})
}
