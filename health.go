package timer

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
