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
	refusalTTL   = time.Second
)

// refusals remembers a rate limit's "not yet", so that a hot name costs no
// round trip. Each question has one place in a fixed table and replaces
// whatever is there, so memory is bounded and nothing needs a lock.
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

func (rs *refusals) place(q question) *atomic.Pointer[refusal] {
	return &rs.table[maphash.Comparable(rs.seed, q)%refusalsKept]
}

func (rs *refusals) recall(q question) (wait time.Duration, ok bool) {
	r := rs.place(q).Load()
	if r == nil || r.question != q {
		return 0, false
	}
	age := time.Since(r.asked)
	return r.due - age, age < r.valid
}

func (rs *refusals) remember(q question, stamp backend.Stamp, wait time.Duration) {
	q.name = strings.Clone(q.name) // it may be part of something large
	due := stamp.Received.Add(wait).Sub(stamp.Sent)
	rs.place(q).Store(&refusal{q, stamp.Sent, min(wait, refusalTTL), due})
}

// forget drops every refusal of a name.
func (rs *refusals) forget(name string) {
	for i := range rs.table {
		if r := rs.table[i].Load(); r != nil && r.name == name {
			rs.table[i].CompareAndSwap(r, nil)
		}
	}
}
