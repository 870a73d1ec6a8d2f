package batch

import (
	"context"
	"slices"
	"time"

	"github.com/timer/timer/internal/script"
)

// A script call is in doubt from when one of its callers is given an error until
// it is known whether it ran. The next flight for its keys inquires first: one
// that has not arrived is barred, so that it cannot overtake later calls, and one
// that has is Abandoned, so that its claims cost nothing.

// addDoubt is called with the lock held.
func (b *Batcher[C]) addDoubt(s *scriptCall[C]) {
	if !s.resolved && !slices.Contains(b.doubts, s) {
		b.doubts = append(b.doubts, s)
	}
}

// dropDoubt is called with the lock held.
func (b *Batcher[C]) dropDoubt(s *scriptCall[C]) {
	b.doubts = slices.DeleteFunc(b.doubts, func(other *scriptCall[C]) bool { return other == s })
}

// noteResult is called with the lock held, once s has been sent for the last time.
func (b *Batcher[C]) noteResult(s *scriptCall[C]) {
	if s.InDoubt {
		b.addDoubt(s)
		return
	}
	s.resolved = true
	b.dropDoubt(s)
}

// doubtsBefore returns the doubts to resolve before calls are sent. It is called
// with the lock held.
func (b *Batcher[C]) doubtsBefore(calls []*pendingCall[C]) (found []*scriptCall[C]) {
	b.doubts = slices.DeleteFunc(b.doubts, func(s *scriptCall[C]) bool { return time.Since(s.Made) > script.RecordTTL })
	for _, s := range b.doubts {
		if slices.ContainsFunc(calls, func(p *pendingCall[C]) bool { return p.shard == s.Shard }) {
			found = append(found, s)
		}
	}
	return found
}

// inquire asks what became of script calls, and returns an error if it could not
// learn that of all. Several flights may ask about the same one at once.
func (b *Batcher[C]) inquire(ctx context.Context, doubts []*scriptCall[C]) (err error) {
	if len(doubts) == 0 {
		return nil
	}
	inquiries := make([]*script.Call, len(doubts))
	for i, s := range doubts {
		if b.protocol.Abandoned == nil {
			inquiries[i] = s.Bar()
		} else {
			inquiries[i] = s.Inquiry()
		}
	}
	b.sender.Send(ctx, inquiries, nil)
	for i, s := range doubts {
		inquiry := inquiries[i]
		if inquiry.InDoubt {
			err = inquiry.Err
			continue
		}
		// A caller that still waits gets its answer from its own flight.
		deserted := !slices.ContainsFunc(s.pending, func(p *pendingCall[C]) bool { return !hasLeft(p) })
		b.mu.Lock()
		s.resolved = s.resolved || deserted
		b.dropDoubt(s)
		b.mu.Unlock()
		if deserted && b.protocol.Abandoned != nil {
			b.deliver(s, inquiry)
		}
	}
	return err
}
