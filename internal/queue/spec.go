package queue

import (
	"strconv"
	"time"

	"github.com/timer/timer/internal/backend"
)

// A Spec is a task to schedule: At or After, not both. Neither means now.
type Spec struct {
	ID      string
	Payload string
	At      time.Time
	After   time.Duration
	Lane    string
	MaxWait time.Duration
	Repeat  *Repeat // nil runs it once
	Paused  bool    // the put also pauses it; false ends no pause

	// Trace is the context of the call that puts it. If that is empty, the store's
	// tracer takes it from the call.
	Trace string

	verbatim string // if set, the due time and the options for edit.lua
}

func (q *Queue) check(s Spec) error {
	if err := backend.CheckName("the id", s.ID); err != nil {
		return q.Invalidf("", "%v", err)
	}
	switch {
	case len(s.Lane) > backend.MaxName:
		return q.Invalidf(s.ID, "%v", backend.CheckName("the lane", s.Lane))
	case s.MaxWait < 0:
		return q.Invalidf(s.ID, "MaxWait is %v; it must not be negative", s.MaxWait)
	case s.MaxWait != 0 && s.Repeat != nil:
		return q.Invalidf(s.ID, "both MaxWait and Repeat are set; a repeating task is no debounce")
	case s.At.IsZero():
		return nil
	case s.After != 0:
		return q.Invalidf(s.ID, "both At and After are set; choose one")
	case s.At.Year() < 1 || s.At.Year() > 9999:
		return q.Invalidf(s.ID, "the due time is in the year %d, not between 1 and 9999", s.At.Year())
	}
	return nil
}

func (s Spec) size() int { return len(s.ID) + len(s.Payload) + len(s.Lane) + len(s.Trace) }

// fitsFormat1 reports whether format 1 can hold the task.
func (s Spec) fitsFormat1() bool {
	return s.Lane == "" && s.MaxWait == 0 && s.Repeat == nil && !s.Paused && s.Trace == ""
}

func (s Spec) hasOnlyALane() bool {
	lane := s.Lane
	s.Lane = ""
	return lane != "" && s.fitsFormat1()
}

// dueAndOptions spells the due time and the options for edit.lua.
func (s Spec) dueAndOptions() string {
	if s.verbatim != "" {
		return s.verbatim
	}
	text := make([]byte, 0, 64)
	if s.At.IsZero() {
		text = strconv.AppendInt(append(text, '+'), micros(s.After), 10)
	} else {
		text = strconv.AppendInt(text, dueMicros(s.At), 10)
	}
	if s.MaxWait != 0 {
		text = strconv.AppendInt(append(text, ",m="...), micros(s.MaxWait), 10)
	}
	return string(s.appendFields(text))
}

// dueMicros rounds up, so that nothing runs early.
func dueMicros(at time.Time) int64 { return at.Add(time.Microsecond - 1).UnixMicro() }

// appendFields spells the options that any task stores as they are.
func (s Spec) appendFields(text []byte) []byte {
	if s.Lane != "" {
		text = append(append(text, ",l="...), escape(s.Lane)...)
	}
	if s.Trace != "" {
		text = append(append(text, ",t="...), escape(s.Trace)...)
	}
	if s.Paused {
		text = append(text, ",p=1"...)
	}
	return text
}
