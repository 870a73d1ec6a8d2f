package queue

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"time"

	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/lease"
	"github.com/timer/timer/internal/run"
)

// errCancelled is the cause of a run whose task was cancelled.
var errCancelled = fmt.Errorf("tasks: the task was cancelled: %w", context.Canceled)

// An attempt is one run of a task, from its claim to its recorded result.
type attempt struct {
	*worker
	claim  *Claim
	ctx    *run.Context
	keeper lease.Keeper
}

// run calls the handler and records the result. It stores the slot's next
// claim, if there is one, in next, since after runtime.Goexit it cannot return.
func (a *attempt) run(next **Claim) {
	c := a.claim
	if a.claiming.Err() != nil {
		a.handBack([]Claim{*c})
		return
	}
	a.ctx = run.New(a.running, run.Info{Name: a.Name, Planned: c.Due, Attempt: c.Attempt, Token: c.Token})
	if err := a.keeper.Start(a.backend, a, c.stamp.Sent, a.ctx); err != nil {
		a.outage(a.Wrap(c.ID, err))
		a.handBack([]Claim{*c})
		return
	}
	a.state.Lock()
	a.attempts[c.Token] = a
	a.state.Unlock()
	if a.revocations.Load() != c.revocations {
		a.keeper.Check() // its cancellation may have overtaken the claim
	}

	spec := run.Spec{Kind: run.Queue, Timeout: a.Timeout, Observer: a.backend.Observer}
	if spec.Observer != nil {
		spec.Late = c.stamp.Earliest().Sub(c.Due)
	}
	a.ctx.Call(spec, func(ctx context.Context) error { return a.handle(ctx, c.Task) }, func(outcome run.Outcome, err error) {
		a.state.Lock()
		delete(a.attempts, c.Token)
		a.state.Unlock()
		*next = a.finish(outcome, err)
	})
}

// finish records how the run ended, and returns the slot's next claim.
func (a *attempt) finish(outcome run.Outcome, err error) (next *Claim) {
	c := a.claim
	how, fatal, failure := a.judge(outcome, err)
	var answer byte
	unrecorded := a.keeper.Finish(func() error {
		s := &step{endings: []ending{{c.ID, c.Token, how}}, lease: a.backend.LeaseTTL}
		if a.claiming.Err() == nil {
			s.want = 1
		}
		if err := a.do(s); err != nil {
			return err
		}
		if len(s.claims) > 0 {
			next = &s.claims[0]
		}
		switch answer = s.answers[0]; answer {
		case notHeld:
			return run.ErrLeaseLost
		case damaged:
			return errRecord
		}
		return nil
	})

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

// Renew implements lease.Claim. A cancelled run keeps its lease until it
// returns, so that a new task with its id cannot overlap it.
func (a *attempt) Renew(ctx context.Context) (lost, err error) {
	r := &renewal{id: a.claim.ID, token: a.claim.Token}
	if err := a.renewals.Do(ctx, a.shard, r); err != nil {
		return nil, a.explain(err)
	}
	switch r.answer {
	case notHeld:
		return run.ErrLeaseLost, nil
	case phaseCancelled:
		a.ctx.Cancel(errCancelled)
	}
	return nil, nil
}

//go:embed renew.lua
var renewLua string

var renewScript = batch.NewScript(queueLua, changeLua, renewLua)

// A renewal is a call of renew.lua.
type renewal struct {
	id     string
	token  int64
	answer byte
}

func (q *Queue) renewProtocol() batch.Protocol[*renewal] {
	return batch.Protocol[*renewal]{
		Script: renewScript,
		Encode: func(r *batch.Request, renewals []*renewal) {
			q.begin(r)
			r.Int(micros(q.backend.LeaseTTL))
			for _, each := range renewals {
				r.Text(each.id)
				r.Int(each.token)
			}
		},
		Decode: func(r batch.Reply, renewals []*renewal) error {
			text, _ := body(r)
			if len(text) != len(renewals) {
				return errReply
			}
			for i, each := range renewals {
				each.answer = text[i]
			}
			return nil
		},
	}
}
