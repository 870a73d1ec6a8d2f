package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
)

type tasksRetry struct {
	oneQueue
	ID  *text `arg:"" optional:"" help:"The task's id."`
	All bool  `aliases:"all-dead,dead" help:"Retry every dead task of the queue."`
}

func (cmd *tasksRetry) Run(ctx context.Context, c *console, redis *redisFlags) error {
	if cmd.All == (cmd.ID != nil) {
		return usageErrorf("give either a task's id, or --all to retry every dead task of the queue")
	}
	return cmd.withQueue(ctx, redis, cmd.Queue, func(_ connection, q *queue.Queue) error {
		o, sentence, err := cmd.retry(ctx, q)
		if err != nil {
			return err
		}
		return cmd.printChange(c, o, sentence)
	})
}

func (cmd *tasksRetry) retry(ctx context.Context, q *queue.Queue) (changeReport, string, error) {
	if cmd.All {
		n, err := q.RetryDead(ctx)
		if err != nil {
			return changeReport{}, "", fmt.Errorf("stopped after %s: %w", display.Plural(n, "task"), err)
		}
		o := queueChange(q, "", "retry")
		o.Count = &n
		return o, fmt.Sprintf("Retrying %s of queue %q.", display.Plural(n, "dead task"), q.Name) + otherPauses(ctx, q, queue.Task{}), nil
	}
	task, err := findUnfinished(ctx, q, *cmd.ID)
	if err != nil {
		return changeReport{}, "", err
	}
	was, err := q.Retry(ctx, task.ID)
	if was == queue.Running {
		err = leftAsItIs(task.ID, was)
	}
	o := queueChange(q, task.ID, "retry")
	o.Was = was
	sentence := fmt.Sprintf("Task %q was %s, and is now due, with no attempts spent.", task.ID, was)
	if task.Paused {
		sentence += " It is paused: it does not start until timerd tasks resume QUEUE ID."
	}
	return o, sentence + otherPauses(ctx, q, task), err
}

// findUnfinished is findTask for a command that cannot act on a task that is done.
func findUnfinished(ctx context.Context, q *queue.Queue, typed text) (queue.Task, error) {
	task, err := findTask(ctx, q, typed)
	if err == nil && task.State == queue.Done {
		err = leftAsItIs(task.ID, task.State)
	}
	return task, err
}

func leftAsItIs(id string, state queue.State) error {
	return fmt.Errorf("task %q is %s now, and was left as it is; see timerd tasks show", id, state)
}

type tasksCancel struct {
	oneQueue
	ID   *text `arg:"" optional:"" help:"The task's id."`
	Dead bool  `help:"Delete every dead task of the queue."`
	laneFlag
}

func (cmd *tasksCancel) Run(ctx context.Context, c *console, redis *redisFlags) error {
	var chosen []func(context.Context, *console, *queue.Queue) error
	if cmd.ID != nil {
		chosen = append(chosen, cmd.cancelTask)
	}
	if cmd.Dead {
		chosen = append(chosen, cmd.cancelDead)
	}
	if cmd.Lane != nil {
		chosen = append(chosen, cmd.cancelLane)
	}
	if len(chosen) != 1 {
		return usageErrorf("give one of: a task's id, --dead for every dead task, or --lane for a lane's waiting and running tasks; see timerd tasks cancel --help")
	}
	return cmd.withQueue(ctx, redis, cmd.Queue, func(_ connection, q *queue.Queue) error { return chosen[0](ctx, c, q) })
}

func (cmd *tasksCancel) cancelTask(ctx context.Context, c *console, q *queue.Queue) error {
	task, err := findUnfinished(ctx, q, *cmd.ID)
	o := queueChange(q, task.ID, "cancel")
	if errors.Is(err, timer.ErrDamaged) {
		if deleted, _ := q.DeleteDamaged(ctx, task.ID); deleted { // or else it is the queue that is damaged
			o.Was = unreadable
			return cmd.printChange(c, o, fmt.Sprintf("Deleted task %q, which could not be read.", task.ID))
		}
	}
	if err != nil {
		return err
	}
	o.Was, err = q.Cancel(ctx, task.ID)
	if err != nil {
		return err
	}
	sentence := fmt.Sprintf("Cancelled task %q, which was %s.", task.ID, o.Was)
	if o.Was == queue.Running {
		sentence += " Its run is told to stop, and may yet do its work."
	}
	return cmd.printChange(c, o, sentence)
}

func (cmd *tasksCancel) cancelDead(ctx context.Context, c *console, q *queue.Queue) error {
	n, err := q.CancelDead(ctx)
	if err != nil {
		return fmt.Errorf("stopped after %s: %w", display.Plural(n, "task"), err)
	}
	o := queueChange(q, "", "cancel")
	o.Count = &n
	return cmd.printChange(c, o, fmt.Sprintf("Deleted %s of queue %q.", display.Plural(n, "dead task"), q.Name))
}

func (cmd *tasksCancel) cancelLane(ctx context.Context, c *console, q *queue.Queue) error {
	lane, err := cmd.existingLane(ctx, q)
	if err != nil {
		return err
	}
	n, err := q.CancelLane(ctx, lane.Name)
	if err != nil {
		return fmt.Errorf("stopped after %s: %w", display.Plural(n, "task"), err)
	}
	o := queueChange(q, "", "cancel")
	o.Count = &n
	return cmd.printLaneChange(c, o, lane.Name, fmt.Sprintf("Cancelled %s of lane %q.", display.Plural(n, "task"), lane.Name))
}

type tasksPause struct{ oneTaskOrLane }

func (cmd *tasksPause) Run(ctx context.Context, c *console, redis *redisFlags) error {
	if err := cmd.check(); err != nil {
		return err
	}
	cmd.creates = cmd.ID == nil
	const effect = " Runs that have begun go on, and new tasks wait."
	return cmd.withQueue(ctx, redis, cmd.Queue, func(_ connection, q *queue.Queue) error {
		if cmd.ID != nil {
			return cmd.pauseTask(ctx, c, q)
		}
		o := queueChange(q, "", "pause")
		if cmd.Lane == nil {
			if err := q.Pause(ctx); err != nil {
				return err
			}
			return cmd.printChange(c, o, fmt.Sprintf("Paused queue %q.", q.Name)+effect)
		}
		lane, _, err := cmd.findLane(ctx, q)
		if err == nil {
			err = q.PauseLane(ctx, lane.Name)
		}
		if err != nil {
			return err
		}
		return cmd.printLaneChange(c, o, lane.Name, fmt.Sprintf("Paused lane %q, which has %s waiting.", lane.Name, display.Plural(lane.Waiting, "task"))+effect)
	})
}

type tasksResume struct{ oneTaskOrLane }

func (cmd *tasksResume) Run(ctx context.Context, c *console, redis *redisFlags) error {
	if err := cmd.check(); err != nil {
		return err
	}
	return cmd.withQueue(ctx, redis, cmd.Queue, func(conn connection, q *queue.Queue) error {
		if cmd.ID != nil {
			return cmd.resumeTask(ctx, c, conn, q)
		}
		o := queueChange(q, "", "resume")
		if cmd.Lane == nil {
			if err := q.Resume(ctx); err != nil {
				return err
			}
			return cmd.printChange(c, o, fmt.Sprintf("Resumed queue %q.", q.Name))
		}
		lane, err := cmd.existingLane(ctx, q)
		if err == nil {
			err = q.ResumeLane(ctx, lane.Name)
		}
		if err != nil {
			return err
		}
		return cmd.printLaneChange(c, o, lane.Name, fmt.Sprintf("Resumed lane %q.", lane.Name))
	})
}
