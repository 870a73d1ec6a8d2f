package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
)

// shownRuns is how many of a repeating task's runs are shown.
const shownRuns = 5

// listRepeating prints a queue's repeating tasks, or the failing ones.
func (cmd *tasksList) listRepeating(ctx context.Context, c *console, conn connection, q *queue.Queue) error {
	tasks := func(yield func(queue.Task, error) bool) {
		for task, err := range q.ListRepeating(ctx, queue.RepeatingFilter{Failing: cmd.Failing}) {
			if !yieldListed(yield, task, err) {
				return
			}
		}
	}
	n, err := repeatingListing(q.Ref, conn.now).print(c, cmd.format, atMost(cmd.Limit, tasks))
	switch {
	case n > 0 || err != nil:
	case cmd.Failing:
		cmd.remark(c, fmt.Sprintf("no repeating task of queue %q is failing", q.Name))
	default:
		cmd.remark(c, fmt.Sprintf("queue %q has no repeating tasks", q.Name))
	}
	return err
}

func repeatingListing(ref queue.Ref, now time.Time) listing[queue.Task, taskObject] {
	return listing[queue.Task, taskObject]{
		header: []string{"ID", "STATE", "SCHEDULE", "LAST OK", "NEXT", "LAST ERROR"},
		object: func(t queue.Task) taskObject { return newTaskObject(ref, t, now) },
		row: func(t queue.Task) []cell {
			var schedule string
			var lastSuccess, next time.Time
			if t.Schedule != nil { // or else it is unreadable
				schedule, lastSuccess = t.Schedule.String(), t.Schedule.LastSuccess
			}
			if runs, _ := t.ComingRuns(now, 1); len(runs) > 0 { // tasks show tells of an error
				next = runs[0]
			}
			return []cell{word(t.ID), stateCell(t), word(schedule), relativeCell(lastSuccess, now), relativeCell(next, now), note(firstLine(t.LastError))}
		},
	}
}

type repeatObject struct {
	Cron          text        `json:"cron,omitzero"`
	Zone          text        `json:"zone,omitzero"`
	EverySeconds  float64     `json:"every_seconds,omitzero"`
	Until         *time.Time  `json:"until,omitzero"`
	JitterSeconds float64     `json:"jitter_seconds,omitzero"`
	CatchUpAll    bool        `json:"catch_up_all"`
	LastSuccess   *time.Time  `json:"last_success"`
	NextRuns      []time.Time `json:"next_runs"`
	Error         text        `json:"error,omitzero"` // why they are not known
}

// newRepeatObject returns nil for a task that runs once.
func newRepeatObject(t queue.Task, now time.Time) *repeatObject {
	s := t.Schedule
	if s == nil {
		return nil
	}
	o := &repeatObject{
		Cron: text(s.Cron), Zone: text(s.Zone), EverySeconds: s.Every.Seconds(), Until: jsonTime(s.Until),
		JitterSeconds: s.Jitter.Seconds(), CatchUpAll: s.CatchUpAll, LastSuccess: jsonTime(s.LastSuccess), NextRuns: []time.Time{},
	}
	runs, err := t.ComingRuns(now, shownRuns)
	if err != nil {
		o.Error = text(err.Error())
	}
	o.NextRuns = append(o.NextRuns, runs...)
	return o
}

// addSchedule adds the fields of a repeating task. Its runs are in its own zone, if it has one.
func addSchedule(t *table, task queue.Task, now time.Time) {
	s := task.Schedule
	words := []string{s.String()}
	if !s.Until.IsZero() {
		words = append(words, "until "+localTime(s.Until))
	}
	if s.Jitter > 0 {
		words = append(words, "with up to "+display.Duration(s.Jitter)+" of jitter")
	}
	if s.CatchUpAll {
		words = append(words, "catching up with every missed slot")
	}
	t.field("Schedule", word(display.Text(strings.Join(words, ", "))))
	if task.State == queue.Running || task.Attempt > 0 {
		t.field("Slot", word(localAndRelative(s.Slot, now)))
	}

	runs, err := task.ComingRuns(now, shownRuns)
	if err != nil {
		t.field("Coming runs", tinted(red, err.Error()))
	}
	var lines []string
	for _, run := range runs {
		if s.Cron == "" {
			run = run.Local()
		}
		lines = append(lines, run.Format("Mon 2006-01-02 15:04:05 MST")+" ("+display.Relative(run, now)+")")
	}
	t.field("Coming runs", word(strings.Join(lines, "\n")))
	if s.LastSuccess.IsZero() {
		t.field("Last success", word("never"))
	} else {
		t.field("Last success", word(localAndRelative(s.LastSuccess, now)))
	}
}

// oneTaskOrLane is the arguments that name a queue, and perhaps a task or a lane of it.
type oneTaskOrLane struct {
	oneQueue
	ID *text `arg:"" optional:"" help:"Only the task with this id."`
	laneFlag
}

func (cmd *oneTaskOrLane) check() error {
	if cmd.ID != nil && cmd.Lane != nil {
		return usageErrorf("give a task's id or --lane, not both")
	}
	return nil
}

func (cmd *tasksPause) pauseTask(ctx context.Context, c *console, q *queue.Queue) error {
	task, err := findUnfinished(ctx, q, *cmd.ID)
	if err == nil {
		err = q.PauseTask(ctx, task.ID)
	}
	if err != nil {
		return err
	}
	sentence := fmt.Sprintf("Paused task %q.", task.ID)
	if task.Schedule != nil {
		sentence += " It skips its slots until it is resumed."
	}
	if task.State == queue.Running {
		sentence += " The run that has begun goes on."
	}
	return cmd.printChange(c, queueChange(q, task.ID, "pause"), sentence)
}

func (cmd *tasksResume) resumeTask(ctx context.Context, c *console, conn connection, q *queue.Queue) error {
	task, err := findUnfinished(ctx, q, *cmd.ID)
	if err == nil {
		err = q.ResumeTask(ctx, task.ID)
	}
	if err != nil {
		return err
	}
	sentence := fmt.Sprintf("Resumed task %q.", task.ID)
	if !task.Paused {
		sentence = fmt.Sprintf("Task %q was not paused.", task.ID)
	}
	resumed, err := q.Get(ctx, task.ID)
	if err == nil && resumed.State == queue.Waiting {
		sentence += " It is due " + localAndRelative(resumed.Due, conn.now) + "."
	}
	return cmd.printChange(c, queueChange(q, task.ID, "resume"), sentence+otherPauses(ctx, q, task))
}

// otherPauses returns a sentence for each pause that holds a task and is not its own.
func otherPauses(ctx context.Context, q *queue.Queue, task queue.Task) (sentences string) {
	if lane, _, _ := q.Lane(ctx, task.Lane); lane.Paused { // a task without a lane gets an error, and no pause
		sentences += " Its lane is paused: it does not start until timerd tasks resume --lane."
	}
	if counts, _ := q.Stats(ctx); counts.Paused {
		sentences += " The queue is paused: nothing starts until timerd tasks resume."
	}
	return sentences
}
