package server

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// MinMemory is the least that [Config.Memory] may be.
	MinMemory = 64 << 20

	defaultMemory = 256 << 20

	// copies is how often a client's data is held while it is being stored or sent.
	copies = 2

	// roomPatience is how long a request waits for memory before it gets a 503.
	roomPatience = time.Second / 2
)

// memory is the budget for clients' data. Each use has a share of its own, so that
// clients who stall one cannot stop the others.
type memory struct{ bodies, deliveries, replies share }

func newMemory(budget int64) *memory {
	return &memory{bodies: share{size: budget / 8 * 3}, deliveries: share{size: budget / 8 * 3}, replies: share{size: budget / 4}}
}

func noMemory() error {
	return refuse(http.StatusServiceUnavailable, "this server's memory budget is in use; try again")
}

// A share counts bytes in use. Whoever takes some must leave as many free, so however
// many large things stall, there is room for a smaller one.
type share struct {
	size int64

	mu      sync.Mutex
	used    int64
	waiters []*shareWaiter
}

type shareWaiter struct {
	bytes   int64
	granted chan struct{}
}

// takeLocked is tryTake with the lock held. What is too large for the share may have it alone.
func (s *share) takeLocked(bytes, keepFree int64) bool {
	if s.used > 0 && s.used+bytes+keepFree > s.size {
		return false
	}
	s.used += bytes
	return true
}

// tryTake takes bytes if that leaves so many free.
func (s *share) tryTake(bytes, keepFree int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.takeLocked(bytes, keepFree)
}

// take takes bytes, unless ctx or the wait ends before there is room.
func (s *share) take(ctx context.Context, bytes int64, wait time.Duration) bool {
	s.mu.Lock()
	if s.takeLocked(bytes, bytes) {
		s.mu.Unlock()
		return true
	}
	w := &shareWaiter{bytes, make(chan struct{})}
	s.waiters = append(s.waiters, w)
	s.mu.Unlock()

	select {
	case <-w.granted:
		return true
	case <-ctx.Done():
	case <-time.After(wait):
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.waiters, w)
	if i < 0 {
		return true // just in time
	}
	s.waiters = slices.Delete(s.waiters, i, i+1)
	return false
}

func (s *share) giveBack(bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used -= bytes
	s.waiters = slices.DeleteFunc(s.waiters, func(w *shareWaiter) bool {
		granted := s.takeLocked(w.bytes, w.bytes)
		if granted {
			close(w.granted)
		}
		return granted
	})
}
