package timer_test

import (
	"context"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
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

func allow(t *testing.T, limit timer.RateLimit, period time.Duration) (bool, time.Duration) {
	t.Helper()
	ok, wait, err := limit.Allow(t.Context(), period)
	require.NoError(t, err)
	return ok, wait
}

func allowed(t *testing.T, limit timer.RateLimit, period time.Duration) bool {
	t.Helper()
	ok, _ := allow(t, limit, period)
	return ok
}

func TestAllowKeepsItsPeriodToTheMicrosecond(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const period = 1500 * time.Millisecond
		limit := timertest.NewStore(t).RateLimit("n")
		assert.True(t, allowed(t, limit, period))
		time.Sleep(1200 * time.Millisecond)
		ok, wait := allow(t, limit, period)
		assert.False(t, ok)
		assert.Equal(t, 300*time.Millisecond, wait)
		time.Sleep(wait - time.Microsecond)
		assert.False(t, allowed(t, limit, period))
		time.Sleep(time.Microsecond)
		assert.True(t, allowed(t, limit, period))
	})
}

func TestAllowSaysHowLongToWait(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		const period = 100 * time.Millisecond
		limit, began, turns := storeOn(t, r.Client()).RateLimit("n"), time.Now(), 0
		for turns < 4 {
			if ok, wait := allow(t, limit, period); !ok {
				time.Sleep(wait)
				require.True(t, allowed(t, limit, period))
			}
			turns++
		}
		assert.GreaterOrEqual(t, time.Since(began), 3*period)
	})
}

func TestFiftyCallersAtOnceGetOneTurn(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		stores := []*timer.Store{storeOn(t, r.Client()), storeOn(t, r.Client())}
		var (
			callers            sync.WaitGroup
			once, tried, burst atomic.Int32
		)
		for i := range 50 {
			callers.Go(func() {
				s := stores[i%2]
				_, err := s.RateLimit("once").OnceEvery(t.Context(), time.Hour, func(context.Context) error {
					once.Add(1)
					return nil
				})
				assert.NoError(t, err)
				if allowed(t, s.RateLimit("try"), time.Hour) {
					tried.Add(1)
				}
				if allowed(t, s.RateLimit("burst").Burst(7), time.Hour) {
					burst.Add(1)
				}
			})
		}
		callers.Wait()
		assert.Equal(t, []int32{1, 1, 7}, []int32{once.Load(), tried.Load(), burst.Load()})
	})
}

func TestOnceEveryCountsFromTheEndOfTheSuccess(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		const period = 200 * time.Millisecond
		limit := storeOn(t, r.Client()).RateLimit("n")
		var ends []time.Time
		testrig.Until(t, "two runs", func() bool {
			_, err := limit.OnceEvery(t.Context(), period, func(context.Context) error {
				if len(ends) > 0 {
					assert.GreaterOrEqual(t, time.Since(ends[0]), period)
				}
				time.Sleep(period + period/2)
				ends = append(ends, time.Now())
				return nil
			})
			require.NoError(t, err)
			return len(ends) == 2
		})
	})
}

func TestAllowAndOnceEveryShareARecord(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		limit := storeOn(t, r.Client()).RateLimit("n")
		_, err := limit.OnceEvery(t.Context(), time.Hour, func(context.Context) error {
			ok, wait := allow(t, limit, time.Hour)
			assert.False(t, ok)
			assert.Positive(t, wait)
			return errJob
		})
		require.ErrorIs(t, err, errJob)
		assert.True(t, allowed(t, limit, time.Hour), "a refusal because of the lease is not remembered")

		ran, err := limit.OnceEvery(t.Context(), time.Hour, succeed)
		require.NoError(t, err)
		assert.False(t, ran)
	})
}

func TestEachCallerGetsItsOwnPeriod(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		limit := storeOn(t, r.Client()).RateLimit("n")
		assert.True(t, allowed(t, limit, math.MaxInt64))
		assert.False(t, allowed(t, limit, math.MaxInt64))
		assert.True(t, allowed(t, limit.Burst(math.MaxInt32), math.MaxInt64))
		time.Sleep(5 * time.Millisecond)
		assert.True(t, allowed(t, limit, time.Millisecond))
		time.Sleep(5 * time.Millisecond)
		assert.False(t, allowed(t, limit, time.Hour), "the short period must not expire the record")
	})
}

func TestBurstMatchesATokenBucket(t *testing.T) {
	t.Parallel()
	for seed := range uint64(10) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			burst, period := 1+random.IntN(5), time.Duration(1+random.IntN(3000))*time.Millisecond
			limit := timertest.NewStore(t).RateLimit("n").Burst(burst)
			credit := time.Duration(burst) * period
			for step := range 100 {
				pause := time.Duration(random.Int64N(period.Milliseconds()+1)*random.Int64N(3)) * time.Millisecond
				time.Sleep(pause)
				credit = min(credit+pause, time.Duration(burst)*period)
				ok, wait := allow(t, limit, period)
				require.Equal(t, credit >= period, ok, "seed %d, step %d", seed, step)
				require.Equal(t, max(period-credit, 0), wait, "seed %d, step %d", seed, step)
				if ok {
					credit -= period
				}
			}
		})
	}
}

