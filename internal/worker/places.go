package worker

import (
	"context"
	"sync"
)

// places counts what a worker may run at once. A place is taken from before a claim
// until the task's result is recorded.
type places struct {
	mu           sync.Mutex
	size         int
	taken        int
	reserved     int  // of those, by tasks that are to run alone
	oneRunsAlone bool // one of those has begun
	changed      chan struct{}
}

// await returns nil once ready, which is called with the lock, has returned true.
func (p *places) await(ctx context.Context, ready func() bool) error {
	for ctx.Err() == nil {
		p.mu.Lock()
		if ready() {
			p.mu.Unlock()
			return nil
		}
		if p.changed == nil {
			p.changed = make(chan struct{})
		}
		changed := p.changed
		p.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (p *places) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}

// free returns how many places may be taken: none while a task waits to run alone. It
// needs the lock.
func (p *places) free() int {
	if p.reserved > 0 {
		return 0
	}
	return p.size - p.taken
}

func (p *places) awaitFree(ctx context.Context) error {
	return p.await(ctx, func() bool { return p.free() > 0 })
}

// take takes up to most places, and returns how many.
func (p *places) take(most int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := min(p.free(), most)
	p.taken += n
	return n
}

func (p *places) giveBack(n int) { p.update(func() { p.taken -= n }) }

// mayClaim reports whether a place that is taken may claim another task.
func (p *places) mayClaim() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.reserved == 0
}

// reserve notes that a place holds a task that is to run alone.
func (p *places) reserve() { p.update(func() { p.reserved++ }) }

// awaitAlone returns nil once the caller's reserved task is the only one that runs.
func (p *places) awaitAlone(ctx context.Context) error {
	return p.await(ctx, func() bool {
		if p.oneRunsAlone || p.taken > p.reserved {
			return false
		}
		p.oneRunsAlone = true
		return true
	})
}

// endReservation undoes reserve, and awaitAlone if that had returned nil.
func (p *places) endReservation(ranAlone bool) {
	p.update(func() {
		p.reserved--
		if ranAlone {
			p.oneRunsAlone = false
		}
	})
}
