package calendar

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSpecsShareAScheduleOnlyInOneZone(t *testing.T) {
	t.Parallel()
	parse := func(spec string, loc *time.Location) Schedule {
		s, err := Cron(spec, loc)
		require.NoError(t, err)
		return s
	}
	east, west := time.FixedZone("same", 3600), time.FixedZone("same", -3600)
	start := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	assert.Equal(t, 2*time.Hour, parse("0 9 * * *", west).Next(start).Sub(parse("0 9 * * *", east).Next(start)))

	// Other tests may fill the cache between two calls, though not each time.
	assert.Eventually(t, func() bool {
		return parse("CRON_TZ=Europe/Berlin 0 9 * * MON", east) == parse("TZ=Europe/Berlin  0 9 * * mon", west)
	}, time.Minute, time.Millisecond)
}

func TestACacheIsBoundedAndKeepsNoError(t *testing.T) {
	t.Parallel()
	var c cache[int, int]
	failure := errors.New("not yet")
	_, err := c.get(0, func() (*int, error) { return nil, failure })
	require.ErrorIs(t, err, failure)
	for key := range 3 * cacheSize {
		value, err := c.get(key, func() (*int, error) { return &key, nil })
		require.NoError(t, err)
		require.Equal(t, key, *value)
		require.LessOrEqual(t, len(c.values), cacheSize)
	}
}

func TestAnAnswerDoesNotDependOnTheQuestionsBeforeIt(t *testing.T) {
	t.Parallel()
	berlin, err := LoadZone("Europe/Berlin")
	require.NoError(t, err)
	rng := rand.New(rand.NewPCG(1, 8))
	for _, spec := range []string{"* * * * * *", "30 2 * * *", "*/20 2 * * *", "15 * * * *", "0 0 L * *"} {
		used, err := parseTidyCron(spec, berlin)
		require.NoError(t, err)
		for _, change := range []time.Time{time.Date(2027, 3, 28, 1, 0, 0, 0, time.UTC), time.Date(2027, 10, 31, 1, 0, 0, 0, time.UTC)} {
			for range 1000 {
				at := change.Add(time.Duration(rng.IntN(49)-24)*5*time.Minute + time.Duration(rng.IntN(5)-2)*time.Second/2)
				fresh := inZone(used.pattern, berlin, used.rule)
				require.Equal(t, fresh.Next(at), used.Next(at), "%s after %v", spec, at)
			}
		}
	}
}
