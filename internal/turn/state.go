package turn

import (
	"slices"
	"strings"
	"time"

	"github.com/timer/timer/internal/calendar"
	"github.com/timer/timer/internal/run"
)

const (
	maxText     = 400 // bytes of an error or a schedule's description that are stored
	slotsListed = 5
)

// state is the body of any record but a rate limit's or a quota's. body.go says
// how it is stored.
type state struct {
	// Last is how far the work has got: the latest slot that was claimed or
	// skipped, or the start of the next window. At first it is the first start.
	Last time.Time
	// Fired says that Last is a slot.
	Fired bool
	// Previous is the slot of the last run that was finished.
	Previous time.Time
	// Due is the earliest slot that any process has planned. None before it
	// runs, which keeps an edited schedule from firing for the past.
	Due time.Time
	// Claim is the run that has begun and is not finished.
	Claim *claim

	Paused  bool
	Resumed time.Time
	Asked   time.Time // for an extra run

	// The rest is only for people to read.
	Description string
	Next        time.Time
	Later       []int64 // the runs that follow, in ms after Next
	Succeeded   time.Time
	Failed      time.Time
	Error       string
}

// A claim is a run that has begun, and has neither succeeded nor been given up. It outlasts
// the leases of its attempts.
type claim struct {
	Slot     time.Time
	Extra    bool
	Attempts int    // used so far
	Host     string // empty while it waits for a process
	Started  time.Time
}

// A Run is one entry of a name's history. Its JSON is part of the stored format.
type Run struct {
	Slot     time.Time     `json:"slot"`
	Started  time.Time     `json:"started"`
	Duration time.Duration `json:"ns,omitzero"`
	Host     string        `json:"host,omitzero"`
	Attempt  int           `json:"attempt,omitzero"`
	Outcome  run.Outcome   `json:"outcome"`
	Error    string        `json:"error,omitzero"`
	Extra    bool          `json:"extra,omitzero"`
}

// describe notes the schedule and its next slot, which runs after delay. It
// reports whether that is news.
func (s *state) describe(description string, schedule calendar.Schedule, slot time.Time, delay time.Duration) bool {
	var next time.Time
	if !slot.IsZero() {
		next = slot.Add(delay)
	}
	description = clip(description)
	if s.Description == description && s.Next.Equal(next) {
		return false
	}
	s.Description = description
	s.Next = next.UTC()
	s.Later = nil
	for at := slot; schedule != nil && !at.IsZero() && len(s.Later) < slotsListed-1; {
		at = calendar.Next(schedule, at)
		if !at.IsZero() {
			s.Later = append(s.Later, at.Sub(slot).Milliseconds())
		}
	}
	return true
}

// endRun notes how the claimed run ended, and returns its entry for the history.
func (s *state) endRun(end time.Time, outcome run.Outcome, message string) *Run {
	c := s.Claim
	entry := &Run{
		Slot: c.Slot, Started: c.Started, Duration: max(end.Sub(c.Started), 0),
		Host: c.Host, Attempt: c.Attempts, Outcome: outcome, Error: clip(message), Extra: c.Extra,
	}
	switch {
	case outcome == run.Succeeded:
		s.Succeeded = latest(end, s.Failed.Add(1)).UTC()
	case outcome != run.Cancelled:
		s.noteFailure(end, message)
	}
	c.Host = ""
	c.Started = time.Time{}
	return entry
}

// noteFailure makes the job failing. Whether the last failure or the last success is
// the later says how a job is doing, so each is put after the other, whatever clocks do.
func (s *state) noteFailure(at time.Time, message string) {
	s.Failed = latest(at, s.Succeeded.Add(1)).UTC()
	s.Error = clip(message)
}

// fixedDelay reports whether the last process to look had that option.
func (s *state) fixedDelay() bool { return strings.HasSuffix(s.Description, fixedDelaySuffix) }

// clip bounds a text, and makes it one that JSON gives back unchanged.
func clip(text string) string {
	if len(text) > maxText {
		text = text[:maxText] + "..."
	}
	return strings.ToValidUTF8(text, "?")
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

func earliest(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }
