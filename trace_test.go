package timer_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
)

const (
	milli = time.Millisecond
	year  = 365 * 24 * time.Hour
)

// A trace starts timers and notes what they do. Its times count from its start.
type trace struct {
	t     *testing.T
	ctx   context.Context
	stop  context.CancelFunc
	began time.Time
	opts  []timer.Option // for every timer

	mu      sync.Mutex
	starts  []time.Duration
	runs    []timer.Run
	reasons []timer.Reason
	errs    []error
}

func newTrace(t *testing.T, opts ...timer.Option) *trace {
	tr := &trace{t: t, began: time.Now()}
	tr.ctx, tr.stop = context.WithCancel(t.Context())
	tr.opts = append([]timer.Option{
		timer.OnCancel(func(r timer.Reason) { tr.locked(func() { tr.reasons = append(tr.reasons, r) }) }),
		timer.OnError(func(err error) { tr.locked(func() { tr.errs = append(tr.errs, err) }) }),
	}, opts...)
	return tr
}

// aloneAndGrouped runs a test in a bubble, without a Group and then with one.
func aloneAndGrouped(t *testing.T, test func(t *testing.T, tr *trace)) {
	t.Helper()
	t.Run("alone", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, newTrace(t)) })
	})
	t.Run("grouped", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, newTrace(t, timer.InGroup(timer.NewGroup()))) })
	})
}

func (tr *trace) locked(fn func()) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	fn()
}

// noting returns fn, with a note of each call.
func (tr *trace) noting(fn timer.Func) timer.Func {
	return func(ctx context.Context) error {
		tr.locked(func() {
			tr.starts, tr.runs = append(tr.starts, time.Since(tr.began)), append(tr.runs, timer.RunFrom(ctx))
		})
		return fn(ctx)
	}
}

func (tr *trace) must(tm *timer.Timer, err error) *timer.Timer {
	tr.t.Helper()
	require.NoError(tr.t, err)
	return tm
}

func (tr *trace) once(d time.Duration, fn timer.Func, opts ...timer.Option) *timer.Timer {
	tr.t.Helper()
	return tr.must(timer.New(tr.ctx, d, tr.noting(fn), slices.Concat(tr.opts, opts)...))
}

func (tr *trace) every(d time.Duration, fn timer.Func, opts ...timer.Option) *timer.Timer {
	tr.t.Helper()
	return tr.must(timer.Every(tr.ctx, d, tr.noting(fn), slices.Concat(tr.opts, opts)...))
}

func (tr *trace) at(s timer.Schedule, fn timer.Func, opts ...timer.Option) *timer.Timer {
	tr.t.Helper()
	return tr.must(timer.At(tr.ctx, s, tr.noting(fn), slices.Concat(tr.opts, opts)...))
}

// until lets a bubble's time pass, and waits for all that is due by then.
func (tr *trace) until(d time.Duration) {
	time.Sleep(d - time.Since(tr.began))
	synctest.Wait()
}

func snapshot[T any](tr *trace, list *[]T) []T {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return slices.Clone(*list)
}

func (tr *trace) started() []time.Duration { return snapshot(tr, &tr.starts) }
func (tr *trace) seen() []timer.Run        { return snapshot(tr, &tr.runs) }
func (tr *trace) ends() []timer.Reason     { return snapshot(tr, &tr.reasons) }
func (tr *trace) reported() []error        { return snapshot(tr, &tr.errs) }

func (tr *trace) planned() (slots []time.Duration) {
	for _, r := range tr.seen() {
		slots = append(slots, r.Planned.Sub(tr.began))
	}
	return slots
}

func (tr *trace) attempts() (attempts []int) {
	for _, r := range tr.seen() {
		attempts = append(attempts, r.Attempt)
	}
	return attempts
}

func inUnits(unit time.Duration, values ...int) (durations []time.Duration) {
	for _, n := range values {
		durations = append(durations, time.Duration(n)*unit)
	}
	return durations
}

func millis(values ...int) []time.Duration { return inUnits(milli, values...) }

func isDone(tm *timer.Timer) bool {
	select {
	case <-tm.Done():
		return true
	default:
		return false
	}
}

// lasting returns a callback that takes d, or fails when its context ends.
func lasting(d time.Duration) timer.Func {
	return func(ctx context.Context) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// inTurn returns a callback that calls each of fns once, and then succeeds.
func inTurn(fns ...timer.Func) timer.Func {
	var mu sync.Mutex
	return func(ctx context.Context) error {
		fn := succeed
		mu.Lock()
		if len(fns) > 0 {
			fn, fns = fns[0], fns[1:]
		}
		mu.Unlock()
		return fn(ctx)
	}
}

// listedSlots is a Schedule that runs out.
type listedSlots []time.Time

func (l listedSlots) Next(after time.Time) time.Time {
	if i := slices.IndexFunc(l, after.Before); i >= 0 {
		return l[i]
	}
	return time.Time{}
}

func (tr *trace) reportsOf(text string) (n int) {
	for _, err := range tr.reported() {
		if strings.Contains(err.Error(), text) {
			n++
		}
	}
	return n
}
