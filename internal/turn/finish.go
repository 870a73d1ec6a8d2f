package turn

import (
	"context"
	"fmt"
	"time"

	"github.com/timer/timer/internal/run"
)

// Finish records how an attempt ended, and frees the lease.
func (s *Slots) Finish(ctx context.Context, g *Grant, result Result, local Local) (Advice, error) {
	var overrun error
	r, err := g.finish(ctx, func(r *record) *change {
		overrun = s.overrun(r)
		return s.endAttempt(r, result)
	})
	if err != nil || r.state == nil {
		return Advice{}, err
	}
	s.noteAnnex(r)
	advice := s.idleAdvice(r, local)
	if overrun != nil {
		advice.Reports = []error{overrun}
	}
	if r.unfinished() || s.turn.clockAhead(r) > 0 {
		advice.Wait = 0
	}
	return advice, nil
}

// endAttempt says what becomes of the claim whose attempt has ended.
func (s *Slots) endAttempt(r *record, result Result) *change {
	st, p, end := r.state, &s.plan, r.Latest()
	c, started := st.Claim, st.Claim.Started
	ch := &change{lease: free, ttl: s.life(end), entry: r.noteResult(result)}
	switch {
	case result.Err == nil:
		s.endClaim(r, end)
	case result.Outcome == run.Lost, p.Attempts == 0 && !c.Extra:
		// The claim stays, with this attempt counted.
	case result.Stopping && p.Attempts > 1:
		c.Attempts--
	case result.Outcome == run.Cancelled:
		r.noteSkipped(c.Slot)
		s.endClaim(r, end)
	default:
		s.retryOrEndClaim(r, ch, started, end)
	}
	s.describe(st)
	s.noteBroken(r)
	r.annex.ExtraTook = 0
	if c.Extra && p.MaxLateness > 0 && len(r.annex.Backfills) > 0 {
		r.annex.ExtraTook = end.Sub(started)
	}
	// The others sleep until a slot that is still to come.
	ch.notify = r.unfinished() || !st.Next.After(end)
	return ch
}

// endClaim spends the claim's slot. Its last attempt ended at the given time.
func (s *Slots) endClaim(r *record, end time.Time) {
	st, c := r.state, r.state.Claim
	st.Claim = nil
	if c.Extra {
		return
	}
	st.Previous = c.Slot
	if s.plan.FixedDelay {
		s.plan.pass(st, latest(end, st.Last))
	}
}

// retryOrEndClaim plans the attempt after one that has failed, if there is to be one.
func (s *Slots) retryOrEndClaim(r *record, ch *change, started, end time.Time) {
	c, failures := r.state.Claim, r.failures()+1
	left := Indefinitely
	if slot := s.retriesEnd(r.state, started); !slot.IsZero() {
		left = s.due(slot).Sub(end)
	}
	pause, again := s.plan.Retry.Pause(failures, left)
	if !again {
		s.endClaim(r, end)
		return
	}
	s.failed = c.Slot
	at := end.Add(pause)
	r.annex.Retry = &retry{Slot: c.Slot, Extra: c.Extra, Failures: failures, At: at}
	// Those that know of the back-off get the first chance at the next attempt.
	ch.lease = reserve
	ch.until = at.Add(min(s.turn.turns.backend.LeaseTTL, left-pause))
}

// retriesEnd returns the slot that cuts short the retries of an attempt that started
// at the given time, or zero.
func (s *Slots) retriesEnd(st *state, started time.Time) time.Time {
	switch {
	case st.Paused:
		return time.Time{}
	case st.Claim.Extra:
		return s.afterPause(st, st.Resumed)
	case s.plan.FixedDelay:
		return time.Time{}
	}
	return s.firstDueAfter(st, latest(started, st.Resumed))
}

// overrun returns the report for a run during which a slot came.
func (s *Slots) overrun(r *record) error {
	c, end := r.state.Claim, r.Earliest()
	next := s.plan.next(r.state, c.Started.Add(-s.policy.Jitter))
	if s.plan.FixedDelay || c.Extra || next.IsZero() || !s.due(next).Before(end) {
		return nil
	}
	return fmt.Errorf("the run for %s took %v and outlasted the next slot", c.Slot.Format(time.RFC3339Nano), end.Sub(c.Started).Round(time.Millisecond))
}
