package redistest

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const clockKey = "stopped-clock"

var clockReading = regexp.MustCompile(`(?m)^local now = .*$`)

// A StoppedClock is a hook that makes a client's scripts see the time that [SetClock]
// last stored, on either kind of server. The zero value is ready.
type StoppedClock struct {
	hashes sync.Map // of each script as it is sent, by its own
}

// SetClock sets the time for all clients with a [StoppedClock].
func SetClock(ctx context.Context, client *redis.Client, now time.Time) error {
	return client.Set(ctx, clockKey, now.UnixMicro(), 0).Err()
}

func (c *StoppedClock) rewrite(cmd redis.Cmder) {
	switch args := cmd.Args(); cmd.Name() {
	case "evalsha":
		hash, known := c.hashes.Load(args[1])
		if !known {
			hash = strings.Repeat("0", 40) // so that the source follows
		}
		args[1] = hash
	case "eval":
		source := fmt.Sprint(args[1])
		stopped := clockReading.ReplaceAllString(source, "local now = tonumber(redis.call('GET', '"+clockKey+"'))")
		c.hashes.Store(redis.NewScript(source).Hash(), redis.NewScript(stopped).Hash())
		args[1] = stopped
	}
}

// DialHook implements redis.Hook.
func (*StoppedClock) DialHook(next redis.DialHook) redis.DialHook { return next }

// ProcessHook implements redis.Hook.
func (c *StoppedClock) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		c.rewrite(cmd)
		return next(ctx, cmd)
	}
}

// ProcessPipelineHook implements redis.Hook.
func (c *StoppedClock) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			c.rewrite(cmd)
		}
		return next(ctx, cmds)
	}
}
