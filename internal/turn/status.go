package turn

import (
	"context"
	"slices"
	"time"

	"github.com/timer/timer/internal/calendar"
	"github.com/timer/timer/internal/run"
)

// Status is a record as people read it; see timer.Status.
type Status struct {
	Schedule     string
	Coming       []time.Time
	Requested    []time.Time
	Lag          time.Duration
	Position     time.Time
	Paused       bool
	Running      bool
	Holder       string
	RunningSince time.Time
	LastSuccess  time.Time
	LastFailure  time.Time
	LastError    string
	Skipped      time.Time
	ClockAhead   time.Duration

	RunToken int64 // while it is Running, this tells the run from any other
}

// Status reads the record.
func (t Turn) Status(ctx context.Context) (Status, error) {
	r, err := t.look(ctx)
	if err != nil {
		return Status{}, err
	}
	return t.status(r)
}

func (t Turn) status(r *record) (Status, error) {
	if r.body == "" {
		return Status{}, ErrNotFound
	}
	if t.kind == run.RateLimit {
		return r.rateStatus(), nil
	}
	st := r.state
	status := Status{Schedule: st.Description, Paused: st.Paused, Running: r.held(), RunToken: r.runToken(), ClockAhead: t.clockAhead(r)}
	switch {
	case !r.held():
		r.noteCrash()
	case r.interrupted() != nil:
		status.Holder = r.interrupted().Host
		status.RunningSince = r.interrupted().Started
	case st.Claim != nil:
		status.Holder = st.Claim.Host
		status.RunningSince = st.Claim.Started
	}
	status.LastSuccess = st.Succeeded
	status.LastFailure = st.Failed
	status.LastError = st.Error

	if t.kind == run.Leader {
		if !r.held() && !st.Paused {
			status.Lag = r.Now.Sub(r.vacantSince())
		}
		return status, nil
	}
	if t.kind == run.Window {
		status.Position = st.Last
		status.Coming = st.planned()
		if d := r.annex.Displaced; d != nil {
			status.ClockAhead = d.Ahead
		}
		if len(status.Coming) > 0 {
			status.Lag = max(r.Now.Sub(st.Next), 0) // windows pile up, also during a pause
		}
		return status, nil
	}
	status.Coming = t.coming(r)
	status.Requested = r.requested()
	status.Skipped = t.skipped(r)
	if !st.Paused {
		status.Lag = r.lag(status.Coming)
	}
	return status, nil
}

// planned returns the coming slots' runs, as the last process to look planned them.
func (s *state) planned() []time.Time {
	if s.Next.IsZero() {
		return nil
	}
	runs := append(make([]time.Time, 0, 2+len(s.Later)), s.Next)
	for _, ms := range s.Later {
		runs = append(runs, s.Next.Add(time.Duration(ms)*time.Millisecond))
	}
	return runs
}

// coming returns the next runs of a timer or a schedule, beginning with an unfinished
// one that waits for a process.
func (t Turn) coming(r *record) []time.Time {
	st, c := r.state, r.state.Claim
	runs := runsAfterPause(st.planned(), st.Resumed)
	if st.fixedDelay() && c != nil && !c.Extra {
		runs = nil // they count from the end of this one
	}
	switch {
	case c == nil || r.held():
		return runs
	case r.backingOff():
		return slices.Insert(runs, 0, r.annex.Retry.At)
	case st.Failed.After(st.Succeeded):
		return runs
	}
	// A timer's run was handed over at the last write, and the others wake for that.
	since := c.Slot
	if revised := time.UnixMicro(r.revision).UTC(); t.kind == run.Timer && !revised.After(r.Now) {
		since = revised
	}
	runs = append(runs, since)
	slices.SortFunc(runs, time.Time.Compare)
	return runs
}

// runsAfterPause returns the planned runs that are left after a pause. It matters until a
// process looks, and so for good if there is none. If the pause has outlasted them all,
// the next is taken to follow at their shortest distance. A one-shot stays due.
func runsAfterPause(runs []time.Time, resumed time.Time) []time.Time {
	if first := slices.IndexFunc(runs, resumed.Before); first >= 0 {
		return runs[first:]
	}
	step := Indefinitely
	for i := 1; i < len(runs); i++ {
		step = min(step, runs[i].Sub(runs[i-1]))
	}
	if len(runs) < 2 || step <= 0 {
		return runs
	}
	return []time.Time{calendar.Grid{Origin: runs[len(runs)-1], Step: step}.Next(resumed)}
}

// requested returns the slots of the extra runs that wait, in the order of their turns.
func (r *record) requested() []time.Time {
	var slots []time.Time
	if !r.state.Asked.IsZero() {
		slots = append(slots, r.state.Asked)
	}
	for _, b := range r.annex.Backfills {
		slots = append(slots, b.Slot)
	}
	return slots
}

// lag returns how long a run of a timer or a schedule that is not paused has been due.
// An extra run is due once nothing else is unfinished.
func (r *record) lag(coming []time.Time) time.Duration {
	st := r.state
	if st.fixedDelay() && r.held() {
		return 0
	}
	due := r.Now
	if len(coming) > 0 {
		due = earliest(due, coming[0])
	}
	lastEnd := latest(st.Succeeded, st.Failed)
	if idle := st.Claim == nil && !r.held(); idle && !st.Asked.IsZero() {
		due = earliest(due, latest(st.Asked, lastEnd))
	} else if idle && len(r.annex.Backfills) > 0 && r.annex.ExtraTook == 0 {
		due = earliest(due, latest(r.annex.Backfills[0].Asked, lastEnd))
	}
	return max(r.Now.Sub(latest(due, st.Resumed)), 0)
}

// skipped returns the last slot that was left undone, if no run has succeeded since.
func (t Turn) skipped(r *record) time.Time {
	if r.annex.Skipped != nil {
		return r.annex.Skipped.Slot
	}
	// A process that writes no annex leaves a place that no run has reached.
	st := r.state
	passedOver := st.Fired && st.Claim == nil && st.Last.Sub(latest(st.Previous, st.Succeeded, st.Failed)) > time.Second
	if t.kind == run.Timer && passedOver && !st.fixedDelay() {
		return st.Last
	}
	return time.Time{}
}
