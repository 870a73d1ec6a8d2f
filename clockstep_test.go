package timer_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
)

// A redisClock is a hook that shifts what scripts read from TIME, on any server.
type redisClock struct{ offset atomic.Int64 }

func (c *redisClock) set(offset time.Duration) { c.offset.Store(offset.Microseconds()) }

func (c *redisClock) rewrite(cmd redis.Cmder) {
	switch offset, args := c.offset.Load(), cmd.Args(); {
	case offset == 0:
	case cmd.Name() == "evalsha":
		args[1] = strings.Repeat("0", 40) // so that the source is sent
	case cmd.Name() == "eval":
		args[1] = strings.Replace(fmt.Sprint(args[1]), "+ time[2]\n", fmt.Sprintf("+ time[2] + %d\n", offset), 1)
	}
}

func (*redisClock) DialHook(next redis.DialHook) redis.DialHook { return next }

func (c *redisClock) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		c.rewrite(cmd)
		return next(ctx, cmd)
	}
}

func (c *redisClock) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			c.rewrite(cmd)
		}
		return next(ctx, cmds)
	}
}

// A site is processes and an operator on a server whose clock the test sets.
type site struct {
	*trace
	redis *redistest.Redis
	clock *redisClock
	log   *storeLog
	job   timer.Job // the timer "job"
}

func newSite(t *testing.T, r *redistest.Redis) site {
	s := site{trace: newTrace(t), redis: r, clock: new(redisClock), log: new(storeLog)}
	s.job = s.store().Job(timer.KindTimer, "job")
	return s
}

// eachSite runs a test on miniredis and on a real server.
func eachSite(t *testing.T, test func(t *testing.T, s site)) {
	t.Helper()
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) { test(t, newSite(t, r)) })
}

func (s site) storeOn(client *redis.Client, opts ...timer.StoreOption) *timer.Store {
	client.AddHook(s.clock)
	return storeOn(s.t, client, append(opts, s.log.option())...)
}

func (s site) store(opts ...timer.StoreOption) *timer.Store {
	return s.storeOn(s.redis.Client(), opts...)
}

func (s site) node(opts ...timer.StoreOption) timer.Option {
	return timer.NodeWide(s.store(opts...), "job")
}

func (s site) health() timer.Health { return statusOf(s.t, s.job).Health() }

// awaitHealth returns the first status that has the given health.
func (s site) awaitHealth(want timer.Health) (status timer.Status) {
	s.t.Helper()
	testrig.Until(s.t, "the job to be "+string(want), func() bool {
		var err error
		status, err = s.job.Status(s.t.Context())
		return err == nil && status.Health() == want
	})
	return status
}

func (s site) history() []timer.PastRun {
	s.t.Helper()
	runs, err := s.job.Runs(s.t.Context())
	require.NoError(s.t, err)
	return runs
}

// awaitHistory waits for n entries, and for the lease to be free.
func (s site) awaitHistory(n int) []timer.PastRun {
	s.t.Helper()
	testrig.Until(s.t, "the history", func() bool { return len(s.history()) >= n && !statusOf(s.t, s.job).Running })
	return s.history()
}

// quit ends a timer gracefully.
func (s site) quit(tm *timer.Timer) {
	s.t.Helper()
	tm.Cancel()
	awaitDone(s.t, tm)
}

func (s site) awaitRunBeyond(ahead time.Duration) {
	s.t.Helper()
	testrig.Until(s.t, "a run under the wrong clock", func() bool {
		runs := s.history()
		return len(runs) > 0 && time.Until(runs[0].Started) > ahead
	})
}

