package tasks

import (
	"context"
	"time"
)

// A Repeat is a task's schedule. It needs Cron or Every.
//
// The first slot is the first at or after the Spec's At or After, where a past At only
// sets the phase of Every. Without either it is the first after now, and Every counts
// from now. In a handler, [timer.RunFrom] gives the slot and the last that succeeded.
//
// Putting the task again is safe at every start-up: it keeps its place, attempts and
// pause, and the result of a run that has begun still counts. If Cron, Zone or Every has
// changed, the slots that have come still run, and then the new schedule counts from now.
//
// Runs never overlap. A slot that fails or is snoozed is tried again until it succeeds,
// has no attempts left, fails with [Permanent], or (without CatchUpAll) the next slot
// would come first. It is then given up and reported, and the task goes on at attempt 1.
// The task ends with its last slot, and is dead if that is given up. [Queue.Cancel]
// ends it too, and so does [timer.ErrStop] unless the task was edited during that run.
type Repeat struct {
	// Cron is a spec as [timer.Cron] takes it.
	Cron string

	// Every is the time from one slot to the next: at least a millisecond.
	Every time.Duration

	// Zone is the IANA name of the zone that Cron is read in. Empty is UTC. A worker
	// that cannot load it reports that, and puts the task back for a minute.
	Zone string

	// Until is the time after which there is no slot, or zero. A put whose Until has
	// passed leaves no task, unless it changes nothing about one that is finishing.
	Until time.Time

	// Jitter delays every run by one amount below this, derived from the id.
	Jitter time.Duration

	// CatchUpAll runs every slot that was missed, oldest first. By default only the
	// latest runs.
	CatchUpAll bool
}

// PauseTask keeps workers from claiming a task until [Queue.ResumeTask], through any
// puts and resets. A run that has begun goes on.
func (q *Queue[T]) PauseTask(ctx context.Context, id string) error { return q.inner.PauseTask(ctx, id) }

// ResumeTask undoes [Queue.PauseTask]. A repeating task skips the slots that are due by
// now, also with CatchUpAll, but for one that has begun or that Reset has set. Any other
// task keeps its due time, so [MaxLateness] counts its pause.
func (q *Queue[T]) ResumeTask(ctx context.Context, id string) error {
	return q.inner.ResumeTask(ctx, id)
}
