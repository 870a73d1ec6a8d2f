package check

import (
	"cmp"
	"slices"
	"time"

	"github.com/timer/timer/e2e/internal/history"
	"github.com/timer/timer/e2e/internal/workload"
)

// These stand for several processes.
const (
	anyone      = "*"
	anyNode     = "node*"
	anyCronHost = "cron*"
)

// peers returns what stands for the processes that share work with one.
func peers(process string) string {
	switch {
	case process == workload.Timerd:
		return process
	case slices.Contains(workload.CronHosts(), process):
		return anyCronHost
	}
	return anyNode
}

// logDelay is how long a line of a process's log may take to reach the history.
const logDelay = 250 * time.Millisecond

// concerning returns the faults or stalls that touched a process at some time in [from, to].
func (c *checker) concerning(op history.Op, process string, from, to time.Time) (found []history.Event) {
	for _, e := range c.events[op] {
		if (e.Process == "" || e.Process == process || process == anyone || process == peers(e.Process)) && !e.At.Before(from) && !e.Since.After(to) {
			found = append(found, e)
		}
	}
	return found
}

// stalled returns for how much of [from, to] the process, Redis or the harness stood still.
func (c *checker) stalled(process string, from, to time.Time) (total time.Duration) {
	stalls := c.concerning(history.Stall, process, from, to)
	slices.SortFunc(stalls, func(a, b history.Event) int { return a.Since.Compare(b.Since) })
	for _, s := range stalls {
		total += max(min(s.At.Sub(from), to.Sub(from))-max(s.Since.Sub(from), 0), 0)
		from = later(from, s.At)
	}
	return total
}

// Stalled returns for how much of [from, to] any process, Redis or the harness stood still.
func Stalled(events []history.Event, from, to time.Time) time.Duration {
	return load(Terms{}, events).stalled(anyone, from, to)
}

// hindered excuses a process that may have been unable to keep a lease in or around [from, to].
func (c *checker) hindered(process string, from, to time.Time) excuse {
	return cmp.Or(c.interrupted(process, from, to), c.leapt(process, from.Add(-lease), to))
}

// interrupted is hindered, for faults and stalls.
func (c *checker) interrupted(process string, from, to time.Time) excuse {
	from, to = from.Add(-lease), to.Add(lease)
	harmful := func(f history.Event) bool { return f.Effect != history.Harmless }
	switch {
	case slices.ContainsFunc(c.concerning(history.Fault, process, from, to), harmful):
		return "after an interruption"
	case c.stalled(process, from, to) >= lease/2:
		return "after a stall"
	}
	return ""
}

// unheard excuses candidates who waited for the lease of a leader that had resigned, but no
// longer, if a fault may have left their subscriptions silent and they had yet to find out.
func (c *checker) unheard(resigned, followed time.Time) excuse {
	const silenceShows = 7 * time.Second
	if followed.Sub(resigned)-c.stalled(anyNode, resigned, followed) > lease+lease/8 {
		return ""
	}
	for _, f := range c.concerning(history.Fault, anyNode, resigned.Add(-silenceShows), resigned) {
		if f.Effect != history.Harmless {
			return "before a silent subscription could show"
		}
	}
	return ""
}

// leapt excuses a process whose clock stepped ahead in [from, to], if by that clock it stood still for most of a lease.
func (c *checker) leapt(process string, from, to time.Time) excuse {
	for _, e := range c.concerning(history.Stepped, process, from, to) {
		if e.Step > 0 && e.Step+c.stalled(e.Process, e.Since.Add(-lease), e.At.Add(lease)) > lease/2 {
			return "after a leap of the host's clock"
		}
	}
	return ""
}

// frozen excuses a process that stood still, and so could not react, at some time in [from, to].
// Trouble with Redis is no such excuse: a holder must give up in time by itself.
func (c *checker) frozen(process string, from, to time.Time) excuse {
	if slices.ContainsFunc(c.concerning(history.Stall, process, from, to), func(s history.Event) bool { return s.Process == process }) {
		return "while the holder was frozen"
	}
	for _, f := range c.concerning(history.Fault, process, from, to) {
		if f.Effect == history.Kills { // it had no time to record a stall
			return "as the holder was killed"
		}
	}
	return ""
}

