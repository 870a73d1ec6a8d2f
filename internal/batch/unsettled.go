package batch

import (
	"context"
	"slices"
	"time"

	"github.com/timer/timer/internal/script"
)

// A script call is unsettled from when one of its callers is given an error until
// it is known whether it ran. The next flight for its keys settles it first: one
// that has not arrived is barred, so that it cannot overtake later calls, and one
// that has is Abandoned, so that its claims cost nothing.

// markUnsettled is called with the lock held.
func (b *Batcher[C]) markUnsettled(s *scriptCall[C]) {
	if !s.settled && !slices.Contains(b.unsettled, s) {
		b.unsettled = append(b.unsettled, s)
	}
}

// unmark is called with the lock held.
func (b *Batcher[C]) unmark(s *scriptCall[C]) {
	b.unsettled = slices.DeleteFunc(b.unsettled, func(other *scriptCall[C]) bool { return other == s })
}

// noteResult is called with the lock held, once s has been sent for the last time.
func (b *Batcher[C]) noteResult(s *scriptCall[C]) {
	if s.InDoubt {
		b.markUnsettled(s)
		return
	}
	s.settled = true
	b.unmark(s)
}

// unsettledBefore returns what must be settled before calls are sent. It is called
// with the lock held.
func (b *Batcher[C]) unsettledBefore(calls []*pendingCall[C]) (found []*scriptCall[C]) {
	b.unsettled = slices.DeleteFunc(b.unsettled, func(s *scriptCall[C]) bool { return time.Since(s.Made) > script.RecordTTL })
	for _, s := range b.unsettled {
		if slices.ContainsFunc(calls, func(p *pendingCall[C]) bool { return p.group == s.Group }) {
			found = append(found, s)
		}
	}
	return found
}

// settle asks what became of script calls, and returns an error if it could not
// learn that of all. Several flights may ask about the same one at once.
func (b *Batcher[C]) settle(ctx context.Context, unsettled []*scriptCall[C]) (err error) {
	if len(unsettled) == 0 {
		return nil
	}
	inquiries := make([]*script.Call, len(unsettled))
	for i, s := range unsettled {
		inquiries[i] = s.Inquiry()
	}
	b.sender.Send(ctx, inquiries)
	for i, s := range unsettled {
		inquiry := inquiries[i]
		if inquiry.InDoubt {
			err = inquiry.Err
			continue
		}
		// A caller that still waits gets its answer from its own flight.
		deserted := !slices.ContainsFunc(s.pending, func(p *pendingCall[C]) bool { return !hasLeft(p) })
		b.mu.Lock()
		s.settled = s.settled || deserted
		b.unmark(s)
		b.mu.Unlock()
		if deserted {
			b.deliver(s, inquiry)
		}
	}
	return err
}
