package turn

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/slots"
	"github.com/timer/timer/internal/testrig/redistest"
)

func TestAnAnnexKeepsTheFieldsThatItDoesNotKnow(t *testing.T) {
	t.Parallel()
	a, sound := decodeAnnex(`{"later":{"n":9007199254740993},"skipped":{"slot":"2000-01-01T00:00:00Z"}}`)
	require.True(t, sound)
	a.Skipped = nil
	text, err := a.encode()
	require.NoError(t, err)
	assert.Equal(t, `{"later":{"n":9007199254740993}}`, text) //nolint:testifylint // JSONEq would round the number.
}

// Each case changes the record of a timer that waits to retry, as a process does that
// knows nothing of the annex.
func TestAnAnnexFollowsARecordThatWasChangedWithoutIt(t *testing.T) {
	tests := map[string]struct {
		change   func(*state)
		attempt  int
		failures int
	}{
		"it made an attempt and died": {func(s *state) { s.Claim.Attempts++ }, 3, 1},
		"it finished the slot":        {func(s *state) { s.Claim, s.Asked = nil, hour(-1) }, 1, 0},
		"it began an extra run":       {func(s *state) { s.Claim.Extra = true }, 2, 0},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
				client, ctx := r.Client(), t.Context()
				turns := newTurns(client)
				defer turns.backend.Stop()
				turn := turns.Turn(run.Timer, "t")
				s := turn.Slots(Plan{Interval: 24 * time.Hour, Immediate: true, Attempts: 3, Retry: slots.Retry{Attempts: 5, Wait: time.Hour}})
				step, err := s.Claim(ctx, Local{})
				require.NoError(t, err)
				require.NoError(t, step.Grant.Hold(ctx, nil))
				_, err = s.Finish(ctx, step.Grant, Result{Outcome: run.Failed, Err: errors.New("no")}, Local{})
				require.NoError(t, err)

				bare, err := (&look{turn: turn}).do(ctx)
				require.NoError(t, err)
				assert.True(t, bare.held(), "without the annex, a back-off is a run to wait for")
				assert.InDelta(t, time.Hour+time.Minute, bare.until.Sub(bare.Now), float64(30*time.Second))
				assert.Greater(t, client.PTTL(ctx, turn.annexKey()).Val(), idleLife)
				test.change(bare.state)
				require.NoError(t, client.Set(ctx, turn.key(), "1 "+itoa(bare.revision+1)+" "+itoa(bare.revision)+" 0 "+bare.state.encode(), 0).Err())

				step, err = s.Claim(ctx, Local{ForSlot: true})
				require.NoError(t, err)
				require.NotNil(t, step.Grant)
				assert.Equal(t, test.attempt, step.Grant.Info.Attempt)
				assert.Equal(t, test.failures, step.Grant.record.failures())
			})
		})
	}
}

func TestASlotThatWasSkippedWithoutAnAnnexShows(t *testing.T) {
	t.Parallel()
	turn := newTurns(nil).Turn(run.Timer, "t")
	r := &record{state: &state{Last: hour(2), Fired: true, Previous: hour(1), Succeeded: hour(1)}}
	assert.Equal(t, hour(2), turn.skipped(r))
	r.state.Succeeded = hour(3)
	assert.Zero(t, turn.skipped(r))
}

func TestBackfillsAreBounded(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		turns, ctx := newTurns(r.Client()), t.Context()
		defer turns.backend.Stop()
		turn := turns.Turn(run.Timer, "t")
		_, err := turn.Slots(Plan{Interval: time.Hour}).Claim(ctx, Local{})
		require.NoError(t, err)
		require.NoError(t, turn.edit(ctx, func(r *record, _ *change) error {
			for i := range maxBackfills - 1 {
				r.annex.Backfills = append(r.annex.Backfills, backfill{Slot: hour(-3 - i), Asked: r.Now})
			}
			return nil
		}))
		require.NoError(t, turn.RunSlot(ctx, hour(-2)))
		require.ErrorContains(t, turn.RunSlot(ctx, hour(-1)), "which is the limit")

		require.NoError(t, turn.Forget(ctx))
		assert.Empty(t, r.Client().Keys(ctx, "*annex*").Val())
	})
}
