package backend

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// Cluster is the part of redis.ClusterClient that the mechanisms use.
type Cluster interface {
	MasterForKey(ctx context.Context, key string) (*redis.Client, error)
	ForEachMaster(ctx context.Context, fn func(context.Context, *redis.Client) error) error
	ReloadState(ctx context.Context)
}

// endpoint is the part of redis.Client that the mechanisms use.
type endpoint interface {
	Options() *redis.Options
	WithTimeout(timeout time.Duration) *redis.Client
}

// A Route stands for one master. Calls with equal routes can share a round trip,
// and calls with different ones must not wait for each other. The zero Route is
// the only server.
type Route struct {
	master *redis.Client // on Cluster

	// Where the master is not known, each shard is a route of its own.
	byShard bool
	shard   Shard
}

// Slotted reports whether the keys of one script call must share a shard.
func (b *Backend) Slotted() bool { return b.slotted.Load() }

// NoteSlots records that Redis has refused keys of different shards in one call.
func (b *Backend) NoteSlots() { b.slotted.Store(true) }

// Group returns the same shard for all shards whose keys can meet in a script call.
func (b *Backend) Group(shard Shard) Shard {
	if b.Slotted() {
		return shard
	}
	return AllShards
}

// Route returns where the calls for a group last went. It never waits.
func (b *Backend) Route(group Shard) Route {
	if group == AllShards || b.endpoint != nil {
		return Route{}
	}
	if master := b.masters[group].Load(); master != nil {
		return Route{master: master}
	}
	return Route{byShard: true, shard: group}
}

// Locate is Route, but asks a Cluster client, which may have to ask Redis.
func (b *Backend) Locate(ctx context.Context, group Shard) (Route, error) {
	if b.Cluster == nil {
		return b.Route(group), nil
	}
	master, err := b.Cluster.MasterForKey(ctx, b.stems[group])
	if err != nil {
		return Route{}, err
	}
	b.masters[group].Store(master)
	return Route{master: master}, nil
}

// Reroute tells a Cluster client that its map of the masters may be out of date.
func (b *Backend) Reroute() {
	if b.Cluster != nil {
		b.Cluster.ReloadState(context.Background())
	}
}
