package timer

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/timer/timer/internal/alarm"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/slots"
)

// wallCheck is the longest that a calendar timer sleeps. Sleep is measured by
// the monotonic clock, which knows nothing of a suspend or a step.
const wallCheck = time.Minute

// A plan is a timer's settings, and how far it has got if it keeps its own slots.
// Those lie on one of two lines: the monotonic clock for an interval, and Unix time
// for a calendar. A position is the present on that line. The timer's lock guards
// what changes.
type plan struct {
	previous alarm.Instant // the slot of the last run, or alarm.Never

	interval time.Duration
	calendar *wallClock // nil for an interval
	*extras
	recurring, fixedDelay, catchUpAll, reusable bool

	paused    bool
	immediate bool          // the next slot is the immediate one, which has no jitter
	slot      alarm.Instant // the next, or alarm.Never
	jitter    time.Duration
}

// inProcess is the source of a timer that keeps its own slots, and their series.
type inProcess plan

// A pendingRun is a run that may have further attempts.
type pendingRun struct {
	planned, previous time.Time
	began             alarm.Instant // the position at its first attempt
	extra             bool
	failures          int
	retryAt           alarm.Instant
}

func (p *inProcess) policy() slots.Policy {
	return slots.Policy{CatchUpAll: p.catchUpAll, Jitter: p.jitter, MaxLateness: p.maxLateness}
}

// After implements slots.Series.
func (p *inProcess) After(at alarm.Instant) (slot alarm.Instant, ok bool) {
	switch {
	case p.calendar != nil:
		slot = p.calendar.after(at)
	case !p.recurring:
		slot = alarm.Never
	case at == p.slot:
		slot = at.Add(p.interval)
	default:
		slot = p.Latest(p.slot, at).Add(p.interval)
	}
	return slot, slot != alarm.Never
}

// Latest implements slots.Series.
func (p *inProcess) Latest(first, until alarm.Instant) alarm.Instant {
	if p.calendar != nil {
		return p.calendar.latest(first, until)
	}
	return first.Add(max(until.Sub(first), 0).Truncate(p.interval))
}

func (p *inProcess) position(now alarm.Instant) alarm.Instant {
	if p.calendar != nil {
		return p.calendar.now()
	}
	return now
}

func (p *inProcess) timeOf(clock *clock, slot alarm.Instant) time.Time {
	switch {
	case slot == alarm.Never:
		return time.Time{}
	case p.calendar != nil:
		return p.calendar.time(slot)
	}
	return clock.Time(slot)
}

// due returns the position at which the next slot runs.
func (p *inProcess) due() alarm.Instant {
	if p.immediate {
		return p.slot
	}
	return p.slot.Add(p.jitter)
}

func (p *inProcess) start(now alarm.Instant) {
	if p.jitter > 0 {
		p.jitter = rand.N(p.jitter) //nolint:gosec // Jitter is no secret.
	}
	switch at := p.position(now); {
	case p.immediate:
		p.slot = at
	case p.calendar != nil:
		p.slot = p.calendar.after(at)
	default:
		p.slot = at.Add(p.interval)
	}
}

func (p *inProcess) sleep(now alarm.Instant) (until alarm.Instant, more bool) {
	switch {
	case p.extraAskedAt != alarm.Never:
		return now, true
	case p.retrying != nil:
		until = min(p.retrying.retryAt, p.retriesEnd(now))
	case p.paused:
		until = alarm.Never
	default:
		until = p.instantOf(p.due(), now)
	}
	if p.calendar != nil && until != alarm.Never {
		until = min(until, now.Add(wallCheck))
	}
	return until, p.slot != alarm.Never || p.reusable || p.retrying != nil
}

// instantOf returns when a position will be the present, by the monotonic clock.
func (p *inProcess) instantOf(position, now alarm.Instant) alarm.Instant {
	if p.calendar == nil || position == alarm.Never {
		return position
	}
	return now.Add(position.Sub(p.calendar.now()))
}

func (p *inProcess) claim(parent context.Context, clock *clock, now alarm.Instant) attempt {
	at := p.position(now)
	if p.calendar != nil {
		p.followClock(at)
	}
	if p.retrying != nil && (p.extraAskedAt != alarm.Never || now >= p.retriesEnd(now)) {
		p.endRun(now)
	}
	if p.retrying != nil {
		return p.claimRetry(parent, now)
	}

	due := p.due()
	extraAsked := p.extraAskedAt != alarm.Never
	switch {
	case !p.paused && due <= at && (!extraAsked || slots.BeforeExtra(due, p.extraAskedAt)):
		return p.claimSlot(parent, clock, at)
	case extraAsked:
		return p.claimExtra(parent, clock, at)
	}
	return attempt{}
}