func TestTimersGoOnAfterAClockThatWasAYearFast(t *testing.T) {
	t.Parallel()
	const period = 50 * milli
	tests := map[string]func(s site, opts ...timer.Option) *timer.Timer{
		"an interval": func(s site, opts ...timer.Option) *timer.Timer { return s.every(period, succeed, opts...) },
		"FixedDelay": func(s site, opts ...timer.Option) *timer.Timer {
			return s.every(period, succeed, append(opts, timer.FixedDelay())...)
		},
		"CatchUpAll": func(s site, opts ...timer.Option) *timer.Timer {
			return s.every(time.Hour, succeed, append(opts, timer.CatchUpAll())...)
		},
		"a calendar": func(s site, opts ...timer.Option) *timer.Timer { return s.at(multiples(period), succeed, opts...) },
	}
	for name, start := range tests {
		t.Run(name, func(t *testing.T) {
			eachSite(t, func(t *testing.T, s site) {
				if name == "CatchUpAll" && !s.redis.Real {
					t.Skip("catching up takes no time in a bubble, so the clock is never right again before it is over")
				}
				start(s, s.node(), timer.SubInterval(period), timer.Immediate())
				s.awaitHealth(timer.HealthOK)
				s.clock.set(year)
				s.awaitRunBeyond(year / 2)
				// The leap ends any lease, so a process that met it too could run beside the first.
				awaitNext(t, start(s, s.node(), timer.SubInterval(period), timer.Immediate()))
				s.clock.set(0)
				s.awaitReport("the clock has been")
				// Catching up, a run may end under the right clock, and leave only its slot ahead.
				if name != "CatchUpAll" {
					s.awaitReport("the clock has been 87")
					s.awaitRuns(len(s.seen()) + 3)
				}

				status, runs := s.awaitHealth(timer.HealthOK), s.seen()
				assert.WithinDuration(t, time.Now(), status.LastSuccess, time.Minute)
				assert.WithinDuration(t, time.Now(), status.Coming[0], time.Hour)
				for i := 1; i < len(runs); i++ {
					require.Greater(t, runs[i].Token, runs[i-1].Token)
				}
			})
		})
	}
}

func TestAJobThatNoProcessHasIsLateAfterAWrongClock(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		s.clock.set(year)
		tm := s.every(time.Hour, succeed, s.node(), timer.Immediate())
		s.awaitHealth(timer.HealthOK)
		s.quit(tm)
		s.clock.set(0)
		assert.Equal(t, timer.HealthLate, s.health())
		assert.InDelta(t, year, statusOf(t, s.job).ClockAhead, float64(time.Minute))
	})
}

func TestACalendarWaitsOutAStepOfUpToAnHourAsLate(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		start := func() *timer.Timer { return s.at(multiples(50*milli), succeed, s.node(), timer.SubInterval(20*milli)) }
		s.clock.set(59 * time.Minute)
		first := start()
		s.awaitRunBeyond(58 * time.Minute)
		s.quit(first) // so that no lease is held, which would have a report of its own
		s.clock.set(0)
		start()
		start()
		s.awaitReport("waits for it")
		ran := len(s.seen())
		time.Sleep(200 * milli)
		assert.Equal(t, timer.HealthLate, s.health())
		assert.Len(t, s.seen(), ran)
		assert.Equal(t, 1, s.reportsOf("the clock has been"), "among all processes")

		s.clock.set(time.Hour)
		s.awaitRuns(ran + 2)
		s.awaitHealth(timer.HealthOK)
		assert.IsIncreasing(t, s.planned())
	})
}

func TestAnUnfinishedRunWaitsOutAStepBackToo(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		schedule := listedSlots{s.began.Add(20 * time.Minute)}
		first := s.at(schedule, untilCancelled, s.node(), timer.SubInterval(20*milli))
		awaitNext(t, first)
		s.clock.set(30 * time.Minute)
		s.awaitRuns(1)
		s.quit(first)
		s.clock.set(0)
		heir := s.at(schedule, succeed, s.node(), timer.SubInterval(20*milli))
		assert.WithinDuration(t, schedule[0], awaitNext(t, heir), 0)
		assert.Len(t, s.seen(), 1)
		s.clock.set(30 * time.Minute)
		awaitDone(t, heir)
		assert.Equal(t, []int{1, 1}, s.attempts())
	})
}

