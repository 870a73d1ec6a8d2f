package run

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"
)

// ErrLeaseLost is the cause of a run that can no longer prove that it holds
// its lease.
var ErrLeaseLost = errors.New("timer: lease lost")

// PanicError is the error of a callback that panicked or called runtime.Goexit.
type PanicError struct {
	Value any // nil after runtime.Goexit
	Stack []byte
}

func (p *PanicError) Error() string {
	if p.Value == nil {
		return fmt.Sprintf("callback called runtime.Goexit\n\n%s", p.Stack)
	}
	return fmt.Sprintf("panic: %v\n\n%s", p.Value, p.Stack)
}

// Caught returns the error for what recover returned. Call it from the deferred
// function, while the stack still shows the line at fault.
func Caught(value any) *PanicError { return &PanicError{value, culprits(debug.Stack())} }

// culprits drops the frames that caught a panic or Goexit from its stack, so
// that the line at fault comes first, and survives when the text is cut short.
func culprits(stack []byte) []byte {
	for _, frame := range []string{"\npanic(", "\nruntime.Goexit("} {
		if _, below, ok := bytes.Cut(stack, []byte(frame)); ok {
			lines := bytes.SplitN(below, []byte("\n"), 3) // a frame has two
			return lines[len(lines)-1]
		}
	}
	return stack
}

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
}

// Call calls fn, cancels the context, and calls done, all on this goroutine.
// It calls done however fn ends: after a panic or runtime.Goexit the error is
// a [*PanicError], and after Goexit, Call does not return.
func (c *Context) Call(spec Spec, fn func(context.Context) error, done func(Outcome, error)) {
	var (
		ctx      context.Context = c
		limited  context.Context
		observed func(Outcome, error)
		outcome  Outcome
		err      error
	)
	if spec.Timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(c, spec.Timeout)
		defer cancel()
		ctx = limited
	}
	defer func() {
		if outcome == "" {
			outcome, err = Panicked, Caught(recover())
		}
		c.end()
		if observed != nil {
			tell(observed, outcome, err)
		}
		done(outcome, err)
	}()
	if spec.Observer != nil {
		ctx, observed = spec.Observer(ctx, spec.Kind, spec.Late)
	}
	err = fn(ctx)
	outcome = c.outcome(limited, err)
}

// tell calls an observer's end function. The run is over by then, so a panic in
// it is logged and leaves the result as it is.
func tell(observed func(Outcome, error), outcome Outcome, err error) {
	defer func() {
		if value := recover(); value != nil {
			slog.Error("timer: an observer failed", "error", Caught(value))
		}
	}()
	observed(outcome, err)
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