func TestLostRepliesSpendEachTurnOnce(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		client, faults := r.Faulty()
		limit := storeOn(t, client).RateLimit("n").Burst(5)
		for turn := range 6 {
			faults.DropReplies(2)
			assert.Equal(t, turn < 5, allowed(t, limit, time.Hour))
		}
	})
}

func TestNotYetIsRememberedForAtMostASecond(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		server := timertest.NewServer()
		defer server.Close()
		s := server.Store()
		limit := s.RateLimit("n")
		assert.True(t, allowed(t, limit, time.Hour))
		assert.False(t, allowed(t, limit, time.Hour))

		server.Disconnect(s)
		time.Sleep(999 * time.Millisecond)
		ok, wait := allow(t, limit, time.Hour)
		assert.False(t, ok)
		assert.Equal(t, time.Hour-999*time.Millisecond, wait)

		time.Sleep(time.Millisecond)
		_, _, err := limit.Allow(t.Context(), time.Hour)
		require.Error(t, err)
	})
}

func TestManyNamesLeaveNothingBehind(t *testing.T) {
	names := 100_000
	if testing.Short() {
		names = 20_000
	}
	client := redistest.Start(t).Client()
	s := storeOn(t, client)
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	var callers sync.WaitGroup
	var slowest [100]time.Duration
	for caller := range 100 {
		callers.Go(func() {
			for i := range names / 100 {
				limit := s.RateLimit(strings.Repeat("n", 200) + strconv.Itoa(i*100+caller))
				began := time.Now()
				allowed(t, limit, 500*time.Millisecond)
				allowed(t, limit, 500*time.Millisecond)
				slowest[caller] = max(slowest[caller], time.Since(began))
			}
		})
	}
	callers.Wait()
	assert.Less(t, heap()-before, int64(5<<20))

	testrig.Until(t, "the records to expire", func() bool { return len(client.Keys(t.Context(), "*:ratelimit:*").Val()) == 0 })
	rest := client.Keys(t.Context(), "*").Val()
	// Each flight in the air has a resend record. Two more take off when those are overdue.
	records := 3
	for overdue := 200 * time.Millisecond; overdue <= slices.Max(slowest[:]); overdue *= 2 {
		records += 2
	}
	assert.LessOrEqual(t, len(rest), records)
	for _, key := range rest {
		assert.NotEqualValues(t, -1, client.PTTL(t.Context(), key).Val(), "%s never expires", key)
	}
}

func TestASmallerBurstWaitsAtMostItsPeriodAndRefundsNothing(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		store := s.store()
		large, small := store.RateLimit("n").Burst(30), store.RateLimit("n").Burst(3)
		turns := func(limit timer.RateLimit, period time.Duration) (n int, wait time.Duration) {
			for ; ; n++ {
				if ok, wait := allow(t, limit, period); !ok {
					return n, wait
				}
			}
		}
		n, _ := turns(large, time.Hour)
		assert.Equal(t, 30, n)
		n, wait := turns(small, 10*time.Hour)
		assert.Zero(t, n)
		assert.InDelta(t, 10*time.Hour, wait, float64(time.Minute))

		s.clock.set(10 * time.Hour)
		store = s.store() // which remembers no refusal
		n, _ = turns(store.RateLimit("n").Burst(3), time.Hour)
		assert.Equal(t, 3, n)
		n, _ = turns(store.RateLimit("n").Burst(30), time.Hour)
		assert.Equal(t, 7, n, "ten were earned")
	})
}

func TestALongerPeriodDoesNotMultiplyTheDebtOfALargeBurst(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		limit := timertest.NewStore(t).RateLimit("n")
		for range 600 {
			require.True(t, allowed(t, limit.Burst(600), 100*time.Millisecond))
		}
		time.Sleep(50 * time.Second)
		for range 5 {
			assert.True(t, allowed(t, limit.Burst(6), 10*time.Second))
		}
		_, wait := allow(t, limit.Burst(6), 10*time.Second)
		assert.Equal(t, 10*time.Second, wait)
	})
}

func TestOnceEveryRefusesABurst(t *testing.T) {
	t.Parallel()
	ran, err := timertest.NewStore(t).RateLimit("n").Burst(5).OnceEvery(t.Context(), time.Hour, succeed)
	assert.False(t, ran)
	require.ErrorIs(t, err, timer.ErrInvalid)
	assert.ErrorContains(t, err, "Burst(5)")
}

func TestALimitsNextTurnIsNowWhileItHasSomeLeft(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		store := s.store()
		for _, next := range inUnits(time.Hour, 0, 0, 1) {
			require.True(t, allowed(t, store.RateLimit("n").Burst(3), time.Hour))
			status := statusOf(t, store.Job(timer.KindRateLimit, "n"))
			assert.WithinDuration(t, time.Now().Add(next), status.Coming[0], time.Minute)
			assert.Equal(t, timer.HealthOK, status.Health())
		}
	})
}
