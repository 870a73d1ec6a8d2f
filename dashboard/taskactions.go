package dashboard

import (
	"context"

	"github.com/timer/timer/internal/queue"
)

func taskActions() []action {
	return []action{
		{on: viewTask, verb: retry, Label: "Retry", run: onQueue(retryTask), leaves: true},
		{on: viewTask, verb: cancel, Label: "Cancel", ask: onQueue(askCancel), run: onQueue(cancelTask), Destroys: true},
	}
}

// retryTask leaves a task alone that is no longer dead: on a page that is out
// of date, the button must not make it run twice or early.
func retryTask(ctx context.Context, o queueOrder) (string, error) {
	was, err := o.queue.Revive(ctx, o.At.ID)
	if err == nil && was != queue.Dead {
		return "", conflict(o.Name + " is no longer dead, but " + string(was))
	}
	return o.Name + " is due again." + o.stillHeld(), err
}

func askCancel(ctx context.Context, o queueOrder) (question, error) {
	t, err := o.queue.Get(ctx, o.At.ID)
	q := question{
		Heading:     "Cancel the task " + o.Name + "?",
		Consequence: "It is " + string(t.State) + ", and is deleted for good, with its payload.",
	}
	switch t.State {
	case queue.Done:
		return question{}, conflict(o.Name + " has finished meanwhile")
	case queue.Running:
		q.Consequence += " Its handler is told to stop, and may finish its work all the same."
	}
	return q, err
}

func cancelTask(ctx context.Context, o queueOrder) (string, error) {
	was, err := o.queue.Cancel(ctx, o.At.ID)
	switch was {
	case queue.Running:
		return o.Name + " had already started. Its handler was told to stop, and may finish its work all the same. It will not run again.", err
	case queue.Dead:
		return "Cancelled " + o.Name + ", which was dead.", err
	}
	return "Cancelled " + o.Name + ", which was waiting.", err
}
