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

// refusals remembers the "not yet" of rate limits and quotas, so that a hot name
// costs no round trip. Each name has a few places in a fixed table and replaces
// what is there, so memory is bounded and nothing needs a lock.
type refusals struct {
	seed  maphash.Seed
	table [refusalsKept]atomic.Pointer[refusal]
}

type question struct {
	name   string
	period time.Duration
	limit  int // a burst, or a quota's n
	cost   int // 0 for a rate limit
}

// A refusal's durations count from asked, on the local clock.
type refusal struct {
	question
	asked  time.Time
	valid  time.Duration // it surely holds for this long
	answer Decision      // its waits are surely long enough
}

func newRefusals() *refusals { return &refusals{seed: maphash.MakeSeed()} }

// places returns where the questions about a name may be kept.
func (rs *refusals) places(name string) []atomic.Pointer[refusal] {
	first := maphash.String(rs.seed, name) % (refusalsKept / placesEach) * placesEach
	return rs.table[first : first+placesEach]
}

func (rs *refusals) recall(q question) (answer Decision, ok bool) {
	places := rs.places(q.name)
	for i := range places {
		if r := places[i].Load(); r != nil && r.question == q {
			age := time.Since(r.asked)
			return r.answer.after(age), age < r.valid
		}
	}
	return Decision{}, false
}

// after returns the decision with its waits as they are that much later.
func (d Decision) after(age time.Duration) Decision {
	d.RetryAfter -= age
	if d.ResetAfter > 0 {
		d.ResetAfter -= age
	}
	return d
}

// remember keeps an answer that holds for a while. It replaces the question's own
// refusal, or else the oldest.
func (rs *refusals) remember(q question, stamp backend.Stamp, answer Decision, holds time.Duration) {
	places := rs.places(q.name)
	place, oldest := &places[0], stamp.Sent
	for i := range places {
		r := places[i].Load()
		if r != nil && r.question == q {
			place = &places[i]
			break
		}
		var asked time.Time // an empty place is older than any
		if r != nil {
			asked = r.asked
		}
		if asked.Before(oldest) {
			place = &places[i]
			oldest = asked
		}
	}
	q.name = strings.Clone(q.name) // it may be part of something large
	roundTrip := stamp.Received.Sub(stamp.Sent)
	place.Store(&refusal{q, stamp.Sent, min(holds, refusalTTL), answer.after(-roundTrip)})
}

// forget drops the refusals of a name whose questions match.
func (rs *refusals) forget(name string, matches func(question) bool) {
	places := rs.places(name)
	for i := range places {
		if r := places[i].Load(); r != nil && r.name == name && matches(r.question) {
			places[i].CompareAndSwap(r, nil)
		}
	}
}
