package timer

import (
	"context"
	"fmt"
	"time"

	"github.com/timer/timer/internal/calendar"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/turn"
)

// A WindowFunc does the work for the window [start, end).
type WindowFunc func(ctx context.Context, start, end time.Time) error

// A SlidingWindow hands out windows that tile time with no gap and no overlap,
// across errors, restarts and changes of width, in all the processes that share
// a store. It is a cheap value that leaves nothing running. Its record never
// expires.
type SlidingWindow struct {
	store   *Store
	name    string
	windows turn.Windows
	err     error // of a setting
}

// SlidingWindow returns the window with the given name.
func (s *Store) SlidingWindow(name string) SlidingWindow { return SlidingWindow{store: s, name: name} }

// From says where a new name begins; a name that has begun ignores it. Without
// From, or with the zero time, that is the latest complete window.
func (w SlidingWindow) From(start time.Time) SlidingWindow {
	w.windows.From = start
	if !start.IsZero() && w.err == nil {
		w.err = checkEdge("From", start)
	}
	return w
}

// Lag holds each window back until d after its end, for data that comes late.
func (w SlidingWindow) Lag(d time.Duration) SlidingWindow {
	w.windows.Lag = d
	if d < 0 {
		w.err = fmt.Errorf("Lag(%v) is negative", d)
	}
	return w
}

// MaxWindows ends each call after n windows. By default there is no limit.
func (w SlidingWindow) MaxWindows(n int) SlidingWindow {
	w.windows.Max = n
	if n < 1 {
		w.err = fmt.Errorf("MaxWindows(%d) allows nothing; it must be at least 1", n)
	}
	return w
}

// Advance is [SlidingWindow.AdvanceBy] for windows that each end at the next
// multiple of width since the Unix epoch. Their times are in UTC.
func (w SlidingWindow) Advance(ctx context.Context, width time.Duration, fn WindowFunc) (n int, err error) {
	if width <= 0 {
		w.err = fmt.Errorf("width %v is not positive", width)
	}
	return w.AdvanceBy(ctx, calendar.Grid{Origin: time.Unix(0, 0).UTC(), Step: width}, fn)
}

// AdvanceBy calls fn, on this goroutine and under a lease, for each window that
// was complete when the call began, oldest first. A window ends at the next slot
// of edges. It records each success, even if ctx has ended, and returns how many
// it recorded; a caller that finds the turn taken returns at once.
//
// It stops at the first error, which is returned as it is. After an error or a
// panic, the next call tries that window again.
func (w SlidingWindow) AdvanceBy(ctx context.Context, edges Schedule, fn WindowFunc) (n int, err error) {
	t, err := w.store.turn(run.Window, w.name, w.err, checkSchedule(edges), checkFunc(fn != nil))
	if err != nil {
		return 0, err
	}
	w.windows.Edges = edges
	return t.Advance(ctx, w.windows, fn)
}

// MoveTo makes t the start of the next window, to replay the past or to skip a
// bad window. A window that is running goes on, but is not recorded, and its
// call ends after it.
func (w SlidingWindow) MoveTo(ctx context.Context, t time.Time) error {
	window, err := w.store.turn(run.Window, w.name, checkEdge("MoveTo", t))
	if err != nil {
		return err
	}
	return window.MoveTo(ctx, t)
}

func checkEdge(method string, t time.Time) error {
	if year := t.UTC().Year(); year < 1900 || year > 9000 {
		return fmt.Errorf("%s(%v) is not between the years 1900 and 9000", method, t)
	}
	return nil
}
