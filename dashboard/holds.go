package dashboard

import (
	"slices"
	"strings"

	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
)

// describeLimit is "5 at once, 100 starts per 1m", or "none".
func describeLimit(l queue.Limit) string {
	var parts []string
	if l.Running > 0 {
		parts = append(parts, display.Count(l.Running)+" at once")
	}
	if l.Starts > 0 {
		parts = append(parts, display.Plural(l.Starts, "start")+" per "+display.Duration(l.Per))
	}
	if len(parts) == 0 {
		return "none"
	}
	return strings.Join(parts, ", ")
}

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
		return sentence(subject + " is at its limit of " + describeLimit(queue.Limit{Running: h.Limit.Running}))
	case queue.HeldByStarts:
		h.Limit.Running = 0
		return sentence(subject + " is at its limit of " + describeLimit(h.Limit) + ", for another " + left)
	}
	return ""
}

// heldBy returns all that keeps a lane, or for "" the tasks without one, from starting
// a task. The lane is called subject.
func (f *frame) heldBy(stats queue.Stats, found queue.Inspection, lane, subject string) []string {
	if lane == "" {
		subject = "the group of tasks without a lane"
	}
	reasons := []string{f.describeHold(subject, found.ByLane[lane]), f.describeHold("the queue", found.Queue)}
	if stats.Paused {
		reasons = slices.Insert(reasons, 0, "The queue is paused.")
	}
	return slices.DeleteFunc(reasons, func(reason string) bool { return reason == "" })
}

func holdBadge(h queue.Hold) (b badge, held bool) {
	switch h.Reason {
	case queue.HeldByDamage:
		return badge{"Unreadable", bad}, true
	case queue.HeldByPause:
		return badge{"Paused", idle}, true
	case queue.HeldBySnooze:
		return badge{"Snoozed", warn}, true
	case queue.HeldByRunning, queue.HeldByStarts:
		return badge{"At its limit", warn}, true
	}
	return badge{}, false
}
