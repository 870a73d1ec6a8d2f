package server

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/timer/timer/internal/delivery"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/store"
	"github.com/timer/timer/internal/worker"
)

// largeReply is the size from which a queue's polls get their memory before they claim.
const largeReply = 256 << 10

// polls is a server's open polls, and its handles on their queues.
type polls struct {
	store  *store.Store
	rules  queue.Rules
	memory *share
	open   atomic.Int64

	accepting context.Context
	close     context.CancelFunc

	mu     sync.Mutex
	queues map[string]*poller
}

// A poller claims from one queue. How much a claim brings is known only afterwards. If
// the budget has no room for it, it is handed back, and the queue's polls wait for that
// much room before they claim again.
type poller struct {
	*worker.Poller
	expectedBytes atomic.Int64 // of the next reply, or 0 for few

	mu          sync.Mutex
	round       context.Context // of the claims that have no memory yet; it ends when one finds no room
	cancelRound context.CancelFunc
}

func newPolls(s *store.Store, rules queue.Rules, memory *share) *polls {
	p := &polls{store: s, rules: rules, memory: memory, queues: map[string]*poller{}}
	p.accepting, p.close = context.WithCancel(context.Background())
	return p
}

func (p *polls) queue(name string) *poller {
	p.mu.Lock()
	defer p.mu.Unlock()
	q := p.queues[name]
	if q == nil {
		// Anyone can poll any name. A handle that is dropped goes on working.
		if len(p.queues) > 2*maxQueues {
			clear(p.queues)
		}
		q = &poller{Poller: worker.NewPoller(queue.Open(p.store, delivery.PollQueue(name)), p.rules)}
		q.round, q.cancelRound = context.WithCancel(context.Background())
		p.queues[strings.Clone(name)] = q // the name is part of a request, which may be long
	}
	return q
}

// claim waits until end for jobs, and returns them with the bytes that it has taken from
// the budget, which the caller gives back. It returns none if the wait or ctx ends.
func (p *polls) claim(ctx context.Context, q *poller, poll pollRequest, end time.Time) (claims []queue.Claim, held int64, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.accepting, cancel)()
	for ctx.Err() == nil {
		round := q.currentRound()
		expectedBytes := q.expectedBytes.Load()
		wait := max(time.Until(end), 0)
		if expectedBytes > 0 {
			if !p.memory.take(ctx, expectedBytes, max(wait, roomPatience)) {
				return nil, 0, noMemory()
			}
			// It has its memory, so it outlasts the round, and must not sleep on it.
			round = ctx
			wait = 0
		}
		claims, err := q.look(ctx, round, poll, wait)
		if p.resize(q, expectedBytes, replySize(claims)) {
			if len(claims) > 0 || err != nil || round.Err() == nil && !time.Now().Before(end) {
				return claims, replySize(claims), err
			}
			continue
		}
		if _, err := q.End(context.Background(), queue.End(queue.HandedBack, claims...)); err != nil {
			return nil, 0, err
		}
	}
	return nil, 0, nil
}

// resize trades the bytes that a poll holds for those that it needs, or else for none.
func (p *polls) resize(q *poller, held, needed int64) bool {
	switch {
	case needed > held && !p.memory.tryTake(needed-held, needed):
		p.memory.giveBack(held)
		q.expectedBytes.Store(needed)
		q.endRound()
		return false
	case needed < held:
		p.memory.giveBack(held - needed)
	}
	if needed >= largeReply {
		q.expectedBytes.Store(needed)
	} else if held > 0 {
		q.expectedBytes.Store(0)
	}
	return true
}

func (q *poller) currentRound() context.Context {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.round
}

// endRound ends the claims that polls have begun without memory for them.
func (q *poller) endRound() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.cancelRound()
	q.round, q.cancelRound = context.WithCancel(context.Background())
}

// look returns no claims and no error if the wait or either context ends first.
func (q *poller) look(ctx, round context.Context, poll pollRequest, wait time.Duration) (claims []queue.Claim, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(round, cancel)()
	if wait == 0 {
		claims, err = q.Take(ctx, poll.limit, poll.lease)
	} else {
		claims, err = q.Next(ctx, wait, poll.limit, poll.lease)
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return nil, nil
	}
	return claims, err
}

// replySize is at least the size of the reply with these jobs.
func replySize(claims []queue.Claim) (bytes int64) {
	for _, c := range claims {
		bytes += int64(len(c.Payload) + 4*len(c.ID) + 96)
	}
	return bytes
}
