// Package slots says which slot of a schedule runs next, given catch-up, lateness,
// jitter, pauses, retries and a clock that was wrong. Whatever runs on a schedule
// takes its rules from here. It reads no clock and keeps no state.
package slots

import (
	"time"

	"github.com/timer/timer/internal/calendar"
)

// Time is a point on a line of time, such as a time.Time or an alarm.Instant.
type Time[T any] interface {
	Add(time.Duration) T
	Sub(T) time.Duration
}

// A Series is the slots of one schedule.
type Series[T any] interface {
	// After returns the first slot later than t, if there is one.
	After(t T) (slot T, ok bool)
	// Latest returns the last slot that is not later than until, or else first,
	// which is a slot.
	Latest(first, until T) T
}

// Calendar is the [Series] of a schedule. With a nil one, no slot follows any other.
type Calendar struct{ Schedule calendar.Schedule }

// After implements [Series].
func (c Calendar) After(t time.Time) (slot time.Time, ok bool) {
	if c.Schedule != nil {
		slot = calendar.Next(c.Schedule, t)
	}
	return slot, !slot.IsZero()
}

// Latest implements [Series].
func (c Calendar) Latest(first, until time.Time) time.Time {
	if c.Schedule == nil {
		return first
	}
	if slot := calendar.Latest(c.Schedule, first, until); slot.After(first) {
		return slot
	}
	return first
}

// A Policy is how a schedule treats its slots.
type Policy struct {
	CatchUpAll  bool
	Jitter      time.Duration // a slot is due this long after its time
	MaxLateness time.Duration // 0 is no limit
}

// TooLate reports whether a run may not start so long after it was due.
func (p Policy) TooLate(late time.Duration) bool { return p.MaxLateness > 0 && late > p.MaxLateness }

// A Choice is a slot to run or to skip. The slots before it are spent with it.
type Choice[T any] struct {
	Slot    T
	Late    time.Duration // since it was due
	Skipped bool          // it is too late

	Next T // the slot after it
	More bool
}

// Choose picks among the slots that are due now. The oldest of them has been due
// since due, which is its time plus the jitter, unless it is an immediate one.
func Choose[T Time[T]](p Policy, series Series[T], oldest, due, now T) Choice[T] {
	c := Choice[T]{Slot: oldest, Late: now.Sub(due)}
	c.Next, c.More = series.After(oldest)
	if !p.CatchUpAll && c.More && now.Sub(c.Next) >= p.Jitter {
		c = latestDue(p, series, c.Next, now, now)
	}
	if p.TooLate(c.Late) {
		// The slots that are too late go together.
		lastTooLate := now.Add(-p.MaxLateness).Add(-1)
		if c.More && lastTooLate.Sub(c.Next) >= p.Jitter {
			c = latestDue(p, series, c.Next, lastTooLate, now)
		}
		c.Skipped = true
	}
	return c
}

// latestDue returns the choice of the last slot that is due by the given time.
func latestDue[T Time[T]](p Policy, series Series[T], first, by, now T) Choice[T] {
	slot := series.Latest(first, by.Add(-p.Jitter))
	next, more := series.After(slot)
	return Choice[T]{Slot: slot, Late: now.Sub(slot) - p.Jitter, Next: next, More: more}
}

// FirstDueAfter returns the first slot, from oldest on, that is due later than t.
// That is where a schedule goes on after a pause that ended at t. Oldest and due
// are as for [Choose].
func FirstDueAfter[T Time[T]](p Policy, series Series[T], oldest, due, t T) (slot T, ok bool) {
	if due.Sub(t) > 0 {
		return oldest, true
	}
	if from := t.Add(-p.Jitter); from.Sub(oldest) > 0 {
		return series.After(from)
	}
	return series.After(oldest)
}

// BeforeExtra reports whether a slot that is due goes before an extra run. The one
// that has waited longer goes first, so that neither starves the other.
func BeforeExtra[T Time[T]](due, asked T) bool { return due.Sub(asked) <= 0 }
