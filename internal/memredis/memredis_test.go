package memredis_test

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/memredis"
)

func inBubble(t *testing.T, fn func(*testing.T, *redis.Client)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := memredis.New()
		defer s.Close()
		c := redis.NewClient(s.Options())
		defer c.Close()
		fn(t, c)
	})
}

func TestTimeFollowsTheBubble(t *testing.T) {
	inBubble(t, func(t *testing.T, c *redis.Client) {
		time.Sleep(time.Hour)
		assert.WithinDuration(t, time.Now(), c.Time(t.Context()).Val(), 0)
	})
}

func TestLongPipelineRunsOnceBesideAnIdleSubscriber(t *testing.T) {
	inBubble(t, func(t *testing.T, c *redis.Client) {
		ctx, start := t.Context(), time.Now()
		defer c.Subscribe(ctx, "news").Close()
		synctest.Wait()
		_, err := c.Pipelined(ctx, func(p redis.Pipeliner) error {
			for range 2000 {
				p.Incr(ctx, "n")
				p.Publish(ctx, "news", strings.Repeat("x", 100))
			}
			return nil
		})
		require.NoError(t, err)
		assert.Equal(t, "2000", c.Get(ctx, "n").Val())
		assert.Zero(t, time.Since(start))
	})
}

func TestManyCallersInOneBubbleAfterAnother(t *testing.T) {
	for range 3 {
		inBubble(t, func(t *testing.T, c *redis.Client) {
			var callers sync.WaitGroup
			for range 200 {
				callers.Go(func() {
					p := c.Pipeline()
					p.Incr(t.Context(), "n")
					_, err := p.Exec(t.Context())
					assert.NoError(t, err)
					assert.NoError(t, c.Incr(t.Context(), "n").Err())
				})
			}
			callers.Wait()
			assert.Equal(t, "400", c.Get(t.Context(), "n").Val())
		})
	}
}

func TestKeysExpireButNeverEarly(t *testing.T) {
	inBubble(t, func(t *testing.T, c *redis.Client) {
		ctx, rng := t.Context(), rand.New(rand.NewPCG(1, 2))
		ends := map[string]time.Time{}
		for i := range 300 {
			key, ttl := strconv.Itoa(i), time.Duration(1+rng.IntN(300))*time.Millisecond
			if i%2 == 0 {
				require.NoError(t, c.Set(ctx, key, 1, ttl).Err())
			} else {
				const script = `redis.call('HSET', KEYS[1], 'a', 1) return redis.call('pexpire', KEYS[1], ARGV[1])`
				require.NoError(t, c.Eval(ctx, script, []string{key}, ttl.Milliseconds()).Err())
			}
			ends[key] = time.Now().Add(ttl)
			time.Sleep(time.Duration(rng.IntN(4000)) * time.Microsecond)
			live := c.Keys(ctx, "*").Val()
			for key, end := range ends {
				if time.Now().Before(end) {
					require.Contains(t, live, key)
				}
			}
		}
		time.Sleep(time.Second)
		assert.Empty(t, c.Keys(ctx, "*").Val())
	})
}

func TestListenServesTheSameDataUntilClose(t *testing.T) {
	s := memredis.New()
	addr, err := s.Listen()
	require.NoError(t, err)
	near, far := redis.NewClient(s.Options()), redis.NewClient(&redis.Options{Addr: addr, DialerRetries: 1})
	defer near.Close()
	defer far.Close()

	require.NoError(t, near.Set(t.Context(), "k", "v", 0).Err())
	assert.Equal(t, "v", far.Get(t.Context(), "k").Val())
	s.Close()
	s.Close()
	assert.Error(t, near.Ping(t.Context()).Err())
	assert.Error(t, far.Ping(t.Context()).Err())
}
