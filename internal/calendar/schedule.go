// Package calendar does the arithmetic of schedules: cron specs, times of day,
// fixed grids, and the search for the latest slot. It never reads a clock.
package calendar

import (
	"fmt"
	"time"
)

// Schedule is a set of slots. Next returns the first one later than after, or
// zero if there is none.
type Schedule interface {
	Next(after time.Time) time.Time
}

// Next is s.Next, except that it returns zero if s does not move forward, so
// that a faulty Schedule ends instead of firing in a loop.
func Next(s Schedule, after time.Time) time.Time {
	if next := s.Next(after); next.After(after) {
		return next
	}
	return time.Time{}
}

// Latest returns the last slot in (after, until], or zero if there is none. A
// zero after looks back as far as needed. The cost grows with the logarithm of
// the span, and is two calls of s.Next when the span holds one slot.
func Latest(s Schedule, after, until time.Time) time.Time {
	if g, ok := s.(Grid); ok {
		return g.latest(after, until)
	}
	if after.IsZero() {
		after = lookBack(s, until)
	}
	slot, ok := nextUntil(s, after, until)
	if !ok {
		return time.Time{}
	}
	// No slot lies in (high, until]. Each round tries the slot that follows,
	// which is usually the end, and then halves what is left.
	for high := until; slot.Before(high); {
		next, ok := nextUntil(s, slot, until)
		if !ok {
			break
		}
		slot = next
		middle := slot.Add(high.Sub(slot) / 2)
		if next, ok := nextUntil(s, middle, until); !ok {
			high = middle
		} else if next.After(slot) {
			slot = next
		}
	}
	return slot
}

// nextUntil returns the first slot in (after, until], if there is one.
func nextUntil(s Schedule, after, until time.Time) (time.Time, bool) {
	next := Next(s, after)
	return next, !next.IsZero() && !next.After(until)
}

// lookBack returns a recent time with a slot between it and until, or zero if
// there has been no slot for a century.
func lookBack(s Schedule, until time.Time) time.Time {
	for _, span := range [...]time.Duration{time.Second, time.Minute, time.Hour, day, 32 * day, year, 100 * year} {
		if _, ok := nextUntil(s, until.Add(-span), until); ok {
			return until.Add(-span)
		}
	}
	return time.Time{}
}

const (
	day  = 24 * time.Hour
	year = 366 * day
)

// Describe puts s into words for people, with its zone if it has one.
func Describe(s Schedule) string {
	if s, ok := s.(fmt.Stringer); ok {
		return s.String()
	}
	return "custom schedule"
}
