package turn

import (
	"context"
	"errors"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/run"
)

// ErrNotFound says that a name has no record.
var ErrNotFound = errors.New("no such job")

// edit changes the state of a name that exists, and wakes its timers.
func (t Turn) edit(ctx context.Context, fn func(s *state, now time.Time) error) error {
	if t.kind == run.RateLimit {
		return backend.Invalidf("a rate limit can only be shown or forgotten")
	}
	_, _, err := t.update(ctx, nil, func(r *record) (*change, error) {
		if r.state == nil {
			return nil, ErrNotFound
		}
		return &change{lease: keep, ttl: keepTTL, notify: true, edit: true}, fn(r.state, r.Now)
	})
	return err
}

// Pause stops every process from starting slots or windows.
func (t Turn) Pause(ctx context.Context) error {
	return t.edit(ctx, func(s *state, _ time.Time) error {
		s.Paused = true
		return nil
	})
}

// Resume undoes Pause.
func (t Turn) Resume(ctx context.Context) error {
	return t.edit(ctx, func(s *state, now time.Time) error {
		if s.Paused {
			s.Paused, s.Resumed = false, now
		}
		return nil
	})
}

// RunNow asks for one extra run.
func (t Turn) RunNow(ctx context.Context) error {
	if t.kind == run.Window {
		return backend.Invalidf("a window runs only once it is complete; use MoveTo to run one again")
	}
	return t.edit(ctx, func(s *state, now time.Time) error {
		if s.Next.IsZero() && s.Claim == nil && t.kind == run.Timer {
			return errors.New("the timer has ended; forget it to let it start again")
		}
		if s.Asked.IsZero() {
			s.Asked = now
		}
		return nil
	})
}

// Forget makes the name a new one. A lease that is held stays until its run
// ends, so that no other run overlaps it.
func (t Turn) Forget(ctx context.Context) error {
	var seen time.Time
	_, _, err := t.update(ctx, nil, func(r *record) (*change, error) {
		seen, r.state = r.Now, nil
		switch {
		case r.body == "":
			return nil, ErrNotFound
		case !r.held():
			return &change{lease: revoke, notify: true, edit: true}, nil
		case t.kind == run.RateLimit:
			return nil, nil // it limits nobody but by its lease
		}
		return &change{lease: keep, ttl: idleLife.Milliseconds(), notify: true, edit: true}, nil
	})
	if err != nil {
		return err
	}
	if t.kind == run.RateLimit {
		t.turns.refusals.forget(t.name)
		return nil
	}
	// A process that starts the name anew enters it no earlier than this.
	return t.turns.index.Remove(ctx, t.entry(seen.Add(-time.Microsecond)))
}
