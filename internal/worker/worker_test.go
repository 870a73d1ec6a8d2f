package worker

import (
	"context"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/store"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
)

const tick = 50 * time.Millisecond

func open(t *testing.T, client *redis.Client) *queue.Queue {
	s := store.New(client, backend.Config{Prefix: "timer", LeaseTTL: 15 * time.Second, Logger: slog.New(slog.DiscardHandler)})
	t.Cleanup(s.Backend().Stop)
	return queue.Open(s, queue.Ref{Space: queue.HTTP, Name: "jobs"})
}

func each(t *testing.T, test func(t *testing.T, r *redistest.Redis, q *queue.Queue)) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) { test(t, r, open(t, r.Client())) })
}

func TestNextWakesForADueTimeAndForALapsedLease(t *testing.T) {
	each(t, func(t *testing.T, r *redistest.Redis, q *queue.Queue) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second) // less than the backstop
		defer cancel()
		p := NewPoller(q, queue.Rules{})
		got := make(chan []queue.Claim)
		for range 2 {
			go func() {
				claims, err := p.Next(ctx, time.Hour, 5, 2*tick)
				assert.NoError(t, err)
				got <- claims
			}()
		}
		testrig.Until(t, "both to wait", func() bool {
			p.mu.Lock()
			defer p.mu.Unlock()
			return p.waiters == 2
		})
		began := time.Now()
		require.NoError(t, open(t, r.Client()).Put(ctx, queue.Spec{ID: "a", After: tick}))
		for _, due := range []time.Duration{tick, 3 * tick} {
			claims := <-got
			require.Len(t, claims, 1)
			assert.Equal(t, "a", claims[0].ID)
			assert.GreaterOrEqual(t, time.Since(began), due-time.Microsecond)
			assert.True(t, r.Real || time.Since(began) == due)
		}
		assert.False(t, p.hasWaiters())
	})
}

func TestTakeFindsATaskBehindManyLanesThatAreHeldBack(t *testing.T) {
	each(t, func(t *testing.T, _ *redistest.Redis, q *queue.Queue) {
		const lanes = 2 * queue.MaxClaims
		ctx, p := t.Context(), NewPoller(q, queue.Rules{})
		require.NoError(t, q.SetLimits(ctx, nil, &queue.Limit{Running: 1}))
		putInEach := func(prefix string) {
			specs := make([]queue.Spec, lanes)
			for i := range specs {
				specs[i] = queue.Spec{ID: prefix + strconv.Itoa(i), Lane: strconv.Itoa(i)}
			}
			require.NoError(t, q.Put(ctx, specs...))
		}
		take := func(limit int) []queue.Claim {
			claims, err := p.Take(ctx, limit, time.Hour)
			require.NoError(t, err)
			return claims
		}
		putInEach("running")
		require.Len(t, append(take(lanes), take(lanes)...), lanes)
		putInEach("held")
		require.NoError(t, q.Put(ctx, queue.Spec{ID: "free", Lane: "free"}))

		claims := take(1)
		require.Len(t, claims, 1)
		assert.Equal(t, "free", claims[0].ID)
		assert.Empty(t, take(1))
	})
}

func TestAWaitShorterThanTheRoundTripStillGetsADueTask(t *testing.T) {
	each(t, func(t *testing.T, r *redistest.Redis, q *queue.Queue) {
		client, faults := r.Faulty()
		p := NewPoller(open(t, client), queue.Rules{})
		_, err := p.Take(t.Context(), 1, time.Hour) // which connects, and loads the script
		require.NoError(t, err)
		require.NoError(t, q.Put(t.Context(), queue.Spec{ID: "a"}))
		faults.Delay(tick / 5)
		for _, want := range []int{1, 0} {
			claims, err := p.Next(t.Context(), time.Millisecond, 1, time.Hour)
			require.NoError(t, err)
			assert.Len(t, claims, want)
		}
	})
}

type counter struct {
	mu sync.Mutex
	n  int
}

func (c *counter) DialHook(next redis.DialHook) redis.DialHook { return next }
func (c *counter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (c *counter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		c.mu.Lock()
		c.n++
		c.mu.Unlock()
		return next(ctx, cmd)
	}
}

func (c *counter) take() (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n, c.n = c.n, 0
	return n
}

func TestIdleWaitersCostOneLookPerBackstop(t *testing.T) {
	redistest.Simulated(t, func(t *testing.T, r *redistest.Redis) {
		var calls counter
		client := r.Client()
		client.AddHook(&calls)
		q := open(t, client)
		p := NewPoller(q, queue.Rules{})
		poll := func(ctx context.Context) { _, _ = p.Next(ctx, time.Hour, 1, time.Second) }
		work := func(n int) func(context.Context) {
			s := Defaults()
			s.Concurrency = n
			return func(ctx context.Context) { assert.NoError(t, Work(ctx, q, s, nil)) }
		}
		for _, waiters := range []struct {
			n    int
			wait func(context.Context)
		}{{1, poll}, {200, poll}, {1, work(1)}, {1, work(100)}} {
			ctx, cancel := context.WithCancel(t.Context())
			var wg sync.WaitGroup
			for range waiters.n {
				wg.Go(func() { waiters.wait(ctx) })
			}
			time.Sleep(time.Second)
			calls.take()
			time.Sleep(10 * queue.MaxSleep)
			assert.Equal(t, 10, calls.take())
			cancel()
			wg.Wait()
		}
	})
}

func TestDefaultBackoffStaysBetweenASecondAndAnHour(t *testing.T) {
	for _, attempt := range []int{-1, 0, 1, 2, 12, 13, 34, 35, 64, 1000} {
		waits := map[time.Duration]bool{}
		for range 100 {
			wait := Backoff(attempt)
			waits[wait] = true
			assert.GreaterOrEqual(t, wait, time.Second)
			assert.LessOrEqual(t, wait, time.Hour)
		}
		assert.Greater(t, len(waits), 50, "jitter")
	}
	assert.Less(t, Backoff(1), 2*time.Second)
	assert.Greater(t, Backoff(25), 45*time.Minute)
}
