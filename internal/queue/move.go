package queue

import (
	"context"
	"strconv"
	"time"
)

// Moved is [HandedBack], into another lane.
func Moved(lane string) Result { return result("move", 0, escape(lane)) }

// TurnedAway is [SnoozedLane], and keeps why as the task's last error.
func TurnedAway(d time.Duration, why error) Result { return result("snoozeLane", d, reason(why)) }

// SnoozeLane keeps a lane from starting anything for d, unless it is snoozed for longer.
func (q *Queue) SnoozeLane(ctx context.Context, lane string, d time.Duration) error {
	return q.changeLane(ctx, "snoozeLane", lane, strconv.FormatInt(max(micros(d), 1), 10))
}

// WakeLane ends a lane's snooze, and leaves its pause.
func (q *Queue) WakeLane(ctx context.Context, lane string) error {
	return q.changeLane(ctx, "snoozeLane", lane, "0")
}

// FreeParked makes the tasks that format 1 parked wait for their due times again, and
// returns how many there were.
func (q *Queue) FreeParked(ctx context.Context) (freed int, err error) {
	return q.workThrough(ctx, q.chores, "freeParked")
}
