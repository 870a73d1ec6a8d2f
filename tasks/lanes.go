package tasks

import (
	"context"
	"iter"
	"time"

	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/worker"
)

// A Limit holds tasks back, in every worker. It is applied when a task is claimed,
// and interrupts no run. A field that is zero is no limit.
type Limit struct {
	// Running is how many tasks may run at once, over all workers.
	Running int

	// Starts is how many attempts may start in any span of length Per. All can start
	// at once, and come back at most Per/16 later than they could. Set both or
	// neither; Per is between a millisecond and ten years.
	Starts int
	Per    time.Duration
}

// SetLimits sets the limit of the whole queue, and that of each lane which has none
// of its own. Tasks without a lane count only against the total. The limits are stored
// with the queue; setting the same again changes nothing. Starts count from when there
// is a limit on them.
func (q *Queue[T]) SetLimits(ctx context.Context, total, perLane Limit) error {
	return q.inner.SetLimits(ctx, (*queue.Limit)(&total), (*queue.Limit)(&perLane))
}

// SetLaneLimit gives a lane a limit in place of the one that [Queue.SetLimits] gives
// all lanes. The zero Limit restores that one.
func (q *Queue[T]) SetLaneLimit(ctx context.Context, lane string, l Limit) error {
	return q.inner.SetLaneLimit(ctx, lane, queue.Limit(l))
}

// SnoozeLane returns a handler's result, as after a 429. The task goes back to its
// place at no cost in attempts, and its lane starts nothing for d: at least a second,
// at most a day, and never less than an earlier snooze has left. Tasks without a lane
// are snoozed together.
func SnoozeLane(d time.Duration) error { return worker.SnoozeLane(d) }

// SnoozeQueue is like [SnoozeLane], for the whole queue.
func SnoozeQueue(d time.Duration) error { return worker.SnoozeQueue(d) }

// LaneStats is a lane at one moment.
type LaneStats struct {
	Name string

	// Waiting, Due, Running and OldestDue are as in [Stats]. A run counts in the lane
	// in which it began.
	Waiting, Due, Running int
	OldestDue             time.Duration

	// Limit is the one in force: the lane's own, or else that of all lanes.
	Limit Limit

	Paused       bool
	SnoozedUntil time.Time // zero unless it is snoozed
}

// Lanes streams the lanes, in no set order. A lane exists while it has waiting or
// running tasks, a pause, a limit of its own, a snooze, or starts that count against
// its limit. Tasks without a lane are not listed.
//
// A lane that cannot be read comes with its Name and an error, and the list goes on.
// An error with an empty Name ends it.
func (q *Queue[T]) Lanes(ctx context.Context) iter.Seq2[LaneStats, error] {
	return func(yield func(LaneStats, error) bool) {
		for l, err := range q.inner.Lanes(ctx) {
			if !yield(LaneStats{l.Name, l.Waiting, l.Due, l.Running, l.OldestDue, Limit(l.Limit), l.Paused, l.SnoozedUntil}, err) {
				return
			}
		}
	}
}

// PauseLane is [Queue.Pause] for one lane, which need not have tasks yet.
func (q *Queue[T]) PauseLane(ctx context.Context, lane string) error {
	return q.inner.PauseLane(ctx, lane)
}

// ResumeLane undoes [Queue.PauseLane], and ends the lane's snooze.
func (q *Queue[T]) ResumeLane(ctx context.Context, lane string) error {
	return q.inner.ResumeLane(ctx, lane)
}

// CancelLane is [Queue.Cancel] for a lane's waiting and running tasks. It returns how
// many it cancelled, also after an error. It is not atomic, so tasks that are put
// meanwhile may stay. The lane keeps its pause and its limit.
func (q *Queue[T]) CancelLane(ctx context.Context, lane string) (n int, err error) {
	return q.inner.CancelLane(ctx, lane)
}
