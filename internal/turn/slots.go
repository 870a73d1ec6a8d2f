package turn

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/calendar"
	"github.com/timer/timer/internal/run"
)

// Indefinitely is the wait when only a wake-up can bring work.
const Indefinitely time.Duration = math.MaxInt64

// touchEvery spares most looks a write. It is nothing beside idleLife.
const touchEvery = time.Minute

// Slots claims the slots of one name for one timer, or for one call of a
// schedule. It is for one goroutine at a time.
type Slots struct {
	turn   Turn
	plan   Plan
	jitter time.Duration

	touched time.Time // when a look last renewed the record's life
	asking  bool      // this process wants an extra run, and Redis does not know yet
	asked   bool      // Redis knows, and the run has not been seen to start
	skip    skip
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
}

// A Step says what to do next.
type Step struct {
	// Grant, if set, must be held and then finished, or else returned.
	Grant *Grant
	// Wait is how long to sleep before the next Claim, unless woken.
	Wait time.Duration
	// Next is when the next slot runs, by Redis's clock; zero if paused or none.
	Next time.Time
	// NextIn is how long that is from now.
	NextIn time.Duration
	// Ended says that no slot is left.
	Ended bool
	// Report is news for the user: a slot was given up, or a run took too long.
	// It may come with an error.
	Report error
}

// Slots returns the slots of this turn under a plan.
func (t Turn) Slots(plan Plan) *Slots {
	s := &Slots{turn: t, plan: plan}
	if plan.Jitter > 0 {
		s.jitter = time.Duration(backend.Hash(t.name) % uint64(plan.Jitter))
	}
	return s
}

// Listen calls wake, which must not block, when a Claim is needed sooner than
// the last Step said.
func (s *Slots) Listen(wake func()) (stop func()) {
	return s.turn.turns.hub.Listen(s.turn.turns.channel, s.turn.name, func(string) { wake() })
}

// Wrap makes an error name the turn.
func (s *Slots) Wrap(err error) error { return s.turn.Wrap(err) }

// Claim looks at the record, and takes the lease if a run is due.
func (s *Slots) Claim(ctx context.Context, local Local) (Step, error) {
	s.asking = s.asking || local.RunNow
	var ttl int64
	if s.touched.IsZero() || time.Since(s.touched) >= touchEvery {
		ttl = s.life(time.Now())
	}
	r, err := s.turn.lookAsOwner(ctx, ttl)
	if err == nil && ttl > 0 {
		s.touched = r.Sent
	}

	var report error
	for err == nil {
		var ch *change
		r, ch, err = s.turn.update(ctx, r, func(r *record) (*change, error) { return s.decide(r, local), nil })
		if err != nil {
			break
		}
		s.asking, s.asked = false, (s.asking || s.asked) && !r.state.Asked.IsZero()
		if ch != nil {
			report = errors.Join(report, ch.report)
		}
		// A slot that was given up may have another behind it.
		if ch == nil || ch.report == nil {
			step := s.rest(r, local)
			if step.Report = report; ch != nil && ch.lease == take {
				step.Grant = s.grant(r)
			}
			return step, nil
		}
	}
	return Step{Report: report}, err
}

func (s *Slots) life(now time.Time) int64 {
	if s.turn.kind != run.Timer {
		return 0
	}
	return s.plan.life(now)
}

func (s *Slots) grant(r *record) *Grant {
	delay := s.jitter
	if r.state.Claim.Extra {
		delay = 0
	}
	return s.turn.grant(r, s.plan.zone(r.state), delay)
}

