package metrics_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/metrics"
)

func TestLeadersAndWaitingRequestsAreReported(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		c := metrics.New()
		s := watched(t, c, r.Client())
		_, err := s.Scheduled("report").DailyAt(t.Context(), distantTime(), succeed)
		require.NoError(t, err)
		require.NoError(t, s.Job(timer.KindSchedule, "report").RunSlot(t.Context(), time.Unix(1e8, 0)))

		ctx, stop := context.WithCancel(t.Context())
		require.NoError(t, s.Lead(ctx, "consumer", func(context.Context) error {
			assert.Subset(t, wholeScrape(t, c), map[string]float64{
				"timer_job_running leader consumer": 1, "timer_job_needs_attention leader consumer": 0,
				"timer_job_extra_runs_waiting schedule report": 1, "timer_job_running schedule report": 0,
			})
			stop()
			return nil
		}))
		testrig.Until(t, "the leader to be missed", func() bool { return scrape(t, c)["timer_job_needs_attention leader consumer"] == 1 })
		assert.NotContains(t, wholeScrape(t, c), "timer_job_last_success_timestamp_seconds leader consumer")
	})
}

func TestASlowScrapeGivesTheJobsThatItHasRead(t *testing.T) {
	t.Parallel()
	redistest.Simulated(t, func(t *testing.T, r *redistest.Redis) {
		c := metrics.New(metrics.MaxNames(0))
		client, faults := r.Faulty()
		s := watched(t, c, client)
		const jobs = 1001
		for i := range jobs {
			_, err := s.Scheduled(fmt.Sprint(i)).DailyAt(t.Context(), "12:00", succeed)
			require.NoError(t, err)
		}
		scrape(t, c) // which opens the connections
		partial := false
		for delay := 100 * time.Millisecond; !partial && delay < 2*time.Second; delay += delay / 8 {
			faults.Delay(delay)
			got := scrape(t, c)
			partial = got["timer_store_up jobs"] == 0 && got["timer_jobs new"] == jobs-1
			time.Sleep(10 * time.Second) // the reading ends
		}
		assert.True(t, partial)
	})
}
