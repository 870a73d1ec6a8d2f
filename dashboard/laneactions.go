package dashboard

import (
	"context"

	"github.com/timer/timer/internal/queue"
)

func laneActions() []action {
	return []action{
		{on: viewLane, verb: pause, Label: "Pause", run: onLane(pauseLane)},
		{on: viewLane, verb: resume, Label: "Resume", run: onLane(resumeLane)},
		{on: viewLane, verb: endSnooze, Label: "End snooze", run: onLane(endLaneSnooze)},
	}
}

// A laneOrder is an order with its queue, and the lane just before.
type laneOrder struct {
	order
	queue *queue.Queue
	was   queue.LaneStats
}

func onLane(fn func(context.Context, laneOrder) (string, error)) func(context.Context, *dashboard, order) (string, error) {
	return func(ctx context.Context, d *dashboard, o order) (string, error) {
		q := d.queueAt(o.At)
		lane, _, err := q.Lane(ctx, o.At.Lane)
		if err != nil {
			return "", err
		}
		return fn(ctx, laneOrder{o, q, lane})
	}
}

func (o laneOrder) pause(ctx context.Context) error  { return o.queue.PauseLane(ctx, o.At.Lane) }
func (o laneOrder) resume(ctx context.Context) error { return o.queue.ResumeLane(ctx, o.At.Lane) }

func pauseLane(ctx context.Context, o laneOrder) (string, error) {
	return pauseOrResume(ctx, o.order, o.was.Paused, true, o.pause)
}

func resumeLane(ctx context.Context, o laneOrder) (string, error) {
	return pauseOrResume(ctx, o.order, o.was.Paused, false, o.resume)
}

func endLaneSnooze(ctx context.Context, o laneOrder) (string, error) {
	wake := func(ctx context.Context) error { return o.queue.WakeLane(ctx, o.At.Lane) }
	return stopSnoozing(ctx, o.order, o.was.Paused, o.was.SnoozedUntil, wake)
}
