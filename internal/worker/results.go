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

// A deferral is a handler's wish to run again later, at no cost in attempts.
type deferral struct {
	result queue.Result
	what   string // is put off, with a space after it; or empty for the task
	wait   time.Duration
}

func (d *deferral) Error() string      { return fmt.Sprintf("tasks: %ssnoozed for %v", d.what, d.wait) }
func (*deferral) Outcome() run.Outcome { return run.Snoozed }

// Snooze returns a handler's result that makes its task due again in d.
func Snooze(d time.Duration) error { return &deferral{result: queue.Snoozed(d), wait: d} }

// SnoozeLane returns a handler's result that hands its task back, and holds up its lane.
func SnoozeLane(d time.Duration) error {
	d = min(max(d, minSnooze), maxSnooze)
	return &deferral{result: queue.SnoozedLane(d), what: "lane ", wait: d}
}

// SnoozeQueue is [SnoozeLane] for the whole queue.
func SnoozeQueue(d time.Duration) error {
	d = min(max(d, minSnooze), maxSnooze)
	return &deferral{result: queue.SnoozedQueue(d), what: "queue ", wait: d}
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
