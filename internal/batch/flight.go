package batch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/timer/timer/internal/backend"
)

// A load is a parcel and the calls in it.
type load[C any] struct {
	parcel
	tickets []*ticket[C]
	calls   []C
}

// fly sends the calls, as one script call per shard, and answers their callers.
func (b *Batcher[C]) fly(ctx context.Context, r *route[C], tickets []*ticket[C]) {
	if err := b.settle(ctx, b.doubtsAbout(tickets)); err != nil {
		for _, t := range tickets {
			t.finish(err)
		}
		if unreachable(ctx, err) {
			b.ground(r, err)
		}
		return
	}

	lane := b.lanes.take()
	loads := b.pack(*lane, tickets)
	b.send(ctx, loads)
	// A lane in doubt is left out of use, so that its last reply stays.
	if doubts := b.keepDoubts(loads); doubts == nil {
		b.lanes.put(lane)
	} else if expired(ctx) && b.Abandoned != nil {
		// Redis may well be there, and this process may not call it again.
		b.backend.Go(func() { _ = b.settle(context.Background(), doubts) })
	}
	for _, l := range loads {
		b.deliver(l)
	}
	if err := loads[0].err; err != nil && unreachable(ctx, err) {
		b.ground(r, err)
	}
}

// unreachable reports whether err is the connection's fault, not the caller's.
func unreachable(ctx context.Context, err error) bool {
	return !expired(ctx) && !backend.Answered(err) && !errors.Is(err, errVoid)
}

// expired does not wait for ctx to notice its deadline, as a socket may be first.
func expired(ctx context.Context) bool {
	deadline, bounded := ctx.Deadline()
	return ctx.Err() != nil || bounded && time.Until(deadline) <= 0
}

func (b *Batcher[C]) pack(lane lane, tickets []*ticket[C]) []*load[C] {
	if b.backend.Cluster != nil {
		slices.SortStableFunc(tickets, func(a, b *ticket[C]) int { return int(a.shard) - int(b.shard) })
	}
	var loads []*load[C]
	for len(tickets) > 0 {
		n := 1
		for n < len(tickets) && tickets[n].shard == tickets[0].shard {
			n++
		}
		l := &load[C]{tickets: tickets[:n], calls: make([]C, n)}
		for i, t := range l.tickets {
			l.calls[i] = t.call
		}
		l.parcel = parcel{shard: tickets[0].shard, lane: lane, mode: first}
		l.request = Request{keys: make([]any, 0, n), args: make([]any, 0, 4*n)}
		b.Encode(&l.request, l.calls)
		loads, tickets = append(loads, l), tickets[n:]
	}
	return loads
}

func (b *Batcher[C]) send(ctx context.Context, loads []*load[C]) {
	parcels := make([]*parcel, len(loads))
	for i, l := range loads {
		parcels[i] = &l.parcel
	}
	send(ctx, b.backend, b.Script, parcels)
}

func (b *Batcher[C]) deliver(l *load[C]) {
	err := l.err
	if err == nil {
		err = b.Decode(l.reply, l.calls)
	}
	for _, t := range l.tickets {
		if !t.finish(err) && err == nil && b.Abandoned != nil {
			b.Abandoned(t.call)
		}
	}
}
