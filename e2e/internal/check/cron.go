package check

import (
	"maps"
	"slices"
	"time"

	"github.com/timer/timer/e2e/internal/workload"
)

func isCommand(name string) bool {
	return name == workload.Cron.Name || name == workload.CronRerun.Name
}

// checkCommands judges two runs of one line, of which a has the lower token. Unlike a callback, a
// command must end in time even if its host is frozen. Only a stall of the machine can delay that.
func (c *checker) checkCommands(a, b *run) {
	if a.end.Sub(b.At) > lease/8+c.stalled(anyNode, b.At.Add(-lease/2), a.end) {
		c.unless([]excuse{c.forgottenRun(a, b.At), c.hastened(a.claimed(), b.At)}, Outlive, "%v and %v", a, b)
	}
	c.checkSlots(a, b)
}

// checkCrontab looks for a run of every slot, but for the first and last few. With --rerun it must succeed.
func (c *checker) checkCrontab(job workload.Job) {
	bySlot := map[time.Time][]*run{}
	for s, runs := range c.runs {
		for _, r := range runs {
			if s.name == job.Name {
				bySlot[r.Slot] = append(bySlot[r.Slot], r)
			}
		}
	}
	slots := slices.SortedFunc(maps.Keys(bySlot), time.Time.Compare)
	if len(slots) == 0 {
		return
	}
	last := slots[len(slots)-1].Add(-job.Work - 2*lease)
	for slot := slots[0].Add(job.Period); slot.Before(last); slot = slot.Add(job.Period) {
		runs := bySlot[slot]
		if slices.ContainsFunc(runs, func(r *run) bool { return r.succeeded || r.Attempt >= maxAttempts }) {
			continue
		}
		// The time in which harm can use up the slot's last attempt.
		from, to := slot, slot
		if job == workload.CronRerun {
			from, to = slot.Add(2*lease), slot.Add(2*lease)
		}
		for _, r := range runs {
			to = later(to, r.end)
		}
		// A line that Redis has lost since its last run is new, and skips the slot at which that shows.
		c.unless([]excuse{c.hindered(anyCronHost, from, to), c.forgotten(slot.Add(-time.Minute), to, to.Add(lease))}, Lost, "the line for %v had %v", slot, runs)
	}
}