func TestAScheduleGoesOnAfterAClockThatWasAYearFast(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		store := s.store()
		call := func(offset time.Duration) bool {
			s.clock.set(offset)
			ran, err := store.Scheduled("job").At(t.Context(), sinceStart{s.began.Add(-12 * time.Hour), 24 * time.Hour}, succeed)
			require.NoError(t, err)
			return ran
		}
		assert.Equal(t, []bool{false, true}, []bool{call(0), call(year)})
		s.clock.set(0)
		assert.Equal(t, timer.HealthLate, statusOf(t, store.Job(timer.KindSchedule, "job")).Health())
		assert.Equal(t, []bool{false, true, false}, []bool{call(0), call(24 * time.Hour), call(24 * time.Hour)})
		assert.Equal(t, timer.HealthOK, statusOf(t, store.Job(timer.KindSchedule, "job")).Health())
		assert.Equal(t, 1, s.log.Count("the clock has been"))
	})
}

func TestAWindowStaysLateAfterAWrongClockUntilItIsMoved(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		store := s.store()
		window, job := store.SlidingWindow("job"), store.Job(timer.KindWindow, "job")
		s.clock.set(year)
		assert.Len(t, advance(t, window, time.Hour), 1)
		s.clock.set(0)
		position := statusOf(t, job).Position
		for range 2 {
			assert.Empty(t, advance(t, window, time.Hour))
		}
		assert.Equal(t, position, statusOf(t, job).Position)
		assert.Equal(t, timer.HealthLate, statusOf(t, job).Health())
		assert.Equal(t, 1, s.log.Count("until MoveTo"))

		require.NoError(t, window.MoveTo(t.Context(), time.Now().Add(-2*time.Hour)))
		assert.NotEmpty(t, advance(t, window, time.Hour))
		assert.Equal(t, timer.HealthOK, statusOf(t, job).Health())
	})
}

func TestPositionsThatAreMeantToLieAheadAreNoWrongClock(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		store := s.store()
		window := store.SlidingWindow("job")
		assert.Len(t, advance(t, window, time.Hour), 1)
		require.NoError(t, window.MoveTo(t.Context(), time.Now().Add(year)))
		assert.Empty(t, advance(t, window, time.Hour))
		assert.Equal(t, timer.HealthOK, statusOf(t, store.Job(timer.KindWindow, "job")).Health())

		s.every(year, fail, s.node(timer.LeaseTTL(24*time.Hour)), timer.Immediate(), timer.Retry(2, year/2))
		s.awaitHealth(timer.HealthFailing)
		awaitNext(t, s.every(year, succeed, s.node()))
		assert.Zero(t, statusOf(t, s.job).ClockAhead)
		assert.Zero(t, s.reportsOf("clock")+s.log.Count("clock"))
	})
}

func TestALimitCountsFromNowAfterAWrongClock(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		s.clock.set(year)
		assert.True(t, allowed(t, s.store().RateLimit("job"), time.Hour))
		s.clock.set(0)
		assert.Equal(t, timer.HealthLate, statusOf(t, s.store().Job(timer.KindRateLimit, "job")).Health())
		ok, wait := allow(t, s.store().RateLimit("job"), time.Hour)
		assert.False(t, ok)
		assert.Equal(t, time.Hour, wait)
		s.clock.set(time.Hour)
		assert.True(t, allowed(t, s.store().RateLimit("job"), time.Hour))
		assert.Equal(t, 1, s.log.Count("the limit counts from now"))
	})
}

func TestLeasesCountFromNowAndTokensRiseAfterAWrongClock(t *testing.T) {
	t.Parallel()
	const ttl = testrig.LeaseTTL
	for _, when := range []string{"claimed", "renewed"} {
		t.Run(when, func(t *testing.T) {
			eachHelper(t, func(t *testing.T, r *redistest.Redis, _ timer.Kind, call helperCall) {
				s := newSite(t, r)
				client, faults := r.Faulty()
				holder, heir := s.storeOn(client, timer.LeaseTTL(ttl)), s.store(timer.LeaseTTL(ttl))
				if when == "claimed" {
					s.clock.set(2 * time.Hour)
				}
				_, _ = call(t.Context(), holder, "job", s.noting(func(ctx context.Context) error {
					s.clock.set(2 * time.Hour)
					testrig.Until(t, "a lease under the wrong clock", func() bool { return time.Until(leaseEnd(t, r)) > time.Hour })
					faults.Cut()
					s.clock.set(0)
					testrig.Until(t, "the takeover", func() bool {
						ran, _ := call(t.Context(), heir, "job", s.noting(succeed))
						return ran
					})
					return untilCancelled(ctx)
				}))
				runs := s.seen()
				assert.Greater(t, runs[1].Token, runs[0].Token)
				assert.Positive(t, s.log.Count("the clock has been"))
			})
		})
	}
}

