package timer_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/timertest"
)

func spend(t *testing.T, q timer.Quota, cost int) timer.Decision {
	t.Helper()
	d, err := q.Allow(t.Context(), cost)
	require.NoError(t, err)
	return d
}

func TestAQuotaTellsWhatIsLeftAndHowLongToWait(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const s = time.Second
		q := timertest.NewStore(t).Quota("n", 5, time.Minute)
		assert.Equal(t, timer.Decision{OK: true, Remaining: 5}, spend(t, q, 0))
		assert.Equal(t, timer.Decision{OK: true, Remaining: 3, ResetAfter: 60 * s}, spend(t, q, 2))
		time.Sleep(20 * s)
		assert.Equal(t, timer.Decision{Remaining: 3, RetryAfter: 40 * s, ResetAfter: 40 * s}, spend(t, q, 4))
		assert.Equal(t, timer.Decision{OK: true, ResetAfter: 60 * s}, spend(t, q, 3))
		assert.Equal(t, timer.Decision{RetryAfter: 60 * s, ResetAfter: 60 * s}, spend(t, q, 4), "the remembered refusal is out of date")
		assert.Equal(t, timer.Decision{RetryAfter: 40 * s, ResetAfter: 60 * s}, spend(t, q, 1))
		assert.Equal(t, timer.Decision{OK: true, ResetAfter: 60 * s}, spend(t, q, 0))

		time.Sleep(40*s - time.Microsecond)
		assert.False(t, spend(t, q, 1).OK)
		assert.Zero(t, spend(t, q, 4).Remaining)
		time.Sleep(time.Microsecond)
		assert.Equal(t, 2, spend(t, q, 4).Remaining)
		assert.True(t, spend(t, q, 1).OK)
	})
}

func TestAQuotaIsItsNameAndItsSpan(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		s := storeOn(t, r.Client())
		assert.True(t, spend(t, s.Quota("n", 5, time.Hour), 5).OK)
		assert.False(t, spend(t, s.Quota("n", 5, time.Hour), 1).OK)
		assert.True(t, spend(t, s.Quota("n", 5, 2*time.Hour), 5).OK)
		assert.True(t, spend(t, s.Quota("m", 5, time.Hour), 5).OK)
		assert.True(t, allowed(t, s.RateLimit("n").Burst(5), time.Hour))

		assert.Equal(t, 1, spend(t, s.Quota("n", 7, time.Hour), 1).Remaining, "a larger n")
		smaller := spend(t, s.Quota("n", 2, time.Hour), 1)
		assert.False(t, smaller.OK)
		assert.Zero(t, smaller.Remaining)
		assert.Empty(t, listJobs(t, s))
	})
}

func TestACostAboveTheQuotaIsRefusedAndSpendsNothing(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		q := storeOn(t, r.Client()).Quota("n", 5, time.Hour)
		for _, cost := range []int{6, 6, math.MaxInt} {
			assert.Equal(t, timer.Decision{Remaining: 5, RetryAfter: 100 * 365 * 24 * time.Hour}, spend(t, q, cost))
			assert.ErrorIs(t, q.Wait(t.Context(), cost), timer.ErrInvalid)
		}
		assert.True(t, spend(t, q, 5).OK)
	})
}

func TestAQuotaRefusesBadArgumentsAndKeepsItsLargestExactly(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		const century, most = 100 * 365 * 24 * time.Hour, min(1e15, math.MaxInt)
		client := r.Client()
		s := storeOn(t, client)
		for want, q := range map[string]timer.Quota{
			"n is 0": s.Quota("n", 0, time.Hour), "per is 0s": s.Quota("n", 1, 0), "at most 100 years": s.Quota("n", 1, century+1),
			"name is empty": s.Quota("", 1, time.Hour), "needs a Store": {},
		} {
			_, err := q.Allow(t.Context(), 1)
			assert.ErrorIs(t, err, timer.ErrInvalid)
			assert.ErrorContains(t, err, want)
			assert.ErrorIs(t, q.Wait(t.Context(), 1), timer.ErrInvalid)
		}
		_, err := s.Quota("n", 1, time.Hour).Allow(t.Context(), -1)
		assert.ErrorIs(t, err, timer.ErrInvalid)
		assert.Zero(t, client.DBSize(t.Context()).Val())

		q := s.Quota("n", most, century)
		assert.Equal(t, timer.Decision{OK: true, Remaining: 1, ResetAfter: century}, spend(t, q, most-1))
		assert.False(t, spend(t, q, 2).OK)
		assert.True(t, spend(t, q, 1).OK)
		assert.True(t, spend(t, s.Quota("n", 1, 1), 1).OK)
	})
}

