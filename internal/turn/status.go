package turn

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/index"
	"github.com/timer/timer/internal/run"
)

const (
	listPage = 1000

	// pruneAfter is how old an entry of the index must be before a missing
	// record counts as gone, rather than as about to be written.
	pruneAfter = time.Hour
)

// Status is a record as people read it; see timer.Status.
type Status struct {
	Schedule     string
	Coming       []time.Time
	Lag          time.Duration
	Position     time.Time
	Paused       bool
	Running      bool
	Holder       string
	RunningSince time.Time
	LastSuccess  time.Time
	LastFailure  time.Time
	LastError    string
}

// Status reads the record.
func (t Turn) Status(ctx context.Context) (Status, error) {
	r, err := t.look(ctx, 0)
	if err != nil {
		return Status{}, err
	}
	return t.status(r)
}

func (t Turn) status(r *record) (Status, error) {
	if r.body == "" {
		return Status{}, ErrNotFound
	}
	if t.kind == run.RateLimit {
		return r.rateStatus(), nil
	}
	s := r.state
	status := Status{
		Schedule: s.Words, Paused: s.Paused, Running: r.held(),
		LastSuccess: s.Succeeded, LastFailure: s.Failed, LastError: s.Error,
	}
	if t.kind == run.Window {
		status.Position = s.Last
	}
	if !s.Next.IsZero() {
		status.Coming = append(make([]time.Time, 0, 1+len(s.Later)), s.Next)
		for _, ms := range s.Later {
			status.Coming = append(status.Coming, s.Next.Add(time.Duration(ms)*time.Millisecond))
		}
		// Slots that pass during a pause are skipped; windows pile up.
		if t.kind == run.Window || !s.Paused && !s.Next.Before(s.Resumed) {
			status.Lag = max(r.Now.Sub(s.Next), 0)
		}
	}
	if c := s.Claim; c != nil && r.held() {
		status.Holder, status.RunningSince = c.Host, c.Started
	} else if crash := r.noteCrash(); crash != nil {
		status.LastFailure, status.LastError = s.Failed, s.Error
	}
	return status, nil
}

func (r *record) rateStatus() Status {
	since, owed, period := time.UnixMicro(r.rate[0]).UTC(), r.rate[1], time.Duration(r.rate[2])*time.Microsecond
	status := Status{Schedule: fmt.Sprintf("a turn every %v", period), Running: r.held()}
	if owed > 0 {
		status.LastSuccess, status.Coming = since, []time.Time{since.Add(period)}
	}
	return status
}

// A Listed is one name of a listing. Err is about this name alone.
type Listed struct {
	index.Entry
	Status Status
	Err    error
}

// List yields every timer, schedule and window, ordered by name. It ends after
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
		looks[i] = &look{turn: t.Turn(e.Kind, e.Name)}
	}
	if err := t.looks.DoAll(ctx, looks, func(l *look) backend.Shard { return l.turn.shard() }); err != nil {
		return nil, err
	}

	listed := make([]Listed, 0, len(entries))
	var expired []index.Entry
	for i, e := range entries {
		turn, stamp := looks[i].turn, looks[i].stamp
		l := Listed{Entry: e}
		var r *record
		if r, l.Err = turn.read(looks[i].value, stamp); l.Err == nil {
			l.Status, l.Err = turn.status(r)
		}
		if !errors.Is(l.Err, ErrNotFound) {
			listed = append(listed, l)
		} else if stamp.Now.Sub(e.Entered) > pruneAfter {
			expired = append(expired, e)
		}
	}
	_ = t.index.Remove(ctx, expired...) // if this fails, the next listing tries again
	return listed, nil
}
