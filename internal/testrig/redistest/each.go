// Package redistest gives tests, benchmarks and the fault harness their Redis servers: embedded or
// real, alone, behind Sentinel or in a Cluster, and connections to them that fail on request.
package redistest

import (
	"testing"
	"testing/synctest"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/memredis"
)

// Redis is the empty server that Each gives to a test.
type Redis struct {
	// Real is false for miniredis, where the test runs in a synctest bubble.
	Real bool
	// Server is the real server, or nil.
	Server *Server

	t       *testing.T
	options func() *redis.Options
}

// Each runs fn twice: as subtest "miniredis", in a synctest bubble, and as subtest "redis", on a real server.
// If the environment chooses the real server, the first is skipped.
func Each(t *testing.T, fn func(t *testing.T, r *Redis)) {
	t.Helper()
	Simulated(t, fn)
	t.Run("redis", func(t *testing.T) {
		s := Start(t)
		fn(t, &Redis{Real: true, Server: s, t: t, options: s.options})
	})
}

// Simulated is the first half of Each, for a test of timing.
func Simulated(t *testing.T, fn func(t *testing.T, r *Redis)) {
	t.Helper()
	t.Run("miniredis", func(t *testing.T) {
		if serverIsChosen() {
			t.Skip("only the chosen server is tested")
		}
		synctest.Test(t, func(t *testing.T) {
			s := memredis.New()
			t.Cleanup(s.Close)
			fn(t, &Redis{t: t, options: s.Options})
		})
	})
}

// Client returns a new client, which is closed when the test ends.
func (r *Redis) Client(edit ...func(*redis.Options)) *redis.Client {
	opt := r.options()
	for _, e := range edit {
		e(opt)
	}
	c := redis.NewClient(opt)
	r.t.Cleanup(func() { _ = c.Close() })
	return c
}

// Faulty is Client with connections that pass through the returned Faults.
func (r *Redis) Faulty(edit ...func(*redis.Options)) (*redis.Client, *Faults) {
	f := NewFaults(r.options().Dialer)
	r.t.Cleanup(f.Close)
	through := func(opt *redis.Options) { opt.Dialer = f.Dial }
	return r.Client(append([]func(*redis.Options){through}, edit...)...), f
}
