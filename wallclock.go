package timer

import (
	"fmt"
	"time"

	"github.com/timer/timer/internal/alarm"
	"github.com/timer/timer/internal/calendar"
	"github.com/timer/timer/internal/run"
)

// A wallClock puts the slots of a Schedule on the line of Unix nanoseconds.
type wallClock struct {
	schedule *guardedSchedule
	read     func() time.Time
	zone     *time.Location // of the schedule's slots
	far      time.Time      // the slot that lies beyond the end of the line

	lastRun    alarm.Instant // the reading when the last run for a slot began
	beforeStep alarm.Instant // the reading before the last step back
	former     *formerPlace  // before the last step back
	seen       alarm.Instant // the last reading
	back       bool          // it was before the one before it
}

// A formerPlace is where a timer was before its clock stepped back. It was the true
// one if the clock has become slow, rather than right.
type formerPlace struct{ slot, previous, lastRun, reading alarm.Instant }

// endOfLine is in the year 2262.
const endOfLine = alarm.Never - 1

func (w *wallClock) now() alarm.Instant {
	now := alarm.Instant(w.read().UnixNano())
	if now < w.seen && !w.back {
		w.back, w.beforeStep = true, w.seen
	}
	w.seen = now
	return now
}

// takeStepBack reports whether the clock has gone back since the last call.
func (w *wallClock) takeStepBack() bool {
	back := w.back
	w.back = false
	return back
}

func (w *wallClock) time(slot alarm.Instant) time.Time {
	switch {
	case slot == endOfLine:
		return w.far
	case w.zone == nil:
		return time.Unix(0, int64(slot))
	}
	return time.Unix(0, int64(slot)).In(w.zone)
}

func (w *wallClock) after(at alarm.Instant) alarm.Instant {
	slot := calendar.Next(w.schedule, w.time(at))
	if slot.IsZero() {
		return alarm.Never
	}
	if slot.After(time.Unix(0, int64(endOfLine))) {
		w.far = slot
		return endOfLine
	}
	w.zone = slot.Location()
	return alarm.Instant(slot.UnixNano())
}

// latest returns the last slot from first to until.
func (w *wallClock) latest(first, until alarm.Instant) alarm.Instant {
	if slot := calendar.Latest(w.schedule, w.time(first), w.time(until)); !slot.IsZero() {
		return alarm.Instant(slot.UnixNano())
	}
	return first
}

// A guardedSchedule is a user's Schedule, which has run out once it has panicked.
type guardedSchedule struct {
	schedule Schedule
	report   func(error) // is told of the panic
	broken   error
}

func (g *guardedSchedule) Next(after time.Time) (slot time.Time) {
	if g.broken == nil {
		g.note(run.Catch(func() { slot = g.schedule.Next(after) }))
	}
	return slot
}

func (g *guardedSchedule) String() (words string) {
	g.note(run.Catch(func() { words = calendar.Describe(g.schedule) }))
	return words
}

func (g *guardedSchedule) note(failure error) {
	if failure != nil && g.broken == nil {
		g.broken = fmt.Errorf("timer: the Schedule failed, so the timer ends: %w", failure)
		g.report(g.broken)
	}
}

func (g *guardedSchedule) failure() error { return g.broken }
