package turn

import (
	"context"
	"math"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/slots"
)

// Indefinitely is the wait when only a wake-up can bring work.
const Indefinitely time.Duration = math.MaxInt64

const (
	// touchEvery spares nearly all looks a write. It is little beside idleLife.
	touchEvery = 24 * time.Hour

	// annexEvery is how often a timer that is only ever woken by its slots looks for
	// an annex, in case it has missed a wake-up.
	annexEvery = time.Minute
)

// Slots claims the slots of one name for one timer, or for one call of a
// schedule. It is for one goroutine at a time.
type Slots struct {
	turn   Turn
	plan   Plan
	policy slots.Policy

	touched    time.Time // when a look last renewed the record's life
	noAnnex    time.Time // when a look last found none; zero if there is one
	asking     bool      // this process wants an extra run, and Redis does not know yet
	asked      bool      // Redis knows, and the run has not been seen to start
	wantsPlace bool      // the last decision found a run due, and no place for it
	failed     time.Time // the slot whose attempt last failed here
	skip       skip
}

// A skip is this process's wish to pass over the slots of its pause. That moves
// the record on for everyone, so it yields to a process that is catching up.
type skip struct {
	resumed  time.Time // as in Local
	previous time.Time // the record's, at the first look since
	waived   bool      // a run has been finished since that look
}

// Local is what this process alone knows about its timer.
type Local struct {
	Paused  bool
	Resumed time.Time // by the local clock; slots before it are skipped
	RunNow  bool      // say it once: Slots remembers until Redis knows
	ForSlot bool      // nothing but a slot's time calls for this claim
	NoPlace bool      // a run could not start now, so none is claimed
}

// Advice is what a timer is to do after a claim or a result.
type Advice struct {
	// Grant, if set, must be held and then finished, or else returned.
	Grant *Grant
	// WantsPlace says that there would be one, but for Local.NoPlace.
	WantsPlace bool
	// Wait is how long to sleep before the next Claim, unless woken.
	Wait time.Duration
	// Next is when the next slot or retry runs, by Redis's clock; zero if paused or none.
	Next time.Time
	// Ended says that no slot is left.
	Ended bool
	// Reports are for the user: a slot was given up or skipped, a run took too long, or
	// a clock was wrong. They may come with an error.
	Reports []error
}

// Slots returns the slots of this turn under a plan.
func (t Turn) Slots(plan Plan) *Slots {
	s := &Slots{turn: t, plan: plan, policy: slots.Policy{CatchUpAll: plan.CatchUpAll, MaxLateness: plan.MaxLateness}}
	if plan.Jitter > 0 {
		s.policy.Jitter = time.Duration(backend.Hash(t.name) % uint64(plan.Jitter))
	}
	return s
}

// Listen calls wake, which must not block, when a Claim is needed sooner than
// the last Advice said, or a grant may have been revoked.
func (s *Slots) Listen(wake func()) (stop func()) {
	return s.turn.turns.hub.Listen(s.turn.turns.channel, s.turn.name, func(string) { wake() })
}

// Wrap makes an error name the turn.
func (s *Slots) Wrap(err error) error { return s.turn.Wrap(err) }

// TooLate reports whether a grant that has waited so long may no longer start.
func (s *Slots) TooLate(g *Grant, waited time.Duration) bool {
	return g.onTime && s.policy.TooLate(g.Late+waited)
}

