// Package alarm calls a function when a time has come. An alarm rides alone on
// a runtime timer, or shares one with many others through a timing wheel.
//
// An alarm that is set rings at least once, and never on the goroutine that set
// it. A ring that is under way cannot be called back, so its owner must take a
// ring as a cue to look at the time, not as proof that something is due.
package alarm

// An Alarm rings for one owner. The owner embeds it, so that setting it
// allocates nothing, and calls Set, RingNow and Stop from one goroutine at a time.
type Alarm[T any] struct {
	clock *Clock[T]
	when  Instant // in a wheel, written under its lock
	owner *T

	// The wheel's lock guards the rest.
	location   location
	index      uint32    // in a bucket
	next, prev *Alarm[T] // in a queue
}

// Init ties the alarm to a clock, which will ring it with owner.
func (a *Alarm[T]) Init(clock *Clock[T], owner *T) {
	a.clock = clock
	a.owner = owner
	a.when = Never
}

// Clock returns the clock that the alarm's instants are read from.
func (a *Alarm[T]) Clock() *Clock[T] { return a.clock }

// When returns what the alarm was last set for, or Never after Stop.
func (a *Alarm[T]) When() Instant { return a.when }

// Set makes the alarm ring at when, in place of any earlier setting. Now is a
// fresh reading of the clock.
func (a *Alarm[T]) Set(when, now Instant) {
	switch c := a.clock; {
	case when == Never:
		a.Stop()
	case c.wheel != nil:
		c.wheel.set(a, when, now)
	default:
		a.when = when
		c.fireAfter(when.Sub(now))
	}
}

// RingNow makes the alarm ring at once, even if its clock's limit is reached.
func (a *Alarm[T]) RingNow() {
	if c := a.clock; c.wheel != nil {
		c.wheel.ringNow(a)
	} else {
		c.fireAfter(0)
	}
}

// Stop unsets the alarm.
func (a *Alarm[T]) Stop() {
	if c := a.clock; c.wheel != nil {
		c.wheel.stop(a)
	} else {
		a.when = Never
		c.stopTimer()
	}
}
