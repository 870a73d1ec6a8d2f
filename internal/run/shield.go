package run

import (
	"bytes"
	"fmt"
	"runtime/debug"
)

// A PanicError is the error of a callback that panicked or called runtime.Goexit.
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

// PublicPanic returns the error that is handed on for a PanicError. Package timer, which this
// one cannot import, sets it once so that users get a *timer.PanicError.
var PublicPanic = func(p *PanicError) error { return p }

// asError returns nil if there was no panic.
func (p *PanicError) asError() error {
	if p == nil {
		return nil
	}
	return PublicPanic(p)
}

// guard calls fn, and then done, also if fn panics or calls runtime.Goexit. Otherwise
// done gets nil. After Goexit, guard does not return.
func guard(fn func(), done func(*PanicError)) {
	returned := false
	defer func() {
		if returned {
			done(nil)
		} else {
			done(&PanicError{Value: recover(), Stack: fromFaultyLine(debug.Stack())})
		}
	}()
	fn()
	returned = true
}

// Catch calls a user's function on this goroutine, and returns its panic, if any.
func Catch(fn func()) (failure error) {
	guard(fn, func(p *PanicError) { failure = p.asError() })
	return failure
}

// Shield is [Catch] on another goroutine, so that the caller's survives
// runtime.Goexit too.
func Shield(fn func()) (failure error) {
	ended := make(chan error)
	go guard(fn, func(p *PanicError) { ended <- p.asError() })
	return <-ended
}

// fromFaultyLine drops the frames that caught a panic or Goexit from its stack, so
// that the line at fault comes first, and survives when the text is cut short.
func fromFaultyLine(stack []byte) []byte {
	for _, frame := range []string{"\npanic(", "\nruntime.Goexit("} {
		if _, below, ok := bytes.Cut(stack, []byte(frame)); ok {
			lines := bytes.SplitN(below, []byte("\n"), 3) // a frame has two
			return lines[len(lines)-1]
		}
	}
	return stack
}
