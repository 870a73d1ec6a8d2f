package turn

import (
	"fmt"
	"time"

	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/slots"
)

// briefSlots is the longest that slots may be apart for one that gives way to the next
// to be of no concern. A deploy does that to a sound timer.
const briefSlots = 5 * time.Second

// decide brings the state up to date, and returns the change to store, if any.
func (s *Slots) decide(r *record, local Local) *change {
	s.wantsPlace = false
	created := r.state == nil
	if created {
		r.state = &state{Last: r.Now}
		if s.plan.Immediate {
			r.state.Fired = true
			r.state.Claim = &claim{Slot: r.Now}
		}
	}
	if ch := s.turn.correctClock(r, &s.plan); ch != nil {
		s.describe(r.state) // the runs that it lists were planned by the wrong clock
		return ch
	}
	replanned := s.plan.reconcile(r, s.policy.Jitter)
	if !s.skip.resumed.Equal(local.Resumed) {
		s.skip = skip{resumed: local.Resumed, previous: r.state.Previous}
	}
	s.skip.waived = s.plan.CatchUpAll && r.state.Previous.After(s.skip.previous)
	asks := s.asking && r.state.Asked.IsZero()
	if asks {
		r.state.Asked = r.Now
	}

	var ch *change
	switch {
	case asks && r.backingOff(): // a timer's own RunNow cuts the retries short
		s.endClaim(r, r.Now)
		ch = &change{lease: free, again: true}
	case !r.held():
		ch = s.advance(r, local)
	}
	described := s.describe(r.state)
	broken := s.noteBroken(r)
	if ch == nil && !created && !replanned && !asks && !described && !broken {
		return nil
	}
	if ch == nil {
		ch = &change{lease: keep}
	}
	ch.ttl = s.life(r.Now)
	// The others must know of a run that they do not expect, to take it over in time.
	ch.notify = ch.notify || asks || replanned && !created && ch.lease.grants()
	return ch
}

// noteBroken makes the job failing if its schedule has failed, which would otherwise
// look like its end. It reports whether that is news.
func (s *Slots) noteBroken(r *record) bool {
	if s.plan.Broken == nil || r.state.Failed.After(r.state.Succeeded) {
		return false
	}
	err := s.plan.Broken()
	if err != nil {
		r.state.noteFailure(r.Now, err.Error())
	}
	return err != nil
}

func (s *Slots) describe(st *state) bool {
	return st.describe(s.plan.description(), s.plan.schedule(st), s.afterPause(st, st.Resumed), s.policy.Jitter)
}

// advance takes the next step on a record that nobody holds. An unfinished claim comes
// first, then the older of a slot and an extra run, and then a backfill.
func (s *Slots) advance(r *record, local Local) *change {
	st := r.state
	asked := !st.Asked.IsZero() && (!local.Paused || s.asking || s.asked)
	slot := s.pending(r, local)
	slotIsDue := !st.Paused && !local.Paused && !slot.IsZero() && !s.due(slot).After(r.Now)

	switch {
	case st.Claim != nil:
		return s.continueClaim(r, local, asked, slotIsDue)
	case slotIsDue && (!asked || slots.BeforeExtra(s.due(slot), st.Asked)):
		return s.claimSlot(r, local, slot)
	case !asked && (local.Paused || len(r.annex.Backfills) == 0 || !s.backfillFits(r, slot)):
		return nil
	case local.NoPlace:
		s.wantsPlace = true
		return nil
	case asked:
		at := st.Asked
		st.Asked = time.Time{}
		return s.turn.begin(r, at, true, at)
	}
	first := r.annex.Backfills[0]
	r.annex.Backfills = r.annex.Backfills[1:]
	return s.turn.begin(r, first.Slot, true, first.Asked)
}

// backfillFits reports whether a run as long as the last would leave the next slot in time.
func (s *Slots) backfillFits(r *record, slot time.Time) bool {
	return slot.IsZero() || r.state.Paused || !s.policy.TooLate(r.Now.Add(r.annex.ExtraTook).Sub(s.due(slot)))
}

// mustBeOnTime reports whether MaxLateness applies to the claim. It spares extra runs and retries.
func (r *record) mustBeOnTime() bool { return !r.state.Claim.Extra && r.annex.Retry == nil }

