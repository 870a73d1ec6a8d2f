package worker

import (
	"errors"
	"fmt"
	"sync"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/run"
)

// maxReporters bounds the goroutines that report notices. A slow OnError holds up
// claiming only beyond that.
const maxReporters = 256

// A TaskError is a report about one task. Package tasks shows it as an AttemptError.
type TaskError struct {
	queue.Notice
	Text string
}

func (e *TaskError) Error() string { return e.Text }
func (e *TaskError) Unwrap() error { return e.Err }

// taskError returns a report that starts with what happened, unless that is empty.
func taskError(q *queue.Queue, n queue.Notice, happened string) error {
	err := n.Err
	if happened != "" {
		err = fmt.Errorf("%s: %w", happened, err)
	}
	return &TaskError{n, q.Wrap(n.ID, err).Error()}
}

// noticeError returns the report of what a step has come across.
func noticeError(q *queue.Queue, n queue.Notice) error {
	switch {
	case n.ID == "":
		return q.Wrap("", n.Err)
	case !n.Dead:
		return taskError(q, n, "")
	case n.Attempt == 0:
		return taskError(q, n, "dead without an attempt")
	}
	return taskError(q, n, fmt.Sprintf("dead after attempt %d", n.Attempt))
}

func logFailure(q *queue.Queue, err error) {
	q.Backend().Log().Error("timer: task failed", "error", err)
}

// A reporter tells a worker's user what went wrong.
type reporter struct {
	queue        *queue.Queue
	onError      func(error) // nil is the store's logger
	outages      backend.Throttle
	inBackground chan struct{} // has an element for each goroutine that reports notices
	pending      sync.WaitGroup
}

func newReporter(q *queue.Queue, onError func(error)) *reporter {
	return &reporter{queue: q, onError: onError, inBackground: make(chan struct{}, maxReporters)}
}

func (r *reporter) report(err error) {
	if r.onError == nil {
		logFailure(r.queue, err)
		return
	}
	r.shield("OnError", func() { r.onError(err) })
}

func (r *reporter) reportNotices(notices []queue.Notice) {
	for _, n := range notices {
		r.report(noticeError(r.queue, n))
	}
}

// reportInBackground reports notices without holding up the tasks behind them.
func (r *reporter) reportInBackground(notices []queue.Notice) {
	if len(notices) == 0 {
		return
	}
	r.inBackground <- struct{}{}
	r.pending.Go(func() {
		defer func() { <-r.inBackground }()
		r.reportNotices(notices)
	})
}

// reportOutage reports a failure to use Redis, unless it has just reported one.
func (r *reporter) reportOutage(err error) {
	_, fresh := r.outages.Pass()
	switch {
	case r.onError == nil && !errors.Is(err, backend.ErrDamaged):
		r.queue.Backend().LogOutage(err)
	case fresh:
		r.report(err)
	}
}

// shield calls a function that an option was given, and logs its panic.
func (r *reporter) shield(option string, call func()) {
	if failure := run.Shield(call); failure != nil {
		r.queue.Backend().Log().Error("timer: a WorkOption panicked", "option", option, "queue", r.queue.Name, "error", failure)
	}
}
