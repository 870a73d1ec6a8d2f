package queue

import (
	"fmt"
	"net/url"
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
	Done    State = "done"
)

// A Task is what a queue holds under one id.
type Task struct {
	ID        string
	Payload   string
	Lane      string
	Due       time.Time
	State     State
	Attempt   int  // attempts so far, counting one that is running
	Early     bool // it was made due by [Queue.Expedite]
	LastError string
	Paused    bool      // by [Queue.PauseTask]
	Trace     string    // see [Spec]
	Schedule  *Schedule // nil unless it repeats
}

// A record is the part of a task that changes. It is stored as
//
//	<phase> <token> <attempt> <due> <early: 0 or 1><fields> <last error>
//
// A task with no fields that waits for its first claim has none.
//
// Only format 2 has fields. Each is ",<name>=<value>", where a value has its commas,
// spaces and control bytes escaped:
//
//	l  the lane
//	w  the time of the first put with MaxWait since the last claim
//	e  until when a task that is done is kept
//	p  it is paused
//	t  the trace of the call that put it
//	r  its schedule, which has more fields; see [Schedule]
//
// A reader keeps the fields with other names in lower case, through every change of
// the task. A name with a capital is of a field that a reader must know: to one that
// does not, the task is unreadable, and is left as it is.
type record struct {
	Task
	phase     byte
	token     int64 // of the latest claim, or 0
	keptUntil int64 // if it is done
}

// The phases. In the last three a run still holds the id, but its result no
// longer counts.
const (
	phaseWaiting   = 'w'
	phaseParked    = 'p' // waiting, and scheduled later than it is due; only format 1 wrote it
	phaseRunning   = 'r'
	phaseDead      = 'd'
	phaseDone      = 'k'
	phaseReplaced  = 'n' // the due time is that of the new version
	phaseCancelled = 'c'
	phaseRecreated = 'x' // cancelled, then replaced
)

var errRecord = fmt.Errorf("%w: its record is damaged, or is of a later version", backend.ErrDamaged)

// decodeRecord accepts exactly what decode in record.lua does.
func decodeRecord(id, text string) (record, error) {
	var parts [5]string
	for i := range parts {
		var found bool
		parts[i], text, found = strings.Cut(text, " ")
		if !found {
			return record{}, errRecord
		}
	}
	token, okToken := integer(parts[1], 18, false)
	attempt, okAttempt := integer(parts[2], 9, false)
	due, okDue := integer(parts[3], 18, true)
	early, named, hasFields := strings.Cut(parts[4], ",")
	if len(parts[0]) != 1 || !okToken || !okAttempt || !okDue || early != "0" && early != "1" {
		return record{}, errRecord
	}
	r := record{
		Task:  Task{ID: id, Due: time.UnixMicro(due), Attempt: int(attempt), Early: early == "1", LastError: text},
		phase: parts[0][0], token: token,
	}
	if hasFields && !r.readFields(named) {
		return record{}, errRecord
	}
	if r.Schedule != nil {
		r.Schedule.isRunning = r.phase == phaseRunning
	}
	switch r.phase {
	case phaseWaiting, phaseParked:
		r.State = Waiting
	case phaseRunning, phaseReplaced, phaseRecreated:
		r.State = Running
	case phaseDead:
		r.State = Dead
	case phaseDone:
		r.State = Done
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

// readFields reports whether this version can read the fields.
func (r *record) readFields(fields string) bool {
	repeats := false
	for field := range strings.SplitSeq(fields, ",") {
		name, value, found := strings.Cut(field, "=")
		switch {
		case !found || name == "" || strings.ContainsFunc(name, func(c rune) bool { return c < 'a' || c > 'z' }):
			return false
		case name == "l":
			r.Lane = unescape(value)
		case name == "e":
			r.keptUntil, _ = strconv.ParseInt(value, 10, 64)
		case name == "p":
			r.Paused = true
		case name == "t":
			r.Trace = unescape(value)
		case name == "r":
			repeats = true
		}
	}
	if repeats {
		r.Schedule = decodeSchedule(fields)
	}
	return !repeats || r.Schedule != nil
}

func needsEscape(c byte) bool { return c <= ' ' || c == ',' || c == '%' }

// escape spells text as a field's value.
func escape(text string) string {
	var escaped []byte
	for i := range len(text) {
		switch c := text[i]; {
		case needsEscape(c) && escaped == nil:
			escaped = fmt.Appendf([]byte(text[:i]), "%%%02X", c)
		case needsEscape(c):
			escaped = fmt.Appendf(escaped, "%%%02X", c)
		case escaped != nil:
			escaped = append(escaped, c)
		}
	}
	if escaped == nil {
		return text
	}
	return string(escaped)
}

func unescape(value string) string {
	if text, err := url.PathUnescape(value); err == nil {
		return text
	}
	return value
}
