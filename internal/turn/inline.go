package turn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/run"
)

// runInline is the run of a helper: it calls fn on this goroutine under the lease,
// and then finish, however fn ends. A panic goes on its way afterwards. The reports of
// the claim are logged once the lease is being kept.
func (g *Grant) runInline(ctx context.Context, reports []error, fn func(context.Context) error, finish func(context.Context, Result) error) (ran bool, err error) {
	runCtx := run.New(ctx, g.Info)
	err = g.Hold(ctx, runCtx)
	g.turn.log(reports...)
	if err := cmp.Or(g.turn.Wrap(err), ctx.Err()); err != nil {
		g.returnSoon()
		return false, err
	}
	if ctx.Done() != nil {
		stop := context.AfterFunc(ctx, runCtx.ParentEnded)
		defer stop()
	}
	b := g.turn.turns.backend
	watch := &run.Watch{Patience: b.LeaseTTL, Stuck: g.logStuck}
	spec := run.Spec{Kind: g.turn.kind, Late: g.Late, Observer: b.Observer, Watch: watch, Repanic: true}
	runCtx.Call(spec, fn, func(outcome run.Outcome, fnErr error) {
		failure := finish(context.Background(), Result{Outcome: outcome, Err: fnErr})
		switch {
		case fnErr != nil:
			err = fnErr
		case errors.Is(failure, ErrInterrupted) || failure != nil && errors.Is(runCtx.Cause(), ErrInterrupted):
			err = g.turn.Wrap(ErrInterrupted)
		case failure != nil:
			err = g.turn.Wrap(fmt.Errorf("the run succeeded, but recording it failed: %w", failure))
		}
	})
	return true, err
}

func (g *Grant) logStuck(_ run.Info, err error) {
	g.NoteStuck(err)
	g.turn.log(err)
}

// returnSoon is Return for a helper whose caller wants to leave. Unless that is
// patient, it waits for Redis only a moment.
func (g *Grant) returnSoon() {
	patience := 20 * time.Millisecond
	if g.patient {
		patience = backend.ShutdownWait
	}
	returned := make(chan struct{})
	g.turn.turns.backend.Go(func() {
		defer close(returned)
		g.Return(context.Background())
	})
	select {
	case <-returned:
	case <-time.After(patience):
	}
}
