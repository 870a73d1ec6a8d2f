package timer

import (
	"fmt"
	"time"

	"github.com/timer/timer/internal/alarm"
	"github.com/timer/timer/internal/calendar"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/slots"
)

// A wallClock puts the slots of a Schedule on the line of Unix nanoseconds. Each
// calendar timer has one, so what is seldom needed lies behind a pointer.
type wallClock struct {
	schedule Schedule
	read     func() time.Time
	zone     *time.Location // of the schedule's slots
	farSlot  *time.Time     // the one that lies beyond the end of the line

	lastReading alarm.Instant
	lastRun     alarm.Instant // the reading when the last run for a slot began
	stepBack    *stepBack     // nil until there has been one
}

// A stepBack is the last time that a reading was earlier than the one before it.
type stepBack struct {
	from      alarm.Instant // that one
	unhandled bool          // the timer has yet to follow it
	former    *formerPlace
}

// A formerPlace is where a timer was before its clock stepped back. It was the true
// one if the clock has become slow, rather than right.
type formerPlace struct{ slot, previous, lastRun, reading alarm.Instant }

// endOfLine is in the year 2262.
const endOfLine = alarm.Never - 1

func (w *wallClock) now() alarm.Instant {
	now := alarm.Instant(w.read().UnixNano())
	if now < w.lastReading {
		w.noteStepBack()
	}
	w.lastReading = now
	return now
}

func (w *wallClock) noteStepBack() {
	if w.stepBack == nil {
		w.stepBack = new(stepBack)
	}
	if !w.stepBack.unhandled {
		w.stepBack.unhandled = true
		w.stepBack.from = w.lastReading
	}
}

func (w *wallClock) time(slot alarm.Instant) time.Time {
	switch {
	case slot == endOfLine:
		return *w.farSlot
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
		w.farSlot = new(slot)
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

// followClock deals with a step of the wall clock: back, or forward again.
func (p *inProcess) followClock(at alarm.Instant) {
	step := p.calendar.stepBack
	if step == nil {
		return
	}
	if step.unhandled {
		step.unhandled = false
		former := formerPlace{slot: p.slot, previous: p.previous, lastRun: p.calendar.lastRun, reading: step.from}
		p.rewind(at)
		if p.slot < former.slot {
			step.former = &former
		}
	}
	if former := step.former; former != nil && at >= former.reading {
		if slots.Leapt(p.due(), former.reading, at) && p.slot < former.slot {
			p.slot = former.slot
			p.previous = former.previous
			p.calendar.lastRun = former.lastRun
		}
		step.former = nil
	}
}

// rewind brings back the slots that the wall clock has put in the future again. Those
// that have run come back only if the step is too long to wait out.
func (p *inProcess) rewind(at alarm.Instant) {
	ahead := p.calendar.lastRun.Sub(at)
	if slots.ClockWasWrong(ahead) {
		(*plan)(p).queueReport(slots.CalendarReport(ahead))
	}
	if !slots.WaitsOut(ahead) {
		p.previous = min(p.previous, at)
		p.calendar.lastRun = at
	}
	switch {
	case p.immediate:
		p.slot = at
	case p.previous == alarm.Never:
		p.slot = min(p.slot, p.calendar.after(at))
	default:
		p.slot = min(p.slot, p.calendar.after(max(at, p.previous)))
	}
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
