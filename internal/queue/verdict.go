package queue

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/timer/timer/internal/run"
)

// maxReason is how many bytes of an error are stored.
const maxReason = 2048

// A deferral is a handler's wish to run again later, at no cost in attempts.
type deferral struct {
	wait  time.Duration
	park  bool
	group string
}

func (d *deferral) Error() string      { return fmt.Sprintf("tasks: snoozed for %v", d.wait) }
func (*deferral) Outcome() run.Outcome { return run.Snoozed }

func (d *deferral) ending() string {
	if d.park {
		return endAfter("park", d.wait, groupNumber(d.group))
	}
	return endAfter("snooze", d.wait, "")
}

// Snooze returns a handler's result that makes its task due again in d.
func Snooze(d time.Duration) error { return &deferral{wait: d} }

// Park returns a handler's result that makes its task wait until [Queue.Unpark]
// is called for the group, and for d at most. The task keeps its due time.
func Park(group string, d time.Duration) error {
	return &deferral{wait: d, park: true, group: group}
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
	wait := min(time.Second<<min(max(attempt-1, 0), 12), time.Hour*5/6)
	return wait + rand.N(wait/5)
}

// reason returns the text to store for err.
func reason(err error) string {
	text := fmt.Sprint(err) // survives an Error method that panics
	if len(text) > maxReason {
		text = strings.ToValidUTF8(text[:maxReason], "") + "…"
	}
	return text
}
