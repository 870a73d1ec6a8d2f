package worker

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/timer/timer/internal/queue"
)

const (
	// smallCrowd is how many listeners may all look at once.
	smallCrowd = 4

	// In a larger crowd, the number that have looked doubles with each wave, until
	// one tells the rest that nothing is left. A wave outlasts that news.
	minWave, maxWave = 5 * time.Millisecond, 50 * time.Millisecond
)

// A watch knows when it is time to look at a queue: when the last look said so, or
// when pub/sub does. One goroutine at a time may sleep on it and look.
type watch struct {
	cancelled func(token int64) // or nil
	changed   chan struct{}

	mu       sync.Mutex
	lookAt   time.Time
	backstop time.Time     // it looks then, whatever it hears
	crowd    int           // how many listen, as last heard
	wave     time.Duration // see minWave
	hinted   bool          // since the last look began
}

func newWatch(cancelled func(token int64)) *watch {
	return &watch{cancelled: cancelled, changed: make(chan struct{}, 1), wave: minWave}
}

// Due implements [queue.Listener].
func (w *watch) Due(crowd int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.crowd, w.hinted = crowd, true
	if at := time.Now().Add(w.stagger()); at.Before(w.lookAt) {
		w.lookAt = at
		signal(w.changed)
	}
}

// Taken implements [queue.Listener].
func (w *watch) Taken(wait time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.crowd > smallCrowd {
		w.hinted = false
		w.lookIn(wait)
		signal(w.changed)
	}
}

// Cancelled implements [queue.Listener].
func (w *watch) Cancelled(token int64) {
	if w.cancelled != nil {
		w.cancelled(token)
	}
}

// lookIn needs the lock.
func (w *watch) lookIn(wait time.Duration) {
	if wait > 0 {
		wait += w.stagger()
	}
	w.lookAt = time.Now().Add(wait)
	if w.lookAt.After(w.backstop) {
		w.lookAt = w.backstop
	}
}

// stagger returns how long to let others of a crowd go first. It needs the lock.
func (w *watch) stagger() time.Duration {
	if w.crowd <= smallCrowd {
		return 0
	}
	place := rand.Float64() * float64(w.crowd)
	return time.Duration(math.Log2(max(place/2, 1)) * float64(w.wave))
}

// sleep returns nil when it is time to look.
func (w *watch) sleep(ctx context.Context) error {
	for ctx.Err() == nil {
		w.mu.Lock()
		wait := time.Until(w.lookAt)
		w.mu.Unlock()
		if wait <= 0 {
			return nil
		}
		alarm := time.NewTimer(wait)
		select {
		case <-alarm.C:
		case <-w.changed:
		case <-ctx.Done():
		}
		alarm.Stop()
	}
	return ctx.Err()
}

// look makes a step that claims, and notes when to make the next.
func (w *watch) look(ctx context.Context, steps *queue.Stepper, s *queue.Step) error {
	began := time.Now()
	w.mu.Lock()
	s.TellCrowd = w.crowd > smallCrowd && began.Before(w.backstop)
	w.hinted = false
	w.mu.Unlock()

	err := steps.Do(ctx, s)

	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		w.lookAt, w.backstop = time.Time{}, time.Time{}
		return err
	}
	now := time.Now()
	w.wave = min(max(2*now.Sub(began), minWave), maxWave)
	w.backstop = now.Add(queue.MaxWait)
	if w.hinted {
		w.lookIn(0)
	} else {
		w.lookIn(s.Wait)
	}
	return nil
}

// signal fills a channel of size one, unless it is full.
func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
