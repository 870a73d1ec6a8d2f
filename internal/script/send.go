package script

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/backend"
)

// A Sender sends the script calls of one store.
type Sender struct {
	backend   *backend.Backend
	sequences sequences
	replicas  replicas
	denied    atomic.Bool // a refused PUBLISH has been reported
}

// NewSender returns the Sender of a store.
func NewSender(b *backend.Backend) *Sender {
	return &Sender{backend: b, replicas: replicas{backend: b, masters: make(map[backend.Route]*master)}}
}

// Backend returns the store's client, keys and settings.
func (s *Sender) Backend() *backend.Backend { return s.backend }

// Send leaves each call with a reply or an error. Either all are inquiries, or all are
// of one script. It resends what is worth it until ctx ends, but a send that has begun
// blocks for as long as the client lets it. Before each resend it calls resending,
// unless that is nil; some calls may be Finished by then.
func (s *Sender) Send(ctx context.Context, calls []*Call, resending func()) {
	began, sends := time.Now(), 0
	resendPauses.Retry(ctx, func() (done bool) {
		s.sendOnce(ctx, calls)
		sends++
		calls = s.finishOrPrepare(calls, sends, time.Since(began))
		if len(calls) > 0 && resending != nil {
			resending()
		}
		return len(calls) == 0
	})
	for _, c := range calls {
		c.Err = ctx.Err() // not the socket's word for the same deadline
		s.finish(c)
	}
}

// SendDirect sends a call once, with [backend.Backend.ExecDirect], unless it has to do
// with replicas. If that leaves it not Finished, pass it to Send.
func (s *Sender) SendDirect(c *Call) {
	if c.needsReplicas() {
		if wait, askInfo := s.replicas.plan(backend.Route{}); wait.replicas > 0 || askInfo {
			return
		}
	}
	alone, cmd := []*Call{c}, c.command(context.Background(), helpNone)
	s.backend.ExecDirect(cmd)
	s.receive(alone, []redis.Cmder{cmd})
	if needingSource(alone) == nil {
		s.finishOrPrepare(alone, 1, 0)
	}
}

func (s *Sender) finish(c *Call) {
	c.Err, c.Finished = explain(c.Err), true
	// The sequence of a call in doubt goes out of use, so that its record stays.
	if c.script.once && c.how != sendInquiry && !c.InDoubt {
		s.sequences.release(c.Shard, c.sequence)
	}
}

// Try is Send for calls of any repeatable scripts on one route, whose caller does
// its own resending. It always sends a pipeline, for which go-redis has connections
// that single commands do not use.
func (s *Sender) Try(ctx context.Context, calls []*Call) {
	route, err := s.backend.Locate(ctx, calls[0].Shard)
	if err != nil {
		failAll(calls, err)
		return
	}
	for len(calls) > 0 {
		cmds := commands(ctx, calls, helpNone)
		s.backend.ExecAll(ctx, route, cmds)
		s.receive(calls, cmds)
		if slices.ContainsFunc(calls, func(c *Call) bool { return c.Err != nil }) {
			s.backend.Reroute()
		}
		calls = needingSource(calls)
	}
}

// sendOnce sends each call to its master. All have the same one, except just after
// a Cluster has changed.
func (s *Sender) sendOnce(ctx context.Context, calls []*Call) {
	for len(calls) > 0 {
		var route backend.Route
		var together, others []*Call
		for _, c := range calls {
			located, err := s.backend.Locate(ctx, c.Shard)
			switch {
			case err != nil:
				c.Err = err
			case together == nil || located == route:
				route = located
				together = append(together, c)
			default:
				others = append(others, c)
			}
		}
		for len(together) > 0 {
			s.exchange(ctx, route, together)
			together = needingSource(together)
		}
		calls = others
	}
}

// exchange sends calls on a route in one round trip.
func (s *Sender) exchange(ctx context.Context, route backend.Route, calls []*Call) {
	if calls[0].needsReplicas() {
		s.exchangeConfirmed(ctx, route, calls)
	} else {
		s.exchangeUnconfirmed(ctx, route, calls, helpNone)
	}
}

func (s *Sender) exchangeUnconfirmed(ctx context.Context, route backend.Route, calls []*Call, help replicaHelp) {
	cmds := commands(ctx, calls, help)
	if len(cmds) == 1 {
		s.backend.Exec(ctx, route, cmds[0])
	} else {
		s.backend.ExecAll(ctx, route, cmds)
	}
	s.receive(calls, cmds)
}

func commands(ctx context.Context, calls []*Call, help replicaHelp) []redis.Cmder {
	cmds := make([]redis.Cmder, len(calls), len(calls)+1)
	for i, c := range calls {
		cmds[i] = c.command(ctx, help)
	}
	return cmds
}

// receive gives each call the result of its command.
func (s *Sender) receive(calls []*Call, cmds []redis.Cmder) {
	for i, c := range calls {
		c.Reply, c.Err = parseReply(cmds[i].(noResend).Cmd, c.Made)
		if c.Err == nil || errors.Is(c.Err, ErrNotRun) {
			c.InDoubt = false
			s.backend.Reached()
		}
		if why := c.Reply.denied; why != "" && !s.denied.Swap(true) {
			s.backend.Go(func() {
				s.backend.Log().Warn("timer: Redis denies PUBLISH, so other processes notice this one's changes late; allow it the channels "+s.backend.Channel("*"), "error", why)
			})
		}
	}
}

// needingSource returns the calls whose script Redis does not have, changed to send it.
func needingSource(calls []*Call) (again []*Call) {
	for _, c := range calls {
		if c.Err != nil && !c.withSource && redis.HasErrorPrefix(c.Err, "NOSCRIPT") {
			c.withSource = true
			again = append(again, c)
		}
	}
	return again
}

func failAll(calls []*Call, err error) {
	for _, c := range calls {
		c.Err = err
	}
}
