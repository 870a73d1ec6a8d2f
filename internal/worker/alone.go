package worker

import (
	"context"
	"fmt"

	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/run"
)

// A task whose lease has lapsed may be what killed its process. So its last attempt
// ([queue.Claim.Alone]) waits until the worker runs nothing else, and counts only from then.

// leasesToWaitAlone is how long a task waits to run alone before it counts as stuck.
const leasesToWaitAlone = 4

// hasReservation reports whether the attempt keeps its worker from claiming, to run alone.
func (a *attempt) hasReservation() bool { return a.claim.Alone && !a.worker.settings.NeverAlone }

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

// spendLastAttempt tells Redis that the attempt begins, and so counts.
func (a *attempt) spendLastAttempt() error {
	if a.ctx.Cause() != nil {
		return queue.ErrSuperseded
	}
	s := &queue.Step{Endings: queue.End(queue.Begun, *a.claim)}
	if err := a.worker.steps.Do(a.worker.recording, s); err != nil {
		return err
	}
	if s.Answer(0) == queue.Superseded {
		return queue.ErrSuperseded
	}
	return s.Answer(0).Err()
}
