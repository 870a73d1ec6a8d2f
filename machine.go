package timer

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/timer/timer/internal/alarm"
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/backoff"
	"github.com/timer/timer/internal/run"
)

// This file is the state machine of every timer: alone, in a Group, node-wide.
//
//	          ring                    arm, with nothing left to do
//	waiting ───────▶ busy     waiting ────────────────────────────▶ closed
//	        ◀───────
//	          rest
//
// A method changes the timer's fields and calls arm, which alone decides when
// the alarm rings next. While the timer is busy, arm does nothing, because rest
// calls it afterwards. So no request is lost, and no two callbacks overlap.

type phase uint8

const (
	busy    phase = iota // one goroutine is starting it, claiming, or in a callback
	waiting              // for its alarm, or for a method call
	closed               // ended, and its callbacks have returned
)

// A source is where a timer's slots come from: this process, or Redis. Claim and
// settle are called on a busy timer, and may release its lock meanwhile.
type source interface {
	// claim takes the run that is due, if there is one.
	claim(t *Timer, now alarm.Instant) attempt
	// settle is told how the last attempt at the claimed run ended.
	settle(t *Timer, last result, now alarm.Instant)
	// wake returns when to claim next, or that no run is left.
	wake(t *Timer, now alarm.Instant) (at alarm.Instant, more bool)
	// nextSlot returns when the claimed run has to stop retrying.
	nextSlot(t *Timer, now alarm.Instant) alarm.Instant
	// next returns the time of the next slot's run, or zero.
	next(t *Timer) time.Time
	// resume skips the slots that came during a pause.
	resume(t *Timer, now alarm.Instant)
	// close frees what the source holds.
	close()
}

// An attempt is one call of the callback. The zero value is none.
type attempt struct {
	ctx     *run.Context
	info    *run.Info // of ctx
	started alarm.Instant
	late    time.Duration
}

// A result is how an attempt ended.
type result struct {
	outcome run.Outcome
	err     error
}

// A retry is a failed run that waits for its next attempt.
type retry struct {
	info *run.Info // of the attempt that failed
	at   alarm.Instant
	last result
}

// tally counts a timer's attempts, for [Group.Timers].
type tally struct {
	runs, failures int64
	last, total    time.Duration
}

// newTimer returns a timer that is busy until start has returned.
func newTimer(ctx context.Context, interval time.Duration, fn Func) *Timer {
	return &Timer{ctx: ctx, interval: interval, fn: fn, extras: &noExtras, slot: alarm.Never, previous: alarm.Never, asked: alarm.Never}
}

// start is called without the lock.
func (t *Timer) start(opts []Option) (*Timer, error) {
	if err := t.configure(opts); err != nil {
		return nil, backend.Invalid(err)
	}
	if err := t.join(); err != nil {
		return nil, err
	}
	now := t.now()
	if node, ok := t.source.(*nodeWide); ok {
		node.open(t)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.isNodeWide() {
		t.planFirst(now)
	}
	t.rest(now)
	return t, nil
}

func (t *Timer) now() alarm.Instant { return t.alarm.Clock().Now() }

// ring is what the alarm calls, without the lock.
func (t *Timer) ring(now alarm.Instant) {
	t.mu.Lock()
	if t.phase != waiting {
		t.mu.Unlock()
		return
	}
	t.phase = busy
	var owner any
	if t.owner != nil {
		if owner = t.owner.pin(); owner == nil && !t.ended() {
			t.end(ReasonCollected)
		}
	}

	if t.scheduleFailed() {
		t.reportSchedule()
	}

	a := t.begin(now)
	if a.ctx == nil {
		if t.ended() {
			t.farewell()
		} else {
			t.rest(t.now())
		}
		t.mu.Unlock()
		return
	}
	t.running = a.ctx
	t.mu.Unlock()

	var r result
	defer t.finish(&a, &r) // also after runtime.Goexit
	spec := run.Spec{Kind: run.Timer, Late: a.late, Timeout: t.timeout, Observer: t.observer}
	a.ctx.Call(spec, t.fn, func(outcome run.Outcome, err error) { r = result{outcome, err} })
	runtime.KeepAlive(owner)
}

// begin returns the attempt to make now, if any.
func (t *Timer) begin(now alarm.Instant) attempt {
	if r := t.retry; r != nil {
		switch {
		case !t.mayRetry(now, now):
			t.retry = nil
			t.source.settle(t, r.last, now)
		case now < r.at:
			return attempt{}
		default:
			t.retry = nil
			a := t.attempt(now, now.Sub(r.at))
			*a.info = *r.info
			a.info.Attempt++
			return a
		}
	}
	if t.ended() {
		return attempt{}
	}
	return t.source.claim(t, now)
}

// attempt returns a new attempt, whose info is for the caller to fill in.
func (t *Timer) attempt(now alarm.Instant, late time.Duration) attempt {
	parent := t.ctx
	if t.grace > 0 {
		parent = context.WithoutCancel(parent)
	}
	ctx, info := run.Blank(parent)
	return attempt{ctx, info, now, late}
}

// finish follows every attempt, however it ended. It is called without the lock.
func (t *Timer) finish(a *attempt, r *result) {
	now := t.now()
	stop := r.err != nil && errors.Is(r.err, ErrStop)
	if stop {
		r.err = nil
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	t.running = nil
	t.runs++
	t.last = now.Sub(a.started)
	t.total += t.last
	if stop && !t.ended() {
		t.end(ReasonUser)
	}
	if r.err != nil {
		t.fail(a, *r, now)
	}
	if t.retry == nil {
		t.source.settle(t, *r, now)
	}
	if r.err != nil || t.isNodeWide() {
		now = t.now() // reporting and recording take time
	}
	t.rest(now)
}

// fail reports a failed attempt, and plans the next if there is to be one.
func (t *Timer) fail(a *attempt, r result, now alarm.Instant) {
	if r.outcome == run.Cancelled && t.echoes(a.ctx, r.err) {
		return
	}
	if r.outcome == run.Lost && !errors.Is(r.err, ErrLeaseLost) {
		r.err = fmt.Errorf("%w: %w", ErrLeaseLost, r.err)
	}
	t.failures++
	t.unlocked(func() { t.report(r.err) })

	n := a.info.Attempt
	if at := now.Add(backoff.Doubled(t.retryWait, n-1)); n < t.attempts && t.mayRetry(at, now) {
		t.retry = &retry{a.info, at, r}
	}
}

// echoes reports whether err only passes on the end of the run's context.
func (t *Timer) echoes(ctx context.Context, err error) bool {
	return errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx)) || errors.Is(err, t.ctx.Err())
}