// leaseEnd returns when the lease of the one record called "job" lapses.
func leaseEnd(t *testing.T, r *redistest.Redis) time.Time {
	client := r.Client()
	defer client.Close()
	var format, revision, token, until int64
	for _, key := range client.Keys(t.Context(), "*:job").Val() {
		if _, err := fmt.Sscan(client.Get(t.Context(), key).Val(), &format, &revision, &token, &until); err == nil {
			break
		}
	}
	return time.UnixMicro(until)
}

func TestARetryThatWasPlannedUnderAWrongClockIsMade(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		s.clock.set(year)
		tm := s.once(0, inTurn(fail), s.node(), timer.Retry(2, time.Hour), timer.SubInterval(20*milli))
		s.awaitHealth(timer.HealthFailing)
		s.clock.set(0)
		awaitDone(t, tm)
		assert.Equal(t, []int{1, 2}, s.attempts())
		assert.Equal(t, timer.HealthEnded, s.health())
	})
}

func TestAClockThatWasSlowForAMomentReplaysNothing(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	tests := map[string]func(s site, opts ...timer.Option) *timer.Timer{
		"a calendar": func(s site, opts ...timer.Option) *timer.Timer {
			return s.at(sinceStart{s.began.Add(-2 * year), day}, succeed, append(opts, timer.CatchUpAll())...)
		},
		"an interval": func(s site, opts ...timer.Option) *timer.Timer {
			return s.every(day, succeed, append(opts, timer.CatchUpAll())...)
		},
		"a one-shot": func(s site, opts ...timer.Option) *timer.Timer { return s.once(day, succeed, opts...) },
	}
	for name, start := range tests {
		t.Run(name, func(t *testing.T) {
			eachSite(t, func(t *testing.T, s site) {
				tm := start(s, s.node(), timer.SubInterval(20*milli))
				next := awaitNext(t, tm)
				s.clock.set(-year)
				s.awaitReport("the clock has been")
				testrig.Until(t, "the rewind", func() bool { return !tm.Next().IsZero() && tm.Next().Before(s.began) })
				s.clock.set(0)
				testrig.Until(t, "the former place", func() bool { return tm.Next().Equal(next) })
				assert.Empty(t, s.seen())
				assert.Equal(t, timer.HealthNew, s.health())
			})
		})
	}
}

func TestAWindowThatRanTooEarlyStaysLateWhenTimeCatchesUp(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		store := s.store()
		window := store.SlidingWindow("job")
		for _, offset := range inUnits(time.Hour, 0, 3, 0, 5) {
			s.clock.set(offset)
			advance(t, window, time.Hour)
		}
		assert.Equal(t, timer.HealthLate, statusOf(t, store.Job(timer.KindWindow, "job")).Health())
	})
}

func TestAWrongClockCutsNoLeaseThatWasGrantedUnderTheRightOne(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		s.at(multiples(50*milli), func(ctx context.Context) error {
			if time.Until(timer.RunFrom(ctx).Planned) < time.Minute && s.reportsOf("waits for it") > 0 {
				return untilCancelled(ctx)
			}
			return nil
		}, s.node(timer.LeaseTTL(10*time.Minute)), timer.SubInterval(20*milli))
		s.clock.set(30 * time.Minute)
		s.awaitRunBeyond(29 * time.Minute)
		s.clock.set(0)
		s.awaitReport("waits for it")
		before := s.reportsOf("the lease counts from now")
		require.NoError(t, s.job.RunNow(t.Context()))
		testrig.Until(t, "the extra run", func() bool { return statusOf(t, s.job).Running })
		awaitNext(t, s.at(multiples(50*milli), succeed, s.node(timer.LeaseTTL(time.Second))))
		assert.Greater(t, time.Until(leaseEnd(t, s.redis)), 9*time.Minute)
		assert.Equal(t, before, s.reportsOf("the lease counts from now"))
	})
}
