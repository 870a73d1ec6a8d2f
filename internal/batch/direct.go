package batch

import (
	"time"

	"github.com/timer/timer/internal/script"
)

// Handing a call to a sender and back wakes two threads, which takes half as long
// again as a round trip to a Redis on the same machine. So while Redis is that near
// and the line has a place, a caller makes its first send itself, on a client that gives
// up within moments. If that does not settle the call, a sender takes it over.
const (
	nearWithin = 200 * time.Microsecond // a round trip this quick shows that Redis is near
	nearFor    = time.Second            // for so long
	waryFor    = time.Minute            // after a direct send has lost its connection
)

// noteRoundTrip is called with the lock held.
func (l *line[C]) noteRoundTrip(began time.Time) {
	now := time.Now()
	l.nearUntil = time.Time{}
	if now.Sub(began) <= nearWithin && now.After(l.waryUntil) {
		l.nearUntil = now.Add(nearFor)
	}
}

// maySendDirect is called with the lock held.
func (b *Batcher[C]) maySendDirect(l *line[C]) bool {
	return l.hasPlace() && len(l.waiting) == 0 && len(b.unsettled) == 0 && time.Until(l.nearUntil) > 0 && b.backend.Impatient() != nil
}

// sendDirect sends a call on its caller's goroutine. The caller has taken a place.
func (b *Batcher[C]) sendDirect(l *line[C], p *pendingCall[C]) {
	alone := []*pendingCall[C]{p}
	sent := b.encode(alone)
	s := sent[0]
	finished := b.sender.SendDirect(p.ctx, s.Call)

	b.mu.Lock()
	if s.Err != nil && script.Unreachable(s.Err) {
		l.waryUntil = time.Now().Add(waryFor)
	}
	l.noteRoundTrip(s.Made)
	if finished {
		b.noteResult(s)
		l.senders--
		b.staff(l)
	} else {
		p.sentIn = s
		f := b.beginFlight(l, alone)
		f.sent = sent
		b.backend.Go(func() { b.serve(l, f) })
	}
	b.mu.Unlock()

	if finished {
		b.deliver(s, s.Call)
	}
}
