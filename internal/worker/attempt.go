package worker

import (
	"context"
	"errors"
	"time"

	"github.com/timer/timer/internal/lease"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/run"
)

// errNoSlot says that a repeating task had no slot to run, and that its claim has ended.
var errNoSlot = errors.New("no slot to run")

// An attempt is one run of a task, from its claim to its recorded result.
type attempt struct {
	worker *worker
	claim  *queue.Claim
	ctx    *run.Context
	info   *run.Info // in ctx
	lease  *lease.Lease
}

// newAttempt starts to keep the lease of a claim, so nothing that may block may come
// between the two. cancellationsBefore is w.cancellations from before the claim.
func (w *worker) newAttempt(c *queue.Claim, cancellationsBefore int64) *attempt {
	a := &attempt{worker: w, claim: c}
	parent := w.running
	if w.backend.Tracer != nil {
		parent = run.WithOrigin(parent, run.Origin{Trace: c.Trace, Repeats: c.Schedule != nil})
	}
	a.ctx, a.info = run.Blank(parent)
	*a.info = run.Info{Name: w.queue.Name, Planned: c.Planned, Attempt: c.Attempt, Token: c.Token, TaskID: c.ID}
	a.lease = w.queue.Keep(c, a.ctx)
	if a.hasReservation() {
		w.places.reserve()
	}
	w.mu.Lock()
	w.attempts[c.Token] = a
	w.mu.Unlock()
	if w.cancellations.Load() != cancellationsBefore {
		a.lease.Check() // its cancellation may have overtaken the claim
	}
	return a
}

func (a *attempt) unregister() {
	w := a.worker
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.attempts, a.claim.Token)
}

// run calls the handler and records the result. It stores the place's next
// attempt, if there is one, in next, since after runtime.Goexit it cannot return.
func (a *attempt) run(next **attempt) {
	w, c := a.worker, a.claim
	err := a.lease.Prove(w.claiming)
	if err == nil && c.Schedule != nil {
		err = a.chooseSlot()
	}
	if a.hasReservation() {
		isAlone := err == nil && a.awaitAlone()
		defer w.places.endReservation(isAlone)
		if isAlone {
			err = a.spendLastAttempt()
		}
	} else if c.Alone && err == nil {
		err = a.spendLastAttempt()
	}
	if errors.Is(err, errNoSlot) {
		a.release()
		return
	}
	if err != nil && w.claiming.Err() == nil && !errors.Is(err, queue.ErrSuperseded) {
		w.reporter.reportOutage(a.errorOf(err, ""))
	}
	if err != nil {
		a.handBack()
		return
	}
	err = w.queue.LoadPayload(w.claiming, c)
	switch {
	case w.claiming.Err() != nil, a.ctx.Cause() != nil, errors.Is(err, queue.ErrSuperseded):
		a.handBack()
		return
	case err != nil:
		// It goes behind the others, in case it never fits through the link.
		w.reporter.reportOutage(a.errorOf(err, ""))
		*next = a.finish(run.Snoozed, Snooze(time.Second))
		return
	}

	spec := run.Spec{Kind: run.Queue, Timeout: w.settings.Timeout, Observer: w.backend.Observer, Watch: w.stuck}
	if spec.Observer != nil {
		spec.Late = c.Stamp.Earliest().Sub(c.Due)
	}
	a.ctx.Call(spec, func(ctx context.Context) error { return w.handle(ctx, c.Task) }, func(outcome run.Outcome, err error) {
		*next = a.finish(outcome, err)
	})
}

// chooseSlot makes the attempt one at the slot of a repeating task that is to run.
func (a *attempt) chooseSlot() error {
	w, c := a.worker, a.claim
	hadReservation := a.hasReservation()
	toRun, notices, err := w.steps.ChooseSlots(w.recording, c)
	w.reporter.reportInBackground(notices)
	if hadReservation && !a.hasReservation() {
		w.places.endReservation(false)
	}
	if err == nil && len(toRun) == 0 {
		return errNoSlot
	}
	a.info.Planned = c.Planned
	a.info.Attempt = c.Attempt
	if previous := c.Schedule.Previous; !previous.IsZero() {
		a.info.Previous = previous.In(c.Planned.Location())
	}
	return err
}

// release lets go of the task without telling Redis.
func (a *attempt) release() {
	a.unregister()
	a.lease.Release()
}

// handBack is for a task whose handler has not been called. It costs no attempt.
func (a *attempt) handBack() {
	a.release()
	ctx, cancel := a.worker.recordingContext()
	defer cancel()
	a.worker.steps.HandBack(ctx, *a.claim)
}

// finish records how the run ended. The same step claims the place's next attempt, if any.
func (a *attempt) finish(outcome run.Outcome, err error) (next *attempt) {
	a.unregister()
	w, c := a.worker, a.claim
	v := a.judge(outcome, err)
	ctx, cancel := w.recordingContext()
	defer cancel()
	var answer queue.Answer
	var notices []queue.Notice
	unrecorded := a.lease.Finish(ctx, func(ctx context.Context) error {
		s := &queue.Step{Endings: queue.End(v.result, *c), Lease: w.backend.LeaseTTL}
		if w.claiming.Err() == nil && w.places.mayClaim() {
			s.Want = 1
		}
		cancellationsBefore := w.cancellations.Load()
		if err := w.steps.Do(ctx, s); err != nil {
			return err
		}
		if len(s.Claims) > 0 {
			next = w.newAttempt(&s.Claims[0], cancellationsBefore)
		}
		answer = s.Answer(0)
		notices = s.Notices
		return answer.Err()
	})

	w.reporter.reportInBackground(notices)
	a.reportEnding(v, answer, unrecorded)
	return next
}

// errorOf returns a report about the attempt, as taskError does.
func (a *attempt) errorOf(err error, happened string) error {
	return taskError(a.worker.queue, queue.Notice{ID: a.claim.ID, Attempt: a.claim.Attempt, Err: err}, happened)
}
