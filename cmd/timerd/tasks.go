package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/store"
)

type tasksCommand struct {
	List   tasksList   `cmd:"" help:"List the queues with their counts, or the tasks of one."`
	Show   tasksShow   `cmd:"" help:"Show a task with its payload, error and schedule, or a queue's counts."`
	Retry  tasksRetry  `cmd:"" help:"Make a dead or waiting task due now, also a repeating one; or with --all every dead one."`
	Cancel tasksCancel `cmd:"" help:"Delete a task and cancel its run; or a lane's tasks; or every dead one."`
	Pause  tasksPause  `cmd:"" help:"Keep every worker from starting the tasks of a queue or a lane, or one task."`
	Resume tasksResume `cmd:"" help:"Undo a pause, and end a snooze."`
	Lanes  tasksLanes  `cmd:"" help:"List a queue's lanes with their counts and limits."`
	Limit  tasksLimit  `cmd:"" help:"Show or set the limit of a queue, of all its lanes, or of one."`
}

// queueFlags are the flags of every tasks command.
type queueFlags struct {
	Space string `placeholder:"SPACE" help:"tasks for a Go program's queue, http for the server's; needed only if the name is in use in both."`
	format

	creates bool // with --space, the queue need not exist
}

func (f *queueFlags) space() (queue.Space, error) {
	return parseChoice("--space", f.Space, queue.Tasks, queue.HTTP)
}

// withQueue calls fn with the queue that was typed, which must exist.
func (f *queueFlags) withQueue(ctx context.Context, redis *redisFlags, typed text, fn func(connection, *queue.Queue) error) error {
	space, err := f.space()
	if err != nil {
		return err
	}
	wanted, err := spellings("the queue's name", typed)
	if err != nil {
		return err
	}
	return redis.connected(ctx, func(conn connection) error {
		refs, err := queue.All(ctx, (*store.Store)(conn.store))
		if err != nil {
			return err
		}
		spaces, names := map[string][]queue.Space{}, make([]string, len(refs))
		for i, ref := range refs {
			spaces[ref.Name] = append(spaces[ref.Name], ref.Space)
			names[i] = ref.Name
		}
		for _, name := range wanted {
			if spaces[name] != nil {
				space, err = chooseKind("queue", name, "--space", space, spaces[name])
				if err != nil {
					return err
				}
				return fn(conn, queue.Open((*store.Store)(conn.store), queue.Ref{Space: space, Name: name}))
			}
		}
		if f.creates && space != "" {
			return fn(conn, queue.Open((*store.Store)(conn.store), queue.Ref{Space: space, Name: wanted[0]}))
		}
		err = conn.unknown("queue", typed, names, "timerd tasks list")
		if f.creates {
			err = fmt.Errorf("%w; for a queue that has no tasks yet, add --space tasks", err)
		}
		return err
	})
}

// findTask returns the task that was typed. A damaged one is an error, and has only its ID.
func findTask(ctx context.Context, q *queue.Queue, typed text) (queue.Task, error) {
	ids, err := spellings("the id", typed)
	if err != nil {
		return queue.Task{}, err
	}
	for _, id := range ids {
		if task, err := q.Get(ctx, id); !errors.Is(err, queue.ErrNotFound) {
			task.ID = id
			return task, err
		}
	}
	return queue.Task{}, notFoundf("queue %q has no task %q; one that has finished or was cancelled is deleted; see timerd tasks list QUEUE", q.Name, typed)
}

func queueChange(q *queue.Queue, id, action string) changeReport {
	return changeReport{Space: q.Space, Name: text(q.Name), ID: text(id), Action: action}
}

// oneQueue is the arguments that name a queue.
type oneQueue struct {
	Queue text `arg:"" help:"The queue's name."`
	queueFlags
}

type tasksShow struct {
	oneQueue
	ID *text `arg:"" optional:"" help:"The task's id."`
}

func (cmd *tasksShow) Run(ctx context.Context, c *console, redis *redisFlags) error {
	return cmd.withQueue(ctx, redis, cmd.Queue, func(conn connection, q *queue.Queue) error {
		if cmd.ID == nil {
			counts, err := display.Survey(ctx, q)
			switch {
			case err != nil:
				return err
			case counts.Problem != "":
				return errors.New(counts.Problem)
			case cmd.JSON:
				return printObject(c, newQueueObject(counts))
			}
			_, err = queueListing().print(c, cmd.format, each([]display.Queue{counts}))
			return err
		}
		task, err := findTask(ctx, q, *cmd.ID)
		switch {
		case err != nil:
			return err
		case cmd.JSON:
			return printObject(c, newTaskObject(q.Ref, task, conn.now))
		}
		return printTask(c, q.Ref, task, conn.now)
	})
}
