package worker

import (
	"errors"
	"fmt"
	"time"

	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/run"
)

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
	if d, ok := errors.AsType[*postponement](err); ok {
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

// reportEnding reports a failure, and that the verdict is unrecorded if that is not nil. The
// answer is 0 if Redis gave none.
func (a *attempt) reportEnding(v verdict, answer queue.Answer, unrecorded error) {
	w, c := a.worker, a.claim
	switch {
	case answer == queue.SlotGivenUp && v.failure == nil:
		w.reporter.report(a.errorOf(queue.ErrSnoozedTooLong, "gave up the slot of "+c.Planned.Format(time.RFC3339Nano)))
	case answer == queue.SlotGivenUp:
		w.reporter.report(a.errorOf(v.failure, fmt.Sprintf("gave up the slot of %s after attempt %d", c.Planned.Format(time.RFC3339Nano), c.Attempt)))
	case v.dies && answer == queue.Recorded, answer == queue.LastSlotGivenUp:
		w.reporter.report(noticeError(w.queue, queue.Notice{ID: c.ID, Attempt: c.Attempt, Dead: true, Err: v.failure}))
	case v.failure != nil:
		w.reporter.report(a.errorOf(v.failure, fmt.Sprintf("attempt %d failed", c.Attempt)))
	}
	if unrecorded != nil && !errors.Is(v.failure, unrecorded) && !errors.Is(a.ctx.Cause(), queue.ErrCancelled) {
		failure := a.errorOf(unrecorded, fmt.Sprintf("the result of attempt %d may not be recorded", c.Attempt))
		if answer == 0 {
			w.reporter.reportOutage(failure)
		} else {
			w.reporter.report(failure)
		}
	}
}
