package timer

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/timer/timer/internal/alarm"
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/backoff"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/store"
	"github.com/timer/timer/internal/turn"
)

const (
	defaultSubInterval = time.Minute
	takeoverAttempts   = 3
)

// claimPauses lie between claims while Redis fails.
var claimPauses = backoff.Policy{First: 50 * time.Millisecond, Max: 2 * time.Second}

// nodeWide is the source of a timer whose slots are in Redis. It decides nothing
// about them: it asks, holds the lease during a run, and sleeps as it is told.
type nodeWide struct {
	store *store.Store
	name  string

	// Only the goroutine that has the timer busy uses these.
	slots       *turn.Slots
	failures    int              // of claims, in a row
	outages     backend.Throttle // of what OnError hears
	stopHearing func()
	leaveStore  func()

	// The timer's lock guards the rest.
	resumed time.Time
	poked   bool // the record may have changed since the last claim began
	lease   *heldLease
	look    alarm.Instant // when to claim next
	slot    alarm.Instant // when the next slot runs
	slotAt  time.Time     // the same, by Redis's clock
	spent   bool          // no slot is left
}

func (t *Timer) isNodeWide() bool {
	_, ok := t.source.(*nodeWide)
	return ok
}

// A heldLease is the lease of one run, through all its attempts.
type heldLease struct {
	*turn.Grant
	timer *Timer
	lost  error // guarded by the timer's lock
}

// Cancel is how the lease's keeper says that it is lost.
func (l *heldLease) Cancel(cause error) {
	t := l.timer
	t.mu.Lock()
	defer t.mu.Unlock()
	if l.lost = cause; t.source.(*nodeWide).lease == l {
		t.interrupt(cause)
		t.arm(t.now())
	}
}

// open is called on a new timer, without its lock.
func (n *nodeWide) open(t *Timer) {
	plan := turn.Plan{
		Interval: t.interval, Once: !t.recurring, Immediate: t.immediate,
		FixedDelay: t.fixedDelay, CatchUpAll: t.catchUpAll,
		Jitter: t.jitter, MaxLateness: t.maxLateness, Attempts: takeoverAttempts,
	}
	if t.calendar != nil {
		plan.Schedule = t.calendar.schedule
	}
	if t.atMostOnce {
		plan.Attempts = 1
	}
	n.slots = n.store.Turns().Turn(run.Timer, n.name).Slots(plan)
	n.leaveStore = n.store.Backend().Join(func() { t.shutdown(context.Canceled) })
	n.stopHearing = n.slots.Listen(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		n.poked = true
		t.arm(t.now())
	})
}

func (n *nodeWide) close() {
	n.stopHearing()
	n.leaveStore()
}

func (n *nodeWide) local(t *Timer) turn.Local {
	return turn.Local{Paused: t.paused, Resumed: n.resumed}
}

func (n *nodeWide) claim(t *Timer, now alarm.Instant) attempt {
	local := n.local(t)
	if local.RunNow = t.asked != alarm.Never; !local.RunNow && !n.poked && now < n.look {
		return attempt{}
	}
	t.asked, n.poked = alarm.Never, false

	var (
		step  turn.Step
		lease *heldLease
		err   error
	)
	t.unlocked(func() {
		// The end of the timer does not cut this short, so that a lease that is
		// granted meanwhile is back in Redis before Done is closed.
		if step, err = n.slots.Claim(context.Background(), local); step.Grant != nil {
			lease = &heldLease{Grant: step.Grant, timer: t}
			if err = lease.Hold(context.Background(), lease); err != nil {
				lease.Return(context.Background())
			}
		}
	})
	if n.follow(t, step, err); err != nil || lease == nil {
		return attempt{}
	}
	if t.ended() || lease.lost != nil {
		t.unlocked(func() { lease.Return(context.Background()) })
		n.poked = true
		return attempt{}
	}
	n.lease = lease
	a := t.attempt(t.now(), lease.Late)
	*a.info = lease.Info
	return a
}

func (n *nodeWide) settle(t *Timer, last result, _ alarm.Instant) {
	lease, local, stopping := n.lease, n.local(t), t.ended()
	n.lease = nil
	ending := turn.Result{Outcome: last.outcome, Err: last.err}
	if lease.lost != nil && !stopping {
		ending.Outcome = run.Lost // also if that was between two attempts
	}

	var (
		step turn.Step
		err  error
	)
	t.unlocked(func() { step, err = n.slots.Finish(context.Background(), lease.Grant, ending, stopping, local) })
	if last.outcome == run.Lost && errors.Is(err, ErrLeaseLost) && last.err != nil {
		err = nil // the run's own error has said so
	}
	n.follow(t, step, err)
}

// follow plans the next claim by what Redis has said, and reports its news.
func (n *nodeWide) follow(t *Timer, step turn.Step, err error) {
	now, longest := t.now(), cmp.Or(t.subInterval, defaultSubInterval)
	if t.calendar != nil {
		longest = min(longest, wallCheck)
	}
	if err == nil {
		n.outages.Reset()
		n.failures, n.spent = 0, step.Ended
		n.look, n.slot, n.slotAt = now.Add(min(step.Wait, longest)), alarm.Never, step.Next
		if !step.Next.IsZero() {
			n.slot = now.Add(step.NextIn)
		}
	} else {
		n.failures++
		n.look, n.spent = now.Add(min(claimPauses.Pause(n.failures), longest)), false
	}

	if backend.Closed(err) {
		if err = nil; !t.ended() {
			t.end(ReasonShutdown)
		}
	}
	if step.Report != nil {
		t.unlocked(func() { t.report(n.slots.Wrap(step.Report)) })
	}
	if err != nil {
		t.unlocked(func() { n.reportFailure(t, err) })
	}
}

// reportFailure is report for an error from Redis, which all the store's timers
// may be having. It is called without the lock.
func (n *nodeWide) reportFailure(t *Timer, err error) {
	switch err = n.slots.Wrap(err); {
	case errors.Is(err, ErrLeaseLost):
		t.report(err)
	case t.onError == nil:
		n.store.Backend().LogOutage(err)
	default:
		if _, due := n.outages.Pass(); due {
			t.report(err)
		}
	}
}

func (n *nodeWide) wake(t *Timer, now alarm.Instant) (at alarm.Instant, more bool) {
	switch {
	case n.lease != nil:
		return n.nextSlot(t, now), true
	case n.poked:
		return now, true
	}
	return n.look, !n.spent
}

func (n *nodeWide) nextSlot(t *Timer, now alarm.Instant) alarm.Instant {
	switch {
	case n.lease != nil && n.lease.lost != nil:
		return now
	case t.fixedDelay:
		return alarm.Never
	}
	return n.slot
}

func (n *nodeWide) next(t *Timer) time.Time {
	if t.fixedDelay && n.lease != nil {
		return time.Time{}
	}
	return n.slotAt
}

func (n *nodeWide) resume(*Timer, alarm.Instant) {
	n.resumed, n.poked, n.slotAt = time.Now(), true, time.Time{}
}
