package queue

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/batch"
)

// How many tasks of one Put share a script call: plain ones, and those that may each
// change a lane or two.
const maxFormat1Put, maxLanePut = 1000, 128

// Put creates or replaces tasks. If any is invalid it writes none. One that cannot be
// put over what is stored fails alone. After any other error, some may have been written.
// The caller must not use specs afterwards.
func (q *Queue) Put(ctx context.Context, specs ...Spec) error {
	repeating := false
	for _, s := range specs {
		if err := q.check(s); err != nil {
			return err
		}
		repeating = repeating || s.Repeat != nil
	}
	q.addTrace(ctx, specs)
	if repeating {
		return q.putMixed(ctx, specs)
	}
	return q.putOnce(ctx, specs)
}

// putOnce puts tasks that do not repeat.
func (q *Queue) putOnce(ctx context.Context, specs []Spec) (refusal error) {
	for len(specs) > 0 {
		n := q.fitInOneCall(specs)
		_, err := q.edit(ctx, "put", specs[:n])
		if err != nil && !isRefusal(err) {
			return err
		}
		refusal = cmp.Or(refusal, err)
		specs = specs[n:]
	}
	return refusal
}

// isRefusal reports whether a put's error comes of what is stored under an id. The put
// goes on then, or that task would keep the same others from being put at every try.
func isRefusal(err error) bool {
	return errors.Is(err, backend.ErrDamaged) || errors.Is(err, backend.ErrInvalid)
}

// addTrace gives the specs the trace of the call, if the store has a tracer.
func (q *Queue) addTrace(ctx context.Context, specs []Spec) {
	if q.backend.Tracer == nil {
		return
	}
	trace := q.backend.Tracer.Carry(ctx)
	for i := range specs {
		specs[i].Trace = cmp.Or(specs[i].Trace, trace)
	}
}

// fitInOneCall returns how many of the first specs share a script call.
func (q *Queue) fitInOneCall(specs []Spec) int {
	most, bytes := maxFormat1Put, 0
	for i, s := range specs {
		if !s.fitsFormat1() || !q.hasFormat1.Load() {
			most = maxLanePut
		}
		bytes += s.size()
		if i > 0 && (i >= most || bytes > batch.MaxBytes) {
			return i
		}
	}
	return len(specs)
}

// Add creates a task, unless one with its id is waiting, running or done.
func (q *Queue) Add(ctx context.Context, spec Spec) (added bool, err error) {
	if err := q.check(spec); err != nil {
		return false, err
	}
	specs := []Spec{spec}
	q.addTrace(ctx, specs)
	if spec.Repeat != nil {
		return q.addRepeating(ctx, specs[0])
	}
	was, err := q.editOne(ctx, "add", specs[0])
	return err == nil && (was == "" || was == Dead), err
}

// Reset makes a task due in d, with no attempts spent. That is a repeating one's next slot.
func (q *Queue) Reset(ctx context.Context, id string, d time.Duration) (was State, err error) {
	return q.editExisting(ctx, "reset", Spec{ID: id, After: d})
}

// Revive makes a task due now, with no attempts spent, if it is dead.
func (q *Queue) Revive(ctx context.Context, id string) (was State, err error) {
	return q.editExisting(ctx, "revive", Spec{ID: id})
}

// Retry is like [Queue.Revive], for a task that is dead or waiting.
func (q *Queue) Retry(ctx context.Context, id string) (was State, err error) {
	return q.editExisting(ctx, "retry", Spec{ID: id})
}

// Expedite makes a task due now and marks it Early, with no attempts spent. It
// leaves a task alone whose latest version is already running.
func (q *Queue) Expedite(ctx context.Context, id string) (was State, err error) {
	return q.editExisting(ctx, "expedite", Spec{ID: id})
}

// Cancel deletes a task. If it has a run, that is cancelled and its lease is renewed no more.
func (q *Queue) Cancel(ctx context.Context, id string) (was State, err error) {
	return q.editExisting(ctx, "cancel", Spec{ID: id})
}

// editExisting edits a task that must exist, and not be done.
func (q *Queue) editExisting(ctx context.Context, verb string, spec Spec) (State, error) {
	if err := q.check(spec); err != nil {
		return "", err
	}
	was, err := q.editOne(ctx, verb, spec)
	if err == nil && (was == "" || was == Done) {
		return "", q.Wrap(spec.ID, ErrNotFound)
	}
	return was, err
}

func (q *Queue) editOne(ctx context.Context, verb string, spec Spec) (was State, err error) {
	answers, err := q.edit(ctx, verb, []Spec{spec})
	switch answers {
	case "w":
		was = Waiting
	case "r":
		was = Running
	case "d":
		was = Dead
	case "k":
		was = Done
	}
	return was, err
}

func (q *Queue) edit(ctx context.Context, verb string, specs []Spec) (answers string, err error) {
	e := &edit{verb: verb, specs: specs}
	if err := send(ctx, q, q.edits, e); err != nil {
		return "", q.Wrap("", err)
	}
	if e.notIndexed {
		q.enterInIndex(ctx)
	}
	if i := strings.IndexByte(e.answers, 'F'); i >= 0 {
		return "", q.Wrap(specs[i].ID, backend.ErrFull)
	}
	for i, s := range specs {
		switch e.answers[i] {
		case '!':
			return "", q.Wrap(s.ID, errRecord)
		case 'R':
			return "", q.Invalidf(s.ID, "it repeats, and this put has no Repeat; cancel it first to run it only once")
		case '?':
			return "", q.Wrap(s.ID, errScheduleChanged)
		}
	}
	return e.answers, nil
}