func TestCallersAtOnceSpendExactlyTheQuotaThoughRepliesAreLost(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		client, faults := r.Faulty()
		stores := []*timer.Store{storeOn(t, client), storeOn(t, r.Client())}
		spend(t, stores[0].Quota("warm", 1, time.Hour), 1)
		faults.DropReplies(1)
		spend(t, stores[0].Quota("n", 61, time.Hour), 1)
		assert.Equal(t, 1, faults.Dropped())

		var callers sync.WaitGroup
		var passed atomic.Int32
		for i := range 100 {
			callers.Go(func() {
				d, err := stores[i%2].Quota("n", 61, time.Hour).Allow(t.Context(), 2)
				assert.NoError(t, err)
				if d.OK {
					passed.Add(1)
				}
			})
		}
		callers.Wait()
		assert.EqualValues(t, 30, passed.Load())
	})
}

func TestNoSpanExceedsAQuotaAndNothingIsBackASixteenthLate(t *testing.T) {
	t.Parallel()
	for seed, per := range []time.Duration{50 * time.Millisecond, 3 * time.Second, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			server, rng := timertest.NewServer(), rand.New(rand.NewPCG(16, uint64(seed)))
			defer server.Close()
			stores := []*timer.Store{server.Store(), server.Store(), server.Store(), server.Store(), server.Store()}
			var spent []time.Time // one for each unit
			within := func(span time.Duration) (units int) {
				for _, at := range spent {
					if time.Since(at) < span {
						units++
					}
				}
				return units
			}
			n, refused := 20, 0
			for range 400 {
				if rng.IntN(20) == 0 {
					n = 1 + rng.IntN(40)
				}
				cost := 1 + rng.IntN(5)
				d := spend(t, stores[rng.IntN(len(stores))].Quota("n", n, per), cost)
				if d.OK {
					for range cost {
						spent = append(spent, time.Now())
					}
					require.LessOrEqual(t, within(per)+d.Remaining, n)
				} else {
					refused++
					require.Greater(t, within(per+per/16)+cost, n)
				}
				require.GreaterOrEqual(t, d.Remaining, n-within(per+per/16))

				if !d.OK && cost <= n && rng.IntN(10) == 0 {
					time.Sleep(max(d.RetryAfter, d.ResetAfter))
					require.Equal(t, n, spend(t, stores[0].Quota("n", n, per), 0).Remaining)
				}
				time.Sleep(time.Duration(rng.Int64N(int64(per/8)) * rng.Int64N(2)).Truncate(time.Microsecond))
			}
			assert.Greater(t, refused, 40)
			assert.Greater(t, len(spent), 200)
		})
	}
}

func TestAQuotaRemembersARefusalForASecond(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		server := timertest.NewServer()
		defer server.Close()
		s := server.Store()
		q := s.Quota("n", 3, time.Minute)
		spend(t, q, 2)
		spend(t, q, 2)
		spend(t, q, 3)
		server.Disconnect(s)
		time.Sleep(900 * time.Millisecond)
		const left = 59100 * time.Millisecond
		for _, cost := range []int{2, 3} {
			assert.Equal(t, timer.Decision{Remaining: 1, RetryAfter: left, ResetAfter: left}, spend(t, q, cost))
		}
		time.Sleep(100 * time.Millisecond)
		_, err := q.Allow(t.Context(), 2)
		assert.ErrorContains(t, err, `quota "n"`)
	})
}

func TestWaitPassesAsSoonAsItCanOrFailsAtOnce(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		q, began := timertest.NewStore(t).Quota("n", 4, time.Minute), time.Now()
		var waiters sync.WaitGroup
		for range 6 {
			waiters.Go(func() { assert.NoError(t, q.Wait(t.Context(), 2)) })
		}
		waiters.Wait()
		assert.Equal(t, 2*time.Minute, time.Since(began))

		short, cancel := context.WithTimeout(t.Context(), 59*time.Second)
		defer cancel()
		assert.ErrorIs(t, q.Wait(short, 1), context.DeadlineExceeded)
		assert.Equal(t, 2*time.Minute, time.Since(began))

		cancelled, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		assert.ErrorIs(t, q.Wait(cancelled, 1), context.Canceled)
		assert.Equal(t, 2*time.Minute+time.Second, time.Since(began))
	})
}

