package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/store"
)

// orderedTasks is how many tasks of a state are listed in order.
const orderedTasks = 1000

type tasksCommand struct {
	List   tasksList   `cmd:"" help:"List the queues with their counts, or the tasks of one."`
	Show   tasksShow   `cmd:"" help:"Show a task with its payload and error, or a queue's counts."`
	Retry  tasksRetry  `cmd:"" help:"Make a dead or waiting task due now, or with --all every dead one."`
	Cancel tasksCancel `cmd:"" help:"Delete a task, and cancel its run if it has one."`
	Pause  tasksPause  `cmd:"" help:"Keep every worker from starting a queue's tasks."`
	Resume tasksResume `cmd:"" help:"Undo a pause."`
}

// queueFlags are the flags of every tasks command.
type queueFlags struct {
	Space string `placeholder:"SPACE" help:"tasks for a Go program's queue, http for the server's; needed only if the name is in use in both."`
	format
}

func (f *queueFlags) space() (queue.Space, error) {
	return choose("--space", f.Space, queue.Tasks, queue.HTTP)
}

// with calls fn with the queue that was typed, which must exist.
func (f *queueFlags) with(ctx context.Context, redis *redisFlags, typed text, fn func(connection, *queue.Queue) error) error {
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
			spaces[ref.Name], names[i] = append(spaces[ref.Name], ref.Space), ref.Name
		}
		for _, name := range wanted {
			if spaces[name] != nil {
				if space, err = narrow("queue", name, "--space", space, spaces[name]); err != nil {
					return err
				}
				return fn(conn, queue.Open((*store.Store)(conn.store), queue.Ref{Space: space, Name: name}))
			}
		}
		return conn.unknown("queue", typed, names, "timerd tasks list")
	})
}

// findTask returns the task that was typed. A damaged one is an error.
func findTask(ctx context.Context, q *queue.Queue, typed text) (queue.Task, error) {
	ids, err := spellings("the id", typed)
	if err != nil {
		return queue.Task{}, err
	}
	for _, id := range ids {
		if task, err := q.Get(ctx, id); !errors.Is(err, queue.ErrNotFound) {
			return task, err
		}
	}
	return queue.Task{}, notFoundf("queue %q has no task %q; one that has finished or was cancelled is deleted; see timerd tasks list QUEUE", q.Name, typed)
}

func queueOutcome(q *queue.Queue, id, action string) outcome {
	return outcome{Space: q.Space, Name: text(q.Name), ID: text(id), Action: action}
}

type tasksList struct {
	Queue *text  `arg:"" optional:"" help:"The queue whose tasks to list: dead, then running, then waiting."`
	State string `placeholder:"STATE" help:"List only the tasks in this state: waiting, running or dead."`
	Limit int    `short:"n" placeholder:"N" help:"Stop after this many."`
	queueFlags
}

func (cmd *tasksList) Run(ctx context.Context, c *console, redis *redisFlags) error {
	states := []queue.State{queue.Dead, queue.Running, queue.Waiting}
	state, err := choose("--state", cmd.State, states...)
	switch {
	case err != nil:
		return err
	case cmd.Limit < 0:
		return usageErrorf("--limit is %d; leave it out for no limit", cmd.Limit)
	case cmd.Queue == nil && state != "":
		return usageErrorf("--state needs a queue: timerd tasks list QUEUE --state %s", state)
	case cmd.Queue == nil:
		return cmd.listQueues(ctx, c, redis)
	case state != "":
		states = []queue.State{state}
	}
	return cmd.with(ctx, redis, *cmd.Queue, func(conn connection, q *queue.Queue) error {
		counts, err := q.Stats(ctx)
		if err != nil {
			return err
		}
		clip := (previewLength + 1) * utf8.UTFMax
		if cmd.JSON {
			clip = 0
		}
		if _, err := taskListing(q.Ref, conn.now).print(c, cmd.format, first(cmd.Limit, tasksIn(ctx, q, counts, states, clip))); err != nil {
			return err
		}
		cmd.remark(c, queueSummary(counts))
		return nil
	})
}

func (cmd *tasksList) listQueues(ctx context.Context, c *console, redis *redisFlags) error {
	space, err := cmd.space()
	if err != nil {
		return err
	}
	return redis.connected(ctx, func(conn connection) error {
		queues := func(yield func(display.Queue, error) bool) {
			for q, err := range display.Queues(ctx, conn.store) {
				if (err != nil || space == "" || q.Space == space) && !yield(q, err) {
					return
				}
			}
		}
		n, err := queueListing().print(c, cmd.format, first(cmd.Limit, queues))
		if n == 0 && err == nil {
			cmd.remark(c, conn.none(strings.TrimSpace(string(space)+" queue")))
		}
		return err
	})
}

