package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
)

const (
	// previewLength is how much of a payload a list shows.
	previewLength = 40

	// unreadable is the state of a task that is damaged.
	unreadable = queue.State(timer.HealthUnreadable)
)

type queueObject struct {
	Name             text         `json:"name"`
	Space            text         `json:"space"`
	Health           timer.Health `json:"health"`
	Waiting          int          `json:"waiting"`
	Due              int          `json:"due"`
	Running          int          `json:"running"`
	Dead             int          `json:"dead"`
	Done             int          `json:"done"`
	Repeating        int          `json:"repeating"`
	Failing          int          `json:"failing"`
	Stuck            int          `json:"stuck"`
	Lapsed           int          `json:"lapsed"`
	OldestDueSeconds float64      `json:"oldest_due_seconds"`
	Paused           bool         `json:"paused"`
	SnoozedUntil     *time.Time   `json:"snoozed_until,omitzero"`
	Error            text         `json:"error,omitzero"`
}

func newQueueObject(q display.Queue) queueObject {
	return queueObject{
		text(q.Name), text(q.Space), q.Health(), q.Waiting, q.Due, q.Running, q.Dead, q.Done, q.Repeating, q.Failing, q.Stuck, q.Lapsed,
		q.OldestDue.Seconds(), q.Paused, jsonTime(q.SnoozedUntil), text(q.Problem),
	}
}

func queueListing() listing[display.Queue, queueObject] {
	return listing[display.Queue, queueObject]{
		header: []string{"QUEUE", "SPACE", "HEALTH", "WAITING", "DUE", "RUNNING", "DEAD", "OLDEST DUE", "NOTE"},
		object: newQueueObject,
		row: func(q display.Queue) []cell {
			dead, remark := number(q.Dead), note(cmp.Or(q.Problem, q.Remark()))
			if q.Dead > 0 {
				dead.colour = red
			}
			return []cell{
				word(q.Name), word(string(q.Space)), healthCell(q.Health()),
				number(q.Waiting), number(q.Due), number(q.Running), dead, ageCell(q.OldestDue), remark,
			}
		},
	}
}

func ageCell(age time.Duration) cell {
	if age == 0 {
		return cell{text: "-", colour: faint, right: true}
	}
	return cell{text: display.Duration(age), right: true}
}

// queueSummary is "1,200 waiting (3 due), 2 running, 5 dead".
func queueSummary(q queue.Stats) string {
	summary := fmt.Sprintf("%s waiting (%s due), %s running, %s dead",
		display.Count(q.Waiting), display.Count(q.Due), display.Count(q.Running), display.Count(q.Dead))
	if q.Done > 0 {
		summary += ", " + display.Count(q.Done) + " done"
	}
	if q.Repeating > 0 {
		summary += fmt.Sprintf("; %s repeating (%s failing)", display.Count(q.Repeating), display.Count(q.Failing))
	}
	if q.Paused {
		summary += "; the queue is paused"
	}
	return summary
}

// asListed returns a task as a list shows it, which may be as unreadable.
func asListed(task queue.Task, damage error) queue.Task {
	if damage != nil {
		return queue.Task{ID: task.ID, Payload: task.Payload, State: unreadable, LastError: damage.Error()}
	}
	return task
}

type taskObject struct {
	ID        text          `json:"id"`
	Queue     text          `json:"queue"`
	Lane      text          `json:"lane,omitzero"`
	State     queue.State   `json:"state"`
	Due       *time.Time    `json:"due"`
	Attempt   int           `json:"attempt"`
	LastError text          `json:"last_error"`
	Paused    bool          `json:"paused,omitzero"`
	Repeat    *repeatObject `json:"repeat,omitzero"`
	// Payload is the payload if that is JSON. If not, it is a string of it, and
	// PayloadBase64 has its exact bytes.
	Payload       json.RawMessage `json:"payload"`
	PayloadBase64 []byte          `json:"payload_base64,omitzero"`
}

func newTaskObject(ref queue.Ref, t queue.Task, now time.Time) taskObject {
	o := taskObject{
		ID: text(t.ID), Queue: text(ref.Name), Lane: text(t.Lane), State: t.State, Due: jsonTime(t.Due), Attempt: t.Attempt,
		LastError: text(t.LastError), Paused: t.Paused, Repeat: newRepeatObject(t, now), Payload: []byte(t.Payload),
	}
	if !utf8.Valid(o.Payload) || !json.Valid(o.Payload) {
		o.PayloadBase64 = o.Payload
		o.Payload, _ = json.Marshal(text(t.Payload)) // a string always encodes
	}
	return o
}

func taskListing(ref queue.Ref, now time.Time) listing[queue.Task, taskObject] {
	return listing[queue.Task, taskObject]{
		header: []string{"ID", "STATE", "DUE", "ATTEMPT", "PAYLOAD", "LAST ERROR"},
		object: func(t queue.Task) taskObject { return newTaskObject(ref, t, now) },
		row: func(t queue.Task) []cell {
			return []cell{
				word(t.ID), stateCell(t), relativeCell(t.Due, now), number(t.Attempt),
				word(strings.Clone(display.Clip(t.Payload, previewLength))), note(firstLine(t.LastError)),
			}
		},
	}
}

func stateCell(t queue.Task) cell {
	state := word(string(t.State))
	switch {
	case t.State == queue.Waiting && t.Paused:
		return tinted(yellow, "paused")
	case t.State == queue.Running:
		state.colour = cyan
	case t.State != queue.Waiting && t.State != queue.Done:
		state.colour = red
	}
	if t.Paused {
		state.text += ", paused"
	}
	return state
}

func printTask(c *console, ref queue.Ref, task queue.Task, now time.Time) error {
	t := newTable(c.out)
	t.field("ID", word(display.Text(task.ID)))
	t.field("Queue", word(display.Text(ref.Name)))
	if task.Lane != "" {
		t.field("Lane", word(display.Text(task.Lane)))
	}
	t.field("State", stateCell(task))
	if task.Schedule != nil {
		addSchedule(t, task, now)
	} else {
		t.field("Due", word(localAndRelative(task.Due, now)))
	}
	t.field("Attempts", word(display.Count(task.Attempt)))
	t.field("Last error", word(task.LastError))
	t.field("Payload", word(display.Payload([]byte(task.Payload))))
	return t.flush()
}