func TestAQuotasRecordIsSmallAndExpires(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		const per = 160 * time.Millisecond
		client, ctx := r.Client(), t.Context()
		s := storeOn(t, client)
		for i := range 150 {
			spend(t, s.Quota("n", math.MaxInt32, per), 1000)
			spend(t, s.Quota(strconv.Itoa(i), 1, per), 1)
			for _, key := range client.Keys(ctx, "*:quota-*:n").Val() {
				assert.Less(t, client.StrLen(ctx, key).Val(), int64(600))
			}
			time.Sleep(2 * time.Millisecond)
		}
		testrig.Until(t, "the records to expire", func() bool { return len(client.Keys(ctx, "*:quota-*").Val()) == 0 })
	})
}

func TestAQuotaLeavesAloneWhatItCannotRead(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		client, ctx := r.Client(), t.Context()
		q := storeOn(t, client).Quota("n", 5, time.Hour)
		spend(t, q, 1)
		key := keyOf(t, client, "quota-3600000000:n")
		client.Append(ctx, key, " later=1")
		assert.Equal(t, 3, spend(t, q, 1).Remaining)
		assert.Contains(t, client.Get(ctx, key).Val(), " later=1")

		requireDamaged := func() {
			for cost := range 2 {
				_, err := q.Allow(ctx, cost)
				require.ErrorIs(t, err, timer.ErrDamaged)
				require.ErrorContains(t, err, key)
			}
		}
		for _, value := range []string{"", "1 ", "1 x", "2 1:1:1"} {
			client.Set(ctx, key, value, 0)
			requireDamaged()
			assert.Equal(t, value, client.Get(ctx, key).Val())
		}
		client.Del(ctx, key)
		client.LPush(ctx, key, "x")
		requireDamaged()
	})
}

func TestAQuotaThatMetAFastClockCountsFromNow(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		var log storeLog
		client, ctx := r.Client(), t.Context()
		q := storeOn(t, client, log.option()).Quota("n", 5, time.Hour)
		spend(t, q, 1)
		key := keyOf(t, client, "quota-3600000000:n")
		client.Set(ctx, key, fmt.Sprintf("1 5:%d:5", time.Now().Add(24*time.Hour).UnixMicro()), 0)
		assert.Equal(t, time.Hour, spend(t, q, 1).RetryAfter)
		time.Sleep(time.Millisecond)
		assert.Less(t, spend(t, q, 0).ResetAfter, time.Hour)
		assert.Equal(t, 1, log.Count("counts from now"))
	})
}

func TestAFullRedisRefusesOnlyNewQuotas(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t).Client()
	s := storeOn(t, client)
	spend(t, s.Quota("old", 5, time.Hour), 1)
	require.NoError(t, client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	assert.Equal(t, 3, spend(t, s.Quota("old", 5, time.Hour), 1).Remaining)
	_, err := s.Quota("new", 5, time.Hour).Allow(t.Context(), 1)
	assert.ErrorIs(t, err, timer.ErrFull)
}

func TestTheMiddlewareRoundsItsHeadersUp(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		user := "u"
		api := throttle(timertest.NewStore(t), 1, time.Minute, func(*http.Request) string { return user }, http.NotFoundHandler())
		get := func() *httptest.ResponseRecorder {
			w := httptest.NewRecorder()
			api.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
			return w
		}
		get()
		time.Sleep(58900 * time.Millisecond)
		refused := get()
		assert.Equal(t, http.StatusTooManyRequests, refused.Code)
		assert.Equal(t, "2", refused.Header().Get("Retry-After"))
		assert.Equal(t, `"api";r=0;t=2`, refused.Header().Get("RateLimit"))
		time.Sleep(2 * time.Second)
		assert.Equal(t, http.StatusNotFound, get().Code)
		user = strings.Repeat("u", 513)
		assert.Equal(t, http.StatusBadRequest, get().Code)
	})
}

func TestQuotasAndLeadersWorkWhereKeysAreInSlots(t *testing.T) {
	t.Parallel()
	client := redis.NewClusterClient(redistest.StartCluster(t, 0).Options())
	t.Cleanup(func() { _ = client.Close() })
	s := storeOn(t, client)
	var callers sync.WaitGroup
	for i := range 50 {
		callers.Go(func() {
			assert.NoError(t, s.Lead(t.Context(), strconv.Itoa(i%25), func(ctx context.Context) error {
				d, err := s.Quota(strconv.Itoa(i), 5, time.Hour).Allow(ctx, 2)
				assert.NoError(t, err)
				assert.Equal(t, 3, d.Remaining)
				return timer.ErrStop
			}))
		})
	}
	callers.Wait()
	assert.Len(t, listJobs(t, s), 25)
}
