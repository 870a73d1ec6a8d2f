// Package backoff spaces the tries at something that keeps failing.
package backoff

import (
	"context"
	"math"
	"math/rand/v2"
	"time"
)

// A Policy doubles a pause from First to Max.
type Policy struct{ First, Max time.Duration }

// Pause returns how long to wait after so many failures in a row, counted from 1.
// It is between half the doubled pause and all of it, so that processes which
// failed together do not come back together.
func (p Policy) Pause(failures int) time.Duration {
	pause := min(Doubled(p.First, failures-1), p.Max)
	return pause - rand.N(pause/2+1).Truncate(time.Microsecond) //nolint:gosec // Jitter is no secret.
}

// Retry calls try, with a pause after each call, until it reports that it is
// done or ctx ends. It calls try at least once, and reports whether try was done.
func (p Policy) Retry(ctx context.Context, try func() (done bool)) bool {
	for failures := 1; !try(); failures++ {
		select {
		case <-time.After(p.Pause(failures)):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return false
		}
	}
	return true
}

// Doubled returns d doubled n times, or the longest duration if that is less.
func Doubled(d time.Duration, n int) time.Duration {
	if d<<n>>n != d || d<<n < 0 {
		return math.MaxInt64
	}
	return d << n
}
