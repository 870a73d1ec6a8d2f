package backend

import (
	"cmp"
	"log/slog"
	"sync"
	"time"
)

// reportEvery is how often an outage that goes on is reported.
const reportEvery = time.Minute

// Log returns the store's logger.
func (b *Backend) Log() *slog.Logger { return cmp.Or(b.Logger, slog.Default()) }

// LogOutage logs a failure to use Redis, at most once a minute for the whole
// store, with the number of failures that went unlogged.
func (b *Backend) LogOutage(err error) {
	if skipped, ok := b.outages.Pass(); ok {
		b.Log().Error("timer: cannot use Redis", "error", err, "unlogged", skipped)
	}
}

// A Throttle lets the first failure of an outage be reported, and then one a
// minute. Its zero value is ready, and it is safe for concurrent use.
type Throttle struct {
	mu      sync.Mutex
	last    time.Time
	skipped int
}

// Pass counts a failure. It returns whether to report it, and if so how many went
// unreported before it.
func (t *Throttle) Pass() (skipped int, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.last.IsZero() && time.Since(t.last) < reportEvery {
		t.skipped++
		return 0, false
	}
	skipped = t.skipped
	t.skipped, t.last = 0, time.Now()
	return skipped, true
}

// Reset ends the outage, so that the next failure is reported at once.
func (t *Throttle) Reset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.skipped, t.last = 0, time.Time{}
}
