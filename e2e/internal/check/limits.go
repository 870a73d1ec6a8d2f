package check

import (
	"maps"
	"slices"
	"time"

	"github.com/timer/timer/e2e/internal/history"
	"github.com/timer/timer/e2e/internal/workload"
)

// A grant is a cost that Redis let pass at some moment in [from, to].
type grant struct {
	from, to time.Time
	cost     int
}

// grants returns what a rate limit or a quota has let pass.
func (c *checker) grants(job workload.Job) (grants []grant) {
	for _, e := range c.events[history.Allow] {
		if e.Name == job.Name {
			grants = append(grants, grant{e.Since, e.At, max(e.Count, 1)})
		}
	}
	return grants
}

// eachExcess finds the spans whose grants cost more than allowed says for their length.
func eachExcess(grants []grant, allowed func(time.Duration) int, found func(from, to time.Time, cost int)) {
	slices.SortFunc(grants, func(a, b grant) int { return a.from.Compare(b.from) })
	for i, first := range grants {
		end, cost := first.to, 0
		for _, last := range grants[i:] {
			end = later(end, last.to)
			cost += last.cost
			if cost > allowed(end.Sub(first.from)) {
				found(first.from, end, cost)
				break
			}
		}
	}
}

// strictly allows n for each per that a span has begun.
func strictly(n int, per time.Duration) func(time.Duration) int {
	return func(span time.Duration) int { return n * int(1+span/per) }
}

func (c *checker) checkRateLimitAndQuota() {
	period := workload.Limit.Period
	for job, allowed := range map[workload.Job]func(time.Duration) int{
		workload.Limit: func(span time.Duration) int { return workload.Burst + int((span+period-1)/period) },
		workload.Quota: strictly(workload.QuotaSize, workload.Quota.Period),
	} {
		eachExcess(c.grants(job), allowed, func(from, to time.Time, cost int) {
			c.unless([]excuse{c.forgotten(from, to, to), c.hastened(from, to)}, Limit, "%s gave %d in the %v from %v", job.Name, cost, to.Sub(from), from)
		})
	}
}

func (c *checker) checkLanes() {
	var all []*run
	byLane := map[string][]*run{}
	for s, runs := range c.runs {
		if s.name == workload.Lanes.Name {
			all = append(all, runs...)
			byLane[runs[0].Lane] = append(byLane[runs[0].Lane], runs...)
		}
	}
	c.checkQueueLimit("the queue", all, workload.Total)
	for lane, runs := range byLane {
		if lane != "" {
			c.checkQueueLimit(lane, runs, workload.PerLane)
			c.checkSnoozes(runs)
		}
	}
	for _, e := range c.events[history.Accept] {
		if e.Name == workload.Lanes.Name && e.Lane == "" {
			c.checkTurn(e, all)
		}
	}
}

func (c *checker) checkQueueLimit(scope string, runs []*run, limit workload.QueueLimit) {
	slices.SortFunc(runs, func(a, b *run) int { return a.At.Compare(b.At) })
	var starts []grant
	var running []*run
	for _, r := range runs {
		starts = append(starts, grant{r.claimed(), r.At, 1})
		running = slices.DeleteFunc(append(running, r), func(other *run) bool { return other != r && !other.end.After(r.At) })
		if len(running) <= limit.Running {
			continue
		}
		var excuses []excuse
		for _, other := range running {
			excuses = append(excuses, c.unlimited(other.claimed(), r.At))
			excuses = append(excuses, c.overtaken(other, r)...)
		}
		c.unless(excuses, Limit, "%s had %d running: %v", scope, len(running), running)
	}
	eachExcess(starts, strictly(limit.Starts, limit.Per), func(from, to time.Time, n int) {
		c.unless([]excuse{c.unlimited(from, to), c.hastened(from, to)}, Limit, "%s had %d starts in the %v from %v", scope, n, to.Sub(from), from)
	})
}

// checkSnoozes judges the runs of one lane, which starts nothing while it is snoozed.
func (c *checker) checkSnoozes(runs []*run) {
	for _, a := range runs {
		if a.failure != workload.Snoozed {
			continue
		}
		for _, b := range runs {
			// Until the snooze is in Redis, it holds back only its own task.
			after := b.ID == a.ID && b.Token > a.Token || !a.putBack.IsZero() && b.claimed().After(a.putBack)
			if after && b.At.Sub(a.end) < workload.Snooze {
				c.unless(append(c.unrecorded(a, b), c.hastened(a.end, b.At)), Snooze, "%v, then %v", a, b)
			}
		}
	}
}

// unlimited excuses what happened in [from, to] if Redis may have lost the limits, or what they had counted.
func (c *checker) unlimited(from, to time.Time) excuse {
	var stored time.Time
	for _, e := range c.events[history.Limited] {
		if e.At.Before(from) {
			stored = later(stored, e.Since)
		}
	}
	return c.forgotten(stored, to, to)
}

// checkTurn judges the wait of a task without a lane, to which only the queue's limit applies. No
// lane has more turns meanwhile than the tasks without one, but for the turn that it was next for.
func (c *checker) checkTurn(accepted history.Event, all []*run) {
	own := c.runs[subject{accepted.Name, accepted.ID}]
	if len(own) == 0 {
		return
	}
	from, to := accepted.At, own[0].claimed()
	turns := map[string]int{"": 0}
	for _, r := range all {
		if r.claimed().After(from) && r.claimed().Before(to) {
			turns[r.Lane]++
		}
	}
	if slices.Max(slices.Collect(maps.Values(turns))) > turns[""]+1 {
		// A claim that is lost or handed back spends a turn unseen.
		c.unless([]excuse{c.hindered(anyNode, from, to), c.restarted(from, to)}, Turns, "%v waited for %v", own[0], turns)
	}
}
