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

// CallShard returns the shard of a script call that has keys of the given one: the same,
// or AllShards. Keys can meet in a call if theirs are equal.
func (b *Backend) CallShard(shard Shard) Shard {
	if b.Slotted() {
		return shard
	}
	return AllShards
}

// Route returns where the calls for a [Backend.CallShard] last went. It never waits.
func (b *Backend) Route(shard Shard) Route {
	if shard == AllShards || b.endpoint != nil {
		return Route{}
	}
	if master := b.masters[shard].Load(); master != nil {
		return Route{master: master}
	}
	return Route{byShard: true, shard: shard}
}

// Locate is Route, but asks a Cluster client, which may have to ask Redis.
func (b *Backend) Locate(ctx context.Context, shard Shard) (Route, error) {
	if b.Cluster == nil {
		return b.Route(shard), nil
	}
	master, err := b.Cluster.MasterForKey(ctx, b.stems[shard])
	if err != nil {
		return Route{}, err
	}
	b.masters[shard].Store(master)
	return Route{master: master}, nil
}

// Reroute tells a Cluster client that its map of the masters may be out of date.
func (b *Backend) Reroute() {
	if b.Cluster != nil {
		b.Cluster.ReloadState(context.Background())
	}
}
