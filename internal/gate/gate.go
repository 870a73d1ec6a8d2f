// Package gate bounds how many things go on at once. Those that wait for a place
// cost no goroutine.
package gate

import (
	"container/list"
	"sync"
)

// A Gate has a fixed number of places, which it gives out in the order of asking.
type Gate struct {
	mu      sync.Mutex
	free    int
	waiting list.List // of *Ticket
}

// New returns a Gate with so many places.
func New(places int) *Gate { return &Gate{free: places} }

// A Ticket is a place, or the wait for one.
type Ticket struct {
	gate     *Gate
	admitted func()

	// The gate's lock guards the rest.
	inLine *list.Element
	inside bool
}

// Enter asks for a place. Once the ticket has one, admitted is called on a
// goroutine of its own.
func (g *Gate) Enter(admitted func()) *Ticket {
	t := &Ticket{gate: g, admitted: admitted}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.free > 0 {
		g.free--
		t.admit()
	} else {
		t.inLine = g.waiting.PushBack(t)
	}
	return t
}

func (t *Ticket) admit() {
	t.inside = true
	go t.admitted()
}

// Inside reports whether the ticket has a place.
func (t *Ticket) Inside() bool {
	t.gate.mu.Lock()
	defer t.gate.mu.Unlock()
	return t.inside
}

// Withdraw ends the wait for a place, and reports whether the ticket was waiting.
func (t *Ticket) Withdraw() bool {
	t.gate.mu.Lock()
	defer t.gate.mu.Unlock()
	return t.withdraw()
}

func (t *Ticket) withdraw() bool {
	if t.inLine == nil {
		return false
	}
	t.gate.waiting.Remove(t.inLine)
	t.inLine = nil
	return true
}

// Leave gives up the place, or the wait for it. It may be called again.
func (t *Ticket) Leave() {
	g := t.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	if t.withdraw() || !t.inside {
		return
	}
	t.inside = false
	if g.waiting.Len() == 0 {
		g.free++
		return
	}
	next := g.waiting.Front().Value.(*Ticket)
	next.withdraw()
	next.admit()
}
