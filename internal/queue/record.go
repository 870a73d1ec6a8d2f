package queue

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/timer/timer/internal/backend"
)

// State is where a task is in its life. The zero State is no task at all.
type State string

// The states.
const (
	Waiting State = "waiting"
	Running State = "running"
	Dead    State = "dead"
)

// A Task is what a queue holds under one id.
type Task struct {
	ID        string
	Payload   string
	Due       time.Time
	State     State
	Attempt   int  // attempts so far, counting one that is running
	Early     bool // it was made due by [Queue.Expedite]
	LastError string
}

// A record is the part of a task that changes. It is stored as
//
//	<phase> <token> <attempt> <due> <early: 0 or 1> <last error>
//
// A task that waits for its first claim has none.
type record struct {
	Task
	phase byte
	token int64 // of the latest claim, or 0
}

// The phases. In the last three a run still holds the id, but its result no
// longer counts.
const (
	phaseWaiting   = 'w'
	phaseParked    = 'p' // waiting, and scheduled later than it is due
	phaseRunning   = 'r'
	phaseDead      = 'd'
	phaseReplaced  = 'n' // the due time is that of the new version
	phaseCancelled = 'c'
	phaseRecreated = 'x' // cancelled, then replaced
)

var errRecord = fmt.Errorf("%w: its record is damaged", backend.ErrDamaged)

// decodeRecord accepts exactly what decode in queue.lua does.
func decodeRecord(id, text string) (record, error) {
	var fields [5]string
	for i := range fields {
		var found bool
		if fields[i], text, found = strings.Cut(text, " "); !found {
			return record{}, errRecord
		}
	}
	token, okToken := integer(fields[1], 18, false)
	attempt, okAttempt := integer(fields[2], 9, false)
	due, okDue := integer(fields[3], 18, true)
	if len(fields[0]) != 1 || !okToken || !okAttempt || !okDue || fields[4] != "0" && fields[4] != "1" {
		return record{}, errRecord
	}
	r := record{
		Task:  Task{ID: id, Due: time.UnixMicro(due), Attempt: int(attempt), Early: fields[4] == "1", LastError: text},
		phase: fields[0][0], token: token,
	}
	switch r.phase {
	case phaseWaiting, phaseParked:
		r.State = Waiting
	case phaseRunning, phaseReplaced, phaseRecreated:
		r.State = Running
	case phaseDead:
		r.State = Dead
	case phaseCancelled:
	default:
		return record{}, errRecord
	}
	return r, nil
}

func integer(text string, width int, signed bool) (n int64, ok bool) {
	n, err := strconv.ParseInt(text, 10, 64)
	return n, err == nil && len(text) <= width && text[0] != '+' && (signed || text[0] != '-')
}
