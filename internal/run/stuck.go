package run

import (
	"errors"
	"fmt"
	"sync"
	"time"
)

// ErrStuck marks the report of a callback that ignores the end of its context.
var ErrStuck = errors.New("the callback is stuck")

// A Watch notices callbacks that do not return. One serves any number of runs. It
// costs a run nothing until its context ends, but for one runtime timer if it has
// a Timeout.
type Watch struct {
	// Patience is how long a callback has to return once its context has ended.
	Patience time.Duration

	// Stuck is called at most once for a run, on a goroutine of its own, with an
	// [ErrStuck]. If the callback returns meanwhile, [Context.Call] waits for Stuck
	// before it tells anyone.
	Stuck func(info Info, err error)
}

// A countdown leads to the report of one run.
type countdown struct {
	reporting sync.WaitGroup

	mu       sync.Mutex
	timer    *time.Timer
	deadline time.Time
	over     bool // the run has returned, or has been found stuck
}

// Watch is [Spec.Watch] for a run whose Call has begun or is sure to, so that an
// owner can put off making a Watch until it ends the context. The first one stands.
func (c *Context) Watch(w *Watch) {
	if c.watch.CompareAndSwap(nil, w) && (c.Cause() != nil || c.parent.Err() != nil) {
		c.countDown(0)
	}
}

// ParentEnded tells a watched run that its parent context has ended. It does not
// notice that by itself, because listening would cost more than most runs do.
func (c *Context) ParentEnded() { c.countDown(0) }

// countDown notes that the context ends after the given time, if not sooner.
func (c *Context) countDown(endsIn time.Duration) {
	w := c.watch.Load()
	if w == nil {
		return
	}
	wait := endsIn + w.Patience
	d := c.ownCountdown()
	if d == nil || wait < 0 { // it has returned, or the sum is centuries
		return
	}
	deadline := time.Now().Add(wait)
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.over:
	case d.timer == nil:
		d.deadline = deadline
		d.timer = time.AfterFunc(wait, func() { d.report(w, c) })
	case deadline.Before(d.deadline):
		d.deadline = deadline
		d.timer.Reset(wait)
	}
}

// ownCountdown returns the run's countdown, or nil if its callback has returned.
func (c *Context) ownCountdown() *countdown {
	for {
		current, s := c.load()
		switch {
		case s.returned:
			return nil
		case s.countdown != nil:
			return s.countdown
		}
		s.countdown = new(countdown)
		c.state.CompareAndSwap(current, new(s))
	}
}

func (d *countdown) report(w *Watch, c *Context) {
	d.mu.Lock()
	if d.over {
		d.mu.Unlock()
		return
	}
	d.over = true
	d.reporting.Add(1)
	d.mu.Unlock()
	defer d.reporting.Done()
	w.Stuck(c.info, fmt.Errorf("%w: it has not returned %v after its context ended", ErrStuck, w.Patience))
}

// stop ends the countdown, and waits for a report that has begun.
func (d *countdown) stop() {
	d.mu.Lock()
	d.over = true
	if d.timer != nil {
		d.timer.Stop()
	}
	d.mu.Unlock()
	d.reporting.Wait()
}
