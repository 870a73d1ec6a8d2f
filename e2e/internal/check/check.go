// Package check holds a history against the library's guarantees. It judges by recorded facts
// alone, so a slow machine can weaken a verdict but not falsify it.
package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/timer/timer/e2e/internal/history"
	"github.com/timer/timer/e2e/internal/workload"
)

const lease = workload.Lease

// Rule names a guarantee.
type Rule string

// The rules.
const (
	Overlap  Rule = "leases never overlap"
	Kept     Rule = "only harm costs a lease"
	Outlive  Rule = "no command outlives its lease"
	Tokens   Rule = "tokens rise"
	Repeat   Rule = "nothing succeeds twice"
	Lost     Rule = "nothing is lost"
	Attempts Rule = "only a failure costs an attempt"
	Early    Rule = "nothing runs early"
	Tiling   Rule = "windows tile"
	Limit    Rule = "limits hold"
	Snooze   Rule = "a snooze holds its lane"
	Turns    Rule = "lanes take turns"
	Answer   Rule = "answers are right"
	Progress Rule = "work goes on"
	Clean    Rule = "nothing leaks or crashes"
)

// A Violation is a broken guarantee.
type Violation struct {
	Rule   Rule
	Detail string
}

// A Verdict is what a history shows.
type Verdict struct {
	Violations []Violation
	// Counts says what happened, including what a fault excused.
	Counts map[string]int
	// SlowestResume is the longest time from the end of a fault until all work had resumed.
	SlowestResume time.Duration
}

// String lists the counts.
func (v Verdict) String() string {
	var b strings.Builder
	for _, what := range slices.Sorted(maps.Keys(v.Counts)) {
		fmt.Fprintf(&b, "%7d %s\n", v.Counts[what], what)
	}
	fmt.Fprintf(&b, "%7.1f s for the slowest resumption", v.SlowestResume.Seconds())
	return b.String()
}

// A run is one call of a callback. The embedded event is its Begin.
type run struct {
	history.Event
	end       time.Time // when it returned or was killed
	ended     bool      // it returned
	failure   string
	succeeded bool
	confirmed bool      // the library said that it had recorded the success
	putBack   time.Time // when its snooze was known to have reached Redis, or zero
}

// claimed returns a time that is no later than the claim, which a token is counted from.
func (r *run) claimed() time.Time {
	const countedOn = time.Millisecond
	return time.UnixMicro(r.Token).Add(-countedOn)
}

func (r *run) String() string {
	const clock = "15:04:05.000"
	return fmt.Sprintf("%s %s%s (attempt %d, token %d) on %s from %s to %s",
		r.Name, r.ID, r.Slot.Format("@"+clock), r.Attempt, r.Token, r.Process, r.At.Format(clock), r.end.Format(clock))
}

// A subject is what one lease covers: a name, or a task.
type subject struct{ name, id string }

type checker struct {
	Verdict
	terms  Terms
	events map[history.Op][]history.Event
	runs   map[subject][]*run // by token
}

// Terms says what one run of the harness owes.
type Terms struct {
	Jobs   []workload.Job // those that never run out of work
	Resume time.Duration  // how soon after a fault each must have run again
}

// Judge judges a complete history: one whose tasks have had time to run.
func (t Terms) Judge(events []history.Event) Verdict {
	c := load(t, events)
	for _, runs := range c.runs {
		for i, r := range runs {
			c.checkRun(r, runs[:i])
			if i > 0 {
				c.checkLeases(runs[i-1], r)
				c.checkSuccession(runs[i-1], r)
			}
		}
	}
	c.checkEverySlot(workload.EverySlot)
	c.checkEverySlot(workload.EverySlotTask)
	c.checkHandovers()
	c.checkTasks()
	c.checkRateLimitAndQuota()
	c.checkLanes()
	c.checkCrontab(workload.Cron)
	c.checkCrontab(workload.CronRerun)
	c.checkResumption(events)
	for _, e := range c.events[history.Flaw] {
		c.violate(Clean, "%s: %s", e.Process, e.Error)
	}
	return c.Verdict
}

func load(terms Terms, events []history.Event) *checker {
	c := &checker{terms: terms, Verdict: Verdict{Counts: map[string]int{}}, events: map[history.Op][]history.Event{}, runs: map[subject][]*run{}}
	type key struct {
		subject
		process string
		token   int64
	}
	begun := map[key]*run{}
	for _, e := range events {
		c.events[e.Op] = append(c.events[e.Op], e)
		c.count(e)
		k := key{subject{e.Name, e.ID}, e.Process, e.Token}
		switch e.Op {
		case history.Begin:
			begun[k] = &run{Event: e, end: e.At}
			c.runs[k.subject] = append(c.runs[k.subject], begun[k])
		case history.Alive:
			begun[k].end = e.At
		case history.End:
			r := begun[k]
			r.end, r.ended, r.failure, r.succeeded = e.At, true, e.Error, e.Error == ""
		case history.Confirm:
			begun[k].confirmed = true
		case history.Putback:
			begun[k].putBack = e.At
		case history.Deliver:
			c.runs[k.subject] = append(c.runs[k.subject], &run{Event: e, end: e.At, ended: true, succeeded: true})
		}
	}
	for _, runs := range c.runs {
		slices.SortStableFunc(runs, func(a, b *run) int { return cmp.Compare(a.Token, b.Token) })
		for _, r := range runs {
			if !r.ended && !isCommand(r.Name) {
				r.end = c.death(r)
			}
		}
	}
	return c
}

func (c *checker) count(e history.Event) {
	switch e.Op {
	case history.Begin, history.Deliver, history.Allow:
		c.Counts["runs of "+e.Name]++
	case history.Accept:
		c.Counts["tasks accepted"]++
	case history.Cancel:
		c.Counts["tasks cancelled"]++
	case history.Fault:
		if e.Effect != history.Hastens { // that is the end of a fault
			c.Counts["faults: "+e.Name]++
		}
		if e.Count > 0 {
			c.Counts["bytes that a lagging replica never got"] += e.Count
		}
	case history.Healed:
		c.Counts["episodes"]++
	case history.StopsWaiting:
		c.Counts["times that a store stopped waiting"]++
	case history.Dropped:
		c.Counts["replies dropped"] += e.Count
	case history.Stepped:
		c.Counts["steps of a host's clock"]++
	case history.Stall:
		c.Counts["stalls"]++
	}
}

// death returns a time until which a run that never returned was surely going on.
func (c *checker) death(r *run) time.Time {
	for _, f := range c.events[history.Fault] {
		if f.Effect == history.Kills && f.Process == r.Process && f.At.After(r.At) {
			return later(f.Since, r.At)
		}
	}
	c.violate(Clean, "%v never returned", r)
	return r.At
}

func (c *checker) violate(rule Rule, format string, args ...any) {
	c.Violations = append(c.Violations, Violation{rule, fmt.Sprintf(format, args...)})
	c.Counts[fmt.Sprintf("violations of %q", rule)]++
}

// An excuse is the reason why a guarantee did not apply, or empty.
type excuse string

// unless records a violation, or else counts the first excuse that there is.
func (c *checker) unless(excuses []excuse, rule Rule, format string, args ...any) {
	if why := cmp.Or(excuses...); why != "" {
		c.Counts[fmt.Sprintf("exceptions to %q, %s", rule, why)]++
	} else {
		c.violate(rule, format, args...)
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
