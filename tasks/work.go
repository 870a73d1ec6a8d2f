package tasks

import (
	"context"
	"fmt"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/worker"
)

// Work runs due tasks until ctx ends. Any number of processes may work on one
// queue. Each run has a goroutine to itself, and a context with the values of
// ctx.
//
// A task is finished when handle returns nil or [timer.ErrStop]. After an error, a panic or a
// payload that does not decode, it is retried, until it has no attempts left
// and is dead. For a repeating task that goes for each slot; see [Repeat].
// See also [Snooze], [SnoozeLane], [RetryAfter] and [Permanent].
//
// Work outlives Redis outages. When ctx ends it claims no more, gives running
// tasks their [Grace], cancels the rest, waits for them, hands the unfinished
// back at no cost in attempts, and returns nil. It returns an error only for a
// bad argument, or once the Redis client has been closed.
func (q *Queue[T]) Work(ctx context.Context, handle func(context.Context, Task[T]) error, opts ...WorkOption) error {
	if handle == nil {
		return q.inner.Wrap("", backend.Invalidf("the handler is nil"))
	}
	settings := worker.Defaults()
	for _, opt := range opts {
		if opt == nil {
			return q.inner.Wrap("", backend.Invalidf("a WorkOption is nil"))
		}
		opt.configure(&settings)
	}
	return worker.Work(ctx, q.inner, settings, func(ctx context.Context, stored queue.Task) error {
		task, err := decode[T](stored)
		if err != nil {
			return err
		}
		return handle(ctx, task)
	})
}

// Snooze returns a handler's result that runs the task again d from now. It is
// no failure, and costs no attempt.
func Snooze(d time.Duration) error { return worker.Snooze(d) }

// RetryAfter returns a failure, for a handler, that waits d in place of the
// back-off. It wraps err, and is nil if err is.
func RetryAfter(err error, d time.Duration) error { return worker.RetryAfter(err, d) }

// Permanent returns a failure, for a handler, that makes the task dead at
// once. It wraps err, and is nil if err is.
func Permanent(err error) error { return worker.Permanent(err) }

// A WorkOption is a setting for [Queue.Work].
type WorkOption interface{ configure(*worker.Settings) }

type option func(*worker.Settings)

func (o option) configure(s *worker.Settings) { o(s) }

// Concurrency sets how many tasks this call of Work runs at a time. The default
// is 16. It claims no more than it can start.
func Concurrency(n int) WorkOption { return option(func(s *worker.Settings) { s.Concurrency = n }) }

// MaxAttempts sets how many attempts a task gets in all. The default is 25. An
// attempt counts when it is claimed, so a task that kills its process dies too.
// After an attempt whose lease lapsed, a last one runs alone in its worker, so that
// such a task takes no other with it.
func MaxAttempts(n int) WorkOption { return option(func(s *worker.Settings) { s.MaxAttempts = n }) }

// Backoff sets the wait from the end of a failed attempt, numbered from 1, to
// the next. The default doubles from a second to an hour, with jitter.
func Backoff(wait func(attempt int) time.Duration) WorkOption {
	return option(func(s *worker.Settings) { s.Backoff = wait })
}

// Timeout ends each run's context after d. A run that then returns an error has
// failed. The default, 0, is no limit.
func Timeout(d time.Duration) WorkOption { return option(func(s *worker.Settings) { s.Timeout = d }) }

// Grace sets how long runs may go on once the context of Work has ended, before
// theirs is cancelled. The default is 10 seconds.
func Grace(d time.Duration) WorkOption { return option(func(s *worker.Settings) { s.Grace = d }) }

// MaxLateness makes a task dead instead of running it, if it was never claimed
// and is more than d overdue. A repeating task gives up such a slot. The default, 0, runs it however late.
func MaxLateness(d time.Duration) WorkOption {
	return option(func(s *worker.Settings) { s.MaxLateness = d })
}

// KeepDead makes this worker delete the queue's tasks that have been dead for d.
// The default, 0, keeps them until they are reset, replaced or cancelled.
func KeepDead(d time.Duration) WorkOption { return option(func(s *worker.Settings) { s.KeepDead = d }) }

// KeepDone makes this worker keep the tasks that it finishes for d, as [Done].
// [Queue.Add] refuses their ids meanwhile, which makes an id an idempotency key.
// The default, 0, deletes them at once.
func KeepDone(d time.Duration) WorkOption { return option(func(s *worker.Settings) { s.KeepDone = d }) }

// OnError sets where failed attempts, dead tasks, stuck handlers and outages are
// reported. The default is the store's logger. A report about a task is an
// [*AttemptError], and fn may be called from several goroutines at once.
func OnError(fn func(error)) WorkOption {
	if fn == nil {
		return option(func(s *worker.Settings) { s.OnError = nil })
	}
	report := func(err error) {
		if e, ok := err.(*worker.TaskError); ok { //nolint:errorlint // One that a handler's error wraps is another worker's.
			err = &AttemptError{ID: e.ID, Attempt: e.Attempt, Dead: e.Dead, Err: e.Err, text: e.Text}
		}
		fn(err)
	}
	return option(func(s *worker.Settings) { s.OnError = report })
}

// An AttemptError is what [OnError] gets for a task.
type AttemptError struct {
	ID      string
	Attempt int   // from 1, or 0 if the task has had none or cannot be read
	Dead    bool  // the task has been given up, and not just a slot of it
	Err     error // the handler's, or else what went wrong

	text string
}

// Error names the queue and the task, and says what became of it.
func (e *AttemptError) Error() string {
	if e.text == "" {
		return fmt.Sprintf("tasks: task %q: attempt %d: %v", e.ID, e.Attempt, e.Err)
	}
	return e.text
}

// Unwrap returns Err.
func (e *AttemptError) Unwrap() error { return e.Err }
