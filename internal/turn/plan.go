package turn

import (
	"time"

	"github.com/timer/timer/internal/calendar"
	"github.com/timer/timer/internal/slots"
)

const (
	// idleLife is how long, beyond two periods, the record of a recurring timer
	// outlives the last look at it.
	idleLife = 35 * 24 * time.Hour

	// A record with a longer period is kept for ever: its life would not fit in a
	// Duration, which is what the embedded store keeps it in.
	longestPeriod = 100 * 365 * 24 * time.Hour

	// unclaimedFor is how long a slot of another schedule waits for a process
	// that still has that schedule.
	unclaimedFor = time.Minute

	fixedDelaySuffix = " after each run"
)

// A Plan is one process's idea of when a name runs. During a deploy, processes
// may have different ones. Its methods are pure arithmetic on a record's state.
type Plan struct {
	// Schedule gives the slots. If it is nil, they are Interval apart.
	Schedule calendar.Schedule
	Interval time.Duration
	// Broken, if set, returns why Schedule gives no more slots, or nil if it is sound.
	Broken func() error

	Once       bool // a one-shot: one slot, Interval after the first start
	Immediate  bool
	FixedDelay bool
	CatchUpAll bool

	Jitter      time.Duration // the bound; the delay itself derives from the name
	MaxLateness time.Duration // 0 is no limit

	// Attempts is how often a slot may be started, if its runs are interrupted.
	// With 0, only success spends a slot, and it is tried until the next comes.
	Attempts int
	// Retry is how often it may fail.
	Retry slots.Retry
}

// schedule returns the slots, or nil for a one-shot. An interval counts from the
// last slot, so that changing it takes effect from there.
func (p *Plan) schedule(s *state) calendar.Schedule {
	switch {
	case p.Once:
		return nil
	case p.Schedule != nil:
		return p.Schedule
	}
	return calendar.Grid{Origin: s.Last, Step: p.Interval}
}

func (p *Plan) series(s *state) slots.Calendar { return slots.Calendar{Schedule: p.schedule(s)} }

// next returns the first slot after both t and the last slot, or zero.
func (p *Plan) next(s *state, t time.Time) time.Time {
	slot, _ := p.series(s).After(latest(t, s.Last))
	return slot
}

// oldest returns the oldest slot that is still to run, or zero.
func (p *Plan) oldest(s *state) time.Time {
	switch {
	case p.Once && !s.Fired:
		return s.Last.Add(p.Interval)
	case s.Due.IsZero():
		return time.Time{}
	}
	return p.next(s, s.Due.Add(-1))
}

// pass moves the state on to slot.
func (p *Plan) pass(s *state, slot time.Time) {
	s.Last = slot.UTC()
	s.Fired = true
	s.Due = p.next(s, slot).UTC()
}

// reconcile makes Due agree with this plan, and reports whether it changed.
// Schedules cannot be compared, so each process lowers Due to its own next
// slot. It raises Due only once nobody has come for that slot.
func (p *Plan) reconcile(r *record, jitter time.Duration) bool {
	s := r.state
	next := p.next(s, r.Now)
	if next.IsZero() {
		return false
	}
	unclaimed := !r.held() && r.Now.Sub(s.Due)-jitter > unclaimedFor && p.next(s, s.Due.Add(-1)).After(r.Now)
	if s.Due.IsZero() || next.Before(s.Due) || unclaimed {
		s.Due = next.UTC()
		return true
	}
	return false
}

// life returns how long, in ms, a timer's record is kept; 0 is for ever.
func (p *Plan) life(now time.Time) int64 {
	if p.Once {
		return 0
	}
	period := p.Interval
	if p.Schedule != nil {
		if next := calendar.Next(p.Schedule, now); !next.IsZero() {
			period = max(next.Sub(now), calendar.Next(p.Schedule, next).Sub(next))
		}
	}
	if period > longestPeriod {
		return 0
	}
	return (idleLife + 2*period).Milliseconds()
}

func (p *Plan) description() string {
	switch {
	case p.Schedule != nil:
		return calendar.Describe(p.Schedule)
	case p.Once:
		return "once, " + p.Interval.String() + " after the first start"
	case p.FixedDelay:
		return p.Interval.String() + fixedDelaySuffix
	}
	return calendar.Describe(calendar.Grid{Step: p.Interval})
}

// zone returns the zone in which runs are told their slots.
func (p *Plan) zone(s *state) *time.Location {
	if p.Schedule == nil {
		return time.Local
	}
	return zoneOf(p.Schedule, s.Last)
}

// zoneOf returns the zone in which a schedule gives its slots around t.
func zoneOf(schedule calendar.Schedule, t time.Time) *time.Location {
	return calendar.Next(schedule, t.Add(-1)).Location()
}
