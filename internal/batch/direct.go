package batch

import (
	"time"

	"github.com/timer/timer/internal/script"
)

// Handing a call to a sender and back wakes two threads, which takes half as long
// again as a round trip to a Redis on the same machine. So while Redis is that near
// and the line has a place, a caller makes its first send itself, on a client that gives
// up within moments. If that does not finish the call, a sender takes it over.
const (
	nearRoundTrip = 200 * time.Microsecond // a round trip this quick shows that Redis is near
	directFor     = time.Second            // for so long
	noDirectFor   = time.Minute            // after a direct send has lost its connection
)

// noteRoundTrip is called with the lock held.
func (l *line[C]) noteRoundTrip(began time.Time) {
	now := time.Now()
	l.directUntil = time.Time{}
	if now.Sub(began) <= nearRoundTrip && now.After(l.noDirectUntil) {
		l.directUntil = now.Add(directFor)
	}
}

// maySendDirect is called with the lock held.
func (b *Batcher[C]) maySendDirect(l *line[C]) bool {
	return l.hasPlace() && len(l.waiting) == 0 && len(b.doubts) == 0 && time.Until(l.directUntil) > 0 && b.backend.CanExecDirect()
}

// sendDirect sends a call on its caller's goroutine. The caller has taken a place.
func (b *Batcher[C]) sendDirect(l *line[C], p *pendingCall[C]) {
	alone := []*pendingCall[C]{p}
	sent := b.encode(alone)
	s := sent[0]
	b.sender.SendDirect(s.Call)
	finished := s.Finished

	b.mu.Lock()
	if s.Err != nil && script.Unreachable(s.Err) {
		l.noDirectUntil = time.Now().Add(noDirectFor)
	}
	l.noteRoundTrip(s.Made)
	if finished {
		b.noteResult(s)
		l.senders--
		b.startSender(l)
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