// claimSlot runs or skips one of the slots that are due at the given position.
func (p *inProcess) claimSlot(parent context.Context, clock *clock, at alarm.Instant) attempt {
	choice := slots.Choose(p.policy(), p, p.slot, p.due(), at)
	p.slot = choice.Next
	p.immediate = false
	if choice.Skipped {
		(*plan)(p).queueReport(slots.SkipReport(p.timeOf(clock, choice.Slot), choice.Late))
		return attempt{}
	}
	a := newAttempt(parent, choice.Late)
	p.beginRun(a.info, clock, choice.Slot, at)
	p.noteRun(choice.Slot, at)
	return a
}

// claimExtra runs what RunNow has asked for.
func (p *inProcess) claimExtra(parent context.Context, clock *clock, at alarm.Instant) attempt {
	a := newAttempt(parent, max(at.Sub(p.extraAskedAt), 0))
	p.beginRun(a.info, clock, p.extraAskedAt, at)
	p.extraAskedAt = alarm.Never
	if p.retrying != nil {
		p.retrying.extra = true
	}
	return a
}

// beginRun describes the first attempt at a slot, and keeps what a retry will need.
func (p *inProcess) beginRun(info *run.Info, clock *clock, slot, at alarm.Instant) {
	info.Planned = p.timeOf(clock, slot)
	info.Previous = p.timeOf(clock, p.previous)
	info.Attempt = 1
	if p.retry.Attempts > 1 {
		p.retrying = &pendingRun{planned: info.Planned, previous: info.Previous, began: at, retryAt: alarm.Never}
	}
}

// noteRun notes that the run for a slot begins at the given position.
func (p *inProcess) noteRun(slot, at alarm.Instant) {
	p.previous = slot
	if p.fixedDelay {
		p.slot = alarm.Never
	}
	if p.calendar != nil {
		p.calendar.lastRun = at
	}
}

func (p *inProcess) claimRetry(parent context.Context, now alarm.Instant) attempt {
	r := p.retrying
	if now < r.retryAt {
		return attempt{}
	}
	a := newAttempt(parent, now.Sub(r.retryAt))
	a.info.Planned = r.planned
	a.info.Previous = r.previous
	a.info.Attempt = r.failures + 1
	r.retryAt = alarm.Never
	return a
}

// retriesEnd returns when a slot cuts short the pending run's retries. The slots that
// it was catching up with when it began do not.
func (p *inProcess) retriesEnd(now alarm.Instant) alarm.Instant {
	due := p.due()
	if p.paused {
		return alarm.Never
	}
	if p.catchUpAll && !p.retrying.extra && due <= p.retrying.began {
		slot, _ := slots.FirstDueAfter(p.policy(), p, p.slot, due, p.retrying.began)
		due = slot.Add(p.jitter)
	}
	return p.instantOf(due, now)
}

func (p *inProcess) finish(r result, now alarm.Instant) {
	if p.retrying != nil && r.err != nil && !r.stopping {
		left := time.Duration(math.MaxInt64)
		if end := p.retriesEnd(now); end != alarm.Never {
			left = end.Sub(now)
		}
		p.retrying.failures++
		if pause, again := p.retry.Pause(p.retrying.failures, left); again {
			p.retrying.retryAt = now.Add(pause)
			return
		}
	}
	p.endRun(now)
}

// endRun follows the last attempt of a run.
func (p *inProcess) endRun(now alarm.Instant) {
	if p.retrying != nil { // or else the extras may be the shared ones
		p.retrying = nil
	}
	if p.fixedDelay && p.slot == alarm.Never { // or else Reset has planned the next run
		p.slot = now.Add(p.interval)
	}
}

func (p *inProcess) next(clock *clock) time.Time {
	if r := p.retrying; r != nil && r.retryAt < p.retriesEnd(clock.Now()) {
		return clock.Time(r.retryAt)
	}
	return p.timeOf(clock, p.due())
}

func (p *inProcess) resume(now alarm.Instant) {
	if at := p.position(now); p.recurring && p.due() <= at {
		p.slot, _ = slots.FirstDueAfter(p.policy(), p, p.slot, p.due(), at)
		p.immediate = false
	}
}

func (p *inProcess) runNow(now alarm.Instant) {
	if p.extraAskedAt == alarm.Never {
		(*plan)(p).ownExtras().extraAskedAt = p.position(now)
	}
}

func (*inProcess) pause()     {}
func (*inProcess) stop() bool { return true }
func (*inProcess) close()     {}
