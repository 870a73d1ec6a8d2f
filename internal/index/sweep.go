package index

import "time"

// sweepEvery is how often a process looks for names that are no longer in use.
const sweepEvery = 6 * time.Hour

// StartSweep reports whether it is time to look through the entries for names that are
// no longer in use, and if so leaves that to its caller.
func (x *Index) StartSweep() bool {
	last, now := x.sweptAfter.Load(), time.Since(x.opened)
	return now-time.Duration(last) >= sweepEvery && x.sweptAfter.CompareAndSwap(last, int64(now))
}
