package timer

import "time"

// Health says in one word how a job or a queue is doing.
type Health string

// The healths. A job or a queue has the first that applies.
const (
	HealthUnreadable Health = "unreadable" // its data is damaged, or of a newer format
	HealthPaused     Health = "paused"
	HealthFailing    Health = "failing"
	HealthLate       Health = "late"
	HealthRunning    Health = "running"
	HealthEnded      Health = "ended" // no run is to come
	HealthNew        Health = "new"   // it has not run yet
	HealthOK         Health = "ok"
)

// NeedsAttention reports whether work that should be running is not.
func (h Health) NeedsAttention() bool {
	return h == HealthUnreadable || h == HealthFailing || h == HealthLate
}

const (
	// timerSlack is the lag that a timer may have while all is well.
	timerSlack = 5 * time.Second
	// helperSlack is that of a schedule or a window, which runs only when the
	// application next calls it.
	helperSlack = 2 * time.Minute
)

// Health judges the job. It is failing if its last attempt failed, died or is stuck.
// It is late if a run has been due for over 5 seconds, or 2 minutes for a schedule or a
// window; after a skipped slot, until a run succeeds; and while it waits out a clock that
// was wrong. A rate limit records no failures, so it is never failing.
//
// A leader is running while someone leads, unless that one is stuck or interrupted, and
// late while nobody does.
func (s Status) Health() Health {
	slack := helperSlack
	if s.Kind == KindTimer {
		slack = timerSlack
	}
	switch {
	case s.Unreadable:
		return HealthUnreadable
	case s.Paused:
		return HealthPaused
	case s.Kind == KindLeader:
		return s.leaderHealth()
	case s.LastFailure.After(s.LastSuccess):
		return HealthFailing
	case s.Lag > slack, !s.Skipped.IsZero(), s.ClockAhead > 0:
		return HealthLate
	case s.Running:
		return HealthRunning
	case len(s.Coming) == 0 && len(s.Requested) == 0 && s.Kind != KindRateLimit:
		return HealthEnded
	case s.LastSuccess.IsZero():
		return HealthNew
	}
	return HealthOK
}
