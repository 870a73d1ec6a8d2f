package timer

import (
	"context"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/run"
)

// An Observer watches runs, for traces and metrics. It is called just before
// each attempt, on the run's goroutine; [RunFrom] of ctx describes the run, and
// late is how long after its due time it starts. It returns the context to give
// the callback, which must derive from ctx, and a function that is called when
// the attempt has ended. Either may be nil. A panic in that function is logged,
// and leaves the run's result as it is.
type Observer func(ctx context.Context, kind Kind, late time.Duration) (context.Context, func(Outcome, error))

// An ObserveOption is both an [Option] and a [StoreOption].
type ObserveOption interface {
	Option
	StoreOption
}

// Observe adds an observer. Given to [NewStore], it sees every run of the
// store's timers, helpers and tasks; given to a timer, that timer's. Several
// nest, with the first outermost.
func Observe(o Observer) ObserveOption {
	inner := o.inside()
	return struct {
		Option
		StoreOption
	}{observe(inner), storeOption(func(c *backend.Config) { c.Observer = run.Join(c.Observer, inner) })}
}

func (o Observer) inside() run.Observer {
	if o == nil {
		return nil
	}
	return func(ctx context.Context, kind run.Kind, late time.Duration) (context.Context, func(run.Outcome, error)) {
		observed, end := o(ctx, Kind(kind), late)
		if observed == nil {
			observed = ctx
		}
		return observed, func(outcome run.Outcome, err error) {
			if end != nil {
				end(Outcome(outcome), err)
			}
		}
	}
}
