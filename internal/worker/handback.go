package worker

import (
	"time"

	"github.com/timer/timer/internal/queue"
)

// HandBack returns a handler's result that puts its task back in its place, at no
// cost in attempts. The handler sees to it that the task is not claimed again at once.
func HandBack() error { return &deferral{result: queue.HandedBack} }

// Move is [HandBack], into another lane.
func Move(lane string) error { return &deferral{result: queue.Moved(lane)} }

// YieldLane is [SnoozeLane] for a wait that may be less than a second.
func YieldLane(d time.Duration) error {
	return &deferral{result: queue.SnoozedLane(d), what: "lane ", wait: d}
}

// TurnedAway is [YieldLane], and keeps why as the task's last error.
func TurnedAway(d time.Duration, why error) error {
	return &deferral{result: queue.TurnedAway(d, why), what: "lane ", wait: d}
}
