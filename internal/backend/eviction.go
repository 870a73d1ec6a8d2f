package backend

import (
	"context"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

const maxEvictionTries = 5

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
		err = check(context.Background(), b.ClientFor(Route{}))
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
