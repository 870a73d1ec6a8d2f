package strict_test

import (
	"math/rand/v2"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/strict"
	"github.com/timer/timer/internal/testrig/redistest"
)

// spend spends a cost at a given time if it fits, and says when it would.
var spend = redis.NewScript(`local format, now, CLOCK_TOLERANCE = string.format, tonumber(ARGV[1]), 60000000
` + strict.Lua + `
local tally, limit, cost = readTally(ARGV[2], tonumber(ARGV[3])), tonumber(ARGV[4]), tonumber(ARGV[5])
local fits = fallsTo(tally, limit - cost)
if fits <= now then
  countStarts(tally, cost)
end
return {spellTally(tally), fits}`)

func TestNoSpanExceedsTheLimitAndNoStartIsASixteenthLate(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		client, rng := r.Client(), rand.New(rand.NewPCG(1, 1))
		for _, limit := range []int{1, 7, 100} {
			const per = 1_000_003
			var starts []int64
			now, tally := int64(1_800_000_000_000_000), ""
			for range 300 {
				cost := 1 + rng.IntN(min(limit, 3))
				reply, err := spend.Run(t.Context(), client, nil, now, tally, per, limit, cost).Slice()
				require.NoError(t, err)
				fits := reply[1].(int64)
				tally = reply[0].(string)

				could := now
				if blocking := len(starts) - (limit - cost) - 1; blocking >= 0 {
					could = max(now, starts[blocking]+per)
				}
				require.GreaterOrEqual(t, fits, could)
				require.LessOrEqual(t, fits, could+per/16+1)
				assert.Less(t, len(tally), 18*24)
				for range cost {
					if fits <= now {
						starts = append(starts, now)
					}
				}
				now = max(now+rng.Int64N(2*per/int64(limit)), fits*rng.Int64N(2))
			}
		}
	})
}
