package run

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

// ErrLeaseLost is the cause of a run that can no longer prove that it holds
// its lease.
var ErrLeaseLost = errors.New("timer: lease lost")

// A Signal is an error that steers a run without failing it, and so names its
// own outcome.
type Signal interface {
	error
	Outcome() Outcome
}

// Spec says how to call a callback.
type Spec struct {
	Kind     Kind
	Late     time.Duration // only the observer reads it
	Timeout  time.Duration // 0 is none
	Observer Observer      // nil is none
	Watch    *Watch        // nil is none
	Repanic  bool          // a panic goes on its way once done has returned
}

// Call calls fn, cancels the context, and calls done, all on this goroutine.
// It calls done however fn ends: after a panic or runtime.Goexit the error is
// from [PublicPanic], and after Goexit, Call does not return.
func (c *Context) Call(spec Spec, fn func(context.Context) error, done func(Outcome, error)) {
	var (
		ctx      context.Context = c
		limited  context.Context
		observed func(Outcome, error)
		outcome  Outcome
		err      error
	)
	if spec.Watch != nil {
		c.Watch(spec.Watch)
	}
	if spec.Timeout > 0 {
		c.countDown(spec.Timeout)
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(c, spec.Timeout)
		defer cancel()
		ctx = limited
	}
	guard(func() {
		if spec.Observer != nil {
			ctx, observed = spec.Observer(ctx, spec.Kind, spec.Late)
		}
		err = fn(ctx)
		outcome = c.outcome(limited, err)
	}, func(p *PanicError) {
		if p != nil {
			outcome = Panicked
			err = p.asError()
		}
		c.end()
		if observed != nil {
			endObservation(observed, outcome, err)
		}
		done(outcome, err)
		if spec.Repanic && p != nil && p.Value != nil {
			panic(p.Value)
		}
	})
}

// endObservation calls an observer's end function. The run is over by then, so a panic in
// it is logged and leaves the result as it is.
func endObservation(observed func(Outcome, error), outcome Outcome, err error) {
	if failure := Catch(func() { observed(outcome, err) }); failure != nil {
		slog.Error("timer: an observer failed", "error", failure)
	}
}

// outcome is the first to unwrap err. If that panics, as it does for a nil
// pointer of an error type, the panic counts as the callback's.
func (c *Context) outcome(limited context.Context, err error) Outcome {
	signal, signalled := errors.AsType[Signal](err)
	switch cause := c.Cause(); {
	case cause != nil && errors.Is(cause, ErrLeaseLost):
		return Lost
	case err == nil:
		return Succeeded
	case signalled:
		return signal.Outcome()
	case cause != nil || c.parent.Err() != nil:
		return Cancelled
	case limited != nil && limited.Err() != nil:
		return TimedOut
	}
	return Failed
}
