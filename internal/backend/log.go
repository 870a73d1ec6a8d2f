package backend

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const outageLogEvery = time.Minute

// Log returns the store's logger.
func (b *Backend) Log() *slog.Logger { return cmp.Or(b.Logger, slog.Default()) }

// LogOutage logs a failure to use Redis, at most once a minute for the whole
// store, with the number of failures that went unlogged.
func (b *Backend) LogOutage(err error) {
	if skipped, ok := b.outages.pass(); ok {
		b.Log().Error("timer: cannot use Redis", "error", err, "unlogged", skipped)
	}
}

type throttle struct {
	mu      sync.Mutex
	last    time.Time
	skipped int
}

func (t *throttle) pass() (skipped int, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.last.IsZero() && time.Since(t.last) < outageLogEvery {
		t.skipped++
		return 0, false
	}
	skipped, t.skipped, t.last = t.skipped, 0, time.Now()
	return skipped, true
}

// Reached notes that Redis has answered. The first time, it looks in the
// background for an eviction policy that can drop our keys, and logs it.
func (b *Backend) Reached() {
	b.eviction.Do(func() { b.Go(b.checkEviction) })
}

func (b *Backend) checkEviction() {
	var once sync.Once
	// A server that refuses INFO has nothing to report.
	check := func(ctx context.Context, server redis.UniversalClient) {
		info := redis.NewInfoCmd(ctx, "info", "memory")
		_ = server.Process(ctx, info)
		if policy := info.Item("Memory", "maxmemory_policy"); policy != "" && policy != "noeviction" {
			once.Do(func() {
				b.Log().Warn("timer: Redis may evict leases, limits and tasks; set maxmemory-policy to noeviction", "policy", policy)
			})
		}
	}
	if b.Cluster == nil {
		check(context.Background(), b.Client)
		return
	}
	_ = b.Cluster.ForEachMaster(context.Background(), func(ctx context.Context, master *redis.Client) error {
		check(ctx, master)
		return nil
	})
}
