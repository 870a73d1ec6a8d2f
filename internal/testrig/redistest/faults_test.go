package redistest_test

import (
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
)

var count = redis.NewScript(`return redis.call('INCR', KEYS[1])`)

var counter = []string{"n"}

func TestMain(m *testing.M) { testrig.Main(m) }

func noResends(opt *redis.Options) { opt.MaxRetries = -1 }

func TestDroppedRepliesComeFromScriptsThatRan(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		c, faults := r.Faulty()
		faults.DropReplies(2)
		require.NoError(t, c.Ping(t.Context()).Err())
		assert.Equal(t, int64(3), count.Run(t.Context(), c, counter).Val(), "the client resends")
		assert.Equal(t, 2, faults.Dropped())

		faults.DropEvery(rand.New(rand.NewPCG(1, 1)), 0.2)
		for range 30 {
			require.NoError(t, count.Run(t.Context(), c, counter).Err())
		}
		n, err := c.Get(t.Context(), "n").Int()
		require.NoError(t, err)
		assert.Greater(t, n, 33)
		assert.Equal(t, 31+faults.Dropped(), n)
	})
}

func TestOutagesEndWithHeal(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		begin func(*redistest.Faults)
		want  int64
	}{
		"Cut":            {(*redistest.Faults).Cut, 2},
		"Silence":        {(*redistest.Faults).Silence, 2},
		"SilenceReplies": {(*redistest.Faults).SilenceReplies, 3},
		"Strand":         {(*redistest.Faults).Strand, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
				client, faults := r.Faulty(noResends)
				require.NoError(t, client.Incr(t.Context(), "n").Err())
				c.begin(faults)
				require.Error(t, client.Incr(t.Context(), "n").Err())
				faults.Heal()
				assert.Equal(t, c.want, client.Incr(t.Context(), "n").Val())
			})
		})
	}
}

func TestDelayHoldsBackPublishedMessages(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		c, faults := r.Faulty()
		sub := c.Subscribe(t.Context(), "news")
		defer sub.Close()
		_, err := sub.Receive(t.Context())
		require.NoError(t, err)

		faults.Delay(50 * time.Millisecond)
		sent := time.Now()
		require.NoError(t, r.Client().Publish(t.Context(), "news", "hello").Err())
		got, err := sub.ReceiveMessage(t.Context())
		require.NoError(t, err)
		assert.Equal(t, "hello", got.Payload)
		assert.GreaterOrEqual(t, time.Since(sent), 50*time.Millisecond)
	})
}

func TestProxyDropsReplies(t *testing.T) {
	t.Parallel()
	proxy, err := redistest.NewProxy(redistest.Start(t).Addr())
	require.NoError(t, err)
	defer proxy.Close()
	c := redis.NewClient(&redis.Options{Addr: proxy.Addr()})
	defer c.Close()
	proxy.DropReplies(1)
	assert.Equal(t, int64(2), count.Run(t.Context(), c, counter).Val())
}

func TestServerFreezesAndRestarts(t *testing.T) {
	t.Parallel()
	s := redistest.Start(t, "--appendonly", "yes")
	c := s.Client()
	require.NoError(t, c.Set(t.Context(), "k", "v", 0).Err())
	require.NoError(t, s.Restart())
	assert.Equal(t, "v", c.Get(t.Context(), "k").Val())

	s.Freeze()
	require.ErrorIs(t, c.WithTimeout(50*time.Millisecond).Ping(t.Context()).Err(), os.ErrDeadlineExceeded)
	s.Thaw()
	require.NoError(t, c.Ping(t.Context()).Err())
}