// decide brings the state up to date, and returns the change to store, if any.
func (s *Slots) decide(r *record, local Local) *change {
	edited := r.state == nil
	if edited {
		r.state = &state{Last: r.Now}
		if s.plan.Immediate {
			r.state.Fired, r.state.Claim = true, &claim{Slot: r.Now}
		}
	}
	edited = s.plan.reconcile(r, s.jitter) || edited
	if !s.skip.resumed.Equal(local.Resumed) {
		s.skip = skip{resumed: local.Resumed, previous: r.state.Previous}
	}
	s.skip.waived = s.plan.CatchUpAll && r.state.Previous.After(s.skip.previous)
	asks := s.asking && r.state.Asked.IsZero()
	if asks {
		r.state.Asked = r.Now
	}

	var ch *change
	if !r.held() {
		ch = s.advance(r, local)
	}
	if s.describe(r.state) || edited || asks || ch != nil {
		if ch == nil {
			ch = &change{lease: keep}
		}
		ch.ttl = s.life(r.Now)
	}
	return ch
}

func (s *Slots) describe(st *state) bool {
	var schedule calendar.Schedule
	if !s.plan.Once {
		schedule = s.plan.schedule(st)
	}
	return st.describe(s.plan.words(), schedule, s.plan.pending(st, st.Resumed.Add(-s.jitter)), s.jitter)
}

// pending returns the oldest slot that this process has still to run, or zero.
func (s *Slots) pending(r *record, local Local) time.Time {
	resumed := r.state.Resumed
	if waived := s.skip.waived && s.skip.resumed.Equal(local.Resumed); !local.Resumed.IsZero() && !waived {
		resumed = latest(resumed, r.Now.Add(local.Resumed.Sub(r.Received)))
	}
	return s.plan.pending(r.state, resumed.Add(-s.jitter))
}

// advance takes the next step on a record that nobody holds: an unfinished
// claim first, then an extra run, then a slot.
func (s *Slots) advance(r *record, local Local) *change {
	st, p := r.state, &s.plan
	paused := st.Paused || local.Paused
	extra := !st.Asked.IsZero() && (!local.Paused || s.asking || s.asked)
	now := r.Now.Add(-s.jitter)
	slot := s.pending(r, local)
	come := !slot.IsZero() && !slot.After(now)

	if c := st.Claim; c != nil {
		if paused && !extra && (local.Paused || !c.Extra) {
			return nil
		}
		if why := s.hopeless(c, now, come && !paused); why != "" {
			return s.giveUp(r, why)
		}
		if paused {
			st.Asked = time.Time{} // this is the run that was asked for
		}
		return s.turn.begin(r, c.Slot, c.Extra)
	}
	if extra {
		asked := st.Asked
		st.Asked = time.Time{}
		return s.turn.begin(r, asked, true)
	}
	if paused || !come {
		return nil
	}

	if !p.CatchUpAll {
		slot = p.newest(st, slot, now)
	}
	if p.MaxLateness > 0 && now.Sub(slot) > p.MaxLateness {
		p.pass(st, p.newest(st, slot, now.Add(-p.MaxLateness).Add(-1)))
		return &change{lease: keep, entry: &Run{Slot: st.Last, Started: r.Now, Outcome: run.Skipped, Error: "later than MaxLateness"}}
	}
	p.pass(st, slot)
	return s.turn.begin(r, slot, false)
}

// hopeless returns why an unfinished claim is not to be run again, or "".
func (s *Slots) hopeless(c *claim, now time.Time, laterSlot bool) string {
	switch p := &s.plan; {
	case p.Attempts == 1 && c.Attempts >= 1:
		return "its run was interrupted, and the timer runs a slot at most once"
	case p.Attempts > 0 && c.Attempts >= p.Attempts:
		return fmt.Sprintf("all %d attempts were interrupted", c.Attempts)
	case c.Extra:
		return ""
	case laterSlot && !p.CatchUpAll:
		return "its run did not finish, and a later slot has come"
	case p.MaxLateness > 0 && now.Sub(c.Slot) > p.MaxLateness:
		return "its run did not finish, and it is later than MaxLateness"
	}
	return ""
}

func (s *Slots) giveUp(r *record, why string) *change {
	ch := &change{lease: revoke, entry: r.noteCrash(), notify: s.plan.Once}
	ch.report = fmt.Errorf("gave up the slot of %s: %s", r.state.Claim.Slot.Format(time.RFC3339Nano), why)
	r.state.Claim = nil
	return ch
}

