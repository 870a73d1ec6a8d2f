package alarm

import (
	"math"
	"sync/atomic"
	"time"
)

// An Instant is a point on a line of nanoseconds. On a [Clock] the line is
// monotonic, and starts when the clock is made.
type Instant int64

// Never is later than every other instant.
const Never Instant = math.MaxInt64

// Add returns i plus d. Never stays Never, and no other instant becomes it.
func (i Instant) Add(d time.Duration) Instant {
	switch {
	case i == Never:
		return Never
	case d > 0 && i >= Never-Instant(d):
		return Never - 1
	}
	return i + Instant(d)
}

// Sub returns the time from j to i.
func (i Instant) Sub(j Instant) time.Duration { return time.Duration(i - j) }

// smallestStep tells a step of the wall clock from the noise of reading two
// clocks one after the other.
const smallestStep = 100 * time.Millisecond

// A Clock is one runtime timer, and the time line of the alarms that ride on it.
type Clock[T any] struct {
	start  time.Time
	origin atomic.Int64 // where the wall clock now puts start, in Unix ns
	fire   func()
	timer  *time.Timer // made when it is first set
	wheel  *wheel[T]   // nil if there is only one alarm
}

// Alone returns a clock for the one alarm of owner.
func Alone[T any](owner *T, ring func(*T, Instant)) *Clock[T] {
	c := new(Clock[T])
	c.init(func() { ring(owner, c.Sync()) })
	return c
}

// Shared returns a clock for any number of alarms. It has at most limit calls
// of ring going at once, or any number if limit is 0. It rings no alarm before
// its time, and gathers those that are less than [Resolution] apart.
func Shared[T any](limit int, ring func(*T, Instant)) *Clock[T] {
	c := new(Clock[T])
	c.wheel = newWheel(c, limit, ring)
	c.init(c.wheel.fire)
	return c
}

func (c *Clock[T]) init(fire func()) {
	c.start = time.Now()
	c.fire = fire
	c.origin.Store(c.start.UnixNano())
}

// fireAfter sets no runtime timer that is due already. In a synctest bubble, two of those
// at once can crash the race detector.
func (c *Clock[T]) fireAfter(d time.Duration) {
	switch {
	case d <= 0:
		c.stopTimer()
		go c.fire()
	case c.timer == nil:
		c.timer = time.AfterFunc(d, c.fire)
	default:
		c.timer.Reset(d)
	}
}

func (c *Clock[T]) stopTimer() {
	if c.timer != nil {
		c.timer.Stop()
	}
}

// Now reads the monotonic clock.
func (c *Clock[T]) Now() Instant { return Instant(time.Since(c.start)) }

// Sync is Now, but also notices a suspend or a step of the wall clock.
func (c *Clock[T]) Sync() Instant {
	wall := time.Now()
	now := Instant(wall.Sub(c.start))
	c.align(now, wall)
	return now
}

func (c *Clock[T]) align(now Instant, wall time.Time) {
	origin := wall.UnixNano() - int64(now)
	if time.Duration(origin-c.origin.Load()).Abs() >= smallestStep {
		c.origin.Store(origin)
	}
}

// Time returns i by the wall clock, as of the last Sync or ring. While the wall
// clock runs evenly, the same instant always gives the same time.
func (c *Clock[T]) Time(i Instant) time.Time {
	return time.Unix(0, c.origin.Load()).Add(time.Duration(i))
}
