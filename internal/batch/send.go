package batch

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/backend"
)

const (
	maxSends   = 8                // of one script call, while no slot is moving
	resendFor  = 8 * time.Second  // no third or later send starts after this
	giveUpFrom = laneTTL * 2 / 3  // nor any resend after this
	maxBackoff = time.Second / 10 // between sends
)

// The ways to send a script call; see once.lua.
const (
	first  = "first"
	again  = "again"
	settle = "settle"
)

// A parcel is one script call, through all its sends.
type parcel struct {
	shard   backend.Shard
	lane    lane
	request Request

	mode    string
	source  bool      // send the script itself, not its hash
	sent    time.Time // first
	inDoubt bool      // a send went unanswered, and may have taken effect
	reply   Reply
	err     error
}

// sendOnce keeps go-redis from resending a command, as it would with the mode
// unchanged and only as far as the client's settings allow.
type sendOnce struct{ *redis.Cmd }

func (sendOnce) NoRetry() bool { return true }

func (p *parcel) command(ctx context.Context, b *backend.Backend, script Script) sendOnce {
	args := make([]any, 0, 7+len(p.request.keys)+len(p.request.args))
	if p.source {
		args = append(args, "eval", script.source)
	} else {
		args = append(args, "evalsha", script.hash)
	}
	args = append(args, 1+len(p.request.keys), b.Key(p.shard, "lane", p.lane.id))
	args = append(args, p.request.keys...)
	args = append(args, p.lane.number, p.mode, laneTTL.Milliseconds())
	cmd := redis.NewCmd(ctx, append(args, p.request.args...)...)
	cmd.SetFirstKeyPos(3)
	return sendOnce{cmd}
}

// send leaves each parcel with a reply or an error, resending what is worth it.
func send(ctx context.Context, b *backend.Backend, script Script, parcels []*parcel) {
	began := time.Now()
	for sends := 1; ; sends++ {
		exchange(ctx, b, script, parcels, began)
		var rest []*parcel
		for _, p := range parcels {
			if p.err != nil && p.prepareResend(b, sends, time.Since(began)) {
				rest = append(rest, p)
			}
		}
		if parcels = rest; len(parcels) == 0 {
			return
		}
		if sends > 1 {
			select {
			case <-time.After(min(time.Millisecond<<min(sends, 10), maxBackoff)):
			case <-ctx.Done():
			}
		}
		if err := ctx.Err(); err != nil {
			for _, p := range parcels {
				p.err = err // not the socket's word for the same deadline
			}
			return
		}
	}
}

// exchange sends each parcel once, in one round trip.
func exchange(ctx context.Context, b *backend.Backend, script Script, parcels []*parcel, began time.Time) {
	cmds := make([]sendOnce, len(parcels))
	for i, p := range parcels {
		if p.sent.IsZero() {
			p.sent = began
		}
		cmds[i] = p.command(ctx, b, script)
	}
	// Each command keeps its own error.
	if len(cmds) == 1 {
		_ = b.Client.Process(ctx, cmds[0])
	} else {
		pipe := b.Client.Pipeline()
		for _, cmd := range cmds {
			_ = pipe.Process(ctx, cmd)
		}
		_, _ = pipe.Exec(ctx)
	}
	for i, p := range parcels {
		p.reply, p.err = parseReply(cmds[i].Cmd, p.sent)
		if p.err == nil || errors.Is(p.err, errVoid) {
			p.inDoubt = false
			b.Reached()
		}
	}
}

// prepareResend judges a parcel's error, and reports whether to send it again.
func (p *parcel) prepareResend(b *backend.Backend, sends int, elapsed time.Duration) bool {
	inTime := elapsed < resendFor || sends == 1 && elapsed < giveUpFrom
	switch {
	case errors.Is(p.err, errVoid), backend.Closed(p.err):
		return false
	case redis.HasErrorPrefix(p.err, "NOSCRIPT"):
		p.source = true
		return elapsed < giveUpFrom && sends <= maxSends
	case redis.HasErrorPrefix(p.err, "TRYAGAIN"):
		return inTime
	case backend.Answered(p.err):
		return inTime && sends < maxSends && passing(p.err)
	}
	if b.Cluster != nil {
		b.Cluster.ReloadState(context.Background())
	}
	if op, ok := errors.AsType[*net.OpError](p.err); ok && op.Op == "dial" {
		return false // nothing was sent, and go-redis has already dialled again
	}
	p.inDoubt = true
	if p.mode == first {
		p.mode = again
	}
	return inTime && sends < maxSends
}

// passing reports whether Redis refused a call for a reason that soon goes by.
func passing(err error) bool {
	return slices.ContainsFunc([]string{"LOADING", "CLUSTERDOWN", "MASTERDOWN", "MOVED", "ASK "}, func(prefix string) bool {
		return redis.HasErrorPrefix(err, prefix)
	}) || redis.IsReadOnlyError(err)
}
