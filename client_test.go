package timer_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/memredis"
	"github.com/timer/timer/internal/store"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
)

// These tests are about the caller's client: its settings, and its connections.

// onEmbedded runs a test in a bubble, with a server and a network in front of it.
func onEmbedded(t *testing.T, test func(t *testing.T, server *memredis.Server, client *redis.Client, faults *redistest.Faults)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		server := memredis.New()
		t.Cleanup(server.Close)
		faults, options := redistest.NewFaults(server.Dial), server.Options()
		t.Cleanup(faults.Close)
		options.Dialer = faults.Dial
		client := redis.NewClient(options)
		t.Cleanup(func() { _ = client.Close() })
		test(t, server, client, faults)
	})
}

func countJobs(t *testing.T, s *timer.Store) (n int) {
	t.Helper()
	for _, err := range s.Jobs(t.Context()) {
		require.NoError(t, err)
		n++
	}
	return n
}

func TestAnyClientSettingsWorkThroughLostReplies(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]func(*redis.Options){
		"RESP2":            func(o *redis.Options) { o.Protocol = 2 },
		"one connection":   func(o *redis.Options) { o.PoolSize = 1 },
		"no retries":       func(o *redis.Options) { o.MaxRetries = -1 },
		"another database": func(o *redis.Options) { o.DB = 3 },
		"context timeouts": func(o *redis.Options) { o.ContextTimeoutEnabled = true },
		"the least ACL":    func(o *redis.Options) { o.Username, o.Password = "least", "secret" },
		"no pub/sub":       func(o *redis.Options) { o.Username, o.Password = "mute", "secret" },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			admin := redistest.Start(t).Client()
			const rights = " on >secret ~timer:* resetchannels +@read +@write +@scripting +@connection +time"
			for user, rules := range map[string]string{"least": rights + " &timer:* +@pubsub", "mute": rights} {
				require.NoError(t, admin.ACLSetUser(t.Context(), user, strings.Fields(rules)...).Err())
			}
			faults := redistest.NewFaults(nil)
			t.Cleanup(faults.Close)
			faults.DropEvery(rand.New(rand.NewPCG(1, 2)), 0.15)
			options := &redis.Options{Addr: admin.Options().Addr, Dialer: faults.Dial}
			edit(options)
			client := redis.NewClient(options)
			t.Cleanup(func() { _ = client.Close() })

			// One name serves every kind, and is a thing of its own in each.
			s, tr := storeOn(t, client, new(storeLog).option()), newTrace(t)
			tr.every(20*milli, succeed, timer.NodeWide(s, "job"), timer.CatchUpAll())
			for _, want := range []bool{true, false} {
				for kind, call := range helperCalls {
					ran, err := call(t.Context(), s, "job", succeed)
					require.NoError(t, err, kind)
					assert.Equal(t, want, ran, kind)
				}
			}
			assertEachSlotOnce(t, tr.awaitRuns(10), 20*milli)
			assert.Positive(t, faults.Dropped())
		})
	}
}

func TestAClaimWhoseCallerTimedOutIsFreed(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		client, faults := r.Faulty(func(o *redis.Options) { o.ContextTimeoutEnabled = true })
		a, b := storeOn(t, client, timer.LeaseTTL(time.Hour)), storeOn(t, r.Client())
		admin := r.Client()
		// A call that has to connect first, or that stalls, times out before it has claimed anything.
		testrig.Until(t, "a claim to arrive", func() bool {
			_, err := a.RateLimit("connect").OnceEvery(t.Context(), time.Hour, succeed)
			require.NoError(t, err)

			faults.SilenceReplies()
			defer faults.Heal()
			ctx, cancel := context.WithTimeout(t.Context(), 200*milli)
			defer cancel()
			ran, err := a.RateLimit("n").OnceEvery(ctx, time.Hour, succeed)
			assert.False(t, ran)
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			return len(admin.Keys(t.Context(), "*:ratelimit:n").Val()) == 1
		})
		testrig.Until(t, "the turn", func() bool {
			ran, err := b.RateLimit("n").OnceEvery(t.Context(), time.Hour, succeed)
			require.NoError(t, err)
			return ran
		})
	})
}

// A call that has a connection to itself is one that a renewal may have to wait for.
func TestManyNewNamesLeaveThePoolToRenewals(t *testing.T) {
	onEmbedded(t, func(t *testing.T, _ *memredis.Server, client *redis.Client, faults *redistest.Faults) {
		s := storeOn(t, client)
		faults.Delay(50 * milli)
		var callers sync.WaitGroup
		for i := range 300 {
			callers.Go(func() {
				_, err := s.Scheduled(fmt.Sprint(i)).DailyAt(t.Context(), "9:00", succeed)
				assert.NoError(t, err)
			})
		}
		callers.Wait()
		assert.LessOrEqual(t, client.PoolStats().TotalConns, uint32(5))
		assert.Equal(t, 300, countJobs(t, s))
	})
}

