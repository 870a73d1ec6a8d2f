package check

import (
	"slices"
	"time"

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
	if r.failure == workload.LeaseLost {
		excuses := []excuse{c.interrupted(r.Process, r.claimed(), r.end), c.leapt(r.Process, r.claimed(), r.end), c.forgottenRun(r, r.end)}
		c.unless(excuses, Kept, "%v", r)
	}
	// Each attempt but the first follows one that is in the history, or whose claim a fault swallowed.
	previous, since := 0, r.Slot
	if r.ID != "" && !isCommand(r.Name) {
		since = r.Slot.Add(-lease) // such a task is due anew when the lease of that claim lapses
	}
	if n := len(earlier); n > 0 {
		last := earlier[n-1]
		if r.ID != "" && !isCommand(r.Name) || last.Slot.Equal(r.Slot) {
			previous, since = last.Attempt, last.At
		}
		if last.failure == workload.Snoozed {
			previous--
		}
	}
	if r.Attempt > previous+1 {
		c.unless([]excuse{c.hindered(peers(r.Process), since, r.At)}, Attempts, "%v follows attempt %d", r, previous)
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
	case b.At.Before(a.end) && !isCommand(a.Name):
		c.unless(c.overtaken(a, b), Overlap, "%v and %v", a, b)
	}
}

// checkSuccession judges what run b did, given that a had the turn before it.
func (c *checker) checkSuccession(a, b *run) {
	switch name := a.Name; {
	case isCommand(name):
		c.checkCommands(a, b)
	case a.ID != "":
		if a.succeeded {
			c.unless(c.unrecorded(a, b), Repeat, "%v, then %v", a, b)
		}
	case name == workload.OnceEvery.Name:
		if a.succeeded && b.At.Sub(a.end) < workload.OnceEvery.Period {
			c.unless(append(c.unrecorded(a, b), c.hastened(a.end, b.At)), Limit, "%v, then %v", a, b)
		}
	case name == workload.Window.Name:
		c.checkWindows(a, b)
	case name == workload.Leader.Name:
		c.checkPause(a, b, c.unheard(a.end, b.At))
	case name == workload.EverySlot.Name:
		c.checkSlots(a, b)
		c.checkPause(a, b)
	case slices.Contains([]string{workload.EverySlotTask.Name, workload.FlakyTask.Name, workload.LongTask.Name}, name):
		c.checkSlots(a, b)
		c.checkPrevious(a, b)
	default:
		c.checkSlots(a, b)
	}
}

func (c *checker) checkSlots(a, b *run) {
	forgotten := []excuse{c.forgottenRun(a, b.At)}
	switch {
	case b.Slot.Before(a.Slot), a.Name == workload.OneShot.Name && !b.Slot.Equal(a.Slot):
		c.unless(forgotten, Repeat, "%v, then %v", a, b)
	case b.Slot.After(a.Slot):
	case a.Name == workload.Careful.Name, a.Name == workload.Cron.Name:
		c.unless(forgotten, Repeat, "in spite of AtMostOnce, %v, then %v", a, b)
	case a.succeeded:
		c.unless(c.unrecorded(a, b), Repeat, "%v, then %v", a, b)
	}
}

// checkPause is for work that only harm holds up.
func (c *checker) checkPause(a, b *run, excuses ...excuse) {
	const longest = lease * 3 / 4
	if pause := b.At.Sub(a.end); pause > longest && pause-c.stalled(anyNode, a.end, b.At) > longest {
		c.unless(append([]excuse{c.hindered(anyNode, a.end, b.At)}, excuses...), Progress, "nothing between %v and %v", a, b)
	}
}

// checkHandovers holds that a leader that resigns is followed at once, and not when a candidate next
// looks. Any one handover can be slow, so it asks that of a quarter.
func (c *checker) checkHandovers() {
	const enough = 6
	terms := c.runs[subject{name: workload.Leader.Name}]
	var pauses []time.Duration
	for i := 1; i < len(terms); i++ {
		a, b := terms[i-1], terms[i]
		if a.succeeded && c.hindered(anyNode, a.end, b.At) == "" {
			pauses = append(pauses, b.At.Sub(a.end)-c.stalled(anyNode, a.end, b.At))
		}
	}
	slices.Sort(pauses)
	if len(pauses) >= enough && pauses[len(pauses)/4] > lease/8 {
		c.violate(Progress, "leaders followed each other after %v", pauses)
	}
}

// checkPrevious holds Run.Previous to the last slot that succeeded.
func (c *checker) checkPrevious(a, b *run) {
	switch {
	case a.succeeded && !b.Start.Equal(a.Slot):
		c.unless(c.unrecorded(a, b), Answer, "%v, then %v with Previous %v", a, b, b.Start)
	case !a.succeeded && !b.Start.Equal(a.Start):
		c.unless([]excuse{c.forgottenRun(a, b.At)}, Answer, "%v failed, then %v with Previous %v", a, b, b.Start)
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

// checkEverySlot judges a timer or a task with CatchUpAll, which skips no slot.
func (c *checker) checkEverySlot(job workload.Job) {
	runs := c.runs[subject{name: job.Name}]
	for i := 1; i < len(runs); i++ {
		a, b := runs[i-1], runs[i]
		done := a.succeeded || job == workload.EverySlot && a.Attempt >= maxAttempts
		if step := b.Slot.Sub(a.Slot); step > 0 && (step != job.Period || !done) {
			c.unless([]excuse{c.forgottenRun(a, b.At)}, Lost, "%v, then %v", a, b)
		}
	}
}

func (c *checker) checkTasks() {
	for _, e := range c.events[history.Accept] {
		runs := c.runs[subject{e.Name, e.ID}]
		if len(runs) > 0 && runs[0].At.Before(e.Slot) {
			c.unless([]excuse{c.hastened(e.Since, runs[0].At)}, Early, "%v was due at %v", runs[0], e.Slot)
		}
		if !slices.ContainsFunc(runs, func(r *run) bool { return r.succeeded }) {
			last := later(e.Slot, e.At)
			if len(runs) > 0 {
				last = runs[len(runs)-1].end
			}
			// A loss long after the task should have run does not explain it.
			c.unless([]excuse{c.forgottenChange(e, last.Add(2*c.terms.Resume))}, Lost, "%s %s, accepted at %v", e.Name, e.ID, e.At)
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
		c.unless([]excuse{c.forgottenChange(e, e.At), c.hastened(e.Since, e.At)}, Answer, "%s on %s: %s", e.ID, e.Process, e.Error)
	}
}
