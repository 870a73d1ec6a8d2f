package queue

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/timer/timer/internal/lease"
	"github.com/timer/timer/internal/run"
)

// An attempt is one run of a task, from its claim to its recorded result.
type attempt struct {
	*worker
	claim *Claim
	ctx   *run.Context
	lease *lease.Lease
}

// adopt starts to keep the lease of a claim. Nothing that may block comes between
// the claim and this.
func (w *worker) adopt(c *Claim) *attempt {
	a := &attempt{worker: w, claim: c}
	a.ctx = run.New(w.running, run.Info{Name: w.Name, Planned: c.Due, Attempt: c.Attempt, Token: c.Token, TaskID: c.ID})
	a.lease = w.store.Keeper().Keep(lease.Claim{Renewer: w.renewer, Shard: w.shard, ID: c.ID, Token: c.Token}, c.stamp.Sent, a.ctx)
	w.state.Lock()
	w.attempts[c.Token] = a
	w.state.Unlock()
	if w.revocations.Load() != c.revocations {
		a.lease.Check() // its cancellation may have overtaken the claim
	}
	return a
}

func (a *attempt) forget() {
	a.state.Lock()
	defer a.state.Unlock()
	delete(a.attempts, a.claim.Token)
}

// run calls the handler and records the result. It stores the slot's next
// attempt, if there is one, in next, since after runtime.Goexit it cannot return.
func (a *attempt) run(next **attempt) {
	c := a.claim
	err := a.lease.Prove(a.claiming)
	if err != nil && a.claiming.Err() == nil {
		a.outage(a.Wrap(c.ID, err))
	}
	if err != nil {
		a.abandon()
		return
	}
	err = a.loadPayload(a.claiming, c)
	switch {
	case a.claiming.Err() != nil, a.ctx.Cause() != nil, errors.Is(err, errSuperseded):
		a.abandon()
		return
	case err != nil:
		*next = a.finish(run.Failed, err)
		return
	}

	spec := run.Spec{Kind: run.Queue, Timeout: a.Timeout, Observer: a.backend.Observer}
	if spec.Observer != nil {
		spec.Late = c.stamp.Earliest().Sub(c.Due)
	}
	a.ctx.Call(spec, func(ctx context.Context) error { return a.handle(ctx, c.Task) }, func(outcome run.Outcome, err error) {
		*next = a.finish(outcome, err)
	})
}

// abandon hands back a task whose handler has not been called.
func (a *attempt) abandon() {
	a.forget()
	a.lease.Release()
	ctx, cancel := a.windUp()
	defer cancel()
	a.handBack(ctx, []Claim{*a.claim})
}

// finish records how the run ended, and returns the slot's next attempt.
func (a *attempt) finish(outcome run.Outcome, err error) (next *attempt) {
	a.forget()
	c := a.claim
	how, fatal, failure := a.judge(outcome, err)
	ctx, cancel := a.windUp()
	defer cancel()
	var answer byte
	var notices []error
	unrecorded := a.lease.Finish(ctx, func(ctx context.Context) error {
		s := &step{endings: []ending{{c.ID, c.Token, how}}, lease: a.backend.LeaseTTL}
		if a.claiming.Err() == nil {
			s.want = 1
		}
		if err := a.do(ctx, s); err != nil {
			return err
		}
		if len(s.claims) > 0 {
			next = a.adopt(&s.claims[0])
		}
		notices = s.notices
		switch answer = s.answers[0]; answer {
		case notHeld:
			return run.ErrLeaseLost
		case damaged:
			return errRecord
		}
		return nil
	})

	a.reportLater(notices)
	if d, ok := errors.AsType[*deferral](err); ok && d.park && a.OnParked != nil {
		a.OnParked(d.group)
	}
	switch {
	case failure != nil && fatal && answer == recorded:
		a.tell(a.Wrap(c.ID, deadError(c.Attempt, failure)))
	case failure != nil:
		a.tell(a.Wrap(c.ID, fmt.Errorf("attempt %d failed: %w", c.Attempt, failure)))
	}
	if unrecorded != nil && !errors.Is(failure, unrecorded) {
		err := a.Wrap(c.ID, fmt.Errorf("the result of attempt %d may not be recorded: %w", c.Attempt, unrecorded))
		if answer == 0 {
			a.outage(err)
		} else {
			a.tell(err)
		}
	}
	return next
}

// judge returns what becomes of the task, whether it dies, and the failure to
// report if there is one.
func (a *attempt) judge(outcome run.Outcome, err error) (how string, fatal bool, failure error) {
	if err == nil {
		return endDone, false, nil
	}
	if d, ok := errors.AsType[*deferral](err); ok {
		return d.ending(), false, nil
	}
	_, fatal = errors.AsType[*permanentError](err)
	switch outcome {
	case run.Cancelled:
		return endBack, false, nil
	case run.Lost:
		// The error is most likely the cancellation, and no verdict on the task.
		if fatal = false; !errors.Is(err, run.ErrLeaseLost) {
			err = fmt.Errorf("%w: %w", run.ErrLeaseLost, err)
		}
	case run.TimedOut:
		err = fmt.Errorf("timed out after %v: %w", a.Timeout, err)
	}
	if fatal || a.claim.Attempt >= a.MaxAttempts {
		return endDead(err), true, err
	}
	var wait time.Duration
	if named, ok := errors.AsType[*retryAfterError](err); ok {
		wait = named.wait
	} else if outcome != run.Lost {
		wait = a.backoff()
	}
	return endAfter("retry", wait, reason(err)), false, err
}

func (a *attempt) backoff() (wait time.Duration) {
	wait = Backoff(a.claim.Attempt) // stands if the user's function panics
	a.shield("Backoff", func() { wait = a.Backoff(a.claim.Attempt) })
	return wait
}