// hastened excuses what was to last until some time in [from, to], if Redis's clock leapt ahead then.
func (c *checker) hastened(from, to time.Time) excuse {
	if slices.ContainsFunc(c.concerning(history.Fault, anyone, from, to), func(f history.Event) bool { return f.Effect == history.Hastens }) {
		return "across a leap of Redis's clock"
	}
	return ""
}

// overtaken lists why run a might still have been at work after its lease, when b began.
func (c *checker) overtaken(a, b *run) []excuse {
	return []excuse{c.frozen(a.Process, b.At.Add(-lease/10), a.end), c.forgottenRun(a, b.At), c.hastened(a.At.Add(-lease), b.At)}
}

// restarted excuses what a node may have handed back as it was stopped, in [from, to].
func (c *checker) restarted(from, to time.Time) excuse {
	if len(c.concerning(history.Stopped, anyNode, from, to)) > 0 {
		return "as a node was stopped"
	}
	return ""
}

// struck reports whether a fault with this effect, begun by the time seen, covers a write made in [from, to].
func (c *checker) struck(effect history.Effect, from, to, seen time.Time) bool {
	return slices.ContainsFunc(c.events[history.Fault], func(f history.Event) bool {
		return f.Effect == effect && !f.Start.After(to) && !f.At.Before(from) && !f.Since.After(seen)
	})
}

// forgotten excuses what was seen at a time when Redis may have lost a claim, a renewal, a result or
// a turn that was written in [from, to]. Those wait for no replica.
func (c *checker) forgotten(from, to, seen time.Time) excuse {
	if c.struck(history.Forgets, from, to, seen) || c.struck(history.Deposes, from, to, seen) {
		return "after Redis lost writes"
	}
	return ""
}

// forgottenChange is forgotten for a put or a cancel, which outlives a master whose replica kept up.
func (c *checker) forgottenChange(change history.Event, seen time.Time) excuse {
	switch {
	case c.struck(history.Forgets, change.Since, change.At, seen):
		return "after a loss with no replica at hand"
	case c.struck(history.Deposes, change.Since, change.At, seen) && c.stoppedWaiting(change):
		return "after the store said that it had stopped waiting"
	}
	return ""
}

// stoppedWaiting reports whether, at some time during a change, the last word of its process's store
// was that it waits for no replica.
func (c *checker) stoppedWaiting(change history.Event) bool {
	return slices.ContainsFunc(c.events[history.StopsWaiting], func(stop history.Event) bool {
		saidInTime := stop.At.Sub(change.At) <= logDelay+c.stalled(change.Process, change.At, stop.At)
		takenBack := slices.ContainsFunc(c.events[history.Waits], func(e history.Event) bool {
			return e.ID == stop.ID && e.At.After(stop.At) && e.At.Before(change.Since)
		})
		return stop.Process == change.Process && saidInTime && !takenBack
	})
}

// forgottenRun is forgotten for the writes of a run, from its claim to its result.
func (c *checker) forgottenRun(r *run, seen time.Time) excuse {
	claimed := r.At.Add(-lease/2 - c.stalled(r.Process, r.At.Add(-2*lease), r.At))
	if r.Op == history.Begin && r.claimed().Before(claimed) { // it has waited behind an OnError
		claimed = r.claimed()
	}
	return c.forgotten(claimed, r.end.Add(lease), seen)
}

// unrecorded lists why the success of a might not have been in Redis when b was claimed.
func (c *checker) unrecorded(a, b *run) []excuse {
	if a.confirmed {
		return []excuse{c.forgottenRun(a, b.At)}
	}
	return []excuse{c.hindered(a.Process, a.At, a.end), c.forgottenRun(a, b.At)}
}
