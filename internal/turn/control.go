package turn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/run"
)

// maxBackfills bounds the requests of RunSlot that wait.
const maxBackfills = 1000

var (
	// ErrNotFound says that a name has no record.
	ErrNotFound = errors.New("no such job")

	// ErrInterrupted is the cause of a run that Interrupt has cancelled.
	ErrInterrupted = errors.New("the run was interrupted by an operator")
	// ErrRunEnded says that the run which was to be interrupted is no longer going on.
	ErrRunEnded = errors.New("that run has ended")
	// ErrPaused says that ForgetUnlessPaused has found the job paused.
	ErrPaused = errors.New("the job is paused")

	errEnded = errors.New("the timer has ended; forget it to let it start again")
)

// edit lets fn change the record of a name that exists, and say what goes with that.
// It wakes the name's timers.
func (t Turn) edit(ctx context.Context, fn func(r *record, ch *change) error) error {
	if t.kind == run.RateLimit {
		return backend.Invalidf("a rate limit can only be interrupted, shown or forgotten")
	}
	_, _, err := t.update(ctx, nil, func(r *record) (*change, error) {
		if r.state == nil {
			return nil, ErrNotFound
		}
		ch := &change{lease: keep, ttl: keepTTL, notify: true, edit: true}
		return ch, fn(r, ch)
	})
	return err
}

// Pause stops every process from starting slots, retries or windows.
func (t Turn) Pause(ctx context.Context) error {
	return t.edit(ctx, func(r *record, _ *change) error {
		r.state.Paused = true
		return nil
	})
}

// Resume undoes Pause.
func (t Turn) Resume(ctx context.Context) error {
	return t.edit(ctx, func(r *record, _ *change) error {
		if r.state.Paused {
			r.state.Paused = false
			r.state.Resumed = r.Now
		}
		return nil
	})
}

// RunNow asks for one extra run. During a back-off, that is the next attempt.
func (t Turn) RunNow(ctx context.Context) error {
	return t.request(ctx, func(r *record) error {
		if r.state.Asked.IsZero() {
			r.state.Asked = r.Now
		}
		return nil
	})
}

// RunSlot asks for one extra run with a past slot.
func (t Turn) RunSlot(ctx context.Context, slot time.Time) error {
	return t.request(ctx, func(r *record) error {
		waiting := r.annex.Backfills
		switch {
		case slot.After(r.Now):
			return backend.Invalidf("the slot %s is still to come; give a time in the past", slot.Format(time.RFC3339Nano))
		case slices.ContainsFunc(waiting, func(b backfill) bool { return b.Slot.Equal(slot) }):
			return nil
		case len(waiting) >= maxBackfills:
			return fmt.Errorf("%d past slots are waiting to run, which is the limit; ask again when some have run", len(waiting))
		}
		r.annex.Backfills = append(r.annex.Backfills, backfill{Slot: slot.UTC(), Asked: r.Now})
		return nil
	})
}

// request lets add enter an extra run, if the job can have one.
func (t Turn) request(ctx context.Context, add func(*record) error) error {
	switch t.kind {
	case run.Window:
		return backend.Invalidf("a window runs only once it is complete; use MoveTo to run one again")
	case run.Leader:
		return backend.Invalidf("a leader has no extra runs; interrupt it to have it start again")
	}
	return t.edit(ctx, func(r *record, _ *change) error {
		if r.state.Next.IsZero() && r.state.Claim == nil && t.kind == run.Timer {
			return errEnded
		}
		return add(r)
	})
}

// Forget makes the name a new one. A lease that is held stays until its run
// ends, so that no other run overlaps it.
func (t Turn) Forget(ctx context.Context) error { return t.forget(ctx, true) }

// ForgetUnlessPaused is Forget, but returns ErrPaused instead of ending a pause.
func (t Turn) ForgetUnlessPaused(ctx context.Context) error { return t.forget(ctx, false) }

func (t Turn) forget(ctx context.Context, evenIfPaused bool) error {
	var seen time.Time
	_, _, err := t.update(ctx, nil, func(r *record) (*change, error) {
		if !evenIfPaused && r.state != nil && r.state.Paused {
			return nil, ErrPaused
		}
		held := r.held()
		seen = r.Now
		r.state = nil
		switch {
		case r.body == "":
			return nil, ErrNotFound
		case !held:
			return &change{lease: r.clearing(), notify: true, edit: true}, nil
		case t.kind == run.RateLimit:
			return nil, nil // it limits nobody but by its lease
		}
		return &change{lease: keep, ttl: idleLife.Milliseconds(), notify: true, edit: true}, nil
	})
	if err != nil {
		return err
	}
	if t.kind == run.RateLimit {
		t.turns.refusals.forget(t.name, func(q question) bool { return q.cost == 0 })
		return nil
	}
	// A process that starts the name anew enters it no earlier than this.
	return t.turns.index.Remove(ctx, t.entry(seen.Add(-time.Microsecond)))
}
