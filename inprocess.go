package timer

import (
	"math/rand/v2"
	"time"

	"github.com/timer/timer/internal/alarm"
	"github.com/timer/timer/internal/calendar"
)

// wallCheck is the longest that a calendar timer sleeps. Sleep is measured by
// the monotonic clock, which knows nothing of a suspend or a step.
const wallCheck = time.Minute

// inProcess is the source of a timer that keeps its own slots. They lie on one
// of two lines: the monotonic clock for an interval, and Unix time for a
// calendar. A position is the present on that line.
type inProcess struct{}

func (t *Timer) position(now alarm.Instant) alarm.Instant {
	if t.calendar != nil {
		return t.calendar.now()
	}
	return now
}

func (t *Timer) timeOf(slot alarm.Instant) time.Time {
	switch {
	case slot == alarm.Never:
		return time.Time{}
	case t.calendar != nil:
		return t.calendar.time(slot)
	}
	return t.alarm.Clock().Time(slot)
}

func (t *Timer) planFirst(now alarm.Instant) {
	if t.jitter > 0 {
		t.jitter = rand.N(t.jitter) //nolint:gosec // Jitter is no secret.
	}
	switch at := t.position(now); {
	case t.immediate:
		t.slot = at
	case t.calendar != nil:
		t.slot = t.calendar.after(at)
	default:
		t.slot = at.Add(t.interval)
	}
}

// due returns the position at which the next slot runs.
func (t *Timer) due() alarm.Instant {
	if t.immediate {
		return t.slot
	}
	return t.slot.Add(t.jitter)
}

// following returns the slot after slot.
func (t *Timer) following(slot alarm.Instant) alarm.Instant {
	switch {
	case t.calendar != nil:
		return t.calendar.after(slot)
	case t.recurring:
		return slot.Add(t.interval)
	}
	return alarm.Never
}

// skipTo makes the next slot the latest that runs no later than until.
func (t *Timer) skipTo(until alarm.Instant) {
	until = until.Add(-t.jitter)
	if until <= t.slot || !t.recurring {
		return
	}
	latest := t.slot
	if t.calendar != nil {
		latest = t.calendar.latest(t.slot, until)
	} else {
		latest = latest.Add(until.Sub(t.slot).Truncate(t.interval))
	}
	if latest != t.slot {
		t.slot, t.immediate = latest, false
	}
}

// skipPast drops every slot that runs no later than until.
func (t *Timer) skipPast(until alarm.Instant) {
	if t.due() <= until {
		t.skipTo(until)
		t.slot, t.immediate = t.following(t.slot), false
	}
}

func (inProcess) claim(t *Timer, now alarm.Instant) attempt {
	at := t.position(now)
	if t.calendar != nil && t.calendar.steppedBack() {
		t.rewind(at)
	}
	// Of a slot and a RunNow that are both due, the older goes first.
	if !t.paused && t.due() <= min(at, t.asked) {
		return t.claimSlot(at, now)
	}
	if asked := t.asked; asked != alarm.Never {
		t.asked = alarm.Never
		return t.firstAttempt(asked, now, max(at.Sub(asked), 0))
	}
	return attempt{}
}

func (t *Timer) claimSlot(at, now alarm.Instant) attempt {
	following := t.following(t.slot)
	if !t.catchUpAll && following.Add(t.jitter) <= at {
		t.skipTo(at)
		following = t.following(t.slot)
	}
	late := at.Sub(t.due())
	if t.maxLateness > 0 && late > t.maxLateness {
		t.skipPast(at.Add(-t.maxLateness - 1))
		return attempt{}
	}
	a := t.firstAttempt(t.slot, now, late)
	t.previous, t.slot, t.immediate = t.slot, following, false
	if t.fixedDelay {
		t.slot = alarm.Never
	}
	return a
}

func (t *Timer) firstAttempt(slot, now alarm.Instant, late time.Duration) attempt {
	a := t.attempt(now, late)
	a.info.Name, a.info.Attempt = t.name, 1
	a.info.Planned, a.info.Previous = t.timeOf(slot), t.timeOf(t.previous)
	return a
}

// rewind brings back the slots that the wall clock has put in the future again,
// as far as none of them has run.
func (t *Timer) rewind(at alarm.Instant) {
	switch {
	case t.immediate:
		t.slot = at
	case t.previous == alarm.Never:
		t.slot = min(t.slot, t.calendar.after(at))
	default:
		t.slot = min(t.slot, t.calendar.after(max(at, t.previous)))
	}
}

func (inProcess) settle(t *Timer, _ result, now alarm.Instant) {
	if t.fixedDelay && t.slot == alarm.Never { // or else Reset has planned the next run
		t.slot = now.Add(t.interval)
	}
}

func (p inProcess) wake(t *Timer, now alarm.Instant) (at alarm.Instant, more bool) {
	at = p.nextSlot(t, now)
	if t.calendar != nil && at != alarm.Never {
		at = min(at, now.Add(wallCheck))
	}
	return at, t.slot != alarm.Never || t.reusable
}

func (inProcess) nextSlot(t *Timer, now alarm.Instant) alarm.Instant {
	switch due := t.due(); {
	case t.paused:
		return alarm.Never
	case t.calendar != nil && due != alarm.Never:
		return now.Add(due.Sub(t.calendar.now()))
	default:
		return due
	}
}

func (inProcess) next(t *Timer) time.Time { return t.timeOf(t.due()) }

func (inProcess) resume(t *Timer, now alarm.Instant) {
	if t.recurring {
		t.skipPast(t.position(now))
	}
}

func (inProcess) close() {}

// A wallClock puts the slots of a Schedule on the line of Unix nanoseconds.
type wallClock struct {
	schedule *guardedSchedule
	read     func() time.Time
	zone     *time.Location // of the schedule's slots
	far      time.Time      // the slot that lies beyond the end of the line

	seen alarm.Instant // the last reading
	back bool          // it was before the one before it
}

// endOfLine is in the year 2262.
const endOfLine = alarm.Never - 1

func (w *wallClock) now() alarm.Instant {
	now := alarm.Instant(w.read().UnixNano())
	w.seen, w.back = now, w.back || now < w.seen
	return now
}

// steppedBack reports whether the clock has gone back since the last call.
func (w *wallClock) steppedBack() bool {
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
