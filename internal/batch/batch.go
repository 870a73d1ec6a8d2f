// Package batch lets the calls that wait at the same moment share one call of a
// script. A lone call goes out at once.
//
// The client may ignore contexts and have no time-outs, so it is the batcher's own
// goroutines that wait for it. A caller leaves as soon as its context ends, and never
// waits for a silent Redis longer than [backend.MaxSilence].
package batch

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/script"
)

// MaxItems and MaxBytes bound one flight. A larger call has one to itself.
const (
	MaxItems = 256
	MaxBytes = 1 << 20
)

// A Protocol says how calls of type C become one call of a script. A call is a
// pointer to its arguments and to room for its result.
type Protocol[C any] struct {
	Script script.Script

	// Encode adds the calls to the request. It may see a call more than once.
	Encode func(r *script.Request, calls []C)

	// Decode stores each call's result in it. An error fails them all.
	Decode func(r script.Reply, calls []C) error

	// Size returns what a call counts towards MaxItems and MaxBytes. If it is
	// nil, each is one small item.
	Size func(C) (items, bytes int)

	// Abandoned, if set, gets each decoded call whose caller had already been
	// given an error, so that it can free what the call claimed. It must not
	// block.
	Abandoned func(C)
}

// Unshared is the Size of calls that never share a flight.
func Unshared[C any](C) (items, bytes int) { return MaxItems, 0 }

// A Batcher sends the calls of one Protocol. Batchers do not wait for each
// other, and on Cluster neither do calls for different masters.
type Batcher[C any] struct {
	protocol Protocol[C]
	sender   *script.Sender
	backend  *backend.Backend

	mu     sync.Mutex
	lines  map[backend.Route]*line[C]
	doubts []*scriptCall[C]
}

// New returns a Batcher. It has goroutines only while calls wait.
func New[C any](sender *script.Sender, p Protocol[C]) *Batcher[C] {
	return &Batcher[C]{protocol: p, sender: sender, backend: sender.Backend(), lines: make(map[backend.Route]*line[C])}
}

// A pendingCall is a call and the caller who waits for it.
type pendingCall[C any] struct {
	ctx   context.Context
	call  C
	shard backend.Shard

	sentIn *scriptCall[C] // guarded by the batcher's lock
	over   atomic.Bool    // set by the first to come: the answer, or the caller's leaving
	done   chan struct{}  // closed with the answer
	err    error
}

// answer wakes the caller, and reports whether it was still waiting.
func (p *pendingCall[C]) answer(err error) bool {
	if p.over.Swap(true) {
		return false
	}
	p.err = err
	close(p.done)
	return true
}

// Do sends a call whose keys lie in shard, and waits for its result. After an
// error the call may still take effect, and the caller must not touch it again.
// If its script is confirmed, it will not do so after a later call of this Batcher.
func (b *Batcher[C]) Do(ctx context.Context, shard backend.Shard, call C) error {
	for ctx.Err() == nil {
		p := b.newPending(ctx, shard, call)
		if l, queued := b.submit(p, true); !queued {
			b.sendDirect(l, p)
		}
		if err := b.await(p); !errors.Is(err, script.ErrNotRun) {
			return err
		}
	}
	return ctx.Err()
}

// DoAll is Do for many calls at once, in no set order. It returns the first error.
func (b *Batcher[C]) DoAll(ctx context.Context, calls []C, shardOf func(C) backend.Shard) error {
	for len(calls) > 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		pending := make([]*pendingCall[C], len(calls))
		for i, call := range calls {
			pending[i] = b.newPending(ctx, shardOf(call), call)
			b.submit(pending[i], false)
		}
		var failure error
		calls = nil
		for _, p := range pending {
			if err := b.await(p); errors.Is(err, script.ErrNotRun) {
				calls = append(calls, p.call)
			} else if failure == nil {
				failure = err
			}
		}
		if failure != nil {
			return failure
		}
	}
	return nil
}

func (b *Batcher[C]) newPending(ctx context.Context, shard backend.Shard, call C) *pendingCall[C] {
	return &pendingCall[C]{ctx: ctx, call: call, shard: b.backend.CallShard(shard), done: make(chan struct{})}
}

// submit puts a call in its line, unless it comes alone and may be sent directly.
func (b *Batcher[C]) submit(p *pendingCall[C], alone bool) (_ *line[C], queued bool) {
	route := b.backend.Route(p.shard)
	b.mu.Lock()
	defer b.mu.Unlock()
	l := b.lines[route]
	if l == nil {
		l = new(line[C])
		b.lines[route] = l
	}
	if alone && b.maySendDirect(l) {
		l.senders++
		return l, false
	}
	l.waiting = append(l.waiting, p)
	b.startSender(l)
	return l, true
}

func (b *Batcher[C]) await(p *pendingCall[C]) error {
	select {
	case <-p.done:
	case <-p.ctx.Done():
		if b.leave(p) {
			return p.ctx.Err()
		}
		<-p.done
	}
	return p.err
}

// leave takes the caller away from its call, unless the answer has come first.
func (b *Batcher[C]) leave(p *pendingCall[C]) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if p.over.Swap(true) {
		return false
	}
	if p.sentIn != nil && b.protocol.Script.IsConfirmed() {
		b.addDoubt(p.sentIn)
	}
	return true
}
