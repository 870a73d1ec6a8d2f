package calendar_test

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/calendar"
)

// custom is a user's own Schedule.
type custom func(after time.Time) time.Time

func (c custom) Next(after time.Time) time.Time { return c(after) }

func only(slots ...time.Time) custom {
	return func(after time.Time) time.Time {
		for _, slot := range slots {
			if slot.After(after) {
				return slot
			}
		}
		return time.Time{}
	}
}

func TestLatestAgreesWithStepping(t *testing.T) {
	t.Parallel()
	rng, berlin := rand.New(rand.NewPCG(1, 2)), zone(t, "Europe/Berlin")
	base := utc("2026-10-22T00:00")
	grid := calendar.Grid{Origin: base.Add(50 * time.Hour), Step: 97*time.Minute + 1}
	for _, s := range []calendar.Schedule{
		mustCron(t, "*/20 * * * *", berlin), mustCron(t, "*/15 59 2 * * *", berlin), mustDaily(t, "2:30", berlin),
		grid, custom(grid.Next), only(base.Add(time.Hour), base.Add(time.Hour+1), base.Add(time.Hour+2)),
	} {
		for range 200 {
			after := base.Add(time.Duration(rng.IntN(600)-100) * 10 * time.Minute)
			until := after.Add(time.Duration(rng.IntN(600)-20) * 10 * time.Minute)
			var want time.Time
			for at := s.Next(after); !at.IsZero() && !at.After(until); at = s.Next(at) {
				want = at
			}
			require.Equal(t, want, calendar.Latest(s, after, until), "%v in (%v, %v]", s, after, until)
			if !want.IsZero() {
				require.Equal(t, want, calendar.Latest(s, time.Time{}, until))
				require.Equal(t, want, calendar.Latest(s, after, want))
				require.Zero(t, calendar.Latest(s, want, until))
			}
		}
	}
}

func TestLatestAsksFewQuestions(t *testing.T) {
	t.Parallel()
	everySecond, calls := mustCron(t, "* * * * * *", nil), 0
	s := custom(func(after time.Time) time.Time {
		calls++
		return everySecond.Next(after)
	})
	now := utc("2026-01-01T00:00")
	assert.Equal(t, now, calendar.Latest(s, now.Add(-time.Second), now.Add(time.Millisecond)))
	assert.Equal(t, 2, calls)
	assert.Equal(t, now, calendar.Latest(s, now.AddDate(-10, 0, 0), now))
	assert.Less(t, calls, 70)
}

func TestLatestLooksBackAsFarAsNeeded(t *testing.T) {
	t.Parallel()
	now, ancient := utc("2026-01-01T00:00"), utc("1500-01-01T00:00")
	assert.Equal(t, utc("2016-02-29T00:00"), calendar.Latest(mustCron(t, "0 0 * 2 mon#5", nil), time.Time{}, now))
	assert.Equal(t, ancient, calendar.Latest(only(utc("0900-01-01T00:00"), ancient), time.Time{}, now))
	assert.Zero(t, calendar.Latest(only(now.Add(1)), time.Time{}, now))
}

func TestAScheduleThatDoesNotMoveForwardEnds(t *testing.T) {
	t.Parallel()
	now := utc("2026-01-01T00:00")
	for _, s := range []calendar.Schedule{
		custom(func(after time.Time) time.Time { return after }),
		custom(func(after time.Time) time.Time { return after.Add(-time.Hour) }),
		calendar.Grid{Origin: now},
		calendar.Grid{Origin: now, Step: -time.Second},
	} {
		assert.Zero(t, calendar.Next(s, now))
		assert.Zero(t, calendar.Latest(s, time.Time{}, now))
	}
	stuck := custom(func(time.Time) time.Time { return now })
	assert.Equal(t, now, calendar.Latest(stuck, time.Time{}, now.Add(time.Hour)))
}

func TestGridIsExactAtAnyDistance(t *testing.T) {
	t.Parallel()
	origin := time.Unix(1_800_000_000, 123).UTC()
	for _, step := range []time.Duration{7, 1500 * time.Millisecond, 24 * time.Hour, math.MaxInt64} {
		g := calendar.Grid{Origin: origin, Step: step}
		longest := math.MaxInt64 - math.MaxInt64%step
		for _, stride := range []time.Duration{step, -step, longest, -longest} {
			for slot, n := origin, 0; n < 5; slot, n = slot.Add(stride), n+1 {
				require.Equal(t, slot, g.Next(slot.Add(-1)))
				require.Equal(t, slot.Add(step), g.Next(slot))
				require.Equal(t, slot, calendar.Latest(g, slot.Add(-1), slot.Add(step-1)))
			}
		}
	}
}

func TestDescribe(t *testing.T) {
	t.Parallel()
	berlin := zone(t, "Europe/Berlin")
	for want, s := range map[string]calendar.Schedule{
		"daily at 21:05 (Europe/Berlin)":    mustDaily(t, "9:05pm", berlin),
		"Mon, Sun at 09:05:30 (UTC)":        mustDaily(t, "9:05:30", nil, time.Sunday, time.Monday),
		"cron 0 9 * * mon-fri (Asia/Tokyo)": mustCron(t, "CRON_TZ=Asia/Tokyo 0  9 * * MON-FRI", berlin),
		"every 5m":                          calendar.Grid{Step: 5 * time.Minute},
		"every 2h":                          calendar.Grid{Step: 2 * time.Hour},
		"every 1h30m":                       calendar.Grid{Step: 90 * time.Minute},
		"every 1h0m10s":                     calendar.Grid{Step: time.Hour + 10*time.Second},
		"every 250ms":                       calendar.Grid{Step: 250 * time.Millisecond},
		"custom schedule":                   only(),
	} {
		assert.Equal(t, want, calendar.Describe(s))
	}
}
