package index

import (
	"context"
	"sync"
	"time"

	"github.com/timer/timer/internal/backend"
)

const (
	// restoreEvery is how often a name that is in use has its entry looked for.
	restoreEvery = time.Minute

	// maxSeen bounds the memory for that. With more names, it happens more often.
	maxSeen = 1 << 18
)

// recentNames is the names whose entries were lately written or looked for.
type recentNames struct {
	mu      sync.Mutex
	since   time.Time
	hashes  map[uint64]struct{}
	pending []Entry // to look for; not nil while a goroutine sees to them
}

// add notes a name, and reports whether it is new.
func (s *recentNames) add(e Entry) bool {
	hash := backend.Hash(e.Name) + 31*backend.Hash(string(e.Kind))
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.since) >= restoreEvery || len(s.hashes) >= maxSeen {
		s.since = time.Now()
		s.hashes = make(map[uint64]struct{})
	}
	_, known := s.hashes[hash]
	s.hashes[hash] = struct{}{}
	return !known
}

// Restore notes that a name is in use, so that its entry comes back if a failover or
// an eviction has taken it. It does not wait for Redis, and seldom asks it.
func (x *Index) Restore(e Entry) {
	s := &x.recent
	if !s.add(e) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending == nil {
		x.backend.Go(x.restorePending)
	}
	s.pending = append(s.pending, e)
}

func (x *Index) restorePending() {
	for entries := x.recent.takePending(); entries != nil; entries = x.recent.takePending() {
		_ = x.changeAll(context.Background(), "restore", entries) // the next minute brings another try
	}
}

func (s *recentNames) takePending() []Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	entries := s.pending
	if len(entries) == 0 {
		s.pending = nil
		return nil
	}
	s.pending = []Entry{}
	return entries
}