// rest returns the step for a record on which this process has nothing to do.
func (s *Slots) rest(r *record, local Local) Step {
	st, step := r.state, Step{Wait: Indefinitely}
	slot := s.pending(r, local)
	step.Ended = slot.IsZero() && st.Claim == nil && st.Asked.IsZero()
	if r.held() {
		step.Wait = r.Until(r.until)
		// The holder sees to a slot that has already come, or else wakes us.
		if now := r.Now.Add(-s.jitter); !slot.IsZero() && !slot.After(now) {
			slot = s.plan.next(st, now)
		}
	}
	if !slot.IsZero() && !st.Paused && !local.Paused {
		step.Next = slot.Add(s.jitter)
		step.NextIn = r.Until(step.Next)
		step.Wait = min(step.Wait, step.NextIn)
	}
	step.Wait = max(step.Wait, 0)
	return step
}

// Finish records how a timer's run ended, and frees the lease. Stopping says
// that the timer is ending, so that a run that failed is handed over.
func (s *Slots) Finish(ctx context.Context, g *Grant, result Result, stopping bool, local Local) (Step, error) {
	var step Step
	err := g.lease.Finish(ctx, func(ctx context.Context) (err error) {
		step, err = s.finish(ctx, g, result, stopping, local)
		return err
	})
	return step, err
}

func (s *Slots) finish(ctx context.Context, g *Grant, result Result, stopping bool, local Local) (Step, error) {
	var report error
	r, err := g.conclude(ctx, func(r *record) *change {
		report = s.overrun(r)
		return s.settle(r, result, stopping)
	})
	if err != nil || r.state == nil {
		return Step{}, err
	}
	step := s.rest(r, local)
	if step.Report = report; r.state.unfinished() {
		step.Wait = 0
	}
	return step, nil
}

// unfinished reports whether a run is waiting, whatever the time.
func (s *state) unfinished() bool { return s.Claim != nil || !s.Asked.IsZero() }

func (s *Slots) settle(r *record, result Result, stopping bool) *change {
	st, p, end := r.state, &s.plan, r.Latest()
	c, failed := st.Claim, result.Err != nil
	ch := &change{lease: free, ttl: s.life(end), entry: r.note(result)}
	switch {
	case failed && result.Outcome == run.Lost, failed && p.Attempts == 0 && !c.Extra:
		// The claim stays, with this attempt counted.
	case failed && stopping && p.Attempts > 1:
		c.Attempts--
	default:
		if st.Claim = nil; !c.Extra {
			st.Previous = c.Slot
			if p.FixedDelay {
				p.pass(st, latest(end, st.Last))
			}
		}
	}
	s.describe(st)
	// The others sleep until a slot that is still to come.
	ch.notify = st.unfinished() || !st.Next.After(end)
	return ch
}

// overrun returns the report for a run during which a slot came.
func (s *Slots) overrun(r *record) error {
	c, end := r.state.Claim, r.Earliest()
	next := s.plan.next(r.state, c.Started.Add(-s.jitter))
	if s.plan.FixedDelay || c.Extra || next.IsZero() || !next.Add(s.jitter).Before(end) {
		return nil
	}
	return fmt.Errorf("the run for %s took %v and outlasted the next slot", c.Slot.Format(time.RFC3339Nano), end.Sub(c.Started).Round(time.Millisecond))
}

// Scheduled calls fn if a slot of schedule has come since its last success.
func (t Turn) Scheduled(ctx context.Context, schedule calendar.Schedule, fn func(context.Context) error) (ran bool, err error) {
	s := t.Slots(Plan{Schedule: schedule})
	step, err := s.Claim(ctx, Local{})
	if step.Grant == nil {
		return false, t.Wrap(err)
	}
	return step.Grant.call(ctx, fn, func(ctx context.Context, result Result) error {
		_, err := s.finish(ctx, step.Grant, result, false, Local{})
		return err
	})
}
