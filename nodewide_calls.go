package timer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/timer/timer/internal/alarm"
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/turn"
)

// An answer is what a call to Redis has brought.
type answer struct {
	advice turn.Advice
	lease  *heldLease
	err    error
}

// The methods whose names start with "begin" are called with the timer's lock. Each
// starts a goroutine that ends in endCall.

// callContext returns the context for a call. It outlasts the timer by a little, so
// that a result or a lease reaches Redis before Done is closed, unless Redis is silent.
func (n *nodeWide) callContext() (context.Context, context.CancelFunc) {
	running, stop := context.WithCancel(context.Background())
	n.stopCall = stop
	if n.stopped {
		stop()
	}
	return backend.Linger(running)
}

// beginClaim asks for a run, once the store's limit on claims lets it.
// In a Group with a limit it only looks, unless it has a place.
func (n *nodeWide) beginClaim(hasPlace bool) {
	n.calling = true
	n.claimTicket = n.store.Turns().ClaimLimit().Enter(func() {
		var (
			ctx     context.Context
			cancel  context.CancelFunc
			local   turn.Local
			stopped bool
		)
		n.timer.update(func(alarm.Instant) {
			ctx, cancel = n.callContext()
			local = n.local
			stopped = n.stopped
			local.ForSlot = n.forSlot && !n.mustLook
			local.NoPlace = n.places != nil && !hasPlace
			n.local.RunNow = false
			n.mustLook = false
		})
		defer cancel()
		if stopped {
			n.endCall(answer{})
			return
		}
		n.endCall(n.claimAndHold(ctx, local))
	})
}

func (n *nodeWide) claimAndHold(ctx context.Context, local turn.Local) answer {
	advice, err := n.slots.Claim(ctx, local)
	if advice.Grant != nil {
		lease := &heldLease{Grant: advice.Grant, timer: n.timer}
		err = lease.Hold(ctx, lease)
		if err == nil {
			return answer{advice: advice, lease: lease}
		}
		lease.Return(ctx)
	}
	if ctx.Err() != nil {
		err = nil // the timer has ended, and wants no run
	}
	return answer{advice: advice, err: err}
}

// beginReturn gives back a lease whose attempt has not begun.
func (n *nodeWide) beginReturn() {
	lease := n.lease
	n.calling = true
	n.lease = nil
	ctx, cancel := n.callContext()
	go func() {
		defer cancel()
		lease.Return(ctx)
		n.endCall(answer{})
	}()
}

// beginFinish records how an attempt ended.
func (n *nodeWide) beginFinish(r result) {
	lease, local, cause := n.lease, n.local, n.lease.cause
	n.calling = true
	n.lease = nil
	n.stopped = n.stopped || r.stopping
	if n.fixedDelay {
		n.nextRun = time.Time{}
	}
	ctx, cancel := n.callContext()
	go func() {
		defer cancel()
		advice, err := n.slots.Finish(ctx, lease.Grant, turn.Result{Outcome: r.outcome, Err: r.err, Stopping: r.stopping}, local)
		switch {
		case errors.Is(err, ErrInterrupted), err != nil && errors.Is(cause, ErrInterrupted):
			advice.Reports = []error{ErrInterrupted}
			err = nil
		case errors.Is(err, ErrLeaseLost) && r.outcome == run.Lost && r.err != nil:
			err = nil // the run's own error has said so
		case err != nil && ctx.Err() != nil:
			err = fmt.Errorf("the timer has ended, and Redis did not confirm its last result within %v", backend.ShutdownWait)
		}
		n.endCall(answer{advice: advice, err: err})
	}()
}

// endCall ends a call. It is called without the lock.
func (n *nodeWide) endCall(a answer) {
	reports := make([]error, 0, len(a.advice.Reports))
	for _, err := range a.advice.Reports {
		reports = append(reports, n.slots.Wrap(err))
	}
	if err := n.errorToReport(a.err); err != nil {
		reports = append(reports, err)
	}
	n.timer.update(func(now alarm.Instant) {
		for _, err := range reports {
			n.timer.queueReport(err)
		}
		n.planNext(a, now)
	})
}

// errorToReport returns what the timer is to report of a call's error. All the store's timers
// may be having it. It is called without the lock.
func (n *nodeWide) errorToReport(err error) error {
	switch {
	case err == nil:
		n.outageThrottle.Reset()
		return nil
	case backend.Closed(err):
		n.timer.shutdown(nil)
		return nil
	case errors.Is(err, ErrLeaseLost):
		return n.slots.Wrap(err)
	case n.logsOutages:
		n.store.Backend().LogOutage(n.slots.Wrap(err))
		return nil
	}
	if _, due := n.outageThrottle.Pass(); !due {
		return nil
	}
	return n.slots.Wrap(err)
}

// planNext plans what comes next, by what Redis has said.
func (n *nodeWide) planNext(a answer, now alarm.Instant) {
	if n.claimTicket != nil {
		n.claimTicket.Leave()
	}
	n.calling = false
	n.claimTicket = nil
	n.stopCall = nil
	n.lease = a.lease

	switch {
	case a.lease != nil:
		a.lease.granted = now
		if n.mustLook {
			a.lease.Check() // the wake-up may have been for this lease
		}
	case !a.advice.WantsPlace:
		n.leavePlace()
	case n.place == nil && !n.stopped:
		n.place = n.places.Enter(func() { n.timer.update(func(alarm.Instant) {}) })
	}

	wait := a.advice.Wait
	if a.err == nil {
		n.failures = 0
		n.noSlotLeft = a.advice.Ended
		n.nextRun = a.advice.Next
	} else {
		n.failures++
		n.noSlotLeft = false
		wait = turn.ClaimPauses.Pause(n.failures)
	}
	n.nextLook = now.Add(min(wait, n.longestSleep))
	n.forSlot = wait < n.longestSleep
}
