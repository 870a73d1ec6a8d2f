package timer

import (
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/run"
)

// The errors to branch on, with [errors.Is]. Every package of the module uses them.
var (
	// ErrInvalid marks a bad argument or option. It was refused before Redis was
	// touched, so trying again is pointless.
	ErrInvalid = backend.ErrInvalid

	// ErrFull says that Redis has reached maxmemory, and refused a new task or name.
	// Work that it has goes on.
	ErrFull = backend.ErrFull

	// ErrDamaged says that stored data cannot be read: it is damaged, has the wrong
	// type, or is of a newer format. It is left as it is.
	ErrDamaged = backend.ErrDamaged

	// ErrLeaseLost is the [context.Cause] of a run that can no longer prove that it
	// holds its lease. Another process may soon take the work over.
	ErrLeaseLost = run.ErrLeaseLost
)

// PanicError is what OnError and observers get, as a *PanicError, for a callback
// that panicked or called runtime.Goexit.
type PanicError struct {
	Value any    // what was given to panic; nil after runtime.Goexit
	Stack []byte // from the line at fault down
}

// Error returns the value and the stack.
func (p *PanicError) Error() string { return (*run.PanicError)(p).Error() }

func init() {
	run.PublicPanic = func(p *run.PanicError) error { return (*PanicError)(p) }
}
