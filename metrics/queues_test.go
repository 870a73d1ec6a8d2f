package metrics_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/metrics"
	"github.com/timer/timer/tasks"
)

func TestQueuesAreCountedByHealth(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		c := metrics.New()
		s := watched(t, c, r.Client())
		require.NoError(t, queueOn(t, s, "sound").After(t.Context(), "id", time.Hour, 0))
		require.NoError(t, queueOn(t, s, "behind").After(t.Context(), "id", -time.Hour, 0))
		require.NoError(t, queueOn(t, s, "held").Pause(t.Context()))
		assert.Subset(t, wholeScrape(t, c), map[string]float64{
			"timer_queues ok": 1, "timer_queues late": 1, "timer_queues paused": 1, "timer_queues failing": 0,
		})
	})
}

func TestASlowScrapeGivesTheQueuesThatItHasRead(t *testing.T) {
	t.Parallel()
	redistest.Simulated(t, func(t *testing.T, r *redistest.Redis) {
		c := metrics.New()
		client, faults := r.Faulty()
		s := watched(t, c, client)
		const queues = 100
		for i := range queues {
			require.NoError(t, queueOn(t, s, fmt.Sprintf("q%02d", i)).After(t.Context(), "id", time.Hour, 0))
		}
		scrape(t, c) // which opens the connections
		faults.Delay(400 * time.Millisecond)
		got := scrape(t, c)
		assert.Subset(t, got, map[string]float64{"timer_store_up queues": 0, "timer_queue_depth q00 tasks waiting": 1})
		assert.Less(t, got["timer_queues ok"], float64(queues))
	})
}

func TestLanesAndLimitsAreCountedWithoutALabelPerLane(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		c := metrics.New()
		q := queueOn(t, watched(t, c, r.Client()), "mail")
		require.NoError(t, q.SetLimits(t.Context(), tasks.Limit{Starts: 1, Per: 1000 * time.Second}, tasks.Limit{Running: 2}))
		for i := range 30 {
			require.NoError(t, q.Put(t.Context(), tasks.Spec[int]{ID: fmt.Sprint(i), Lane: fmt.Sprint("user-", i), After: -time.Hour}))
		}
		assert.Subset(t, wholeScrape(t, c), map[string]float64{"timer_queue_lanes mail tasks": 30, "timer_queue_held mail starts tasks": 0})

		ctx, stop := context.WithCancel(t.Context())
		require.NoError(t, q.Work(ctx, func(context.Context, tasks.Task[int]) error {
			stop()
			return nil
		}, tasks.KeepDone(time.Hour)))
		got := wholeScrape(t, c)
		assert.Subset(t, got, map[string]float64{
			"timer_queue_held mail starts tasks": 1, "timer_queue_held mail snoozed tasks": 0, "timer_queue_needs_attention mail tasks": 1,
			"timer_queue_start_rate_limit mail queue tasks": 0.001, "timer_queue_running_limit mail lane tasks": 2,
			"timer_queue_depth mail tasks done": 1, "timer_queue_stuck mail tasks": 0,
		})
		assert.NotContains(t, got, "timer_queue_running_limit mail queue tasks")
		assert.NotContains(t, fmt.Sprint(got), "user-")
	})
}

func TestSchedulesAndThoseThatFailAreCounted(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		c := metrics.New()
		q := queueOn(t, watched(t, c, r.Client()), "reports")
		for _, id := range []string{"ada", "bob"} {
			require.NoError(t, q.Put(t.Context(), tasks.Spec[int]{ID: id, Repeat: tasks.Repeat{Every: time.Hour}}))
		}
		_, err := q.Reset(t.Context(), "bob", 0)
		require.NoError(t, err)
		ctx, stop := context.WithCancel(t.Context())
		require.NoError(t, q.Work(ctx, func(context.Context, tasks.Task[int]) error { return tasks.Permanent(errJob) }, tasks.OnError(func(error) { stop() })))
		assert.Subset(t, wholeScrape(t, c), map[string]float64{
			"timer_queue_schedules reports tasks": 2, "timer_queue_schedules_failing reports tasks": 1, "timer_queue_needs_attention reports tasks": 1,
		})
	})
}

func TestAPausedQueueHidesNoOtherThatSharesItsLabel(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		c := metrics.New(metrics.MaxNames(0))
		s := watched(t, c, r.Client())
		require.NoError(t, queueOn(t, s, "held").After(t.Context(), "id", -100*time.Hour, 0))
		require.NoError(t, queueOn(t, s, "held").Pause(t.Context()))
		assert.Subset(t, wholeScrape(t, c), map[string]float64{"timer_queue_paused (other) tasks": 1})
		require.NoError(t, queueOn(t, s, "late").After(t.Context(), "id", -time.Hour, 0))
		got := wholeScrape(t, c)
		assert.Subset(t, got, map[string]float64{"timer_queue_paused (other) tasks": 0})
		assert.InDelta(t, 3600, got["timer_queue_oldest_due_seconds (other) tasks"], 600)
	})
}
