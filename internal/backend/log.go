package backend

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// OutageReportEvery is how often an outage that goes on is reported.
const OutageReportEvery = time.Minute

const maxEvictionTries = 5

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
	if !t.last.IsZero() && time.Since(t.last) < OutageReportEvery {
		t.skipped++
		return 0, false
	}
	skipped, t.skipped, t.last = t.skipped, 0, time.Now()
	return skipped, true
}

// Reached notes that Redis has answered. The first time, it looks in the
// background for an eviction policy that can drop our keys, and logs it.
func (b *Backend) Reached() {
	if !b.eviction.Load() && !b.eviction.Swap(true) {
		b.Go(b.checkEviction)
	}
}

func (b *Backend) checkEviction() {
	var evicting atomic.Pointer[string]
	check := func(ctx context.Context, server redis.UniversalClient) error {
		info := redis.NewInfoCmd(ctx, "info", "memory")
		err := server.Process(ctx, info)
		if policy := info.Item("Memory", "maxmemory_policy"); policy != "" && policy != "noeviction" {
			evicting.Store(&policy)
		}
		return err
	}
	var err error
	if b.Cluster == nil {
		err = check(context.Background(), b.Client)
	} else {
		err = b.Cluster.ForEachMaster(context.Background(), func(ctx context.Context, master *redis.Client) error {
			return check(ctx, master)
		})
	}
	// A server that refuses INFO has nothing to report. One that was not heard is
	// asked again.
	if policy := evicting.Load(); policy != nil {
		b.Log().Warn("timer: Redis may evict leases, limits and tasks; set maxmemory-policy to noeviction", "policy", *policy)
	} else if err != nil && !Answered(err) && b.evictionTries.Add(1) < maxEvictionTries {
		b.eviction.Store(false)
	}
}
