package timer

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/timer/timer/internal/calendar"
	"github.com/timer/timer/internal/run"
)

// report gives err to OnError, or else to the log. It is called on a busy
// timer, without the lock.
func (t *Timer) report(err error) {
	if t.onError == nil {
		t.log().Error("timer: run failed", "name", t.name, "error", err)
	} else if failure := run.Shield(func() { t.onError(err) }); failure != nil {
		t.log().Error("timer: OnError failed", "name", t.name, "error", err, "failure", failure)
	}
}

func (t *Timer) log() *slog.Logger {
	if node, ok := t.source.(*nodeWide); ok {
		return node.store.Backend().Log()
	}
	return slog.Default()
}

// A guardedSchedule is a user's Schedule, which has run out once it has panicked.
type guardedSchedule struct {
	schedule   Schedule
	broken     bool
	unreported error
}

func (g *guardedSchedule) Next(after time.Time) (slot time.Time) {
	if !g.broken {
		g.note(run.Catch(func() { slot = g.schedule.Next(after) }))
	}
	return slot
}

func (g *guardedSchedule) String() (words string) {
	g.note(run.Catch(func() { words = calendar.Describe(g.schedule) }))
	return words
}

func (g *guardedSchedule) note(failure error) {
	if failure != nil && !g.broken {
		g.broken, g.unreported = true, fmt.Errorf("timer: the Schedule failed, so the timer ends: %w", failure)
	}
}

// scheduleFailed reports whether a panic of the schedule has still to be reported.
func (t *Timer) scheduleFailed() bool {
	return t.calendar != nil && t.calendar.schedule.unreported != nil
}

func (t *Timer) reportSchedule() {
	err := t.calendar.schedule.unreported
	t.calendar.schedule.unreported = nil
	t.unlocked(func() { t.report(err) })
}
