package turn

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/testrig/redistest"
)

// Whatever a quota's record holds, it is refused as damaged and left as it is, or gives an
// answer within the quota's bounds.
func FuzzQuota(f *testing.F) {
	for _, seed := range []string{
		"", "1", "1 ", "2 1:1:1", "1 3:5:3", "1 9:4102444800000000:4;17:5 later", "1 0:4102444800000000:0", "1 1:2", "1 9:1798908828005016:4;1798908827005016:5",
	} {
		f.Add(seed, uint8(2))
	}
	client := redistest.Start(f).Client()
	f.Fuzz(func(t *testing.T, value string, cost uint8) {
		const n, per = 10, MaxPer / 2 // so long that past starts count
		ctx, turns := t.Context(), newTurns(client)
		defer turns.backend.Stop()
		quota := turns.Turn(QuotaKind, "n")
		key := (&spending{call: call{Turn: quota}, question: question{period: per}}).key()
		require.NoError(t, client.FlushAll(ctx).Err())
		require.NoError(t, client.Set(ctx, key, value, 0).Err())

		d, err := quota.Spend(ctx, n, per, int(cost))
		if err != nil {
			require.ErrorIs(t, err, backend.ErrDamaged)
			assert.Equal(t, value, client.Get(ctx, key).Val())
			return
		}
		assert.GreaterOrEqual(t, min(d.RetryAfter, d.ResetAfter), time.Duration(0))
		assert.LessOrEqual(t, d.ResetAfter, per+time.Minute)
		if d.OK {
			assert.LessOrEqual(t, d.Remaining, n-int(cost))
		}
		_, err = quota.Spend(ctx, n, per, 0)
		require.NoError(t, err, "it has become %q", client.Get(ctx, key).Val())
	})
}

// Whatever a leader's record and annex hold, they are refused as damaged, or a term begins in a few
// steps unless somebody leads or it is paused. What is written can be read.
func FuzzLeader(f *testing.F) {
	term := state{Last: hour(11), Description: leaderDescription, Failed: hour(10), Error: "why", Claim: &claim{Slot: hour(11), Attempts: 1, Host: "web-1", Started: hour(11)}}
	ahead := state{Last: hour(99), Paused: true, Succeeded: hour(99)}
	for _, body := range []string{term.encode(), ahead.encode(), "x"} {
		f.Add("1 946724400000000 946724400000000 946728015000000 "+body, "")
		f.Add("1 7 0 946724415000000 "+body, `{"interrupted":{"token":7,"host":"web-1","started":"2000-01-01T11:00:00Z"},"later":1}`)
		f.Add("1 947724400000000 7 947724415000000 "+body, `{"retry":{"failures":1},"skipped":{"at":"2001-01-01T00:00:00Z"},"backfills":[{}]}`)
	}
	turns := newTurns(nil)
	f.Fuzz(func(t *testing.T, value, annexText string) {
		leader := turns.Turn(run.Leader, "n")
		r, err := leader.read(value, backend.Stamp{Now: hour(12)})
		if err != nil {
			require.ErrorIs(t, err, backend.ErrDamaged)
			return
		}
		var sound bool
		r.annex, sound = decodeAnnex(annexText)
		if !sound || r.state == nil {
			return
		}
		_, _ = leader.status(r)
		for steps := 0; ; steps++ {
			ch := leader.correctClock(r, nil)
			if ch == nil {
				break
			}
			if ch.lease == shorten {
				r.until = r.Now.Add(turns.backend.LeaseTTL) // as swap.lua does
			}
			require.Less(t, steps, 5)
		}
		vacant := !r.held() && !r.state.Paused
		ch := leader.beginTerm(r)
		require.Equal(t, vacant, ch != nil)
		require.NotNil(t, decodeState(r.state.encode()))
		if vacant {
			assert.False(t, ch.due.After(r.Now))
			r.endTerm(Result{})
			require.NotNil(t, decodeState(r.state.encode()))
		}
	})
}
