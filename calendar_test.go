package timer_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/timertest"
)

// In 2000, the year in which a bubble starts, New York's clocks skipped from
// 02:00 to 03:00 on 2 April, and went back from 02:00 to 01:00 on 29 October.
func TestCalendarTimersRunOnceADayThroughClockChanges(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		about, spec, from string
		span              time.Duration
		want              []string
	}{
		{"skipped", "30 2 * * *", "2000-04-01T12:00:00Z", 48 * time.Hour, []string{"2 03:30 EDT", "3 02:30 EDT"}},
		{"repeated", "30 1 * * *", "2000-10-28T12:00:00Z", 48 * time.Hour, []string{"29 01:30 EDT", "30 01:30 EST"}},
		{"hourly", "30 * * * *", "2000-10-29T05:00:00Z", 3 * time.Hour, []string{"29 01:30 EDT", "29 01:30 EST", "29 02:30 EST"}},
	} {
		for mode, replicas := range map[string]int{"in-process": 0, "node-wide": 2} {
			t.Run(c.about+"/"+mode, func(t *testing.T) {
				t.Parallel()
				synctest.Test(t, func(t *testing.T) {
					schedule, err := timer.Cron("CRON_TZ=America/New_York "+c.spec, nil)
					require.NoError(t, err)
					from, err := time.Parse(time.RFC3339, c.from)
					require.NoError(t, err)
					time.Sleep(time.Until(from))
					assert.Equal(t, c.want, watchCalendar(t, schedule, replicas, c.span))
				})
			})
		}
	}
}

// watchCalendar returns the slots that run within d: in one in-process timer, or
// in node-wide timers on that many replicas.
func watchCalendar(t *testing.T, schedule timer.Schedule, replicas int, d time.Duration) (slots []string) {
	t.Helper()
	server := timertest.NewServer()
	defer server.Close()
	var mu sync.Mutex
	record := func(ctx context.Context) error {
		mu.Lock()
		defer mu.Unlock()
		planned := timer.RunFrom(ctx).Planned
		assert.WithinRange(t, time.Now(), planned, planned.Add(10*time.Millisecond))
		slots = append(slots, planned.Format("2 15:04 MST"))
		return nil
	}

	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	timers := make([]*timer.Timer, max(replicas, 1))
	for i := range timers {
		var opts []timer.Option
		if replicas > 0 {
			opts = append(opts, timer.NodeWide(server.Store(), "nightly"), timer.SubInterval(time.Hour))
		}
		var err error
		timers[i], err = timer.At(ctx, schedule, record, opts...)
		require.NoError(t, err)
	}
	for _, tm := range timers {
		<-tm.Done()
	}
	return slots
}

func TestABadCalendarIsANilScheduleAndAnError(t *testing.T) {
	t.Parallel()
	schedule, err := timer.Cron("60 * * * *", nil)
	require.ErrorContains(t, err, `minute "60"`)
	_, err = timer.At(t.Context(), schedule, func(context.Context) error { return nil })
	require.ErrorContains(t, err, "nil")
}