// Claim looks at the record, and takes the lease if a run is due.
func (s *Slots) Claim(ctx context.Context, local Local) (Advice, error) {
	s.asking = s.asking || local.RunNow
	l := &look{turn: s.turn, annex: !local.ForSlot || time.Since(s.noAnnex) >= annexEvery}
	if time.Since(s.touched) >= touchEvery {
		l.ttl = s.life(time.Now())
	}
	r, err := l.doAsOwner(ctx)
	if err != nil {
		s.noAnnex = time.Time{}
		return Advice{}, err
	}
	if l.ttl > 0 {
		s.touched = r.Sent
	}
	if l.annex {
		s.noAnnex = r.Sent
	}

	// A timer reports before it goes on, so that a slow OnError sits on no lease.
	var reportsFirst bool
	r, ch, reports, err := s.turn.updateFully(ctx, r, func(r *record) (*change, error) {
		ch := s.decide(r, local)
		reportsFirst = ch != nil && ch.again && ch.report != nil && s.turn.kind == run.Timer
		if reportsFirst {
			ch.again = false
			ch.notify = true
		}
		return ch, nil
	})
	if err != nil {
		s.noAnnex = time.Time{}
		return Advice{Reports: reports}, err
	}
	s.noteAnnex(r)
	if reportsFirst {
		return Advice{Reports: reports}, nil
	}
	s.asked = (s.asking || s.asked) && !r.state.Asked.IsZero()
	s.asking = false
	advice := s.idleAdvice(r, local)
	advice.Reports = reports
	if s.wantsPlace {
		advice.WantsPlace = true
		advice.Wait = Indefinitely
	}
	if ch != nil && ch.lease.grants() {
		advice.Grant = s.turn.grant(r, s.plan.zone(r.state), ch.due)
	}
	return advice, nil
}

// noteAnnex makes the next look read the annex, if there is one.
func (s *Slots) noteAnnex(r *record) {
	if r.annexText != "" {
		s.noAnnex = time.Time{}
	}
}

func (s *Slots) life(now time.Time) int64 {
	if s.turn.kind != run.Timer {
		return 0
	}
	return s.plan.life(now)
}

// due returns when a slot runs.
func (s *Slots) due(slot time.Time) time.Time { return slot.Add(s.policy.Jitter) }

// firstDueAfter returns the oldest slot that is still to run and is due after t, or zero.
func (s *Slots) firstDueAfter(st *state, t time.Time) time.Time {
	slot := s.plan.oldest(st)
	if !slot.IsZero() {
		slot, _ = slots.FirstDueAfter(s.policy, s.plan.series(st), slot, s.due(slot), t)
	}
	return slot
}

// afterPause returns the oldest slot that is still to run, if a pause ended at the
// given time, or zero. A one-shot outlasts a pause.
func (s *Slots) afterPause(st *state, resumed time.Time) time.Time {
	if s.plan.Once || resumed.IsZero() {
		return s.plan.oldest(st)
	}
	return s.firstDueAfter(st, resumed)
}

// pending returns the oldest slot that this process has still to run, or zero.
func (s *Slots) pending(r *record, local Local) time.Time {
	resumed := r.state.Resumed
	if waived := s.skip.waived && s.skip.resumed.Equal(local.Resumed); !local.Resumed.IsZero() && !waived {
		resumed = latest(resumed, r.Now.Add(local.Resumed.Sub(r.Received)))
	}
	return s.afterPause(r.state, resumed)
}

// idleAdvice returns the advice for a record on which this process has nothing to do.
func (s *Slots) idleAdvice(r *record, local Local) Advice {
	st, advice := r.state, Advice{Wait: Indefinitely}
	slot := s.pending(r, local)
	advice.Ended = slot.IsZero() && !r.unfinished()
	if r.held() {
		advice.Wait = r.Until(r.until)
		// The holder sees to a slot that has already come, or else wakes us.
		if !slot.IsZero() && !s.due(slot).After(r.Now) {
			slot = s.firstDueAfter(st, r.Now)
		}
	}
	if !slot.IsZero() && !st.Paused && !local.Paused {
		advice.Next = s.due(slot)
	}
	if r.backingOff() && !s.pauseBlocksClaim(r, local) {
		// After a pause, a slot may come before the retry.
		if at := r.annex.Retry.At; s.plan.FixedDelay && !st.Claim.Extra || !advice.Next.After(r.Now) || at.Before(advice.Next) {
			advice.Next = at
		}
	}
	if r.claimIsEarly() && !r.held() && !s.pauseBlocksClaim(r, local) {
		advice.Next = st.Claim.Slot
	}
	if !advice.Next.IsZero() {
		advice.Wait = min(advice.Wait, r.Until(advice.Next))
	}
	advice.Wait = max(advice.Wait, 0)
	return advice
}

// unfinished reports whether a run has begun or has been asked for, and is not over.
func (r *record) unfinished() bool {
	return r.state.Claim != nil || !r.state.Asked.IsZero() || len(r.annex.Backfills) > 0
}