func TestNewDoesNotWaitForASilentRedis(t *testing.T) {
	onEmbedded(t, func(t *testing.T, _ *memredis.Server, client *redis.Client, faults *redistest.Faults) {
		faults.Silence()
		tr := newTrace(t)
		tm := tr.every(time.Hour, succeed, process(t, client), timer.Immediate())
		assert.Zero(t, time.Since(tr.began))
		assert.Zero(t, tm.Next())
		tr.until(time.Minute)
		assert.Empty(t, tr.seen())
		faults.Heal()
		tr.awaitRuns(1)
	})
}

func TestNoCalendarRepeatsWhenRedisClockStepsBackAnHour(t *testing.T) {
	onEmbedded(t, func(t *testing.T, server *memredis.Server, client *redis.Client, _ *redistest.Faults) {
		s, tr := storeOn(t, client), newTrace(t)
		server.StopClock(tr.began)
		tr.at(multiples(time.Hour), succeed, timer.NodeWide(s, "job"))
		var slots, ends []time.Duration
		for _, hours := range inUnits(time.Hour, 0, 1, 2, 1, 2, 3) {
			server.StopClock(tr.began.Add(hours))
			time.Sleep(61 * time.Second)
			_, err := s.Scheduled("job").At(t.Context(), multiples(time.Hour), func(ctx context.Context) error {
				slots = append(slots, timer.RunFrom(ctx).Planned.Sub(tr.began))
				return nil
			})
			require.NoError(t, err)
			_, err = s.SlidingWindow("job").From(tr.began).Advance(t.Context(), time.Hour, func(_ context.Context, _, end time.Time) error {
				ends = append(ends, end.Sub(tr.began))
				return nil
			})
			require.NoError(t, err)
		}
		for _, got := range [][]time.Duration{tr.planned(), slots, ends} {
			assert.Equal(t, inUnits(time.Hour, 1, 2, 3), got)
		}
	})
}

// Redis's clock has microseconds, and a slot may lie between two of them.
func TestASlotBetweenMicrosecondsCostsOneLook(t *testing.T) {
	onEmbedded(t, func(t *testing.T, _ *memredis.Server, client *redis.Client, _ *redistest.Faults) {
		tr, calls := newTrace(t), 0
		client.AddHook(&beforeScripts{fn: func(string) { tr.locked(func() { calls++ }) }})
		tr.every(time.Second+1, succeed, process(t, client))
		tr.until(1500 * milli)
		assert.Equal(t, []time.Duration{time.Second + 1}, tr.planned())
		assert.Less(t, calls, 15)
	})
}

func TestATimerThatSkipsEverySlotCanBeCancelled(t *testing.T) {
	onEmbedded(t, func(t *testing.T, _ *memredis.Server, client *redis.Client, faults *redistest.Faults) {
		faults.Delay(50 * milli)
		tr := newTrace(t)
		tm := tr.every(7*milli+1, succeed, process(t, client), timer.MaxLateness(1))
		tr.until(time.Second)
		tm.Cancel()
		tr.until(2 * time.Second)
		assert.True(t, isDone(tm))
		faults.Cut()
	})
}

func TestAnIdleStoreHoldsNoSubscription(t *testing.T) {
	eachNode(t, func(t *testing.T, tr *trace, r *redistest.Redis) {
		admin := r.Client()
		subscribed := func() bool { return len(admin.PubSubChannels(t.Context(), "*").Val()) > 0 }
		node := process(t, r.Client())
		for range 2 {
			tm := tr.every(time.Hour, succeed, node)
			testrig.Until(t, "the subscription", subscribed)
			tm.Cancel()
			testrig.Until(t, "its end", func() bool { return !subscribed() })
		}
	})
}

func TestNodeWideGoesOnInAFullRedis(t *testing.T) {
	t.Parallel()
	client, tr := redistest.Start(t).Client(), newTrace(t)
	s := storeOn(t, client)
	awaitNext(t, tr.every(50*milli, succeed, timer.NodeWide(s, "job"), timer.CatchUpAll()))
	require.NoError(t, client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	tr.once(0, succeed, timer.NodeWide(s, "new"))
	tr.awaitReport("OOM")
	assertEachSlotOnce(t, tr.awaitRuns(len(tr.seen())+5), 50*milli)
}

// failingInfo fails the first INFO, as a broken connection would.
type failingInfo struct {
	beforeScripts
	once sync.Once
}

func (h *failingInfo) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) (err error) {
		if cmd.Name() == "info" {
			h.once.Do(func() { err = errJob })
		}
		if err != nil {
			return err
		}
		return next(ctx, cmd)
	}
}

func TestAnEvictionPolicyIsReportedThoughTheFirstLookFails(t *testing.T) {
	t.Parallel()
	var log storeLog
	client := redistest.Start(t, "--maxmemory-policy", "allkeys-lru").Client()
	client.AddHook(new(failingInfo))
	s := storeOn(t, client, log.option())
	testrig.Until(t, "the report", func() bool {
		_, _, err := s.RateLimit("n").Allow(t.Context(), time.Microsecond)
		require.NoError(t, err)
		return log.Count("allkeys-lru") > 0
	})
	(*store.Store)(s).Backend().Stop()
	assert.Equal(t, 1, log.Count("allkeys-lru"))
}
