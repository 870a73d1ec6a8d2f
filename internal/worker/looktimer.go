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
	// A queue's crowd is all that listen to it, in every process. In a small one, all
	// may look at once.
	smallCrowd = 4

	// In a larger crowd, the number that have looked doubles with each wave, until
	// one tells the rest that nothing is left. A wave outlasts that news.
	minWave, maxWave = 5 * time.Millisecond, 50 * time.Millisecond
)

// A lookTimer knows when it is time to look at a queue, which is to try a claim: when the
// last look said so, or when pub/sub does. One goroutine at a time may sleep on it and look.
type lookTimer struct {
	onCancelled func(token int64) // or nil
	changed     chan struct{}

	mu     sync.Mutex
	lookAt time.Time
	lookBy time.Time     // the latest, whatever it hears
	crowd  int           // how many listen, as last heard
	wave   time.Duration // see minWave
	hinted bool          // Due has been called since the last look began
}

func newLookTimer(onCancelled func(token int64)) *lookTimer {
	return &lookTimer{onCancelled: onCancelled, changed: make(chan struct{}, 1), wave: minWave}
}

// Due implements [queue.Listener].
func (t *lookTimer) Due(crowd int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.crowd = crowd
	t.hinted = true
	if at := time.Now().Add(t.stagger()); at.Before(t.lookAt) {
		t.lookAt = at
		signal(t.changed)
	}
}

// Taken implements [queue.Listener].
func (t *lookTimer) Taken(wait time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.crowd > smallCrowd {
		t.hinted = false
		t.lookIn(wait)
		signal(t.changed)
	}
}

// Cancelled implements [queue.Listener].
func (t *lookTimer) Cancelled(token int64) {
	if t.onCancelled != nil {
		t.onCancelled(token)
	}
}

// lookIn sets the time of the next look. It needs the lock.
func (t *lookTimer) lookIn(wait time.Duration) {
	if wait > 0 {
		wait += t.stagger()
	}
	t.lookAt = time.Now().Add(wait)
	if t.lookAt.After(t.lookBy) {
		t.lookAt = t.lookBy
	}
}

// stagger returns how long to let others of a crowd go first. It needs the lock.
func (t *lookTimer) stagger() time.Duration {
	if t.crowd <= smallCrowd {
		return 0
	}
	rank := rand.Float64() * float64(t.crowd)
	return time.Duration(math.Log2(max(rank/2, 1)) * float64(t.wave))
}

// sleep returns nil when it is time to look.
func (t *lookTimer) sleep(ctx context.Context) error {
	for ctx.Err() == nil {
		t.mu.Lock()
		wait := time.Until(t.lookAt)
		t.mu.Unlock()
		if wait <= 0 {
			return nil
		}
		alarm := time.NewTimer(wait)
		select {
		case <-alarm.C:
		case <-t.changed:
		case <-ctx.Done():
		}
		alarm.Stop()
	}
	return ctx.Err()
}

// look makes a step that claims, and notes when to make the next.
func (t *lookTimer) look(ctx context.Context, steps *queue.Stepper, s *queue.Step) error {
	began := time.Now()
	t.mu.Lock()
	s.TellCrowd = t.crowd > smallCrowd && began.Before(t.lookBy)
	t.hinted = false
	t.mu.Unlock()

	err := steps.Do(ctx, s)

	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil {
		t.lookAt = time.Time{}
		t.lookBy = time.Time{}
		return err
	}
	now := time.Now()
	t.wave = min(max(2*now.Sub(began), minWave), maxWave)
	t.lookBy = now.Add(queue.MaxSleep)
	if t.hinted {
		t.lookIn(0)
	} else {
		t.lookIn(s.Wait)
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
