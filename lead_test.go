package timer_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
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

// A term is one call of a leader's callback.
type term struct {
	context.Context
	by     *timer.Store
	resign func() // ends its Lead, and waits for that
}

// campaign has a store campaign for the name "n". It sends each term that begins, and
// then calls fn.
func campaign(t *testing.T, s *timer.Store, terms chan<- term, fn timer.Func) (resign func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var leading sync.WaitGroup
	resign = func() {
		cancel()
		leading.Wait()
	}
	leading.Go(func() {
		assert.NoError(t, s.Lead(ctx, "n", func(ctx context.Context) error {
			terms <- term{ctx, s, resign}
			return fn(ctx)
		}))
	})
	t.Cleanup(resign)
	return resign
}

func leadToTheEnd(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func termOutcomes(t *testing.T, job timer.Job) (outcomes []timer.Outcome) {
	t.Helper()
	runs, err := job.Runs(t.Context())
	require.NoError(t, err)
	for _, r := range runs {
		outcomes = append(outcomes, r.Outcome)
	}
	return outcomes
}

func TestLeadersFollowEachOtherAfterShutdowns(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		var log storeLog
		operator, terms := storeOn(t, r.Client()), make(chan term, 10)
		job := operator.Job(timer.KindLeader, "n")
		for range 3 {
			// No lease lapses within the test, so each term follows a hand-over.
			campaign(t, storeOn(t, r.Client(), timer.LeaseTTL(time.Hour), log.option()), terms, leadToTheEnd)
		}
		began, token := time.Now(), int64(0)
		for range 3 {
			leader := <-terms
			assert.Greater(t, timer.RunFrom(leader).Token, token)
			token = timer.RunFrom(leader).Token
			status := statusOf(t, job)
			assert.Equal(t, timer.HealthRunning, status.Health())
			assert.NotEmpty(t, status.Holder)
			assert.Empty(t, terms)
			leader.resign()
		}
		if !r.Real {
			assert.Zero(t, time.Since(began))
		}
		assert.Equal(t, timer.HealthLate, statusOf(t, job).Health())
		assert.Equal(t, []string{"n leader true"}, listJobs(t, operator))
		assert.Equal(t, []timer.Outcome{"ok", "ok", "ok"}, termOutcomes(t, job))
		assert.Zero(t, log.Count("ERROR"))
	})
}

func TestALeaderThatIsCutOffStopsBeforeAnotherLeads(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var log storeLog
		server, terms := timertest.NewServer(), make(chan term, 10)
		t.Cleanup(server.Close)
		job := server.Store().Job(timer.KindLeader, "n")
		campaign(t, server.Store(log.option()), terms, leadToTheEnd)
		first := <-terms
		campaign(t, server.Store(), terms, leadToTheEnd)
		time.Sleep(time.Minute + time.Second)

		cut := time.Now()
		server.Disconnect(first.by)
		second := <-terms
		assert.ErrorIs(t, context.Cause(first), timer.ErrLeaseLost)
		assert.LessOrEqual(t, time.Since(cut), 15*time.Second)
		assert.Equal(t, timer.HealthRunning, statusOf(t, job).Health())
		assert.Equal(t, []timer.Outcome{"lost"}, termOutcomes(t, job))

		server.Reconnect(first.by)
		time.Sleep(time.Minute)
		assert.Equal(t, 1, log.Count("lease lost"))
		second.resign()
		assert.Same(t, first.by, (<-terms).by)
	})
}

func TestALeaderThatEndsEarlyIsReportedAndCampaignsAgainWithBackOff(t *testing.T) {
	t.Parallel()
	for report, fn := range map[string]timer.Func{
		"returned while it was leading": succeed,
		errJob.Error():                  fail,
		"context canceled":              func(context.Context) error { return context.Canceled },
		"panic: oh":                     func(context.Context) error { panic("oh") },
		"called runtime.Goexit":         exitGoroutine,
	} {
		synctest.Test(t, func(t *testing.T) {
			var log storeLog
			s, terms := timertest.NewStore(t, log.option()), make(chan term, 10)
			campaign(t, s, terms, fn)
			<-terms
			for i, seconds := range []float64{1, 2, 4, 8, 16, 30, 30} {
				ended := time.Now()
				time.Sleep(100 * time.Millisecond)
				status := statusOf(t, s.Job(timer.KindLeader, "n"))
				assert.Equal(t, timer.HealthLate, status.Health())
				assert.Equal(t, 100*time.Millisecond, status.Lag.Round(time.Millisecond))
				assert.Contains(t, status.LastError, report)
				assert.Equal(t, i+1, log.Count(report))

				next := <-terms
				assert.InDelta(t, seconds*3/4, time.Since(ended).Seconds(), seconds/4)
				<-next.Done()
			}
		})
	}
}

