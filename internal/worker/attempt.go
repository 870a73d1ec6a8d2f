package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/timer/timer/internal/lease"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/run"
)

// leasesToWaitAlone is how long a task waits to run alone before it counts as stuck.
const leasesToWaitAlone = 4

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

// adopt starts to keep the lease of a claim, before which the worker had heard of so
// many cancellations. Nothing that may block comes between the claim and this.
func (w *worker) adopt(c *queue.Claim, heard int64) *attempt {
	a := &attempt{worker: w, claim: c}
	parent := w.running
	if w.backend.Tracer != nil {
		parent = run.WithOrigin(parent, run.Origin{Trace: c.Trace, Repeats: c.Schedule != nil})
	}
	a.ctx, a.info = run.Blank(parent)
	*a.info = run.Info{Name: w.queue.Name, Planned: c.Planned, Attempt: c.Attempt, Token: c.Token, TaskID: c.ID}
	a.lease = w.queue.Keep(c, a.ctx)
	if c.Alone && !w.settings.Harmless {
		w.places.reserve()
	}
	w.mu.Lock()
	w.attempts[c.Token] = a
	w.mu.Unlock()
	if w.cancellations.Load() != heard {
		a.lease.Check() // its cancellation may have overtaken the claim
	}
	return a
}

func (a *attempt) forget() {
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
	if c.Alone && w.settings.Harmless {
		if err == nil {
			err = a.begin()
		}
	} else if c.Alone {
		isAlone := err == nil && a.awaitAlone()
		defer w.places.endReservation(isAlone)
		if isAlone {
			err = a.begin()
		}
	}
	if errors.Is(err, errNoSlot) {
		a.release()
		return
	}
	if err != nil && w.claiming.Err() == nil && !errors.Is(err, queue.ErrSuperseded) {
		w.reporter.outage(a.report(err, ""))
	}
	if err != nil {
		a.abandon()
		return
	}
	err = w.queue.LoadPayload(w.claiming, c)
	switch {
	case w.claiming.Err() != nil, a.ctx.Cause() != nil, errors.Is(err, queue.ErrSuperseded):
		a.abandon()
		return
	case err != nil:
		// It goes behind the others, in case it never fits through the link.
		w.reporter.outage(a.report(err, ""))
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
	wasAlone := c.Alone
	toRun, notices, err := w.steps.ChooseSlots(w.parting, c)
	w.reporter.tellLater(notices)
	if wasAlone && !c.Alone && !w.settings.Harmless {
		w.places.endReservation(false)
	}
	if err == nil && len(toRun) == 0 {
		return errNoSlot
	}
	a.info.Planned, a.info.Attempt = c.Planned, c.Attempt
	if previous := c.Schedule.Previous; !previous.IsZero() {
		a.info.Previous = previous.In(c.Planned.Location())
	}
	return err
}

// awaitAlone reports whether the worker's other runs have ended, and not the claim or
// the claiming first. The worker starts nothing meanwhile, so a long wait is reported.
func (a *attempt) awaitAlone() bool {
	w := a.worker
	ctx, cancel := context.WithCancel(a.ctx)
	defer cancel()
	defer context.AfterFunc(w.claiming, cancel)()
	patience := leasesToWaitAlone * w.backend.LeaseTTL
	patient, stop := context.WithTimeout(ctx, patience)
	defer stop()
	if w.places.awaitAlone(patient) == nil {
		return true
	}
	if ctx.Err() == nil {
		w.reportStuck(run.From(a.ctx), fmt.Errorf("it has waited %v to run alone, and its worker starts nothing until its other runs have ended", patience))
	}
	return w.places.awaitAlone(ctx) == nil
}

// begin spends the attempt of a task that runs alone.
func (a *attempt) begin() error {
	if a.ctx.Cause() != nil {
		return queue.ErrSuperseded
	}
	s := &queue.Step{Endings: queue.End(queue.Begun, *a.claim)}
	if err := a.worker.steps.Do(a.worker.parting, s); err != nil {
		return err
	}
	if s.Answer(0) == queue.Superseded {
		return queue.ErrSuperseded
	}
	return s.Answer(0).Err()
}

func (a *attempt) release() {
	a.forget()
	a.lease.Release()
}

// abandon hands back a task whose handler has not been called.
func (a *attempt) abandon() {
	a.release()
	ctx, cancel := a.worker.windUp()
	defer cancel()
	a.worker.steps.HandBack(ctx, *a.claim)
}

// finish records how the run ended, and returns the place's next attempt.
func (a *attempt) finish(outcome run.Outcome, err error) (next *attempt) {
	a.forget()
	w, c := a.worker, a.claim
	v := a.judge(outcome, err)
	ctx, cancel := w.windUp()
	defer cancel()
	var answer queue.Answer
	var notices []queue.Notice
	unrecorded := a.lease.Finish(ctx, func(ctx context.Context) error {
		s := &queue.Step{Endings: queue.End(v.result, *c), Lease: w.backend.LeaseTTL}
		if w.claiming.Err() == nil && w.places.mayRefill() {
			s.Want = 1
		}
		heard := w.cancellations.Load()
		if err := w.steps.Do(ctx, s); err != nil {
			return err
		}
		if len(s.Claims) > 0 {
			next = w.adopt(&s.Claims[0], heard)
		}
		answer, notices = s.Answer(0), s.Notices
		return answer.Err()
	})

	w.reporter.tellLater(notices)
	switch {
	case answer == queue.SlotGivenUp && v.failure == nil:
		w.reporter.tell(a.report(queue.ErrSnoozedTooLong, "gave up the slot of "+c.Planned.Format(time.RFC3339Nano)))
	case answer == queue.SlotGivenUp:
		w.reporter.tell(a.report(v.failure, fmt.Sprintf("gave up the slot of %s after attempt %d", c.Planned.Format(time.RFC3339Nano), c.Attempt)))
	case v.dies && answer == queue.Recorded, answer == queue.LastSlotGivenUp:
		w.reporter.tell(noticed(w.queue, queue.Notice{ID: c.ID, Attempt: c.Attempt, Dead: true, Err: v.failure}))
	case v.failure != nil:
		w.reporter.tell(a.report(v.failure, fmt.Sprintf("attempt %d failed", c.Attempt)))
	}
	if unrecorded != nil && !errors.Is(v.failure, unrecorded) && !errors.Is(a.ctx.Cause(), queue.ErrCancelled) {
		report := a.report(unrecorded, fmt.Sprintf("the result of attempt %d may not be recorded", c.Attempt))
		if answer == 0 {
			w.reporter.outage(report)
		} else {
			w.reporter.tell(report)
		}
	}
	return next
}

func (a *attempt) report(err error, happened string) error {
	return taskError(a.worker.queue, queue.Notice{ID: a.claim.ID, Attempt: a.claim.Attempt, Err: err}, happened)
}

// A verdict is what becomes of a task after an attempt.
type verdict struct {
	result  queue.Result
	failure error // to report, or nil
	dies    bool
}

func (a *attempt) judge(outcome run.Outcome, err error) verdict {
	if err == nil {
		return verdict{result: queue.Succeeded}
	}
	if d, ok := errors.AsType[*deferral](err); ok {
		return verdict{result: d.result}
	}
	if signal, ok := errors.AsType[run.Signal](err); ok && signal.Outcome() == run.Succeeded {
		return verdict{result: queue.Stopped}
	}
	_, permanent := errors.AsType[*permanentError](err)
	switch outcome {
	case run.Cancelled:
		return verdict{result: queue.HandedBack}
	case run.Lost:
		// The error is most likely the cancellation, and no verdict on the task.
		permanent = false
		if !errors.Is(err, run.ErrLeaseLost) {
			err = fmt.Errorf("%w: %w", run.ErrLeaseLost, err)
		}
	case run.TimedOut:
		err = fmt.Errorf("timed out after %v: %w", a.worker.settings.Timeout, err)
	}
	if permanent || a.claim.Attempt >= a.worker.settings.MaxAttempts {
		return verdict{result: queue.Died(err), failure: err, dies: true}
	}
	var wait time.Duration
	if named, ok := errors.AsType[*retryAfterError](err); ok {
		wait = named.wait
	} else if outcome != run.Lost {
		wait = a.backoff()
	}
	return verdict{result: queue.Retried(wait, err), failure: err}
}

func (a *attempt) backoff() (wait time.Duration) {
	wait = Backoff(a.claim.Attempt) // stands if the user's function panics
	a.worker.reporter.shield("Backoff", func() { wait = a.worker.settings.Backoff(a.claim.Attempt) })
	return wait
}
