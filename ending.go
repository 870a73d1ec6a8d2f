package timer

import (
	"context"
	"time"

	"github.com/timer/timer/internal/run"
)

func (t *Timer) ended() bool { return t.reason != 0 || t.phase == closed }

// checkContext ends the timer if its context has ended.
func (t *Timer) checkContext() {
	if !t.ended() && t.ctx.Err() != nil {
		t.end(ReasonShutdown)
	}
}

// end cancels the timer, unless it has ended. It leaves a run in progress alone.
func (t *Timer) end(reason Reason) {
	if t.ended() {
		return
	}
	t.reason = reason
	if t.phase == waiting && len(t.reports) == 0 {
		t.closeWhenStopped()
	}
}

// interrupt cancels the run in progress, if there is one.
func (t *Timer) interrupt(cause error) {
	if t.running != nil {
		t.running.Watch(t.newWatch())
		t.running.Cancel(cause)
	}
}

// newWatch returns what reports the timer's stuck runs. Most timers make one only
// when they end a run's context.
func (t *Timer) newWatch() *run.Watch {
	if t.nodeWide == nil {
		return &run.Watch{Patience: defaultLeaseTTL, Stuck: func(_ run.Info, err error) { t.report(err) }}
	}
	return &run.Watch{Patience: t.nodeWide.store.Backend().LeaseTTL, Stuck: func(_ run.Info, err error) {
		t.report(t.nodeWide.noteStuck(err))
	}}
}

// shutdown ends the timer from outside, and interrupts its run if there is a
// cause. It is called without the lock.
func (t *Timer) shutdown(cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.end(ReasonShutdown)
	if cause != nil {
		t.interrupt(cause)
	}
}

// contextEnded is called once, without the lock, after the end of the timer's
// context. A run that has no grace has heard of that by itself.
func (t *Timer) contextEnded() {
	t.lock()
	defer t.mu.Unlock()
	running := t.running
	if running == nil {
		return
	}
	running.Watch(t.newWatch())
	if t.grace > 0 {
		t.graceTimer = time.AfterFunc(t.grace, func() { running.Cancel(context.Cause(t.ctx)) })
	} else {
		running.ParentEnded()
	}
}

// closeWhenStopped closes a cancelled timer that is waiting, once its source has wound up.
// The cancel callback is left to one more ring, so that it does not run on the
// caller's goroutine.
func (t *Timer) closeWhenStopped() {
	switch {
	case !t.source().stop():
		t.alarm.Stop()
	case t.onCancel != nil:
		t.alarm.RingNow()
	default:
		t.close()
	}
}

// endBusyOrClose ends a ring that has no attempt to make.
func (t *Timer) endBusyOrClose() {
	reason := t.reason
	if reason == 0 || len(t.reports) > 0 || !t.source().stop() {
		t.endBusy(t.now())
		return
	}
	if onCancel := t.onCancel; onCancel != nil {
		t.unlocked(func() {
			if err := run.Shield(func() { onCancel(reason) }); err != nil {
				t.report(err)
			}
		})
	}
	t.close()
}

func (t *Timer) close() {
	t.phase = closed
	t.fn = nil
	t.alarm.Stop()
	if t.graceTimer != nil {
		t.graceTimer.Stop()
	}
	if t.done != nil {
		close(t.done)
	}
	t.leave()
	t.source().close()
}
