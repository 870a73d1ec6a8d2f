package dashboard

import (
	"slices"

	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/tasks"
)

// describeHold says in a sentence why a queue or a lane starts nothing. It is empty if
// nothing holds it back.
func (f *frame) describeHold(subject string, h queue.Hold) string {
	left := display.Duration(max(h.Until.Sub(f.Now), 0))
	switch h.Reason {
	case queue.HeldByDamage:
		return sentence(subject + " cannot be read")
	case queue.HeldByPause:
		return sentence(subject + " is paused")
	case queue.HeldBySnooze:
		return sentence(subject + " is snoozed for another " + left)
	case queue.HeldByRunning:
		return sentence(subject + " is at its limit of " + display.Limit(queue.Limit{Running: h.Limit.Running}))
	case queue.HeldByStarts:
		h.Limit.Running = 0
		return sentence(subject + " is at its limit of " + display.Limit(h.Limit) + ", for another " + left)
	}
	return ""
}

// heldBy returns all that keeps a lane, or for "" the tasks without one, from starting
// a task for a target. The lane is called subject.
func (f *frame) heldBy(stats queue.Stats, found queue.Inspection, lane, subject string, to target) []string {
	var reasons []string
	if stats.Paused {
		reasons = append(reasons, "The queue is paused.")
	}
	if to.LacksHandler() {
		reasons = append(reasons, "The category "+quoted(label(to.Category))+" has no handler.")
	}
	if lane == "" {
		subject = "the group of tasks without a lane"
	}
	// A snooze is how the server waits for a handler.
	if hold := found.ByLane[lane]; !to.LacksHandler() || hold.Reason != queue.HeldBySnooze {
		reasons = append(reasons, f.describeHold(subject, hold))
	}
	reasons = append(reasons, f.describeHold("the queue", found.Queue))
	return slices.DeleteFunc(reasons, func(reason string) bool { return reason == "" })
}

// laneBadge shows what holds a lane back, or else its health.
func laneBadge(h queue.Hold, counts tasks.Stats) badge {
	switch h.Reason {
	case queue.HeldByDamage:
		return badge{"Unreadable", bad}
	case queue.HeldByPause:
		return badge{"Paused", idle}
	case queue.HeldBySnooze:
		return badge{"Snoozed", warn}
	case queue.HeldByRunning, queue.HeldByStarts:
		return badge{"At its limit", warn}
	}
	return healthBadge(counts.Health())
}

// describeTrouble returns the badge of a run in trouble, and a sentence on it.
func describeTrouble(t queue.Trouble) (badge, string) {
	if t == queue.RunIsStuck {
		return badge{"Stuck", bad}, "A handler does not return, although it has been told to stop."
	}
	return badge{"Lapsed", warn}, "A run's lease has lapsed, and no worker has taken it over."
}
