package turn

import (
	"time"

	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/slots"
)

// written returns the latest time in the record that was the present, or the past,
// when it was stored. The revision cannot tell: tokens come from it, so it stays ahead
// for good once a clock has been. A window's position may be meant to lie ahead.
func (t Turn) written(r *record) time.Time {
	st := r.state
	at := latest(st.Succeeded, st.Failed, st.Resumed, st.Asked)
	if t.kind != run.Window {
		at = latest(at, st.Last)
	}
	if st.Claim != nil {
		at = latest(at, st.Claim.Started)
	}
	if r.annex.Skipped != nil {
		at = latest(at, r.annex.Skipped.At)
	}
	if n := len(r.annex.Backfills); n > 0 {
		at = latest(at, r.annex.Backfills[n-1].Asked)
	}
	return at
}

// clockAhead returns how far ahead of the present the record was written, if that
// shows that a clock was wrong, and otherwise 0.
func (t Turn) clockAhead(r *record) time.Duration {
	ahead := max(t.written(r).Sub(r.Now), t.leaseAhead(r))
	if !slots.ClockWasWrong(ahead) {
		return 0
	}
	return ahead
}

// leaseAhead is the same for a lease that is held. Its length alone means nothing,
// because other processes may have a longer LeaseTTL.
func (t Turn) leaseAhead(r *record) time.Duration {
	if !r.held() || !slots.ClockWasWrong(r.until.Sub(r.Now)-t.turns.backend.LeaseTTL) {
		return 0
	}
	if c := r.state.Claim; c != nil && slots.ClockWasWrong(c.Started.Sub(r.Now)) {
		return c.Started.Sub(r.Now)
	}
	// The revision does speak for a lease that ends soon after it.
	revised := time.UnixMicro(r.revision)
	if ahead := revised.Sub(r.Now); slots.ClockWasWrong(ahead) && r.until.After(revised) && r.until.Sub(revised) < ahead {
		return ahead
	}
	return 0
}

// correctClock returns the change that deals with a clock that was wrong, if one is
// needed. The plan is nil for a window or a leader.
func (t Turn) correctClock(r *record, p *Plan) *change {
	ahead := t.clockAhead(r)
	if ahead == 0 {
		return r.undoRewind(p)
	}
	ch := &change{lease: keep, ttl: keepTTL, notify: true, again: true}
	if t.kind == run.Leader {
		r.state.Last = earliest(r.state.Last, r.Now) // it has no place to keep
	}
	placeAhead := r.state.Last.After(r.Now)
	switch {
	case t.leaseAhead(r) > 0:
		ch.lease = shorten
		ch.report = slots.ClockReport(ahead, "the lease counts from now")
	case r.held() && t.kind != run.Leader:
		return nil // the rest waits for the end of the run
	case !placeAhead:
		ch.report = slots.ClockReport(ahead, "the job's times count from now")
		r.clampTimes()
	case p == nil && r.annex.Displaced == nil:
		r.annex.Displaced = &displacement{Position: r.state.Last, Ahead: ahead}
		ch.report = slots.ClockReport(ahead, "the window's position lies in the future; it is late until MoveTo")
	case p == nil:
		return nil
	case p.Schedule != nil && slots.WaitsOut(ahead):
		if !r.annex.ClockReported.IsZero() {
			return nil
		}
		r.annex.ClockReported = t.written(r)
		ch.report = slots.CalendarReport(ahead)
	case p.Schedule != nil:
		ch.report = slots.CalendarReport(ahead)
		stillToCome := r.claimIsEarly()
		r.rewind(p)
		if stillToCome {
			ch.lease = r.clearing()
			ch.entry = r.noteCrash()
			r.state.Claim = nil
		}
	default:
		ch.report = slots.ClockReport(ahead, "the interval counts from now")
		r.rewind(p)
	}
	return ch
}

// clampTimes brings the times of writing back to the present, in their order.
func (r *record) clampTimes() {
	st, a := r.state, &r.annex
	failing := st.Failed.After(st.Succeeded)
	times := []*time.Time{&st.Succeeded, &st.Failed, &st.Resumed, &st.Asked}
	if c := st.Claim; c != nil {
		times = append(times, &c.Started)
	}
	if c := st.Claim; c != nil && c.Extra {
		times = append(times, &c.Slot)
	}
	if a.Retry != nil && a.Retry.Extra {
		times = append(times, &a.Retry.Slot)
	}
	if a.Retry != nil && st.Failed.After(r.Now) {
		times = append(times, &a.Retry.At)
	}
	for i := range a.Backfills {
		times = append(times, &a.Backfills[i].Asked)
	}
	for _, at := range times {
		*at = earliest(*at, r.Now)
	}
	if failing {
		st.Failed = latest(st.Failed, st.Succeeded.Add(1))
	}
	if a.Skipped != nil {
		r.noteSkipped(a.Skipped.Slot)
	}
	a.ClockReported = time.Time{}
}

// rewind brings a timer's or a schedule's place back to the present.
func (r *record) rewind(p *Plan) {
	st := r.state
	r.annex.Rewound = &formerPlace{Last: st.Last, Previous: st.Previous, Succeeded: st.Succeeded, Failed: st.Failed}
	r.clampTimes()
	st.Last = r.Now
	st.Previous = earliest(st.Previous, r.Now)
	st.Due = p.next(st, r.Now).UTC()
	if st.Claim != nil {
		st.Claim.Slot = earliest(st.Claim.Slot, r.Now)
	}
	if retry := r.annex.Retry; retry != nil {
		retry.Slot = earliest(retry.Slot, r.Now)
	}
}

// undoRewind returns the change that takes a job back to its former place, if the clock
// has leapt past that. Catching up from where it is would repeat the past.
func (r *record) undoRewind(p *Plan) *change {
	st, former := r.state, r.annex.Rewound
	if former == nil || p == nil || r.held() || r.Now.Before(former.Last) {
		return nil
	}
	r.annex.Rewound = nil
	oldest := p.oldest(st)
	if !oldest.IsZero() && (p.Once || slots.Leapt(oldest, former.Last, r.Now)) {
		st.Last = former.Last
		st.Previous = latest(st.Previous, former.Previous)
		st.Due = p.next(st, st.Last).UTC()
		st.Succeeded = latest(st.Succeeded, former.Succeeded)
		st.Failed = latest(st.Failed, former.Failed)
		r.clampTimes()
	}
	return &change{lease: keep, ttl: keepTTL, notify: true, again: true}
}
