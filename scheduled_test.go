package timer_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/timertest"
)

// pollDaily calls DailyAt every half hour for d, and returns the slots that ran.
// A bubble's clock starts at midnight UTC on Saturday, January 1, 2000.
func pollDaily(t *testing.T, s timer.Scheduled, at string, d time.Duration, days ...time.Weekday) (slots []string) {
	t.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(30 * time.Minute) {
		_, err := s.DailyAt(t.Context(), at, func(ctx context.Context) error {
			slots = append(slots, timer.RunFrom(ctx).Planned.Format("Mon 2 15:04 MST"))
			return nil
		}, days...)
		require.NoError(t, err)
	}
	return slots
}

func TestDailyAtRunsOncePerDayInItsZone(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := timertest.NewStore(t)
		tokyo := s.Scheduled("tokyo").In(time.FixedZone("JST", 9*3600))
		assert.Equal(t, []string{"Sun 2 08:15 JST", "Mon 3 08:15 JST"}, pollDaily(t, tokyo, " 8:15 AM ", 48*time.Hour))
		assert.Equal(t, []string{"Tue 4 00:00 UTC", "Fri 7 00:00 UTC"},
			pollDaily(t, s.Scheduled("days"), "00:00", 7*24*time.Hour, time.Monday, time.Tuesday, time.Friday))
	})
}

func TestWeeklyAtRunsOnceAfterDowntimeForTheLatestSlot(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		weekly := timertest.NewStore(t).Scheduled("n")
		var runs []timer.Run
		poll := func() {
			_, err := weekly.WeeklyAt(t.Context(), "23:59", time.Monday, func(ctx context.Context) error {
				runs = append(runs, timer.RunFrom(ctx))
				return nil
			})
			require.NoError(t, err)
		}
		for range 2 {
			poll()
			poll()
			time.Sleep(100 * 24 * time.Hour)
		}
		poll()
		require.Len(t, runs, 2)
		assert.Equal(t, time.Date(2000, 4, 3, 23, 59, 0, 0, time.UTC), runs[0].Planned)
		assert.Zero(t, runs[0].Previous)
		assert.Equal(t, time.Date(2000, 7, 17, 23, 59, 0, 0, time.UTC), runs[1].Planned)
		assert.Equal(t, runs[0].Planned, runs[1].Previous)
	})
}

func TestAnEditedTimeFiresForThePastOnlyIfTheOldOneMissedASlot(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	for name, c := range map[string]struct {
		before, after string
		polled, down  time.Duration
		want          []string
	}{
		"earlier, and past":   {"10:00", "09:00", 9*time.Hour + 30*time.Minute, 0, []string{"Sun 2 09:00 UTC"}},
		"earlier, and to be":  {"10:00", "09:00", 8 * time.Hour, 0, []string{"Sat 1 09:00 UTC"}},
		"later":               {"10:00", "11:00", 8 * time.Hour, 0, []string{"Sat 1 11:00 UTC"}},
		"later, and past":     {"10:00", "11:00", 12 * time.Hour, 0, []string{"Sun 2 11:00 UTC"}},
		"later, both overdue": {"10:00", "11:00", 8 * time.Hour, 4 * time.Hour, []string{"Sat 1 11:00 UTC", "Sun 2 11:00 UTC"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := timertest.NewStore(t).Scheduled("n")
				pollDaily(t, s, c.before, c.polled)
				time.Sleep(c.down)
				assert.Equal(t, c.want, pollDaily(t, s, c.after, day))
			})
		})
	}
}

func TestASlotThatNoScheduleHasAnyMoreIsNotMissed(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := timertest.NewStore(t).Scheduled("n")
		pollDaily(t, s, "10:00", 8*time.Hour)
		assert.Empty(t, pollDaily(t, s, "20:00", 8*time.Hour))
		assert.Empty(t, pollDaily(t, s, "12:00", 8*time.Hour))
	})
}

func TestScheduledRunsEachSlotOnceAmongReplicas(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		client := r.Client()
		replicas := []*timer.Store{storeOn(t, client), storeOn(t, r.Client())}
		every := multiples(50 * time.Millisecond)
		ran, err := replicas[0].Scheduled("n").At(t.Context(), multiples(1), succeed)
		require.NoError(t, err)
		assert.False(t, ran, "the first call only starts the clock")

		var runs []timer.Run
		testrig.Until(t, "five slots", func() bool {
			for _, s := range replicas {
				_, err := s.Scheduled("n").At(t.Context(), every, func(ctx context.Context) error {
					runs = append(runs, timer.RunFrom(ctx))
					assert.False(t, time.Now().Before(timer.RunFrom(ctx).Planned))
					return nil
				})
				require.NoError(t, err)
			}
			return len(runs) >= 5
		})
		for i, run := range runs[1:] {
			assert.True(t, run.Planned.After(runs[i].Planned))
			assert.True(t, run.Previous.Equal(runs[i].Planned))
		}
		assert.EqualValues(t, -1, client.PTTL(t.Context(), keyOf(t, client, "schedule:n")).Val(), "it never expires")
	})
}

func TestScheduledTriesAFailedSlotUntilTheNextComes(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := timertest.NewStore(t).Scheduled("n")
		var attempts []int
		for range 9 {
			_, _ = s.At(t.Context(), multiples(time.Hour), func(ctx context.Context) error {
				attempts = append(attempts, timer.RunFrom(ctx).Attempt)
				assert.Zero(t, timer.RunFrom(ctx).Previous)
				return errJob
			})
			time.Sleep(15 * time.Minute)
		}
		assert.Equal(t, []int{1, 2, 3, 4, 1}, attempts)
	})
}
