package redistest

import (
	"context"
	"fmt"
	"regexp"
	"slices"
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

// A clockedCall is a call of a script with the clock's key as its last, since some
// servers refuse a key that is not declared.
type clockedCall struct {
	*redis.Cmd
	original resultTaker
}

type resultTaker interface {
	SetVal(val any)
	SetErr(err error)
}

func (clockedCall) NoRetry() bool { return true }

// rewrite returns what to send in place of a command.
func (c *StoppedClock) rewrite(ctx context.Context, cmd redis.Cmder) redis.Cmder {
	original, takesAny := cmd.(resultTaker)
	if !takesAny || cmd.Name() != "eval" && cmd.Name() != "evalsha" {
		return cmd
	}
	args := slices.Clone(cmd.Args())
	if cmd.Name() == "eval" {
		source := fmt.Sprint(args[1])
		stopped := clockReading.ReplaceAllString(source, "local now = tonumber(redis.call('GET', KEYS[#KEYS])); KEYS[#KEYS] = nil")
		c.hashes.Store(redis.NewScript(source).Hash(), redis.NewScript(stopped).Hash())
		args[1] = stopped
	} else if hash, known := c.hashes.Load(args[1]); known {
		args[1] = hash
	} else {
		args[1] = strings.Repeat("0", 40) // so that the source follows
	}
	keys, _ := args[2].(int)
	args[2] = keys + 1
	return clockedCall{redis.NewCmd(ctx, slices.Insert(args, 3+keys, any(clockKey))...), original}
}

// passBack gives the result of what was sent to the command that it stood for.
func passBack(sent redis.Cmder) {
	if call, ok := sent.(clockedCall); ok {
		call.original.SetVal(call.Val())
		call.original.SetErr(call.Err())
	}
}

// DialHook implements redis.Hook.
func (*StoppedClock) DialHook(next redis.DialHook) redis.DialHook { return next }

// ProcessHook implements redis.Hook.
func (c *StoppedClock) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		sent := c.rewrite(ctx, cmd)
		defer passBack(sent)
		return next(ctx, sent)
	}
}

// ProcessPipelineHook implements redis.Hook.
func (c *StoppedClock) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		sent := make([]redis.Cmder, len(cmds))
		for i, cmd := range cmds {
			sent[i] = c.rewrite(ctx, cmd)
		}
		err := next(ctx, sent)
		for _, cmd := range sent {
			passBack(cmd)
		}
		return err
	}
}
