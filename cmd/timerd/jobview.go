package main

import (
	"strings"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/display"
)

type jobObject struct {
	Name              text         `json:"name"`
	Kind              timer.Kind   `json:"kind"`
	Health            timer.Health `json:"health"`
	Schedule          text         `json:"schedule"`
	Next              *time.Time   `json:"next"`
	LagSeconds        float64      `json:"lag_seconds"`
	Position          *time.Time   `json:"position"`
	Paused            bool         `json:"paused"`
	Running           bool         `json:"running"`
	Holder            text         `json:"holder"`
	RunningSince      *time.Time   `json:"running_since"`
	LastSuccess       *time.Time   `json:"last_success"`
	LastFailure       *time.Time   `json:"last_failure"`
	LastError         text         `json:"last_error"`
	Requested         []time.Time  `json:"requested"`
	Skipped           *time.Time   `json:"skipped"`
	ClockAheadSeconds float64      `json:"clock_ahead_seconds"`
}

func newJobObject(j display.Job) jobObject {
	if j.Health == timer.HealthUnreadable {
		j.LastError = j.Problem
	}
	return jobObject{
		Name: text(j.Name), Kind: j.Kind, Health: j.Health, Schedule: text(j.Schedule),
		Next: jsonTime(j.Next()), LagSeconds: j.Lag.Seconds(), Position: jsonTime(j.Position),
		Paused: j.Paused, Running: j.Running, Holder: text(j.Holder), RunningSince: jsonTime(j.RunningSince),
		LastSuccess: jsonTime(j.LastSuccess), LastFailure: jsonTime(j.LastFailure), LastError: text(j.LastError),
		Requested: append([]time.Time{}, j.Requested...), Skipped: jsonTime(j.Skipped), ClockAheadSeconds: j.ClockAhead.Seconds(),
	}
}

type jobDetail struct {
	jobObject
	Runs []runObject `json:"runs"`
}

type runObject struct {
	Slot            *time.Time    `json:"slot"`
	Started         *time.Time    `json:"started"`
	DurationSeconds float64       `json:"duration_seconds"`
	Host            text          `json:"host"`
	Attempt         int           `json:"attempt"`
	Outcome         timer.Outcome `json:"outcome"`
	Error           text          `json:"error"`
	Extra           bool          `json:"extra"`
}

func newJobDetail(j display.Job, runs []timer.PastRun) jobDetail {
	detail := jobDetail{newJobObject(j), make([]runObject, len(runs))}
	for i, r := range runs {
		detail.Runs[i] = runObject{jsonTime(r.Slot), jsonTime(r.Started), r.Duration.Seconds(), text(r.Host), r.Attempt, r.Outcome, text(r.Error), r.Extra}
	}
	return detail
}

func jobListing(now time.Time) listing[display.Job, jobObject] {
	return listing[display.Job, jobObject]{
		header: []string{"NAME", "KIND", "HEALTH", "SCHEDULE", "LAST OK", "NEXT", "NOTE"},
		object: newJobObject,
		row: func(j display.Job) []cell {
			return []cell{
				word(j.Name), word(string(j.Kind)), healthCell(j.Health), word(display.Clip(j.Schedule, widestColumn)),
				relativeCell(j.LastSuccess, now), relativeCell(j.Next(), now), note(jobNote(j, now)),
			}
		},
	}
}

// jobNote says what the job's health leaves open.
func jobNote(j display.Job, now time.Time) string {
	var notes []string
	switch {
	case j.Problem != "":
		notes = append(notes, firstLine(j.Problem))
	case j.WhyLate() != "":
		notes = append(notes, j.WhyLate())
	case j.Running:
		notes = append(notes, "running"+holder(j, now))
	case j.Health == timer.HealthLate:
		notes = append(notes, display.Duration(j.Lag)+" behind")
	}
	if j.Waiting() != "" {
		notes = append(notes, j.Waiting())
	}
	return strings.Join(notes, "; ")
}

func holder(j display.Job, now time.Time) string {
	if j.Holder == "" {
		return ""
	}
	return " on " + j.Holder + " for " + display.Duration(max(now.Sub(j.RunningSince), 0))
}

// firstLine leaves out the stack that follows a panic's message.
func firstLine(s string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(s), "\n")
	return line
}

func healthCell(h timer.Health) cell {
	c := plain
	switch h {
	case timer.HealthUnreadable, timer.HealthFailing:
		c = red
	case timer.HealthLate, timer.HealthPaused:
		c = yellow
	case timer.HealthRunning:
		c = cyan
	case timer.HealthOK:
		c = green
	}
	return tinted(c, string(h))
}

func outcomeCell(o timer.Outcome) cell {
	switch o {
	case timer.OutcomeOK:
		return tinted(green, string(o))
	case timer.OutcomeCancelled, timer.OutcomeSkipped:
		return tinted(yellow, string(o))
	}
	return tinted(red, string(o))
}

func printJob(c *console, j display.Job, runs []timer.PastRun, now time.Time) error {
	t := newTable(c.out)
	t.field("Name", word(display.Text(j.Name)))
	t.field("Kind", word(string(j.Kind)))
	t.field("Health", healthCell(j.Health))
	if j.Health == timer.HealthUnreadable {
		return t.flush()
	}
	t.field("Schedule", word(j.Schedule))
	if j.Running {
		t.field("Running", word("now"+holder(j, now)))
	}
	if next := j.Next(); !next.IsZero() {
		t.field("Next run", word(localAndRelative(next, now)))
	}
	if len(j.Requested) > 0 {
		t.field("Asked for", word(j.Waiting()+", from the slot of "+localTime(j.Requested[0])))
	}
	if !j.Skipped.IsZero() {
		t.field("Skipped", word(localAndRelative(j.Skipped, now)))
	}
	if j.ClockAhead > 0 {
		t.field("Clock", word("has been "+display.Duration(j.ClockAhead)+" ahead of what it says now"))
	}
	if j.Lag >= time.Second {
		t.field("Lag", word(display.Duration(j.Lag)))
	}
	if !j.Position.IsZero() {
		t.field("Position", word(localAndRelative(j.Position, now)))
	}
	t.field("Last success", word(localAndRelative(j.LastSuccess, now)))
	if !j.LastFailure.IsZero() {
		t.field("Last failure", word(localAndRelative(j.LastFailure, now)))
		t.field("Last error", word(j.LastError))
	}
	if len(runs) > 0 {
		_ = t.row()
	}
	if err := t.flush(); err != nil {
		return err
	}

	t = newTable(c.out, "SLOT", "STARTED", "TOOK", "HOST", "ATTEMPT", "OUTCOME", "ERROR")
	for _, r := range runs {
		slot := localTime(r.Slot)
		if r.Extra {
			slot += " (extra)"
		}
		_ = t.row(word(slot), relativeCell(r.Started, now), cell{text: display.Duration(r.Duration), right: true},
			word(r.Host), number(r.Attempt), outcomeCell(r.Outcome), note(firstLine(r.Error)))
	}
	return t.flush()
}
