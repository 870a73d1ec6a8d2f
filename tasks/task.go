package tasks

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/queue"
)

// A Spec is a task to schedule. Set At or After, not both; neither means now.
type Spec[T any] struct {
	ID      string
	Payload T
	At      time.Time
	After   time.Duration

	// Lane is the tenant, customer or endpoint that the task is for, in up to 512
	// bytes. Lanes with due tasks take turns, and can have a [Limit]. A put moves
	// a task to the lane that it names; empty is none.
	Lane string

	// MaxWait caps a debounce: this put makes the task due no later than MaxWait
	// after the first put with a MaxWait since the task was last claimed or reset.
	// 0 is no cap.
	MaxWait time.Duration

	// Repeat makes it a repeating task. The zero value runs it once.
	Repeat Repeat
}

// A Task is what a queue holds under one id.
type Task[T any] struct {
	ID      string
	Payload T
	Lane    string

	// Due is when the current or next attempt is due, to the microsecond. For a
	// dead or done task, it is when the last one was.
	Due time.Time

	State State

	// Attempt counts the attempts so far, with one that is running: it is 0
	// for a new task, and 1 in its first run.
	Attempt int

	// LastError is why the latest failed attempt failed, or why the task is
	// dead, cut to 2 KiB. A repeating task keeps it until a run succeeds.
	LastError string

	// Repeat is the task's schedule, and LastSuccess when a run of it last succeeded.
	// Both are zero for a task that runs once.
	Repeat      Repeat
	LastSuccess time.Time

	// Paused says that [Queue.PauseTask] holds it. Its lane or queue may be paused too.
	Paused bool
}

// State is where a task is in its life.
type State string

// The states.
const (
	Waiting State = "waiting" // for its due time, or for a worker
	Running State = "running"
	Dead    State = "dead" // given up, and kept until someone acts on it
	Done    State = "done" // finished, and kept by [KeepDone]
)

// String returns the state's name.
func (s State) String() string { return string(s) }

func (q *Queue[T]) encode(spec Spec[T]) (queue.Spec, error) {
	payload, err := encodePayload(spec.Payload)
	if err != nil {
		return queue.Spec{}, q.inner.Wrap(spec.ID, backend.Invalidf("encoding the payload: %w", err))
	}
	if len(payload) > queue.MaxPayload {
		return queue.Spec{}, q.inner.Invalidf(spec.ID, "the payload has %d bytes; the limit is %d (1 MiB)", len(payload), queue.MaxPayload)
	}
	encoded := queue.Spec{ID: spec.ID, Payload: string(payload), At: spec.At, After: spec.After, Lane: spec.Lane, MaxWait: spec.MaxWait}
	if spec.Repeat != (Repeat{}) {
		encoded.Repeat = new(queue.Repeat(spec.Repeat))
	}
	return encoded, nil
}

func encodePayload[T any](payload T) ([]byte, error) {
	switch p := any(&payload).(type) {
	case *[]byte:
		return *p, nil
	case *json.RawMessage:
		return *p, nil
	}
	copied := payload // only this needs an allocation
	return json.Marshal(&copied)
}

func decode[T any](t queue.Task) (Task[T], error) {
	task := Task[T]{ID: t.ID, Lane: t.Lane, Due: t.Due, State: State(t.State), Attempt: t.Attempt, LastError: t.LastError, Paused: t.Paused}
	if s := t.Schedule; s != nil {
		task.Repeat, task.LastSuccess = Repeat(s.Repeat), s.LastSuccess
	}
	switch p := any(&task.Payload).(type) {
	case *[]byte:
		*p = []byte(t.Payload)
	case *json.RawMessage:
		if t.Payload != "" { // nil marshals as null, but an empty one is an error
			*p = json.RawMessage(t.Payload)
		}
	default:
		var payload T // apart from task, which then needs no allocation
		if err := json.Unmarshal([]byte(t.Payload), &payload); err != nil {
			return task, fmt.Errorf("decoding the payload: %w", err)
		}
		task.Payload = payload
	}
	return task, nil
}
