package script

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/backend"
)

// The ways to send a call of a once-only script; see once.lua.
const (
	sendFirst   = "first"
	sendAgain   = "again"
	sendInquiry = "inquire"
)

// A replicaHelp is what a once-only script does besides, for the sake of replicas.
type replicaHelp string

const (
	helpNone  replicaHelp = ""
	helpWrite replicaHelp = "write"
	helpInfo  replicaHelp = "info"
)

// A Call is one call of a script, through all its sends.
type Call struct {
	// These do not change once the call is being sent.
	Request
	Shard    backend.Shard // see [backend.Backend.CallShard]
	Made     time.Time
	script   Script
	sequence sequence // of a once-only script

	Finished bool // it is sent no more, and what follows is final
	Reply    Reply
	Err      error
	// InDoubt says that the call has failed, and may have taken effect or yet do so.
	InDoubt bool

	how        string
	withSource bool          // send the script itself, not its hash
	waited     time.Duration // for replicas, in WAITs that the client cut short
}

// NewCall returns a call whose request, for about so many items, is still empty.
func (s *Sender) NewCall(script Script, shard backend.Shard, items int) *Call {
	c := &Call{Shard: shard, Made: time.Now(), script: script, how: sendFirst}
	c.Request = Request{keys: make([]any, 0, max(items, 8)), args: make([]any, 0, 4*items+4)}
	if script.once {
		c.sequence = s.sequences.next(s.backend, shard)
	}
	return c
}

// Inquiry returns a call that asks what became of c, which is of a once-only
// script and may still be on its way. It gets the reply to c, or else makes sure
// that c never runs and gets [ErrNotRun]. Until then it is in doubt.
func (c *Call) Inquiry() *Call {
	return &Call{
		Request: c.Request, Shard: c.Shard, Made: c.Made, script: c.script, sequence: c.sequence,
		InDoubt: true, how: sendInquiry,
	}
}

// barScript has nothing to run: once.lua answers an inquiry by itself.
var barScript = Once("return once()")

// Bar is Inquiry for a caller that has no use for the reply. It leaves the request
// behind, which may be too large to arrive.
func (c *Call) Bar() *Call {
	bar := c.Inquiry()
	bar.Request, bar.script = Request{}, barScript
	return bar
}

// needsReplicas reports whether the answer has to wait for replicas, if any.
func (c *Call) needsReplicas() bool { return c.script.confirmed && c.how != sendInquiry }

// expectCopy prepares for a send that another copy may precede or follow.
func (c *Call) expectCopy() {
	if c.how == sendFirst {
		c.how = sendAgain
	}
}

// noResend keeps go-redis from resending a command, as it would unchanged and only
// as far as the client's settings allow.
type noResend struct{ *redis.Cmd }

func (noResend) NoRetry() bool { return true }

func (c *Call) command(ctx context.Context, help replicaHelp) noResend {
	args := make([]any, 0, 7+len(c.keys)+len(c.args))
	if c.withSource {
		args = append(args, "eval", c.script.source)
	} else {
		args = append(args, "evalsha", c.script.hash)
	}
	if c.script.once {
		args = append(args, 1+len(c.keys), c.sequence.key)
		args = append(args, c.keys...)
		args = append(args, c.sequence.number, c.how, string(help))
	} else {
		args = append(args, len(c.keys))
		args = append(args, c.keys...)
	}
	cmd := redis.NewCmd(ctx, append(args, c.args...)...)
	cmd.SetFirstKeyPos(3)
	return noResend{cmd}
}
