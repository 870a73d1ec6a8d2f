package backend

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// MaxWait is the longest that a caller waits for a Redis that says nothing. It
	// leaves a default client the time to send a call twice.
	MaxWait = 12 * time.Second

	// ShutdownWait is how long work that is ending still waits for Redis.
	ShutdownWait = 2 * time.Second

	// socketTimeout stands in for the time-outs of a client that has none.
	socketTimeout = 5 * time.Second
)

// Send, SendAll and SendInOrder block for as long as the client
// lets them, which may be for ever. Call them on a goroutine that nobody waits
// for without a bound. Each command keeps its own result.

// Send sends one command on a route.
func (b *Backend) Send(ctx context.Context, route Route, cmd redis.Cmder) {
	_ = b.ClientFor(route).Process(ctx, cmd)
}

// SendAll sends commands on a route in one round trip. A Cluster client follows
// each one's redirects.
func (b *Backend) SendAll(ctx context.Context, route Route, cmds []redis.Cmder) {
	_ = pipeline(ctx, b.ClientFor(route), cmds)
}

// SendInOrder sends commands on one connection to the route's master, and follows
// no redirect. One of them may block for the given time. If it returns an error,
// none was sent.
func (b *Backend) SendInOrder(ctx context.Context, route Route, cmds []redis.Cmder, blocks time.Duration) error {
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
	if e, ok := client.(endpoint); ok && e.Options().ReadTimeout < 2*blocks {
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
	if e != nil && (e.Options().ReadTimeout <= 0 || e.Options().WriteTimeout <= 0) {
		return e.WithTimeout(max(socketTimeout, e.Options().ReadTimeout))
	}
	return b.Client
}

func pipeline(ctx context.Context, client redis.Cmdable, cmds []redis.Cmder) error {
	pipe := client.Pipeline()
	if err := pipe.BatchProcess(ctx, cmds...); err != nil {
		return err
	}
	_, err := pipe.Exec(ctx)
	return err
}

// Await calls use, which uses the client, on another goroutine. It waits for that
// until ctx ends, and for MaxWait at most, and then returns why it gave up.
func (b *Backend) Await(ctx context.Context, use func(context.Context, redis.UniversalClient)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, MaxWait, ErrSilent)
	defer cancel()
	returned := make(chan struct{})
	b.Go(func() {
		defer close(returned)
		use(ctx, b.ClientFor(Route{}))
	})
	select {
	case <-returned:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// A Command is what a go-redis client's methods return.
type Command[T any] interface{ Result() (T, error) }

// Ask is [Backend.Await] for the result of one plain command. A replica may answer it.
func Ask[T any](ctx context.Context, b *Backend, command func(context.Context, redis.Cmdable) Command[T]) (T, error) {
	var cmd Command[T]
	if err := b.Await(ctx, func(ctx context.Context, client redis.UniversalClient) { cmd = command(ctx, client) }); err != nil {
		var none T
		return none, err
	}
	return cmd.Result()
}

// Linger returns a context for the calls that wind work up. It ends ShutdownWait
// after ctx does, or after this call if that is later.
func Linger(ctx context.Context) (context.Context, context.CancelFunc) {
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		late := time.AfterFunc(ShutdownWait, cancel)
		context.AfterFunc(lingering, func() { late.Stop() })
	})
	return lingering, func() {
		stop()
		cancel()
	}
}
