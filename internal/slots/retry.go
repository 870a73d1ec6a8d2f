package slots

import (
	"time"

	"github.com/timer/timer/internal/backoff"
)

// Retry is how often a run that fails is tried. The zero value tries it once.
type Retry struct {
	Attempts int           // that may fail, in all
	Wait     time.Duration // after the first failure; it doubles with each further one
}

// Pause returns how long to wait after so many failures, counted from 1, if there
// is to be another attempt. There is none if the next slot, due in nextSlot, comes first.
func (r Retry) Pause(failures int, nextSlot time.Duration) (pause time.Duration, again bool) {
	pause = backoff.Doubled(r.Wait, failures-1)
	return pause, failures < r.Attempts && pause < nextSlot
}
