package timer

import "time"

// WallClock gives a timer from [At] a wall clock that a test can step.
func WallClock(read func() time.Time) Option {
	return option(func(t *Timer) error { t.calendar.read = read; return nil })
}
