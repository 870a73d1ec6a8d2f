// Package semaphore bounds how many things go on at once. Those that wait for a place
// cost no goroutine.
package semaphore

import (
	"container/list"
	"sync"
)

// A Semaphore has a fixed number of places, which it gives out in the order of asking.
type Semaphore struct {
	mu      sync.Mutex
	free    int
	waiting list.List // of *Ticket
}

// New returns a Semaphore with so many places.
func New(places int) *Semaphore { return &Semaphore{free: places} }

// A Ticket is a place, or the wait for one.
type Ticket struct {
	semaphore *Semaphore
	admitted  func()

	// The semaphore's lock guards the rest.
	inLine *list.Element
	inside bool
}

// Enter asks for a place. Once the ticket has one, admitted is called on a
// goroutine of its own.
func (s *Semaphore) Enter(admitted func()) *Ticket {
	t := &Ticket{semaphore: s, admitted: admitted}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.free > 0 {
		s.free--
		t.admit()
	} else {
		t.inLine = s.waiting.PushBack(t)
	}
	return t
}

func (t *Ticket) admit() {
	t.inside = true
	go t.admitted()
}

// Inside reports whether the ticket has a place.
func (t *Ticket) Inside() bool {
	t.semaphore.mu.Lock()
	defer t.semaphore.mu.Unlock()
	return t.inside
}

// Withdraw ends the wait for a place, and reports whether the ticket was waiting.
func (t *Ticket) Withdraw() bool {
	t.semaphore.mu.Lock()
	defer t.semaphore.mu.Unlock()
	return t.withdraw()
}

func (t *Ticket) withdraw() bool {
	if t.inLine == nil {
		return false
	}
	t.semaphore.waiting.Remove(t.inLine)
	t.inLine = nil
	return true
}

// Leave gives up the place, or the wait for it. It may be called again.
func (t *Ticket) Leave() {
	s := t.semaphore
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.withdraw() || !t.inside {
		return
	}
	t.inside = false
	if s.waiting.Len() == 0 {
		s.free++
		return
	}
	next := s.waiting.Front().Value.(*Ticket)
	next.withdraw()
	next.admit()
}