// claimSlot runs or skips one of the slots that have come.
func (s *Slots) claimSlot(r *record, local Local, oldest time.Time) *change {
	st := r.state
	choice := slots.Choose(s.policy, s.plan.series(st), oldest, s.due(oldest), r.Now)
	if local.NoPlace && !choice.Skipped {
		s.wantsPlace = true
		return nil
	}
	st.Last = choice.Slot.UTC()
	st.Fired = true
	st.Due = choice.Next.UTC()
	if !choice.Skipped {
		return s.turn.begin(r, choice.Slot, false, s.due(choice.Slot))
	}
	r.noteSkipped(st.Last)
	return &change{
		lease:  keep,
		entry:  &Run{Slot: st.Last, Started: r.Now, Outcome: run.Skipped, Error: "later than MaxLateness"},
		report: slots.SkipReport(st.Last, choice.Late),
	}
}

// continueClaim makes the next attempt at a run that is unfinished, or gives it up.
func (s *Slots) continueClaim(r *record, local Local, asked, slotIsDue bool) *change {
	st, c := r.state, r.state.Claim
	if !asked && s.pauseBlocksClaim(r, local) {
		return nil
	}
	due := s.claimDue(r)
	if ch := s.giveUpIfOver(r, due, slotIsDue); ch != nil {
		return ch
	}
	switch {
	case r.claimIsEarly(), r.backingOff() && !asked && due.After(r.Now):
		return nil
	case local.NoPlace:
		s.wantsPlace = true
		return nil
	case asked && (r.backingOff() || st.Paused || local.Paused):
		st.Asked = time.Time{} // this is the run that was asked for
	}
	return s.turn.begin(r, c.Slot, c.Extra, due)
}

// claimIsEarly reports whether the clock has stepped back to before the unfinished run's slot.
func (r *record) claimIsEarly() bool {
	c := r.state.Claim
	return c != nil && !c.Extra && c.Slot.After(r.Now)
}

// pauseBlocksClaim reports whether a pause keeps this process from the unfinished run. The
// job's pause lets an extra run be taken over, and the timer's own lets it retry
// what it has begun.
func (s *Slots) pauseBlocksClaim(r *record, local Local) bool {
	c := r.state.Claim
	if r.backingOff() {
		return r.state.Paused || local.Paused && !s.failed.Equal(c.Slot)
	}
	return local.Paused || r.state.Paused && !c.Extra
}

// claimDue returns since when the next attempt at the unfinished run is due.
func (s *Slots) claimDue(r *record) time.Time {
	switch c := r.state.Claim; {
	case r.annex.Retry != nil:
		return r.annex.Retry.At
	case c.Extra:
		return c.Slot
	default:
		return s.due(c.Slot)
	}
}

// giveUpIfOver returns the change that drops the unfinished run, if it is not to be tried again.
func (s *Slots) giveUpIfOver(r *record, due time.Time, slotIsDue bool) *change {
	p, c := &s.plan, r.state.Claim
	interrupted := c.Attempts - r.failures()
	replaced := slotIsDue && !p.CatchUpAll && !p.FixedDelay
	if c.Extra {
		replaced = slotIsDue && r.backingOff()
	}

	var why string
	undone := true
	switch {
	case p.Attempts == 1 && interrupted >= 1:
		why = "its run was interrupted, and the timer runs a slot at most once"
	case p.Attempts > 0 && interrupted >= p.Attempts:
		why = fmt.Sprintf("all %d attempts were interrupted", interrupted)
	case replaced:
		why = "its run did not finish, and a later slot has come"
		undone = s.turn.kind != run.Timer || r.Now.Sub(s.due(c.Slot)) > briefSlots
	case r.mustBeOnTime() && s.policy.TooLate(r.Now.Sub(due)):
		why = "its run did not finish, and it is later than MaxLateness"
	default:
		return nil
	}

	ch := &change{lease: r.clearing(), entry: r.noteCrash(), notify: p.Once, again: true}
	ch.report = fmt.Errorf("gave up the slot of %s: %s", c.Slot.Format(time.RFC3339Nano), why)
	if undone && !r.state.Failed.After(r.state.Succeeded) {
		r.noteSkipped(c.Slot)
	}
	r.state.Claim = nil
	return ch
}
