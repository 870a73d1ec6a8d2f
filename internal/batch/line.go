package batch

import (
	"runtime"
	"slices"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/backoff"
)

const (
	// With two flights at once, Redis works on one while Go reads the other.
	maxFlights = 2

	// overdueAfter is how long an unanswered flight keeps others waiting. It doubles
	// with each flight that is overdue already, so that a Redis that is slow or
	// frozen does not take every connection of the client.
	overdueAfter = 200 * time.Millisecond
)

// A line is the calls that wait for one route. The batcher's lock guards it, and
// the methods in this file that take none expect it to be held.
type line[C any] struct {
	waiting []*pendingCall[C]
	senders int // goroutines that send, but for those whose flight is overdue
	ready   int // senders that are about to take what waits
	overdue int // flights

	answeredAt time.Time // when a flight last heard from Redis

	// See direct.go.
	directUntil, noDirectUntil time.Time
}

// hasPlace reports whether a call would have to start a flight, and may.
func (l *line[C]) hasPlace() bool { return l.ready == 0 && l.senders < maxFlights }

// startSender starts a sender, if calls wait and there is a place for one.
func (b *Batcher[C]) startSender(l *line[C]) {
	if len(l.waiting) > 0 && l.hasPlace() {
		l.senders++
		l.ready++
		b.backend.Go(func() { b.serve(l, b.nextFlight(l)) })
	}
}

// serve sends f, and further flights until no call waits or one of them is overdue.
// It takes the lock.
func (b *Batcher[C]) serve(l *line[C], f *flight[C]) {
	for ; f != nil; f = b.nextFlight(l) {
		b.send(f)
		goOn := b.endFlight(f)
		for _, s := range f.sent {
			b.deliver(s, s.Call)
		}
		if !goOn {
			return
		}
		b.awaitCallers(l, len(f.calls))
	}
}

// awaitCallers lets so many callers that were just answered call again, for as long as
// they keep coming. Busy ones come straight back, and make the next flight full. It
// takes the lock.
func (b *Batcher[C]) awaitCallers(l *line[C], answered int) {
	for before, waiting := -1, 0; answered > 1 && before < waiting && waiting < answered; {
		runtime.Gosched()
		b.mu.Lock()
		before, waiting = waiting, len(l.waiting)
		b.mu.Unlock()
	}
}

// nextFlight takes the lock. It returns nil, and ends the sender, if no call waits.
func (b *Batcher[C]) nextFlight(l *line[C]) *flight[C] {
	b.mu.Lock()
	defer b.mu.Unlock()
	l.ready--
	calls := b.take(l)
	if len(calls) == 0 {
		l.senders--
		return nil
	}
	b.startSender(l)
	f := b.beginFlight(l, calls)
	f.doubts = b.doubtsBefore(calls)
	return f
}

func (b *Batcher[C]) beginFlight(l *line[C], calls []*pendingCall[C]) *flight[C] {
	f := &flight[C]{line: l, calls: calls, began: time.Now()}
	patience := min(backoff.Doubled(overdueAfter, l.overdue), backend.MaxSilence)
	f.alarm = time.AfterFunc(patience, func() { b.noteOverdue(f) })
	return f
}

// take removes one flight's worth of calls from the line.
func (b *Batcher[C]) take(l *line[C]) []*pendingCall[C] {
	calls := make([]*pendingCall[C], 0, min(len(l.waiting), MaxItems))
	items, bytes, taken := 0, 0, 0
	for _, p := range l.waiting {
		if !p.over.Load() {
			n, size := b.size(p.call)
			items += n
			bytes += size
			if len(calls) > 0 && (items > MaxItems || bytes > MaxBytes) {
				break
			}
			calls = append(calls, p)
		}
		taken++
	}
	if taken == len(l.waiting) {
		l.waiting = slices.Delete(l.waiting, 0, taken) // which keeps the array
	} else {
		clear(l.waiting[:taken])
		l.waiting = l.waiting[taken:]
	}
	return calls
}

func (b *Batcher[C]) size(call C) (items, bytes int) {
	if b.protocol.Size == nil {
		return 1, 0
	}
	return b.protocol.Size(call)
}

// noteOverdue gives a flight's place to the calls that wait, in case only its
// connection is silent. It takes the lock.
func (b *Batcher[C]) noteOverdue(f *flight[C]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.leavePlace(f, overdue)
}

func (b *Batcher[C]) leavePlace(f *flight[C], state flightState) {
	if f.state != onTime {
		return
	}
	f.state = state
	f.line.senders--
	if state == overdue {
		f.line.overdue++
	}
	f.alarm.Stop()
	f.alarm = time.AfterFunc(backend.MaxSilence-time.Since(f.began), func() { b.giveUp(f) })
	b.startSender(f.line)
}

// giveUp fails the calls of a flight that may never return. It takes the lock.
func (b *Batcher[C]) giveUp(f *flight[C]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if f.state == ended {
		return
	}
	for _, p := range f.calls {
		if p.sentIn != nil && b.protocol.Script.IsOnce() {
			b.addDoubt(p.sentIn)
		}
		p.answer(backend.ErrSilent)
	}
	f.end(backend.ErrSilent)
}

// endFlight takes the results of a flight, and reports whether its
// sender still has a place. It takes the lock.
func (b *Batcher[C]) endFlight(f *flight[C]) (goOn bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f.alarm.Stop()
	if f.state == onTime {
		f.line.ready++
		goOn = true
	}
	if f.state != ended {
		f.end(f.unreachable)
	}
	f.line.noteRoundTrip(f.began)
	for _, s := range f.sent {
		b.noteResult(s)
	}
	return goOn
}

// end takes why the flight could not reach its server, or nil. If no other has reached
// it meanwhile either, the calls that wait fail too: trying it again a flight at a time
// would keep the last of them for minutes.
func (f *flight[C]) end(unreachable error) {
	l := f.line
	if f.state == overdue {
		l.overdue--
	}
	f.state = ended
	if unreachable == nil {
		l.answeredAt = time.Now()
	} else if !l.answeredAt.After(f.began) {
		for _, p := range l.waiting {
			p.answer(unreachable)
		}
		l.waiting = nil
	}
}
