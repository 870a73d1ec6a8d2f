package tasks

import (
	"context"
	"iter"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/queue"
	inner "github.com/timer/timer/internal/store"
)

// slack is how long a due task may wait while all is well.
const slack = time.Minute

// Stats is a queue at one moment.
type Stats struct {
	// Waiting, Running and Dead count the tasks in each state. Due counts the
	// waiting tasks whose time has come, also if a limit or the pause of their lane or
	// queue holds them back, but not [Queue.PauseTask]. A cancelled task counts as running until its run has returned, or its
	// lease has lapsed.
	Waiting, Due, Running, Dead int

	// Done counts the finished tasks that [KeepDone] keeps.
	Done int

	// Repeating counts the repeating tasks that are waiting, running or dead. Failing
	// counts those whose latest attempt failed or whose latest slot was given up, and
	// leaves out the paused.
	Repeating, Failing int

	// Stuck counts the running tasks whose handler has not returned one LeaseTTL
	// after its context ended, or that have waited four to run alone; see
	// [MaxAttempts]. Lapsed counts those that no worker has taken back,
	// though their lease ran out over a minute ago or was set by a wrong clock.
	Stuck, Lapsed int

	// OldestDue is how long the oldest due task has been waiting to start, or 0 if
	// none is due. It counts the time behind a limit, and leaves out what is paused.
	// After a minute it also counts a slot that waits for its own task's run to end,
	// among a thousand of the runs.
	OldestDue time.Duration

	Paused bool

	// Damaged says that workers have set aside a task whose record they cannot read.
	Damaged bool

	// WaitsForClock says that Redis's clock has stepped back, and that repeating tasks
	// wait for it so as to repeat no slot.
	WaitsForClock bool
}

// Health judges the queue. It is the first that applies of:
//
//   - [timer.HealthPaused]
//   - [timer.HealthFailing]: a task is dead, failing, stuck or damaged
//   - [timer.HealthLate]: a task has been due for over a minute, is lapsed, or waits for the clock
//   - [timer.HealthRunning]
//   - [timer.HealthOK]
func (s Stats) Health() timer.Health {
	switch {
	case s.Paused:
		return timer.HealthPaused
	case s.Dead > 0 || s.Failing > 0 || s.Stuck > 0 || s.Damaged:
		return timer.HealthFailing
	case s.OldestDue > slack || s.Lapsed > 0 || s.WaitsForClock:
		return timer.HealthLate
	case s.Running > 0:
		return timer.HealthRunning
	}
	return timer.HealthOK
}

// Stats counts the tasks. It is cheap however many there are.
func (q *Queue[T]) Stats(ctx context.Context) (Stats, error) {
	s, err := q.inner.Stats(ctx)
	return Stats(s.Counts), err
}

// Queues streams the names of the store's queues, in order. A queue exists from its
// first task, pause or limit, until it has been empty for a day with no pause or
// limit. The list ends after an error.
func Queues(ctx context.Context, store *timer.Store) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if store == nil {
			yield("", backend.Invalidf("tasks: Queues needs a store, not nil"))
			return
		}
		for q, err := range queue.Survey(ctx, (*inner.Store)(store), func(ref queue.Ref) bool { return ref.Space == queue.Tasks }) {
			if err != nil {
				q.Name = ""
			}
			if !yield(q.Name, err) {
				return
			}
		}
	}
}
