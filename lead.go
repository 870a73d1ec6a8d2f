package timer

import (
	"context"
	"errors"
	"fmt"

	"github.com/timer/timer/internal/run"
)

var errLeaderReturned = errors.New("the leader's callback returned while it was leading; it must block until its context ends, or return ErrStop")

// Lead runs fn in one process at a time, of all that call it with this name, under a
// lease. It suits work that never ends, such as a consumer. fn blocks for as long as it
// leads, and must return when its context ends: with ctx, or with [ErrLeaseLost] or
// [ErrInterrupted] as the cause. [RunFrom] gives the fencing token of its term.
//
// Another process leads as soon as fn has returned, or after a crash when the lease
// lapses. If fn loses the lease, panics or returns early, even with nil, that is logged,
// and this process campaigns again after a pause that doubles from 1 to 30 seconds.
// While Redis cannot be reached, nobody starts to lead.
//
// Lead returns nil once ctx has ended and fn has returned, or when fn returns [ErrStop].
// It returns an error only for a bad argument or a closed client.
func (s *Store) Lead(ctx context.Context, name string, fn Func) error {
	t, err := s.turn(run.Leader, name, checkFunc(fn != nil))
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer s.inside().Backend().Join(stop)()
	return t.Lead(ctx, func(term context.Context) error { return termFailure(ctx, term, fn(term)) })
}

// termFailure returns what went wrong in a term whose callback returned err, or nil if
// it ended as it should.
func termFailure(ctx, term context.Context, err error) error {
	cause := context.Cause(term)
	gaveWay := cause != nil && (err == nil || errors.Is(err, term.Err()) || errors.Is(err, cause))
	switch {
	case errors.Is(err, ErrStop), gaveWay && ctx.Err() != nil:
		return nil
	case gaveWay:
		return cause
	case cause != nil && ctx.Err() == nil:
		return fmt.Errorf("%w: %w", cause, err)
	case err == nil:
		return errLeaderReturned
	}
	return err
}

// leaderHealth judges a leader that is readable and not paused. The failures of earlier
// terms do not count.
func (s Status) leaderHealth() Health {
	switch {
	case !s.Running:
		return HealthLate
	case !s.RunningSince.IsZero() && s.LastFailure.After(s.RunningSince):
		return HealthFailing
	}
	return HealthRunning
}
