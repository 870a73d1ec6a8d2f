package turn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/run"
)

const (
	listPage = 1000
	runsKept = 20 // swap.lua trims the history to this, now and then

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

// Runs returns the history, newest first.
func (t Turn) Runs(ctx context.Context) ([]Run, error) {
	key := t.historyKey()
	values, err := t.turns.backend.Client.LRange(ctx, key, 0, runsKept-1).Result()
	if redis.HasErrorPrefix(err, "WRONGTYPE") {
		return nil, fmt.Errorf("%w: key %q has the wrong type", backend.ErrDamaged, key)
	} else if err != nil {
		return nil, err
	}
	runs := make([]Run, len(values))
	for i, value := range values {
		if json.Unmarshal([]byte(value), &runs[i]) != nil {
			return nil, fmt.Errorf("%w: key %q holds a damaged run that starts with %.32q", backend.ErrDamaged, key, value)
		}
	}
	return runs, nil
}

// A Listed is one name of a listing. Err is about this name alone.
type Listed struct {
	backend.Entry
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

func (t *Turns) listPage(ctx context.Context, entries []backend.Entry) ([]Listed, error) {
	now, err := t.backend.Client.Time(ctx).Result()
	if err != nil {
		return nil, err
	}
	pipe, gets := t.backend.Client.Pipeline(), make([]*redis.StringCmd, len(entries))
	for i, e := range entries {
		gets[i] = pipe.Get(ctx, t.Turn(e.Kind, e.Name).key())
	}
	_, _ = pipe.Exec(ctx) // each command keeps its own error

	listed := make([]Listed, 0, len(entries))
	for i, e := range entries {
		turn, l := t.Turn(e.Kind, e.Name), Listed{Entry: e}
		value, err := gets[i].Result()
		if redis.HasErrorPrefix(err, "WRONGTYPE") {
			value = "WRONGTYPE"
		} else if err != nil && !errors.Is(err, redis.Nil) {
			return nil, err
		}
		var r *record
		if r, l.Err = turn.read(value, backend.Stamp{Now: now}); l.Err == nil {
			l.Status, l.Err = turn.status(r)
		}
		if !errors.Is(l.Err, ErrNotFound) {
			listed = append(listed, l)
		} else if now.Sub(e.Entered) > pruneAfter {
			_ = t.index.Remove(ctx, e) // if this fails, the next listing tries again
		}
	}
	return listed, nil
}
