package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
)

// orderedTasks is how many tasks of a state are listed in order.
const orderedTasks = 1000

type tasksList struct {
	Queue     *text  `arg:"" optional:"" help:"The queue whose tasks to list: dead, then running, then waiting."`
	State     string `placeholder:"STATE" help:"List only the tasks in this state: waiting, running, dead or done."`
	Repeating bool   `help:"List only the repeating tasks, by id, with their schedules."`
	Failing   bool   `help:"List only the repeating tasks whose latest attempt failed, and that are not paused."`
	Limit     int    `short:"n" placeholder:"N" help:"Stop after this many."`
	Check     bool   `help:"Exit with 4 if a listed queue is failing, late or unreadable, and with 3 if there is none to list."`
	laneFlag
	queueFlags
}

func (cmd *tasksList) Run(ctx context.Context, c *console, redis *redisFlags) error {
	states := []queue.State{queue.Dead, queue.Running, queue.Waiting}
	state, err := parseChoice("--state", cmd.State, append(states, queue.Done)...)
	repeating := cmd.Repeating || cmd.Failing
	switch {
	case err != nil:
		return err
	case cmd.Limit < 0:
		return usageErrorf("--limit is %d; leave it out for no limit", cmd.Limit)
	case cmd.Queue == nil && state != "":
		return usageErrorf("--state needs a queue: timerd tasks list QUEUE --state %s", state)
	case cmd.Queue == nil && cmd.Lane != nil:
		return usageErrorf("--lane needs a queue: timerd tasks list QUEUE --lane LANE")
	case repeating && cmd.Queue == nil:
		return usageErrorf("--repeating and --failing need a queue: timerd tasks list QUEUE --failing")
	case repeating && (state != "" || cmd.Lane != nil || cmd.Check):
		return usageErrorf("--repeating and --failing look at a whole queue; leave out --state, --lane and --check")
	case cmd.Check && (state != "" || cmd.Lane != nil || cmd.Limit != 0):
		return usageErrorf("--check judges whole queues; leave out --state, --lane and --limit")
	case cmd.Check && cmd.Queue != nil:
		return cmd.checkQueue(ctx, c, redis)
	case cmd.Queue == nil:
		return cmd.listQueues(ctx, c, redis)
	case state != "":
		states = []queue.State{state}
	}
	return cmd.withQueue(ctx, redis, *cmd.Queue, func(conn connection, q *queue.Queue) error {
		if repeating {
			return cmd.listRepeating(ctx, c, conn, q)
		}
		if cmd.Lane != nil {
			return cmd.listLane(ctx, c, conn, q, states)
		}
		counts, err := q.Stats(ctx)
		if err != nil {
			return err
		}
		clip := (previewLength + 1) * utf8.UTFMax
		if cmd.JSON {
			clip = 0
		}
		if _, err := taskListing(q.Ref, conn.now).print(c, cmd.format, atMost(cmd.Limit, tasksIn(ctx, q, counts, states, clip))); err != nil {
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
		return cmd.printQueues(c, display.Queues(ctx, conn.store, func(ref queue.Ref) bool { return space == "" || ref.Space == space }),
			conn.none(strings.TrimSpace(string(space)+" queue")))
	})
}

func (cmd *tasksList) checkQueue(ctx context.Context, c *console, redis *redisFlags) error {
	return cmd.withQueue(ctx, redis, *cmd.Queue, func(_ connection, q *queue.Queue) error {
		counts, err := display.Survey(ctx, q)
		if err != nil {
			return err
		}
		return cmd.printQueues(c, each([]display.Queue{counts}), "")
	})
}

// printQueues lists queues, or says none if there are none, and applies --check.
func (cmd *tasksList) printQueues(c *console, queues iter.Seq2[display.Queue, error], none string) error {
	troubled := map[timer.Health]int{}
	judged := func(yield func(display.Queue, error) bool) {
		for q, err := range queues {
			if q.Health().NeedsAttention() {
				troubled[q.Health()]++
			}
			if !yield(q, err) {
				return
			}
		}
	}
	n, err := queueListing().print(c, cmd.format, atMost(cmd.Limit, judged))
	switch {
	case err != nil:
		return err
	case n == 0 && cmd.Check:
		return notFoundf("%s", none)
	case n == 0:
		cmd.remark(c, none)
	case cmd.Check && len(troubled) > 0:
		summary := []string{display.Plural(n, "queue")}
		for _, health := range slices.Sorted(maps.Keys(troubled)) {
			summary = append(summary, display.Count(troubled[health])+" "+string(health))
		}
		return exitError{errors.New(strings.Join(summary, ", ")), exitTrouble}
	}
	return nil
}

func (cmd *tasksList) listLane(ctx context.Context, c *console, conn connection, q *queue.Queue, states []queue.State) error {
	lane, _, err := cmd.findLane(ctx, q)
	if err != nil {
		return err
	}
	tasks := func(yield func(queue.Task, error) bool) {
		for _, state := range states {
			for task, err := range q.ListLane(ctx, state, lane.Name) {
				if !yieldListed(yield, task, err) {
					return
				}
			}
		}
	}
	n, err := taskListing(q.Ref, conn.now).print(c, cmd.format, atMost(cmd.Limit, tasks))
	if n == 0 && err == nil {
		cmd.remark(c, fmt.Sprintf("lane %q has no such tasks; see timerd tasks lanes QUEUE", lane.Name))
	}
	return err
}

// yieldListed yields a task as a list shows it, and reports whether the list goes on.
func yieldListed(yield func(queue.Task, error) bool, task queue.Task, err error) bool {
	if err != nil && task.ID == "" {
		yield(task, err)
		return false
	}
	return yield(asListed(task, err), nil)
}

// tasksIn yields the tasks of each state: the first in order, and any others by
// a scan, since paging through a queue that is being worked on would skip some.
// Payloads may be cut to clip bytes, unless that is 0.
func tasksIn(ctx context.Context, q *queue.Queue, counts queue.Stats, states []queue.State, clip int) iter.Seq2[queue.Task, error] {
	totals := map[queue.State]int{queue.Waiting: counts.Waiting, queue.Running: counts.Running, queue.Dead: counts.Dead, queue.Done: counts.Done}
	return func(yield func(queue.Task, error) bool) {
		for _, state := range states {
			seen := map[string]bool{}
			for task, err := range q.Page(ctx, state, 0, orderedTasks, clip) {
				seen[task.ID] = true
				if !yieldListed(yield, task, err) {
					return
				}
			}
			if len(seen) == totals[state] && len(seen) < orderedTasks {
				continue
			}
			for task, err := range q.List(ctx, state, "") {
				if !seen[task.ID] && !yieldListed(yield, task, err) {
					return
				}
			}
		}
	}
}
