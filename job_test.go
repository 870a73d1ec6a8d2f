package timer_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/timertest"
)

func statusOf(t *testing.T, job timer.Job) timer.Status {
	t.Helper()
	status, err := job.Status(t.Context())
	require.NoError(t, err)
	return status
}

func listJobs(t *testing.T, s *timer.Store) (jobs []string) {
	t.Helper()
	for status, err := range s.Jobs(t.Context()) {
		jobs = append(jobs, fmt.Sprintf("%s %s %t", status.Name, status.Kind, err == nil))
	}
	return jobs
}

func TestStatusTellsWhoRunsAJobAndHowItWent(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		s, operator, ctx := storeOn(t, r.Client()), storeOn(t, r.Client()), t.Context()
		job := operator.Job(timer.KindWindow, "n")
		_, err := job.Status(ctx)
		require.ErrorIs(t, err, timer.ErrNoJob)
		require.ErrorIs(t, job.Pause(ctx), timer.ErrNoJob)

		calls := 0
		_, err = s.SlidingWindow("n").From(noon1999.Add(-30*time.Hour)).Advance(ctx, time.Hour, func(context.Context, time.Time, time.Time) error {
			status := statusOf(t, job)
			assert.True(t, status.Running)
			assert.True(t, strings.HasSuffix(status.Holder, fmt.Sprint(":", os.Getpid())), status.Holder)
			time.Sleep(time.Millisecond)
			if calls++; calls > 30 {
				return errors.New("no data \xff" + strings.Repeat(".", 5000))
			}
			return nil
		})
		require.Error(t, err)

		status := statusOf(t, job)
		assert.False(t, status.Running)
		assert.Empty(t, status.Holder)
		assert.Equal(t, noon1999, status.Position)
		assert.Equal(t, []time.Time{noon1999.Add(time.Hour), noon1999.Add(2 * time.Hour)}, status.Coming[:2])
		assert.InDelta(t, time.Since(noon1999).Hours()-1, status.Lag.Hours(), 0.1)
		assert.Contains(t, status.Schedule, "every")
		assert.True(t, strings.HasPrefix(status.LastError, "no data ?"))
		assert.Less(t, len(status.LastError), 500)
		assert.NotZero(t, status.LastSuccess)
		assert.True(t, status.LastFailure.After(status.LastSuccess))

		runs, err := job.Runs(ctx)
		require.NoError(t, err)
		require.Len(t, runs, 20)
		assert.Equal(t, []timer.Outcome{timer.OutcomeError, timer.OutcomeOK}, []timer.Outcome{runs[0].Outcome, runs[1].Outcome})
		assert.Equal(t, noon1999, runs[1].Slot)
		assert.GreaterOrEqual(t, runs[1].Duration, time.Millisecond)
		assert.NotEmpty(t, runs[1].Host)
	})
}

func TestJobsListsEveryKindButRateLimits(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		client, ctx := r.Client(), t.Context()
		s := storeOn(t, client)
		for _, name := range []string{"c", "a:b", "bad"} {
			for _, call := range helperCalls {
				_, err := call(ctx, s, name, succeed)
				require.NoError(t, err)
			}
		}
		require.NoError(t, client.Set(ctx, keyOf(t, client, "window:bad"), "rubbish", 0).Err())
		require.NoError(t, client.Del(ctx, keyOf(t, client, "schedule:bad")).Err())
		require.NoError(t, s.Job(timer.KindWindow, "c").Forget(ctx))
		assert.Equal(t, []string{"a:b schedule true", "a:b window true", "bad window false", "c schedule true"}, listJobs(t, s))
	})
}

func TestAForgottenJobIsANewName(t *testing.T) {
	eachHelper(t, func(t *testing.T, r *redistest.Redis, kind timer.Kind, call helperCall) {
		client, ctx := r.Client(), t.Context()
		s := storeOn(t, client)
		for range 2 {
			for _, want := range []bool{true, false} {
				ran, err := call(ctx, s, "n", succeed)
				require.NoError(t, err)
				assert.Equal(t, want, ran)
			}
			time.Sleep(time.Millisecond)
			require.NoError(t, s.Job(kind, "n").Forget(ctx))
			for _, key := range client.Keys(ctx, "*").Val() {
				assert.Contains(t, key, ":resend:")
			}
		}
		require.ErrorIs(t, s.Job(kind, "n").Forget(ctx), timer.ErrNoJob)
	})
}

func TestForgettingARunningJobLetsNothingOverlapIt(t *testing.T) {
	eachHelper(t, func(t *testing.T, r *redistest.Redis, kind timer.Kind, call helperCall) {
		s := storeOn(t, r.Client())
		_, err := call(t.Context(), s, "n", func(ctx context.Context) error {
			require.NoError(t, s.Job(kind, "n").Forget(ctx))
			ran, err := call(ctx, s, "n", succeed)
			assert.False(t, ran)
			return err
		})
		require.NoError(t, err)
	})
}

func TestAPausedScheduleSkipsSlotsButRunsWhenAsked(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s, ctx := timertest.NewStore(t), t.Context()
		daily, job := s.Scheduled("n"), s.Job(timer.KindSchedule, "n")
		pollDaily(t, daily, "10:00", time.Hour)
		require.NoError(t, job.Pause(ctx))
		assert.Empty(t, pollDaily(t, daily, "10:00", 12*time.Hour))
		assert.True(t, statusOf(t, job).Paused)
		assert.Zero(t, statusOf(t, job).Lag)

		require.NoError(t, errors.Join(job.RunNow(ctx), job.RunNow(ctx)))
		assert.Equal(t, []string{"Sat 1 13:00 UTC"}, pollDaily(t, daily, "10:00", time.Hour))

		require.NoError(t, job.Resume(ctx))
		assert.Equal(t, []string{"Sun 2 10:00 UTC"}, pollDaily(t, daily, "10:00", 24*time.Hour))
	})
}

func TestAPausedWindowCatchesUp(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		s, ctx := storeOn(t, r.Client()), t.Context()
		w, job := s.SlidingWindow("n").From(noon1999).MaxWindows(3), s.Job(timer.KindWindow, "n")
		n, err := w.Advance(ctx, time.Hour, func(ctx context.Context, _, _ time.Time) error { return job.Pause(ctx) })
		require.NoError(t, err)
		assert.Equal(t, 1, n)
		assert.Empty(t, advance(t, w, time.Hour))
		require.ErrorContains(t, job.RunNow(ctx), "MoveTo")

		require.NoError(t, job.Resume(ctx))
		assert.Equal(t, []string{"13:00-14:00", "14:00-15:00", "15:00-16:00"}, advance(t, w, time.Hour))
	})
}

func TestARateLimitCanBeShownButNotPaused(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		s := storeOn(t, r.Client())
		assert.True(t, allowed(t, s.RateLimit("n"), time.Hour))
		job := s.Job(timer.KindRateLimit, "n")
		status := statusOf(t, job)
		assert.Equal(t, []time.Time{status.LastSuccess.Add(time.Hour)}, status.Coming)
		require.ErrorContains(t, job.Pause(t.Context()), "shown or forgotten")
	})
}