func TestALongTermStartsTheBackOffAgain(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		calls, terms := 0, make(chan term, 10)
		campaign(t, timertest.NewStore(t, new(storeLog).option()), terms, func(context.Context) error {
			calls++
			if calls == 5 {
				time.Sleep(time.Minute)
			}
			return errJob
		})
		for range 5 {
			<-(<-terms).Done()
		}
		ended := time.Now()
		<-terms
		assert.LessOrEqual(t, time.Since(ended), time.Second)
	})
}

func TestLeadEndsOnErrStopABadArgumentOrAClosedClient(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		client := r.Client()
		s, ctx := storeOn(t, client), t.Context()
		require.NoError(t, s.Lead(ctx, "n", func(context.Context) error { return fmt.Errorf("done: %w", timer.ErrStop) }))
		assert.Equal(t, []timer.Outcome{"ok"}, termOutcomes(t, s.Job(timer.KindLeader, "n")))

		assert.ErrorIs(t, s.Lead(ctx, "", succeed), timer.ErrInvalid)
		assert.ErrorIs(t, s.Lead(ctx, "n", nil), timer.ErrInvalid)
		assert.ErrorIs(t, new(timer.Store).Lead(ctx, "n", succeed), timer.ErrInvalid)

		require.NoError(t, client.Close())
		assert.ErrorContains(t, s.Lead(ctx, "n", succeed), "closed")
	})
}

func TestAnOperatorControlsALeader(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		s, ctx, terms := storeOn(t, r.Client(), timer.LeaseTTL(time.Hour), new(storeLog).option()), t.Context(), make(chan term, 10)
		job := storeOn(t, r.Client()).Job(timer.KindLeader, "n")
		campaign(t, s, terms, leadToTheEnd)
		first := <-terms
		assert.ErrorIs(t, job.RunNow(ctx), timer.ErrInvalid)

		require.NoError(t, job.Forget(ctx))
		testrig.Until(t, "the leader to be named again", func() bool {
			status, _ := job.Status(ctx)
			return status.Holder != ""
		})
		assert.Equal(t, []string{"n leader true"}, listJobs(t, s))

		require.NoError(t, job.Pause(ctx))
		assert.NoError(t, first.Err())
		require.NoError(t, job.Interrupt(ctx))
		<-first.Done()
		assert.ErrorIs(t, context.Cause(first), timer.ErrInterrupted)
		testrig.Until(t, "the lease to be freed", func() bool { return !statusOf(t, job).Running })
		if !r.Real {
			time.Sleep(time.Hour)
		}
		assert.Equal(t, timer.HealthPaused, statusOf(t, job).Health())
		assert.Empty(t, terms)

		require.NoError(t, job.Resume(ctx))
		assert.Greater(t, timer.RunFrom(<-terms).Token, timer.RunFrom(first).Token)
		assert.Equal(t, timer.HealthRunning, statusOf(t, job).Health())
	})
}

func TestAStuckLeaderIsFailingAndKeepsItsLeaseUntilInterrupted(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var log storeLog
		s, terms, unstick := timertest.NewStore(t, log.option()), make(chan term, 10), make(chan struct{})
		defer close(unstick)
		job := s.Job(timer.KindLeader, "n")
		go campaignUntilLeading(t, s, terms, unstick)
		<-terms
		campaign(t, s, terms, leadToTheEnd)
		time.Sleep(time.Minute)
		assert.Equal(t, timer.HealthFailing, statusOf(t, job).Health())
		assert.Equal(t, 1, log.Count("stuck"))
		assert.Empty(t, terms)

		require.NoError(t, job.Interrupt(t.Context()))
		<-terms
		assert.Equal(t, timer.HealthRunning, statusOf(t, job).Health())
	})
}

// campaignUntilLeading shuts down as soon as it leads, with a callback that waits for unstick.
func campaignUntilLeading(t *testing.T, s *timer.Store, terms chan<- term, unstick <-chan struct{}) {
	ctx, cancel := context.WithCancel(t.Context())
	assert.NoError(t, s.Lead(ctx, "n", func(context.Context) error {
		cancel()
		terms <- term{}
		<-unstick
		return nil
	}))
	cancel()
}

