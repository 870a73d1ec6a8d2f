package backend

import (
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"
)

var (
	// ErrDamaged marks stored data that this version cannot read. Such data is
	// never overwritten.
	ErrDamaged = errors.New("unreadable data in Redis")

	// ErrFull says that Redis refuses new work for lack of memory.
	ErrFull = errors.New("no room for new work: Redis has reached maxmemory (OOM)")

	// ErrInvalid marks a bad argument, which was refused before Redis was touched.
	ErrInvalid = errors.New("invalid input")

	// ErrSilent says that a call was given up after MaxSilence.
	ErrSilent = fmt.Errorf("no answer from Redis in %v", MaxSilence)
)

// Invalid returns an error with the text of err that is also [ErrInvalid]. Nil
// stays nil.
func Invalid(err error) error {
	if err == nil {
		return nil
	}
	return invalidError{err}
}

// Invalidf is [Invalid] for a new error.
func Invalidf(format string, args ...any) error { return Invalid(fmt.Errorf(format, args...)) }

type invalidError struct{ error }

func (e invalidError) Unwrap() []error { return []error{e.error, ErrInvalid} }

// Closed reports whether err says that the client was closed, so that trying
// again is pointless.
func Closed(err error) bool { return errors.Is(err, redis.ErrClosed) }

// Answered reports whether err came from Redis rather than the connection.
func Answered(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}
