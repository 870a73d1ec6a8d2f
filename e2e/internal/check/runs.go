package check

import (
	"slices"

	"github.com/timer/timer/e2e/internal/history"
	"github.com/timer/timer/e2e/internal/workload"
)

// maxAttempts is how often a node-wide timer starts one slot.
const maxAttempts = 3

// checkRun judges a run, given the earlier ones under the same lease.
func (c *checker) checkRun(r *run, earlier []*run) {
	if r.At.Before(r.Slot) {
		c.violate(Early, "%v", r)
	}
	// Each attempt but the first follows one that is in the history, or whose claim a fault swallowed.
	previous, since := 0, r.Slot
	if n := len(earlier); n > 0 {
		last := earlier[n-1]
		if r.ID != "" || last.Slot.Equal(r.Slot) {
			previous, since = last.Attempt, last.At
		}
	}
	if r.Attempt > previous+1 {
		c.unless([]excuse{c.hindered(anyone, since, r.At)}, Attempts, "%v follows attempt %d", r, previous)
	}
}

// checkLeases judges two runs under one lease, of which a has the lower token.
func (c *checker) checkLeases(a, b *run) {
	switch {
	case a.Op == history.Deliver: // tokens are not seen from outside
	case a.Token == b.Token || a.Token <= 0:
		c.violate(Tokens, "%v, then %v", a, b)
	case b.At.Add(lease / 2).Before(a.At):
		c.unless([]excuse{c.frozen(a.Process, b.At, a.At)}, Tokens, "%v, then %v", b, a)
	case b.At.Before(a.end):
		c.unless([]excuse{c.frozen(a.Process, b.At.Add(-lease/10), a.end), c.forgottenRun(a, b.At)}, Overlap, "%v and %v", a, b)
	}
}

// checkSuccession judges what run b did, given that a had the turn before it.
func (c *checker) checkSuccession(name string, a, b *run) {
	forgotten := []excuse{c.forgottenRun(a, b.At)}
	switch {
	case a.ID != "":
		if a.succeeded {
			c.unless(c.unrecorded(a, b), Repeat, "%v, then %v", a, b)
		}
	case name == workload.OnceEvery.Name:
		if a.succeeded && b.At.Sub(a.end) < workload.OnceEvery.Period {
			c.unless(c.unrecorded(a, b), Limit, "%v, then %v", a, b)
		}
	case name == workload.Window.Name:
		c.checkWindows(a, b)
	case b.Slot.Before(a.Slot), name == workload.OneShot.Name && !b.Slot.Equal(a.Slot):
		c.unless(forgotten, Repeat, "%v, then %v", a, b)
	case b.Slot.After(a.Slot):
	case name == workload.Careful.Name:
		c.unless(forgotten, Repeat, "in spite of AtMostOnce, %v, then %v", a, b)
	case a.succeeded:
		c.unless(c.unrecorded(a, b), Repeat, "%v, then %v", a, b)
	}
}

func (c *checker) checkWindows(a, b *run) {
	switch again := b.Start.Equal(a.Start); {
	case !b.Start.Before(b.Slot):
		c.violate(Tiling, "%v starts at %v", b, b.Start)
	case again && a.succeeded:
		c.unless(c.unrecorded(a, b), Repeat, "%v, then %v", a, b)
	case !again && (!a.succeeded || !b.Start.Equal(a.Slot)):
		c.unless([]excuse{c.forgottenRun(a, b.At)}, Tiling, "%v, then %v, which starts at %v", a, b, b.Start)
	}
}

// checkEverySlot judges the timer with CatchUpAll: it skips no slot, and only harm holds it up.
func (c *checker) checkEverySlot() {
	runs := c.runs[subject{name: workload.EverySlot.Name}]
	for i := 1; i < len(runs); i++ {
		a, b := runs[i-1], runs[i]
		done := a.succeeded || a.Attempt >= maxAttempts
		if step := b.Slot.Sub(a.Slot); step > 0 && (step != workload.EverySlot.Period || !done) {
			c.unless([]excuse{c.forgottenRun(a, b.At)}, Lost, "%v, then %v", a, b)
		}
		if b.At.Sub(a.end) > lease*3/4 {
			c.unless([]excuse{c.hindered(anyone, a.end, b.At)}, Progress, "nothing between %v and %v", a, b)
		}
	}
}

func (c *checker) checkTasks() {
	for _, e := range c.events[history.Accept] {
		runs := c.runs[subject{e.Name, e.ID}]
		if len(runs) > 0 && runs[0].At.Before(e.Slot) {
			c.violate(Early, "%v was due at %v", runs[0], e.Slot)
		}
		if !slices.ContainsFunc(runs, func(r *run) bool { return r.succeeded }) {
			last := e.Slot
			if len(runs) > 0 {
				last = runs[len(runs)-1].end
			}
			// A loss long after the task should have run does not explain it.
			c.unless([]excuse{c.forgottenChange(e, last.Add(2*workload.Resume))}, Lost, "%s %s, due at %v", e.Name, e.ID, e.Slot)
		}
	}
	for _, e := range c.events[history.Cancel] {
		// It may have failed once, and been waiting for its second attempt.
		for _, r := range c.runs[subject{e.Name, e.ID}] {
			if r.At.After(e.At) {
				c.unless([]excuse{c.forgottenChange(e, r.At), c.frozen(r.Process, e.Since, r.At)}, Answer, "%v had been cancelled", r)
			}
		}
	}
	for _, e := range c.events[history.Wrong] {
		c.unless([]excuse{c.forgottenChange(e, e.At)}, Answer, "%s on %s: %s", e.ID, e.Process, e.Error)
	}
}

// checkLimit counts the turns given in every stretch of time. Each was given at some moment
// between its call and its answer.
func (c *checker) checkLimit() {
	turns := slices.SortedFunc(slices.Values(c.events[history.Allow]), func(a, b history.Event) int { return a.Since.Compare(b.Since) })
	for i, first := range turns {
		end := first.At
		for n, last := range turns[i:] {
			end = later(end, last.At)
			if span := end.Sub(first.Since); n+1 > workload.Burst+int((span+workload.Limit.Period-1)/workload.Limit.Period) {
				c.unless([]excuse{c.forgotten(first.Since, end, end)}, Limit, "%d turns in the %v from %v", n+1, span, first.Since)
				break
			}
		}
	}
}
