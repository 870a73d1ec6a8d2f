package turn

import (
	"hash/maphash"
	"strings"
	"sync/atomic"
	"time"

	"github.com/timer/timer/internal/backend"
)

const (
	refusalsKept = 1 << 13
	placesEach   = 8
	refusalTTL   = time.Second
)

// refusals remembers a rate limit's "not yet", so that a hot name costs no
// round trip. Each question has a few places in a fixed table and replaces
// what is there, so memory is bounded and nothing needs a lock.
type refusals struct {
	seed  maphash.Seed
	table [refusalsKept]atomic.Pointer[refusal]
}

type question struct {
	name   string
	period time.Duration
	burst  int
}

// A refusal's durations count from asked, on the local clock.
type refusal struct {
	question
	asked time.Time
	valid time.Duration // surely not due before this
	due   time.Duration // surely due by this
}

func newRefusals() *refusals { return &refusals{seed: maphash.MakeSeed()} }

// places returns where a question may be kept.
func (rs *refusals) places(q question) []atomic.Pointer[refusal] {
	first := maphash.Comparable(rs.seed, q) % (refusalsKept / placesEach) * placesEach
	return rs.table[first : first+placesEach]
}

func (rs *refusals) recall(q question) (wait time.Duration, ok bool) {
	places := rs.places(q)
	for i := range places {
		if r := places[i].Load(); r != nil && r.question == q {
			age := time.Since(r.asked)
			return r.due - age, age < r.valid
		}
	}
	return 0, false
}

// remember replaces the question's own refusal, or else the oldest.
func (rs *refusals) remember(q question, stamp backend.Stamp, wait time.Duration) {
	places := rs.places(q)
	place, oldest := &places[0], stamp.Sent
	for i := range places {
		r := places[i].Load()
		if r == nil || r.question == q {
			place = &places[i]
			break
		}
		if r.asked.Before(oldest) {
			place, oldest = &places[i], r.asked
		}
	}
	q.name = strings.Clone(q.name) // it may be part of something large
	due := stamp.Received.Add(wait).Sub(stamp.Sent)
	place.Store(&refusal{q, stamp.Sent, min(wait, refusalTTL), due})
}

// forget drops every refusal of a name.
func (rs *refusals) forget(name string) {
	for i := range rs.table {
		if r := rs.table[i].Load(); r != nil && r.name == name {
			rs.table[i].CompareAndSwap(r, nil)
		}
	}
}
