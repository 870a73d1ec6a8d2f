package backend

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// socketTimeout stands in for the time-outs of a client that has none.
const socketTimeout = 5 * time.Second

// Exec, ExecAll and ExecInOrder block for as long as the client
// lets them, which may be for ever. Call them on a goroutine that nobody waits
// for without a bound. Each command keeps its own result.

// Exec sends one command on a route.
func (b *Backend) Exec(ctx context.Context, route Route, cmd redis.Cmder) {
	_ = b.ClientFor(route).Process(ctx, cmd)
}

// ExecAll sends commands on a route in one round trip. A Cluster client follows
// each one's redirects.
func (b *Backend) ExecAll(ctx context.Context, route Route, cmds []redis.Cmder) {
	_ = pipeline(ctx, b.ClientFor(route), cmds)
}

// ExecInOrder sends commands on one connection to the route's master, and follows
// no redirect. One of them may block for the given time. If it returns an error,
// none was sent.
func (b *Backend) ExecInOrder(ctx context.Context, route Route, cmds []redis.Cmder, blocks time.Duration) error {
	if route.byShard {
		// A transaction's connection is the only one that such a client gives away.
		return b.Client.Watch(ctx, func(tx *redis.Tx) error {
			_ = pipeline(ctx, tx, cmds)
			return nil
		}, b.Key(route.shard, "watch", ""))
	}
	client := b.Client
	if route.master != nil {
		client = route.master
	}
	if e, ok := client.(endpoint); ok && takesDeadlines(e) && e.Options().ReadTimeout < 2*blocks {
		client = e.WithTimeout(blocks + max(e.Options().ReadTimeout, blocks))
	}
	_ = pipeline(ctx, client, cmds)
	return nil
}

// ClientFor returns the client to use on a route. If the caller's has no time-outs,
// that is a copy with some, so that a silent connection leaves its pool in the end.
func (b *Backend) ClientFor(route Route) redis.UniversalClient {
	e := b.endpoint
	if route.master != nil {
		e = route.master
	}
	if e != nil && takesDeadlines(e) && (e.Options().ReadTimeout == 0 || e.Options().WriteTimeout == 0) {
		return e.WithTimeout(max(socketTimeout, e.Options().ReadTimeout))
	}
	return b.Client
}

// takesDeadlines is false for a client made with a time-out of -2, whose connections
// may fail if they are given one. go-redis keeps that as -1, and "none" as 0.
func takesDeadlines(e endpoint) bool {
	return e.Options().ReadTimeout >= 0 && e.Options().WriteTimeout >= 0
}

func pipeline(ctx context.Context, client redis.Cmdable, cmds []redis.Cmder) error {
	pipe := client.Pipeline()
	if err := pipe.BatchProcess(ctx, cmds...); err != nil {
		return err
	}
	_, err := pipe.Exec(ctx)
	return err
}
