package redistest_test

import (
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/testrig/redistest"
)

func TestScriptsOnLua54GetDragonflysValuesAndErrors(t *testing.T) {
	t.Parallel()
	server := redistest.StartOnLua54(t)
	for _, protocol := range []int{2, 3} {
		c := redis.NewClient(&redis.Options{Addr: server.Addr(), Protocol: protocol})
		defer c.Close()
		require.NoError(t, c.ZAdd(t.Context(), "z", redis.Z{Member: "7", Score: 1798897337000001}, redis.Z{Member: "b", Score: 0.5}).Err())
		run := func(source string) *redis.Cmd {
			return redis.NewScript(source).Run(t.Context(), c, []string{"z"}, "a\r\n\x00")
		}

		for source, want := range map[string]any{
			`return {6 / 2, 6 // 2, ARGV[1], false, true}`:                     []any{3.0, int64(3), "a\r\n\x00", nil, int64(1)},
			`return redis.call('ZSCORE', KEYS[1], 7)`:                          int64(1798897337000001),
			`return redis.call('ZMSCORE', KEYS[1], 'none', 'b')`:               []any{nil, 0.5},
			`return redis.call('ZRANGE', KEYS[1], 0, -1, 'WITHSCORES')`:        []any{"b", 0.5, "7", int64(1798897337000001)},
			`return redis.call('ZRANGE', KEYS[1], 0, -1)`:                      []any{"b", "7"},
			`return redis.call('PTTL', KEYS[1])`:                               int64(-1),
			`return redis.pcall('GET', KEYS[1]).err:match('%u+')`:              "WRONGTYPE",
			`return redis.call('INFO', 'replication'):match('^# Replication')`: "# Replication",
		} {
			got, err := run(source).Result()
			require.NoError(t, err, source)
			assert.Equal(t, want, got, source)
		}
		for source, want := range map[string]string{
			`return string.format('%d', 3 / 2)`:       "no integer representation",
			`return redis.call('MGET', KEYS[1], 'y')`: `undeclared key "y"`,
			`return redis.call('GET', KEYS[1])`:       "WRONGTYPE",
			`return cjson.encode({})`:                 "no global cjson",
			`leak = 1`:                                "no global leak",
		} {
			assert.ErrorContains(t, run(source).Err(), want, source)
		}
	}
}

func TestScriptsOnLua54AreAtomic(t *testing.T) {
	t.Parallel()
	c := redistest.StartOnLua54(t).Client()
	increment := redis.NewScript(`return redis.call('SET', KEYS[1], (redis.call('GET', KEYS[1]) or 0) + 1)`)
	var callers sync.WaitGroup
	for range 50 {
		callers.Go(func() { assert.NoError(t, increment.Run(t.Context(), c, []string{"n"}).Err()) })
		callers.Go(func() { assert.NoError(t, c.Incr(t.Context(), "n").Err()) })
	}
	callers.Wait()
	assert.Equal(t, "100", c.Get(t.Context(), "n").Val())
}