// tasksIn yields the tasks of each state: the first in order, and any others by
// a scan, since paging through a queue that is being worked on would skip some.
// Payloads may be cut to clip bytes, unless that is 0.
func tasksIn(ctx context.Context, q *queue.Queue, counts queue.Stats, states []queue.State, clip int) iter.Seq2[queue.Task, error] {
	totals := map[queue.State]int{queue.Waiting: counts.Waiting, queue.Running: counts.Running, queue.Dead: counts.Dead}
	return func(yield func(queue.Task, error) bool) {
		pass := func(task queue.Task, err error) bool {
			if err != nil && task.ID == "" {
				yield(task, err)
				return false
			}
			return yield(listed(task, err), nil)
		}
		for _, state := range states {
			seen := map[string]bool{}
			for task, err := range q.Page(ctx, state, 0, orderedTasks, clip) {
				if seen[task.ID] = true; !pass(task, err) {
					return
				}
			}
			if len(seen) == totals[state] && len(seen) < orderedTasks {
				continue
			}
			for task, err := range q.List(ctx, state, "") {
				if !seen[task.ID] && !pass(task, err) {
					return
				}
			}
		}
	}
}

// first stops items after n of them, unless n is 0.
func first[T any](n int, items iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		count := 0
		for item, err := range items {
			if count++; !yield(item, err) || count == n {
				return
			}
		}
	}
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
	return cmd.with(ctx, redis, cmd.Queue, func(conn connection, q *queue.Queue) error {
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
			return printObject(c, newTaskObject(q.Ref, task))
		}
		return printTask(c, q.Ref, task, conn.now)
	})
}

type tasksRetry struct {
	oneQueue
	ID  *text `arg:"" optional:"" help:"The task's id."`
	All bool  `aliases:"all-dead,dead" help:"Retry every dead task of the queue."`
}

func (cmd *tasksRetry) Run(ctx context.Context, c *console, redis *redisFlags) error {
	if cmd.All == (cmd.ID != nil) {
		return usageErrorf("give either a task's id, or --all to retry every dead task of the queue")
	}
	return cmd.with(ctx, redis, cmd.Queue, func(_ connection, q *queue.Queue) error {
		counts, err := q.Stats(ctx)
		if err != nil {
			return err
		}
		o, sentence, err := cmd.retry(ctx, q)
		if err != nil {
			return err
		}
		if counts.Paused {
			sentence += " The queue is paused: nothing starts until timerd tasks resume."
		}
		return cmd.done(c, o, sentence)
	})
}

func (cmd *tasksRetry) retry(ctx context.Context, q *queue.Queue) (outcome, string, error) {
	if cmd.All {
		n, err := q.RetryDead(ctx)
		if err != nil {
			return outcome{}, "", fmt.Errorf("stopped after %s: %w", display.Plural(n, "task"), err)
		}
		o := queueOutcome(q, "", "retry")
		o.Count = &n
		return o, fmt.Sprintf("Retrying %s of queue %q.", display.Plural(n, "dead task"), q.Name), nil
	}
	task, err := findTask(ctx, q, *cmd.ID)
	if err != nil {
		return outcome{}, "", err
	}
	was, err := q.Retry(ctx, task.ID)
	if was == queue.Running {
		err = fmt.Errorf("task %q is %s now, and was left as it is; see timerd tasks show", task.ID, was)
	}
	o := queueOutcome(q, task.ID, "retry")
	o.Was = was
	return o, fmt.Sprintf("Task %q was %s, and is now due, with no attempts spent.", task.ID, was), err
}

type tasksCancel struct {
	oneQueue
	ID text `arg:"" help:"The task's id."`
}

func (cmd *tasksCancel) Run(ctx context.Context, c *console, redis *redisFlags) error {
	return cmd.with(ctx, redis, cmd.Queue, func(_ connection, q *queue.Queue) error {
		task, err := findTask(ctx, q, cmd.ID)
		if err != nil {
			return err
		}
		o := queueOutcome(q, task.ID, "cancel")
		if o.Was, err = q.Cancel(ctx, task.ID); err != nil {
			return err
		}
		sentence := fmt.Sprintf("Cancelled task %q, which was %s.", task.ID, o.Was)
		if o.Was == queue.Running {
			sentence += " Its run is told to stop, and may yet do its work."
		}
		return cmd.done(c, o, sentence)
	})
}

type tasksPause struct{ oneQueue }

func (cmd *tasksPause) Run(ctx context.Context, c *console, redis *redisFlags) error {
	return cmd.change(ctx, c, redis, "pause", (*queue.Queue).Pause, "Paused queue %q. Runs that have begun go on, and new tasks wait.")
}

type tasksResume struct{ oneQueue }

func (cmd *tasksResume) Run(ctx context.Context, c *console, redis *redisFlags) error {
	return cmd.change(ctx, c, redis, "resume", (*queue.Queue).Resume, "Resumed queue %q.")
}

func (a *oneQueue) change(ctx context.Context, c *console, redis *redisFlags, action string,
	apply func(*queue.Queue, context.Context) error, layout string,
) error {
	return a.with(ctx, redis, a.Queue, func(_ connection, q *queue.Queue) error {
		if err := apply(q, ctx); err != nil {
			return err
		}
		return a.done(c, queueOutcome(q, "", action), fmt.Sprintf(layout, q.Name))
	})
}
