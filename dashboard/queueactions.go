package dashboard

import (
	"context"
	"time"

	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
)

func queueActions() []action {
	return []action{
		{on: viewQueue, verb: pause, Label: "Pause", run: onQueue(pauseQueue)},
		{on: viewQueue, verb: resume, Label: "Resume", run: onQueue(resumeQueue)},
		{on: viewQueue, verb: endSnooze, Label: "End snooze", run: onQueue(endQueueSnooze)},
		{on: viewQueue, verb: retryAll, Label: "Retry all dead", ask: onQueue(askRetryAll), run: onQueue(retryAllDead), timeLimit: time.Minute},
	}
}

// A queueOrder is an order with its queue, and the queue's counts just before.
type queueOrder struct {
	order
	queue *queue.Queue
	was   queue.Stats
}

func onQueue[R any](fn func(context.Context, queueOrder) (R, error)) func(context.Context, *dashboard, order) (R, error) {
	return func(ctx context.Context, d *dashboard, o order) (none R, err error) {
		q := d.queueAt(o.At)
		stats, err := q.Stats(ctx)
		if err != nil {
			return none, err
		}
		return fn(ctx, queueOrder{o, q, stats})
	}
}

func pauseQueue(ctx context.Context, o queueOrder) (string, error) {
	return pauseOrResume(ctx, o.order, o.was.Paused, true, o.queue.Pause)
}

func resumeQueue(ctx context.Context, o queueOrder) (string, error) {
	return pauseOrResume(ctx, o.order, o.was.Paused, false, o.queue.Resume)
}

func endQueueSnooze(ctx context.Context, o queueOrder) (string, error) {
	return stopSnoozing(ctx, o.order, o.was.Paused, o.was.SnoozedUntil, o.queue.Resume)
}

// stopSnoozing carries out an order to end a snooze, unless a pause has come meanwhile.
func stopSnoozing(ctx context.Context, o order, paused bool, until time.Time, end func(context.Context) error) (string, error) {
	switch {
	case paused:
		return "", conflict(o.Name + " has been paused meanwhile")
	case until.IsZero():
		return "The snooze of " + o.Name + " had ended already.", nil
	}
	return "Ended the snooze of " + o.Name + ".", end(ctx)
}

func (o queueOrder) noneDead() error { return conflict(o.Name + " has 0 dead tasks left") }

func askRetryAll(_ context.Context, o queueOrder) (question, error) {
	if o.was.Dead == 0 {
		return question{}, o.noneDead()
	}
	return question{
		Heading:     "Retry all dead tasks of " + o.Name + "?",
		Consequence: "It has " + display.Plural(o.was.Dead, "dead task") + ". They all become due at once, with their attempts counted afresh.",
	}, nil
}

func retryAllDead(ctx context.Context, o queueOrder) (string, error) {
	if o.was.Dead == 0 {
		return "", o.noneDead()
	}
	n, err := o.queue.RetryDead(ctx)
	notice := "Retried " + display.Plural(n, "dead task") + " of " + o.Name + "."
	switch {
	case err != nil && n > 0:
		return "", inDoubt("It broke off", notice+" Then: "+explain(err).Detail)
	case n < o.was.Dead:
		notice += " Of " + display.Count(o.was.Dead) + ", the rest were no longer dead or cannot be read."
	}
	if o.was.Paused {
		notice += " The queue is paused, so nothing starts yet."
	}
	return notice, err
}
