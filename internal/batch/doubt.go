package batch

import (
	"context"
	"slices"
	"time"
)

// A doubt is a load that was sent and never answered. Its callers get an error,
// and it stays in the batcher's list, unchanged, until its fate is known.

// keepDoubts remembers the loads that are in doubt, and returns them.
func (b *Batcher[C]) keepDoubts(loads []*load[C]) (doubts []*load[C]) {
	for _, l := range loads {
		if l.inDoubt {
			doubts = append(doubts, l)
			b.mu.Lock()
			b.doubts = append(b.doubts, l)
			b.mu.Unlock()
		}
	}
	return doubts
}

// doubtsAbout returns the doubts on the tickets' shards.
func (b *Batcher[C]) doubtsAbout(tickets []*ticket[C]) (doubts []*load[C]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.doubts = slices.DeleteFunc(b.doubts, func(l *load[C]) bool { return time.Since(l.sent) > laneTTL })
	for _, l := range b.doubts {
		if slices.ContainsFunc(tickets, func(t *ticket[C]) bool { return t.shard == l.shard }) {
			doubts = append(doubts, l)
		}
	}
	return doubts
}

// settle asks what became of doubts. One that never arrived is barred, so that
// it cannot overtake later calls, and one that did is Abandoned, so that its
// claim costs nothing. Several flights may ask about the same one at once.
func (b *Batcher[C]) settle(ctx context.Context, doubts []*load[C]) (err error) {
	if doubts == nil {
		return nil
	}
	questions := make([]*parcel, len(doubts))
	for i, l := range doubts {
		questions[i] = new(l.parcel)
		questions[i].mode = settle
	}
	send(ctx, b.backend, b.Script, questions)
	for i, l := range doubts {
		switch q := questions[i]; {
		case q.inDoubt:
			err = q.err
		case b.dropDoubt(l) && q.err == nil && b.Abandoned != nil && b.Decode(q.reply, l.calls) == nil:
			for _, call := range l.calls {
				b.Abandoned(call)
			}
		}
	}
	return err
}

// dropDoubt forgets a doubt, and reports whether it was the first to.
func (b *Batcher[C]) dropDoubt(doubt *load[C]) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	before := len(b.doubts)
	b.doubts = slices.DeleteFunc(b.doubts, func(l *load[C]) bool { return l == doubt })
	return len(b.doubts) < before
}