// mayRetry reports whether an attempt at that time would precede the next run.
func (t *Timer) mayRetry(at, now alarm.Instant) bool {
	return !t.ended() && t.asked == alarm.Never && at < t.source.nextSlot(t, now)
}

// unlocked lets a busy timer call what may block.
func (t *Timer) unlocked(fn func()) {
	t.mu.Unlock()
	defer t.mu.Lock()
	fn()
}

func (t *Timer) rest(now alarm.Instant) {
	t.ended() // so that the end of ctx during a one-shot's run is a cancellation
	t.phase = waiting
	t.arm(now)
}

// arm sets the alarm for whatever comes next, or closes the timer.
func (t *Timer) arm(now alarm.Instant) {
	if t.phase != waiting {
		return
	}
	if t.reason != 0 {
		t.dismiss()
		return
	}
	at, more := t.source.wake(t, now)
	switch {
	case t.asked != alarm.Never, t.scheduleFailed():
		at = now
	case t.retry != nil:
		at = min(at, t.retry.at)
	case !more:
		t.close()
		return
	}
	if at == alarm.Never && t.owner != nil {
		at = now.Add(t.vigil())
	}
	t.alarm.Set(at, now)
}

// vigil is how often an attached timer that is paused or idle checks its owner.
func (t *Timer) vigil() time.Duration {
	if t.recurring {
		return t.interval
	}
	return time.Minute
}

// ended reports whether the timer has ended. It notices the end of the timer's
// context without waiting to be told.
func (t *Timer) ended() bool {
	if t.reason != 0 || t.phase == closed {
		return true
	}
	if t.ctx.Err() == nil {
		return false
	}
	t.end(ReasonShutdown)
	return true
}

// end cancels a timer that has not ended. It leaves a run in progress alone.
func (t *Timer) end(reason Reason) {
	if t.reason = reason; t.phase == waiting {
		t.dismiss()
	}
}

// interrupt cancels the run in progress, if there is one.
func (t *Timer) interrupt(cause error) {
	if t.running != nil {
		t.running.Cancel(cause)
	}
}

// shutdown ends the timer from outside, and interrupts its run if there is a
// cause. It is called without the lock.
func (t *Timer) shutdown(cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.ended() {
		t.end(ReasonShutdown)
	}
	if cause != nil {
		t.interrupt(cause)
	}
}

// contextEnded is called once, without the lock, after the end of the timer's
// context. A run that has no grace has heard of that by itself.
func (t *Timer) contextEnded() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if running := t.running; t.ended() && running != nil && t.grace > 0 {
		t.graceTimer = time.AfterFunc(t.grace, func() { running.Cancel(context.Cause(t.ctx)) })
	}
}

// dismiss closes a cancelled timer that is waiting. Whatever may block is left
// to one more ring, so that it does not happen on the caller's goroutine.
func (t *Timer) dismiss() {
	if t.onCancel != nil || t.retry != nil {
		t.alarm.Hurry()
	} else {
		t.close()
	}
}

// farewell closes a cancelled timer that is busy.
func (t *Timer) farewell() {
	if reason := t.reason; t.onCancel != nil {
		t.unlocked(func() {
			if err := run.Shield(func() { t.onCancel(reason) }); err != nil {
				t.report(err)
			}
		})
	}
	t.close()
}

func (t *Timer) close() {
	t.phase, t.fn = closed, nil
	t.alarm.Stop()
	if t.graceTimer != nil {
		t.graceTimer.Stop()
	}
	if t.done != nil {
		close(t.done)
	}
	t.leave()
	t.source.close()
}
