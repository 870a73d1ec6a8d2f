package batch

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/script"
)

// A flight is the calls that share a round trip.
type flight[C any] struct {
	line   *line[C]
	calls  []*pendingCall[C]
	began  time.Time
	doubts []*scriptCall[C] // to inquire about first

	sent        []*scriptCall[C]
	unreachable error // why the server could not be reached, if so

	// The batcher's lock guards these.
	state flightState
	alarm *time.Timer
}

type flightState uint8

const (
	onTime  flightState = iota // it has one of its line's places
	overdue                    // it has lost that for lack of an answer
	aside                      // it has left that to wait for a resend
	ended                      // it has returned, or was given up
)

// A scriptCall is those calls of a flight whose keys can meet in a script.
type scriptCall[C any] struct {
	*script.Call
	pending []*pendingCall[C]
	calls   []C

	resolved bool // its fate is known; guarded by the batcher's lock
	decoded  atomic.Bool
}

// send leaves each of the flight's script calls with a reply or an error.
func (b *Batcher[C]) send(f *flight[C]) {
	// The client's hooks see the context of a lone call, and resends end with it.
	ctx := context.Background()
	if len(f.calls) == 1 {
		ctx = f.calls[0].ctx
	}
	if err := b.inquire(ctx, f.doubts); err != nil {
		for _, p := range f.calls {
			p.answer(err)
		}
		f.noteError(ctx, err)
		return
	}
	if f.sent == nil {
		f.sent = b.prepare(f)
	}
	if len(f.sent) == 0 {
		return
	}
	calls := make([]*script.Call, len(f.sent))
	for i, s := range f.sent {
		calls[i] = s.Call
	}
	b.sender.Send(ctx, calls, func() { b.deliverEarly(f) })
	f.noteError(ctx, calls[0].Err)
	if b.protocol.Abandoned != nil && expired(ctx) && calls[0].InDoubt {
		// Redis may well be there, and this process may not call it again.
		b.backend.Go(func() { _ = b.inquire(context.Background(), f.sent) })
	}
}

// deliverEarly answers the callers whose script calls need no resend. If Redis has
// only asked the others to wait, as while their slot moves, they do so out of the way.
func (b *Batcher[C]) deliverEarly(f *flight[C]) {
	var finished []*scriptCall[C]
	allAnswered := true
	b.mu.Lock()
	for _, s := range f.sent {
		if s.Finished {
			b.noteResult(s)
			finished = append(finished, s)
		} else if !backend.Answered(s.Err) {
			allAnswered = false
		}
	}
	if allAnswered {
		f.line.answeredAt = time.Now()
		b.leavePlace(f, aside)
	}
	b.mu.Unlock()
	for _, s := range finished {
		b.deliver(s, s.Call)
	}
}

func (f *flight[C]) noteError(ctx context.Context, err error) {
	if err != nil && !expired(ctx) && script.Unreachable(err) {
		f.unreachable = err
	}
}

// expired does not wait for ctx to notice its deadline, as a socket may be first.
func expired(ctx context.Context) bool {
	deadline, bounded := ctx.Deadline()
	return ctx.Err() != nil || bounded && time.Until(deadline) <= 0
}

// prepare encodes the calls whose callers still wait. A caller that leaves after
// that knows which script call it leaves behind.
func (b *Batcher[C]) prepare(f *flight[C]) []*scriptCall[C] {
	for {
		sent := b.encode(slices.DeleteFunc(slices.Clone(f.calls), hasLeft))
		if b.attach(sent) {
			return sent
		}
	}
}

func hasLeft[C any](p *pendingCall[C]) bool { return p.over.Load() }

// encode returns one script call for each shard.
func (b *Batcher[C]) encode(pending []*pendingCall[C]) (sent []*scriptCall[C]) {
	if b.backend.Slotted() {
		slices.SortStableFunc(pending, func(a, b *pendingCall[C]) int { return cmp.Compare(a.shard, b.shard) })
	}
	for len(pending) > 0 {
		n := 1
		for n < len(pending) && pending[n].shard == pending[0].shard {
			n++
		}
		s := &scriptCall[C]{Call: b.sender.NewCall(b.protocol.Script, pending[0].shard, n), pending: pending[:n], calls: make([]C, n)}
		for i, p := range s.pending {
			s.calls[i] = p.call
		}
		b.protocol.Encode(&s.Request, s.calls)
		sent, pending = append(sent, s), pending[n:]
	}
	return sent
}

// attach tells the callers their script calls. It fails if one has left meanwhile.
func (b *Batcher[C]) attach(sent []*scriptCall[C]) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range sent {
		if slices.ContainsFunc(s.pending, hasLeft) {
			return false
		}
	}
	for _, s := range sent {
		for _, p := range s.pending {
			p.sentIn = s
		}
	}
	return true
}

// deliver answers the callers of s with the result of s itself, or of an inquiry. It
// may be called again.
func (b *Batcher[C]) deliver(s *scriptCall[C], result *script.Call) {
	err := result.Err
	if err == nil {
		if s.decoded.Swap(true) {
			return
		}
		err = b.protocol.Decode(result.Reply, s.calls)
	}
	for _, p := range s.pending {
		waiting := p.answer(err)
		if !waiting && err == nil && b.protocol.Abandoned != nil {
			b.protocol.Abandoned(p.call)
		}
	}
}
