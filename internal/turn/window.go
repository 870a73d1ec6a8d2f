package turn

import (
	"context"
	"errors"
	"time"

	"github.com/timer/timer/internal/calendar"
)

// Windows says how to cut time into windows. The record's Last is the start of
// the next one, and a window's slot is its end.
type Windows struct {
	Edges calendar.Schedule
	From  time.Time // where a new name begins; zero is the latest complete window
	Lag   time.Duration
	Max   int // for one call; 0 is no limit
}

// Advance calls fn for each window that is complete, oldest first, and returns
// how many it recorded. One swap records a window and claims the next.
func (t Turn) Advance(ctx context.Context, w Windows, fn func(ctx context.Context, start, end time.Time) error) (n int, err error) {
	r, err := (&look{turn: t}).doAsOwner(ctx)
	if err != nil {
		return 0, t.Wrap(err)
	}
	horizon := r.Now.Add(-w.Lag)
	r, ch, reports, err := t.updateFully(ctx, r, func(r *record) (*change, error) { return t.openWindow(r, w, horizon) })
	if ch == nil || ch.lease != take {
		t.log(reports...)
		return 0, t.Wrap(err)
	}

	zone := zoneOf(w.Edges, r.state.Claim.Slot)
	for more := true; more; {
		g, start := t.grant(r, zone, r.state.Claim.Slot.Add(w.Lag)), r.state.Last.In(zone)
		g.patient = n > 0
		runWindow := func(ctx context.Context) error { return fn(ctx, start, g.Info.Planned) }
		_, err = g.runInline(ctx, reports, runWindow, func(ctx context.Context, result Result) (err error) {
			r, err = g.finish(ctx, func(r *record) *change { return t.closeWindow(r, w, horizon, result, n+1 != w.Max) })
			if err != nil {
				return err
			}
			if r.state != nil && r.state.Previous.Equal(g.Info.Planned) {
				n++
			}
			more = !r.until.IsZero()
			return nil
		})
		if err != nil {
			return n, err
		}
		reports = nil
	}
	return n, nil
}

func (t Turn) openWindow(r *record, w Windows, horizon time.Time) (*change, error) {
	created := r.state == nil
	if created {
		start := w.first(horizon)
		if start.IsZero() {
			return nil, errors.New("the schedule has no edges")
		}
		r.state = &state{Last: start.UTC()}
	}
	if ch := t.correctClock(r, nil); ch != nil {
		return ch, nil
	}
	end, changed := w.describeNext(r.state)
	switch {
	case !r.held() && ready(r.state, end, horizon):
		return t.begin(r, end, false, end), nil
	case created || changed:
		return &change{lease: keep}, nil
	}
	return nil, nil
}

func (t Turn) closeWindow(r *record, w Windows, horizon time.Time, result Result, mayGoOn bool) *change {
	st := r.state
	ch := &change{lease: free, entry: r.noteResult(result)}
	if result.Err != nil {
		return ch
	}
	st.Last = st.Claim.Slot
	st.Previous = st.Claim.Slot
	st.Claim = nil
	if end, _ := w.describeNext(st); mayGoOn && ready(st, end, horizon) {
		t.begin(r, end, false, end)
		st.Claim.Started = r.Earliest()
		ch.lease = retake
	}
	return ch
}

// first returns where a new name begins, or zero if there are no edges.
func (w Windows) first(horizon time.Time) time.Time {
	if !w.From.IsZero() {
		return w.From
	}
	end := calendar.Latest(w.Edges, time.Time{}, horizon)
	if end.IsZero() {
		return calendar.Next(w.Edges, horizon)
	}
	if start := calendar.Latest(w.Edges, time.Time{}, end.Add(-1)); !start.IsZero() {
		return start
	}
	return end
}

// describeNext notes the next window in the state. It returns its end, and whether that changed the state.
func (w Windows) describeNext(s *state) (end time.Time, changed bool) {
	end = calendar.Next(w.Edges, s.Last)
	return end, s.describe(calendar.Describe(w.Edges), w.Edges, end, w.Lag)
}

func ready(s *state, end, horizon time.Time) bool {
	return !s.Paused && !end.IsZero() && !end.After(horizon)
}

// MoveTo makes start the start of the next window. A run that is going on keeps
// its lease, but is not recorded.
func (t Turn) MoveTo(ctx context.Context, start time.Time) error {
	_, _, err := t.update(ctx, nil, func(r *record) (*change, error) {
		if r.state == nil {
			r.state = &state{}
		}
		st := r.state
		// Until a process looks, the next window is taken to be as long as this one.
		next := start
		if !st.Next.IsZero() {
			next = start.Add(st.Next.Sub(st.Last))
		}
		st.Last = start.UTC()
		st.Previous = time.Time{}
		st.Claim = nil
		st.Next = next.UTC()
		r.clampTimes()
		r.annex.Displaced = nil
		return &change{lease: keep, edit: true}, nil
	})
	return t.Wrap(err)
}