func TestALeadersRecordLastsUntil35DaysAfterItsLastProcess(t *testing.T) {
	t.Parallel()
	redistest.Simulated(t, func(t *testing.T, r *redistest.Redis) {
		const day = 24 * time.Hour
		client, terms := r.Client(), make(chan term, 10)
		s := storeOn(t, client)
		resign := campaign(t, s, terms, leadToTheEnd)
		<-terms
		time.Sleep(5 * time.Minute)
		assert.Greater(t, client.PTTL(t.Context(), keyOf(t, client, "leader:n")).Val(), 35*day-2*time.Minute)
		resign()
		time.Sleep(34 * day)
		assert.Equal(t, timer.HealthLate, statusOf(t, s.Job(timer.KindLeader, "n")).Health())
		time.Sleep(2 * day)
		assert.Empty(t, listJobs(t, s))
	})
}

func TestLeadReturnsSoonAfterItsContextWhenRedisIsSilent(t *testing.T) {
	t.Parallel()
	redistest.Simulated(t, func(t *testing.T, r *redistest.Redis) {
		client, faults := r.Faulty()
		s, terms := storeOn(t, client, new(storeLog).option()), make(chan term, 10)
		resignLeader := campaign(t, s, terms, leadToTheEnd)
		<-terms
		faults.Silence()
		resignCandidate := campaign(t, s, terms, leadToTheEnd)
		time.Sleep(time.Second)
		for _, resign := range []func(){resignLeader, resignCandidate} {
			asked := time.Now()
			resign()
			assert.Less(t, time.Since(asked), 3*time.Second)
		}
		faults.Heal()
	})
}

func TestNoTwoLeadAtOnceWhateverHappens(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		server, rng := timertest.NewServer(), rand.New(rand.NewPCG(16, 1))
		t.Cleanup(server.Close)
		var leading, token, served atomic.Int64
		terms, quit := make(chan term, 1000), make(chan error)
		lead := func(ctx context.Context) error {
			served.Add(1)
			assert.EqualValues(t, 1, leading.Add(1))
			defer leading.Add(-1)
			assert.Greater(t, timer.RunFrom(ctx).Token, token.Swap(timer.RunFrom(ctx).Token))
			select {
			case err := <-quit:
				return err
			case <-ctx.Done():
				return nil
			}
		}
		var stores [3]*timer.Store
		var resign [3]func()
		for i := range stores {
			stores[i] = server.Store(new(storeLog).option())
			resign[i] = campaign(t, stores[i], terms, lead)
		}
		job := server.Store().Job(timer.KindLeader, "n")
		for range 80 {
			time.Sleep(time.Duration(rng.Int64N(int64(10 * time.Second))))
			switch i := rng.IntN(3); rng.IntN(7) {
			case 0:
				server.Disconnect(stores[i])
			case 1, 2:
				server.Reconnect(stores[i])
			case 3:
				resign[i]()
				resign[i] = campaign(t, stores[i], terms, lead)
			case 4:
				select {
				case quit <- errJob:
				default:
				}
			case 5:
				err := job.Interrupt(t.Context())
				assert.True(t, err == nil || errors.Is(err, timer.ErrNoJob), err)
			case 6:
				_ = job.Forget(t.Context())
			}
		}
		for _, s := range stores {
			server.Reconnect(s)
		}
		time.Sleep(time.Minute)
		assert.EqualValues(t, 1, leading.Load())
		assert.Equal(t, timer.HealthRunning, statusOf(t, job).Health())
		assert.Greater(t, served.Load(), int64(10))
	})
}

func TestALeaseFromAFastClockDelaysTheNextLeaderByOneTTL(t *testing.T) {
	t.Parallel()
	redistest.Simulated(t, func(t *testing.T, r *redistest.Redis) {
		var log storeLog
		client, terms := r.Client(), make(chan term, 10)
		s := storeOn(t, client, log.option())
		require.NoError(t, s.Lead(t.Context(), "n", func(context.Context) error { return timer.ErrStop }))
		ahead := time.Now().Add(24 * time.Hour)
		crashed := fmt.Sprintf(`1 %d %[1]d %d %d c t0 a1 h"gone:1" b0`, ahead.UnixMicro(), ahead.Add(15*time.Second).UnixMicro(), ahead.Unix())
		require.NoError(t, client.Set(t.Context(), keyOf(t, client, "leader:n"), crashed, 0).Err())

		began := time.Now()
		campaign(t, s, terms, leadToTheEnd)
		assert.Greater(t, timer.RunFrom(<-terms).Token, ahead.UnixMicro())
		assert.Equal(t, 15*time.Second, time.Since(began))
		assert.Equal(t, 1, log.Count("the lease counts from now"))
		status := statusOf(t, s.Job(timer.KindLeader, "n"))
		assert.Equal(t, timer.HealthRunning, status.Health())
		assert.Zero(t, status.ClockAhead)
	})
}
