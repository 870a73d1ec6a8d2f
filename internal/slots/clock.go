package slots

import (
	"fmt"
	"time"
)

const (
	// ClockTolerance is how far ahead of the present a time of writing may lie
	// before a clock counts as having been wrong.
	ClockTolerance = time.Minute

	// longestWait is the largest step back that a calendar waits out.
	longestWait = time.Hour
)

// ClockWasWrong judges a time of writing that lies so far ahead of the present.
func ClockWasWrong(ahead time.Duration) bool { return ahead > ClockTolerance }

// WaitsOut reports whether a calendar keeps its place after the clock has stepped
// back so far, and so repeats no slot. Otherwise it goes on from the present.
func WaitsOut(ahead time.Duration) bool { return ahead <= longestWait }

// Leapt reports whether a clock that had stepped back from the former place has come
// forward again. Had it only run on to there, the oldest slot would not be overdue.
// The schedule then goes on from the former place, and repeats no slots.
func Leapt[T Time[T]](oldest, former, now T) bool {
	return former.Sub(oldest) >= 0 && now.Sub(former) >= 0 && now.Sub(oldest) > ClockTolerance
}

// ClockReport tells of a clock that was wrong, and what follows from it.
func ClockReport(ahead time.Duration, consequence string) error {
	return fmt.Errorf("the clock has been %v ahead of what it says now, so %s", ahead.Round(time.Second), consequence)
}

// CalendarReport is [ClockReport] for a calendar.
func CalendarReport(ahead time.Duration) error {
	if WaitsOut(ahead) {
		return ClockReport(ahead, "the schedule waits for it, to repeat no slot")
	}
	return ClockReport(ahead, "the schedule goes on with its next slot, and may repeat some")
}

// SkipReport tells of a [Choice] that was skipped.
func SkipReport(slot time.Time, late time.Duration) error {
	return fmt.Errorf("skipped the slot of %s: it is %v late, which is later than MaxLateness", slot.Format(time.RFC3339Nano), late.Round(time.Microsecond))
}
