package tasks

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/queue"
	inner "github.com/timer/timer/internal/store"
)

// ErrNotFound is wrapped by the errors of Reset, Cancel, Get, PauseTask and ResumeTask when the queue
// has no task with the id. A cancelled task is deleted, and so is a finished one
// unless [KeepDone] keeps it; then only Get finds it.
var ErrNotFound = queue.ErrNotFound

// A Queue holds tasks whose payload is a T. Payloads are stored as JSON, except
// that a []byte or json.RawMessage is stored as it is; the limit is 1 MiB. An id
// is any non-empty text of up to 512 bytes.
//
// A call that returns nil has been written to Redis; one that returns an error
// may have been. A Queue is safe for concurrent use, and calls on it that
// overlap share round trips, so keep one for each name.
type Queue[T any] struct {
	inner *queue.Queue
}

// New returns the queue with the given name. It does not touch Redis.
func New[T any](store *timer.Store, name string) (*Queue[T], error) {
	if store == nil {
		return nil, backend.Invalidf("tasks: New needs a store, not nil")
	}
	if err := backend.CheckName("the queue's name", name); err != nil {
		return nil, fmt.Errorf("tasks: %w", err)
	}
	return &Queue[T]{queue.Open((*inner.Store)(store), queue.Ref{Space: queue.Tasks, Name: name})}, nil
}

// After creates or replaces the task with the id, due d from now by Redis's
// clock. If that task is running, the run finishes first, and whatever its
// result the new version then starts at attempt 1.
func (q *Queue[T]) After(ctx context.Context, id string, d time.Duration, payload T) error {
	return q.Put(ctx, Spec[T]{ID: id, Payload: payload, After: d})
}

// At is like [Queue.After], for a due time. One in the past is due at once.
func (q *Queue[T]) At(ctx context.Context, id string, due time.Time, payload T) error {
	return q.Put(ctx, Spec[T]{ID: id, Payload: payload, At: due})
}

// Put creates or replaces any number of tasks. Of two with one id, the later
// stands. If any is invalid, none is written. Otherwise it is not atomic: after
// an error some may have been written, and it is safe to put them all again.
//
// A put over a repeating task edits it; see [Repeat]. Without a Repeat it fails
// with [timer.ErrInvalid]. A task that cannot be put over what is stored, like that
// or for damage, fails alone: the others are written, and one such error is returned.
func (q *Queue[T]) Put(ctx context.Context, specs ...Spec[T]) error {
	encoded := make([]queue.Spec, len(specs))
	for i, spec := range specs {
		var err error
		encoded[i], err = q.encode(spec)
		if err != nil {
			return err
		}
	}
	return q.inner.Put(ctx, encoded...)
}

// Add creates a task, unless one with its id is waiting, running or done. It
// replaces a dead one.
func (q *Queue[T]) Add(ctx context.Context, spec Spec[T]) (added bool, err error) {
	encoded, err := q.encode(spec)
	if err != nil {
		return false, err
	}
	return q.inner.Add(ctx, encoded)
}

// Reset makes a task due d from now, with its payload as it is and no attempts
// spent, and returns the state that it was in. It revives a dead task. A running
// one finishes its run first, as with [Queue.After].
//
// For a repeating task that time is the next slot, and the schedule goes on with its
// first slot after it. So a d of 0 runs it now. Reset ends no pause.
func (q *Queue[T]) Reset(ctx context.Context, id string, d time.Duration) (was State, err error) {
	state, err := q.inner.Reset(ctx, id, d)
	return State(state), err
}

// Cancel deletes a task, and returns the state that it was in. If that is
// [Running], the run's context is cancelled, in whatever process, and it is not
// retried. Cancel does not wait for the run, which may yet do its work. Its lease
// is renewed no more, so a handler that does not return holds the id for one
// LeaseTTL at most.
func (q *Queue[T]) Cancel(ctx context.Context, id string) (was State, err error) {
	state, err := q.inner.Cancel(ctx, id)
	return State(state), err
}

// Get returns a task. One that was replaced or reset during its run is [Running]
// until that run ends, and has the new payload and due time. If the payload does
// not decode, Get returns the rest of the task with the error.
func (q *Queue[T]) Get(ctx context.Context, id string) (Task[T], error) {
	return q.read(q.inner.Get(ctx, id))
}

// List streams the tasks in a state, in no set order. It misses none that stays
// in that state meanwhile, so the loop may reset or cancel what it is given. If
// most of the queue vanishes meanwhile, a task can come twice. A put that gives a
// waiting task its first lane, or takes that away, counts as a change of state.
//
// A task that cannot be read comes with its ID and an error, and the list goes
// on. An error with an empty ID ends it.
func (q *Queue[T]) List(ctx context.Context, state State) iter.Seq2[Task[T], error] {
	return func(yield func(Task[T], error) bool) {
		for task, err := range q.inner.List(ctx, queue.State(state), "") {
			if !yield(q.read(task, err)) {
				return
			}
		}
	}
}

func (q *Queue[T]) read(stored queue.Task, err error) (Task[T], error) {
	if err != nil {
		return Task[T]{ID: stored.ID}, err
	}
	task, err := decode[T](stored)
	return task, q.inner.Wrap(task.ID, err)
}

// Pause stops workers from claiming tasks, in every process, until Resume. Runs
// that have begun go on, and tasks can still be scheduled.
func (q *Queue[T]) Pause(ctx context.Context) error { return q.inner.Pause(ctx) }

// Resume undoes [Queue.Pause], and wakes the workers. It also ends a [SnoozeQueue],
// and a [SnoozeLane] of the tasks without a lane.
func (q *Queue[T]) Resume(ctx context.Context) error { return q.inner.Resume(ctx) }

// RetryDead makes every dead task due now, with no attempts spent. It returns
// how many it revived, also after an error.
func (q *Queue[T]) RetryDead(ctx context.Context) (n int, err error) { return q.inner.RetryDead(ctx) }
