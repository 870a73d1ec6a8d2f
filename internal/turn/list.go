package turn

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/index"
)

const (
	listPage = 1000

	// pruneAfter is how old an entry of the index must be before a missing
	// record counts as gone, rather than as about to be written.
	pruneAfter = time.Hour
)

// A Listed is one name of a listing. Err is about this name alone.
type Listed struct {
	index.Entry
	Status Status
	Err    error
}

// List yields every timer, schedule, window and leader, ordered by name. It ends after
// an error. On the way it drops names that have expired from the index.
func (t *Turns) List(ctx context.Context) iter.Seq2[Listed, error] {
	return func(yield func(Listed, error) bool) {
		entries, err := t.index.Entries(ctx)
		if err != nil {
			yield(Listed{}, err)
			return
		}
		for page := range slices.Chunk(entries, listPage) {
			listed, err := t.listPage(ctx, page)
			if err != nil {
				yield(Listed{}, err)
				return
			}
			for _, l := range listed {
				if !yield(l, nil) {
					return
				}
			}
		}
	}
}

// listPage reads through a script, and so from masters. A replica that is still
// loading would make live names look expired.
func (t *Turns) listPage(ctx context.Context, entries []index.Entry) ([]Listed, error) {
	looks := make([]*look, len(entries))
	for i, e := range entries {
		looks[i] = &look{turn: t.Turn(e.Kind, e.Name), annex: true}
	}
	if err := t.looks.DoAll(ctx, looks, func(l *look) backend.Shard { return l.turn.shard() }); err != nil {
		return nil, err
	}

	listed := make([]Listed, 0, len(entries))
	var expired []index.Entry
	for i, e := range entries {
		l := Listed{Entry: e}
		l.Status, l.Err = looks[i].status()
		if !errors.Is(l.Err, ErrNotFound) {
			listed = append(listed, l)
		} else if looks[i].stamp.Now.Sub(e.Entered) > pruneAfter {
			expired = append(expired, e)
		}
	}
	_ = t.index.Remove(ctx, expired...) // if this fails, the next listing tries again
	return listed, nil
}

func (l *look) status() (Status, error) {
	r, err := l.record()
	if err != nil {
		return Status{}, err
	}
	return l.turn.status(r)
}
