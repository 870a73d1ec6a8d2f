package backend

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// MaxSilence is the longest that a caller waits for a Redis that says nothing. It
	// leaves a default client the time to send a call twice.
	MaxSilence = 12 * time.Second

	// ShutdownWait is how long work that is ending still waits for Redis.
	ShutdownWait = 2 * time.Second
)

// Await calls use, which uses the client, on another goroutine. It waits for that
// until ctx ends, and for MaxSilence at most, and then returns why it gave up.
func (b *Backend) Await(ctx context.Context, use func(context.Context, redis.UniversalClient)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, MaxSilence, ErrSilent)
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
