package alarm

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"sync"
	"time"
)

// Resolution is the shortest time between two wake-ups of a shared clock.
const Resolution = time.Millisecond

// The wheel has levels of 64 buckets. A bucket of the first level spans one
// tick, of about a millisecond, and one of each further level 64 times as much.
const (
	tickBits  = 20
	levelBits = 6
	perLevel  = 1 << levelBits
	levels    = (63 - tickBits + levelBits - 1) / levelBits
)

// A spot is where in a wheel an alarm is.
type spot uint16

const (
	unset       spot = iota
	ready            // due, and waiting for a worker
	urgent           // the same, but exempt from the limit
	firstBucket      // and then the other buckets, level by level
)

// A wheel keeps alarms in order of time, at a constant cost for each change. An
// alarm waits in the finest level that reaches its time. When its bucket comes
// round it is ready, or else moves to a finer level.
type wheel[T any] struct {
	clock *Clock[T]
	ring  func(*T, Instant)
	limit int

	mu       sync.Mutex
	ringing  int     // rings that count against the limit
	spare    bool    // a worker has been started, and has yet to look for work
	tick     int64   // how far the wheel has turned
	wake     Instant // what the runtime timer is set for
	rested   Instant // it is not set for earlier than this
	occupied [levels]uint64
	queues   [firstBucket]queue[T]
	buckets  [levels * perLevel]bucket[T]
	spares   spares[T]
	drained  []*chunk[T] // room for turn to work in
}

func newWheel[T any](clock *Clock[T], limit int, ring func(*T, Instant)) *wheel[T] {
	return &wheel[T]{clock: clock, ring: ring, limit: cmp.Or(limit, math.MaxInt), wake: Never}
}

func (w *wheel[T]) set(a *Alarm[T], when, now Instant) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.remove(a)
	a.when = when
	if w.place(a, when, now); when <= now {
		w.recruit()
	} else {
		w.wakeBy(when)
	}
}

func (w *wheel[T]) hurry(a *Alarm[T]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.remove(a)
	w.enqueue(urgent, a)
	w.sleepIfEmpty()
	w.recruit()
}

func (w *wheel[T]) stop(a *Alarm[T]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.remove(a)
	a.when = Never
	w.sleepIfEmpty()
}

// sleepIfEmpty stops the runtime timer, which would keep the wheel in memory.
func (w *wheel[T]) sleepIfEmpty() {
	if w.wake != Never && !slices.ContainsFunc(w.occupied[:], func(level uint64) bool { return level != 0 }) {
		w.wake = Never
		w.clock.timer.Stop()
	}
}

func (w *wheel[T]) wakeBy(when Instant) {
	if when = max(when, w.rested); when < w.wake {
		w.wake = when
		w.clock.fireAfter(when.Sub(w.clock.Now()))
	}
}

// fire is what the runtime timer calls. Its goroutine becomes the first worker.
func (w *wheel[T]) fire() {
	w.mu.Lock()
	now := w.clock.Sync()
	w.turn(now)
	w.wake, w.rested = Never, now.Add(Resolution)
	w.wakeBy(w.earliest())
	w.work()
}

// turn empties every bucket that has begun, and places its alarms anew.
func (w *wheel[T]) turn(now Instant) {
	tick, drained := int64(now)>>tickBits, w.drained
	for level := range levels {
		for w.occupied[level] != 0 {
			n, begins := w.firstOf(level)
			if begins > tick {
				break
			}
			drained = w.buckets[n].drainTo(drained)
			w.vacate(n)
		}
	}
	w.tick = tick
	for _, c := range drained {
		// A loop that does nothing but load has all its cache misses at once.
		var whens [chunkSize]Instant
		n := 0
		for ; n < chunkSize && c[n] != nil; n++ {
			whens[n] = c[n].when
		}
		for i, a := range c[:n] {
			w.place(a, whens[i], now)
		}
		clear(c[:n])
		w.spares.put(c)
	}
	clear(drained)
	w.drained = drained[:0]
}

// firstOf returns the next bucket of an occupied level, and its first tick.
func (w *wheel[T]) firstOf(level int) (bucket int, begins int64) {
	shift := level * levelBits
	n := w.tick >> shift
	n += int64(bits.TrailingZeros64(bits.RotateLeft64(w.occupied[level], -int(n%perLevel))))
	return level*perLevel + int(n%perLevel), n << shift
}

// earliest returns an instant before which no alarm in a bucket is due.
func (w *wheel[T]) earliest() Instant {
	earliest := Never
	for level, occupied := range w.occupied {
		if occupied != 0 {
			n, _ := w.firstOf(level)
			earliest = min(earliest, w.buckets[n].earliest)
		}
	}
	return earliest
}

func (w *wheel[T]) place(a *Alarm[T], when, now Instant) {
	if when <= now {
		w.enqueue(ready, a)
		return
	}
	level, at := spot(0), w.tick
	tick := max(int64(when)>>tickBits, at) // the wheel may have turned since now was read
	for tick-at >= perLevel {
		level, tick, at = level+1, tick>>levelBits, at>>levelBits
	}
	offset := spot(tick & (perLevel - 1))
	w.occupied[level] |= 1 << offset
	a.spot = firstBucket + level*perLevel + offset
	w.buckets[a.spot-firstBucket].add(a, &w.spares)
}

func (w *wheel[T]) enqueue(s spot, a *Alarm[T]) {
	a.spot = s
	w.queues[s].push(a)
}

func (w *wheel[T]) remove(a *Alarm[T]) {
	switch a.spot {
	case unset:
	case ready, urgent:
		w.queues[a.spot].remove(a)
	default:
		n := int(a.spot - firstBucket)
		if w.buckets[n].remove(a, &w.spares); w.buckets[n].size == 0 {
			w.vacate(n)
		}
	}
	a.spot = unset
}

func (w *wheel[T]) vacate(bucket int) { w.occupied[bucket/perLevel] &^= 1 << (bucket % perLevel) }
