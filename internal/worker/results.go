package worker

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/timer/timer/internal/backoff"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/run"
)

// The range of a snooze of a lane or a queue.
const minSnooze, maxSnooze = time.Second, 24 * time.Hour

// A postponement is a handler's wish to run again later, at no cost in attempts.
type postponement struct {
	result queue.Result

	// These are for the error's text.
	prefix string // "lane " or "queue " if more than the task is put off
	wait   time.Duration
}

func (d *postponement) Error() string {
	return fmt.Sprintf("tasks: %ssnoozed for %v", d.prefix, d.wait)
}
func (*postponement) Outcome() run.Outcome { return run.Snoozed }

// Snooze returns a handler's result that makes its task due again in d.
func Snooze(d time.Duration) error { return &postponement{result: queue.Snoozed(d), wait: d} }

// SnoozeLane returns a handler's result that hands its task back, and holds up its lane.
func SnoozeLane(d time.Duration) error {
	d = min(max(d, minSnooze), maxSnooze)
	return &postponement{result: queue.SnoozedLane(d), prefix: "lane ", wait: d}
}

// SnoozeQueue is [SnoozeLane] for the whole queue.
func SnoozeQueue(d time.Duration) error {
	d = min(max(d, minSnooze), maxSnooze)
	return &postponement{result: queue.SnoozedQueue(d), prefix: "queue ", wait: d}
}

// HandBack returns a handler's result that puts its task back in its place, at no
// cost in attempts. The handler sees to it that the task is not claimed again at once.
func HandBack() error { return &postponement{result: queue.HandedBack} }

// Move is [HandBack], into another lane.
func Move(lane string) error { return &postponement{result: queue.Moved(lane)} }

// YieldLane is [SnoozeLane] for a wait that may be less than a second.
func YieldLane(d time.Duration) error {
	return &postponement{result: queue.SnoozedLane(d), prefix: "lane ", wait: d}
}

// TurnedAway is [YieldLane], and keeps why as the task's last error.
func TurnedAway(d time.Duration, why error) error {
	return &postponement{result: queue.TurnedAway(d, why), prefix: "lane ", wait: d}
}

type retryAfterError struct {
	error
	wait time.Duration
}

func (e *retryAfterError) Unwrap() error { return e.error }

// RetryAfter returns err with a wait that replaces the back-off. Nil stays nil.
func RetryAfter(err error, d time.Duration) error {
	if err == nil {
		return nil
	}
	return &retryAfterError{err, d}
}

type permanentError struct{ error }

func (e *permanentError) Unwrap() error { return e.error }

// Permanent returns err, marked as not worth a retry. Nil stays nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &permanentError{err}
}

// Backoff is the default wait after a failed attempt. It doubles from a second
// to an hour, with a fifth of jitter that stays within those bounds.
func Backoff(attempt int) time.Duration {
	wait := min(backoff.Doubled(time.Second, max(attempt-1, 0)), time.Hour*5/6)
	return wait + rand.N(wait/5)
}
