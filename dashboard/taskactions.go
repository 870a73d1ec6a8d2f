package dashboard

import (
	"context"
	"strings"

	"github.com/timer/timer/internal/queue"
)

func taskActions() []action {
	return []action{
		{on: viewTask, verb: pause, Label: "Pause", run: onTask(pauseTask)},
		{on: viewTask, verb: resume, Label: "Resume", run: onTask(resumeTask)},
		{on: viewTask, verb: runNow, Label: "Run now", run: onTask(runTask)},
		{on: viewTask, verb: retry, Label: "Retry", run: onTask(retryTask), mayVanish: true},
		{on: viewTask, verb: cancel, Label: "Cancel", ask: onTask(askCancel), run: onTask(cancelTask), Destroys: true},
		{on: viewTask, verb: discard, Label: "Delete", ask: askDiscard, run: discardTask, Destroys: true},
	}
}

// A taskOrder is an order with its queue, and the task and the queue's counts just before.
type taskOrder struct {
	order
	queue *queue.Queue
	was   queue.Task
	stats queue.Stats
}

func onTask[R any](fn func(context.Context, taskOrder) (R, error)) func(context.Context, *dashboard, order) (R, error) {
	return onQueue(func(ctx context.Context, o queueOrder) (none R, err error) {
		t, err := o.queue.Get(ctx, o.At.ID)
		switch {
		case err != nil:
			return none, err
		case t.State == queue.Done:
			return none, conflict(o.Name + " has finished meanwhile")
		}
		return fn(ctx, taskOrder{order: o.order, queue: o.queue, was: t, stats: o.was})
	})
}

// stillHeld is what to add to a notice that says that the task is due.
func (o taskOrder) stillHeld(ctx context.Context) string {
	found, _ := o.queue.Inspect(ctx, o.was.Lane) // the action is done, and the page will say what is wrong
	f := frame{Now: o.stats.Now}
	return strings.Join(append([]string{""}, f.heldBy(o.stats, found, o.was.Lane, "its lane", target{})...), " ")
}

func pauseTask(ctx context.Context, o taskOrder) (string, error) {
	notice, err := pauseOrResume(ctx, o.order, o.was.Paused, true, func(ctx context.Context) error { return o.queue.PauseTask(ctx, o.At.ID) })
	if o.was.State == queue.Running {
		notice += " The run that has begun goes on."
	}
	return notice, err
}

func resumeTask(ctx context.Context, o taskOrder) (string, error) {
	return pauseOrResume(ctx, o.order, o.was.Paused, false, func(ctx context.Context) error { return o.queue.ResumeTask(ctx, o.At.ID) })
}

// runTask is for a schedule. Any other task would run early, and then not at its time.
func runTask(ctx context.Context, o taskOrder) (string, error) {
	switch {
	case o.was.Schedule == nil:
		return "", conflict(o.Name + " no longer repeats")
	case o.was.Paused:
		return "", conflict(o.Name + " has been paused meanwhile")
	}
	was, err := o.queue.Retry(ctx, o.At.ID)
	if was == queue.Running {
		return "", conflict(o.Name + " is running already")
	}
	return o.Name + " is due now, and then goes on with its schedule." + o.stillHeld(ctx), err
}

// retryTask leaves a task alone that is no longer dead: on a page that is out
// of date, the button must not make it run twice or early.
func retryTask(ctx context.Context, o taskOrder) (string, error) {
	was, err := o.queue.Revive(ctx, o.At.ID)
	switch {
	case err == nil && was != queue.Dead:
		return "", conflict(o.Name + " is no longer dead, but " + string(was))
	case o.was.Paused:
		return o.Name + " is waiting again, and starts once it is resumed.", err
	}
	return o.Name + " is due again." + o.stillHeld(ctx), err
}

// sortOfTask is what must not change between the question and the cancelling. A task may start.
func sortOfTask(t queue.Task) string {
	sort := "a live "
	if t.State == queue.Dead {
		sort = "a dead "
	}
	if t.Schedule != nil {
		return sort + "schedule"
	}
	return sort + "task"
}

func askCancel(_ context.Context, o taskOrder) (question, error) {
	q := question{
		Heading: "Cancel the task " + o.Name + "?", Seen: sortOfTask(o.was),
		Consequence: "It is " + string(o.was.State) + ", and is deleted for good, with its payload.",
	}
	if o.was.Schedule != nil {
		q.Consequence += " That ends its whole schedule, not only one run."
	}
	if o.was.State == queue.Running {
		q.Consequence += " Its handler is told to stop, and may finish its work all the same."
	}
	return q, nil
}

func cancelTask(ctx context.Context, o taskOrder) (string, error) {
	if sort := sortOfTask(o.was); o.Seen != "" && o.Seen != sort {
		return "", conflict(o.Name + " has changed since the question, and is now " + sort)
	}
	was, err := o.queue.Cancel(ctx, o.At.ID)
	if was == queue.Running {
		return o.Name + " had already started. Its handler was told to stop, and may finish its work all the same. It will not run again.", err
	}
	return "Cancelled " + o.Name + ", which was " + string(was) + ".", err
}

func askDiscard(_ context.Context, _ *dashboard, o order) (question, error) {
	return question{
		Heading: "Delete the unreadable task " + o.Name + "?",
		Consequence: "It is deleted for good, with its payload, which its page lets you download first. " +
			"It may only have been written by a later version, whose workers can read it.",
	}, nil
}

func discardTask(ctx context.Context, d *dashboard, o order) (string, error) {
	deleted, err := d.queueAt(o.At).DeleteDamaged(ctx, o.At.ID)
	if err == nil && !deleted {
		return "", conflict(o.Name + " is gone, or can be read again")
	}
	return "Deleted " + o.Name + ".", err
}
