package timer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"time"

	"github.com/timer/timer/internal/alarm"
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/run"
)

// This file and ending.go are the state machine of every timer: alone, in a Group,
// node-wide.
//
//	          ring                    arm, with nothing left to do
//	waiting ───────▶ busy     waiting ────────────────────────────▶ closed
//	        ◀───────
//	         endBusy
//
// A method changes the timer's fields and calls arm, which alone decides when
// the alarm rings next. While the timer is busy, arm does nothing, because endBusy
// calls it afterwards. So no request is lost, and no two callbacks overlap.

type phase uint8

const (
	busy    phase = iota // one goroutine is starting it, or is in a callback
	waiting              // for its alarm, for Redis, or for a method call
	closed               // ended, and its callbacks have returned
)

// runStats counts a timer's attempts, for [Group.Timers].
type runStats struct {
	runs        int64
	last, total time.Duration
}

// newTimer returns a timer that is busy until start has returned.
func newTimer(ctx context.Context, interval time.Duration, fn Func) *Timer {
	return &Timer{ctx: ctx, fn: fn, plan: plan{interval: interval, extras: &noExtras, slot: alarm.Never, previous: alarm.Never}}
}

// start is called without the lock.
func (t *Timer) start(opts []Option) (*Timer, error) {
	if err := t.configure(opts); err != nil {
		return nil, backend.Invalid(err)
	}
	if err := t.join(); err != nil {
		return nil, err
	}
	if t.nodeWide != nil {
		t.nodeWide.open()
	}
	now := t.now()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.source().start(now)
	t.endBusy(now)
	return t, nil
}

func (t *Timer) now() alarm.Instant { return t.alarm.Clock().Now() }

// lock takes the lock, and notices the end of the timer's context without waiting
// to be told.
func (t *Timer) lock() {
	t.mu.Lock()
	t.checkContext()
}

// update calls change with the lock, and sees to what follows from it. It is called
// without the lock.
func (t *Timer) update(change func(now alarm.Instant)) {
	t.lock()
	defer t.mu.Unlock()
	now := t.now()
	change(now)
	t.arm(now)
}

// unlocked lets a busy timer call what may block.
func (t *Timer) unlocked(fn func()) {
	t.mu.Unlock()
	defer t.mu.Lock()
	fn()
}

// ring is what the alarm calls, without the lock.
func (t *Timer) ring(now alarm.Instant) {
	t.mu.Lock()
	if t.phase != waiting {
		t.mu.Unlock()
		return
	}
	t.phase = busy
	t.checkContext()
	owner := t.pinOwner()

	var a attempt
	if !t.ended() {
		a = t.source().claim(t.runParent(), t.alarm.Clock(), now)
	}
	if a.ctx == nil {
		t.endBusyOrClose()
		t.mu.Unlock()
		return
	}
	a.info.Name = t.name
	t.running = a.ctx
	spec := run.Spec{Kind: run.Timer, Late: a.late, Timeout: t.timeout, Observer: t.observer, Watch: t.watch}
	t.mu.Unlock()

	var r result
	defer t.finish(&a, &r, now) // also after runtime.Goexit
	a.ctx.Call(spec, t.fn, func(outcome run.Outcome, err error) { r = result{outcome: outcome, err: err} })
	runtime.KeepAlive(owner)
}

// pinOwner returns the owner of an attached timer, or ends the timer if that is gone.
func (t *Timer) pinOwner() any {
	if t.owner == nil {
		return nil
	}
	owner := t.owner.pin()
	if owner == nil {
		t.end(ReasonCollected)
	}
	return owner
}

// runParent returns the context that a run's derives from.
func (t *Timer) runParent() context.Context {
	if t.grace > 0 {
		return context.WithoutCancel(t.ctx)
	}
	return t.ctx
}

// finish follows every attempt, however it ended. It is called without the lock.
func (t *Timer) finish(a *attempt, r *result, started alarm.Instant) {
	now := t.now()
	stop := r.err != nil && errors.Is(r.err, ErrStop)
	t.lock()
	defer t.mu.Unlock()
	t.running = nil
	t.runs++
	t.last = now.Sub(started)
	t.total += t.last
	if stop {
		r.err = nil
		t.end(ReasonUser)
	}
	r.stopping = t.ended()
	t.source().finish(*r, now)
	if r.err != nil {
		t.reportFailure(a.ctx, r)
		now = t.now()
		t.checkContext()
	}
	t.phase = waiting
	t.arm(now)
}

// reportFailure reports a failed attempt, unless it only gave way to a cancellation.
func (t *Timer) reportFailure(ctx context.Context, r *result) {
	err := r.err
	passesOnCause := func() bool {
		return errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx)) || errors.Is(err, t.ctx.Err())
	}
	if r.outcome == run.Cancelled && passesOnCause() {
		return
	}
	if r.outcome == run.Lost && !errors.Is(err, ErrLeaseLost) {
		err = fmt.Errorf("%w: %w", ErrLeaseLost, err)
	}
	if t.failures < math.MaxUint32 {
		t.failures++
	}
	t.unlocked(func() { t.report(err) })
}

// endBusy lets a busy timer wait again.
func (t *Timer) endBusy(now alarm.Instant) {
	t.checkContext()
	t.phase = waiting
	t.arm(now)
}

// arm sets the alarm for whatever comes next, or closes the timer.
func (t *Timer) arm(now alarm.Instant) {
	switch {
	case t.phase != waiting:
		return
	case len(t.reports) > 0:
		t.phase = busy
		go t.deliverReports()
		return
	case t.reason != 0:
		t.closeWhenStopped()
		return
	}
	at, more := t.source().sleep(now)
	if !more {
		t.close()
		return
	}
	if at == alarm.Never && t.owner != nil {
		at = now.Add(t.ownerCheckInterval())
	}
	t.alarm.Set(at, now)
}

// ownerCheckInterval is for an attached timer that is paused or idle.
func (t *Timer) ownerCheckInterval() time.Duration {
	if t.recurring {
		return t.interval
	}
	return time.Minute
}
