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

// A location is where in a wheel an alarm is.
type location uint16

const (
	unset       location = iota
	ready                // due, and waiting for a worker
	urgent               // the same, but exempt from the limit
	firstBucket          // and then the other buckets, level by level
)

// A wheel keeps alarms in order of time, at a constant cost for each change. An
// alarm waits in the finest level that reaches its time. When its bucket comes
// round it is ready, or else moves to a finer level.
type wheel[T any] struct {
	clock *Clock[T]
	ring  func(*T, Instant)
	limit int

	mu             sync.Mutex
	ringing        int     // rings that count against the limit
	workerStarting bool    // a worker has been started, and has yet to look for work
	tick           int64   // how far the wheel has advanced
	wakeAt         Instant // what the runtime timer is set for
	earliestWake   Instant // it is not set for earlier than this
	occupied       [levels]uint64
	queues         [firstBucket]queue[T]
	buckets        [levels * perLevel]bucket[T]
	pool           chunkPool[T]
	drained        []*chunk[T] // room for advance to work in
}

func newWheel[T any](clock *Clock[T], limit int, ring func(*T, Instant)) *wheel[T] {
	return &wheel[T]{clock: clock, ring: ring, limit: cmp.Or(limit, math.MaxInt), wakeAt: Never}
}

func (w *wheel[T]) set(a *Alarm[T], when, now Instant) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.remove(a)
	a.when = when
	w.place(a, when, now)
	if when <= now {
		w.startWorker()
	} else {
		w.wakeBy(when)
	}
}

func (w *wheel[T]) ringNow(a *Alarm[T]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.remove(a)
	w.enqueue(urgent, a)
	w.sleepIfEmpty()
	w.startWorker()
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
	if w.wakeAt != Never && !slices.ContainsFunc(w.occupied[:], func(level uint64) bool { return level != 0 }) {
		w.wakeAt = Never
		w.clock.stopTimer()
	}
}

// wakeBy sets the runtime timer for when, unless it is set for sooner.
func (w *wheel[T]) wakeBy(when Instant) {
	when = max(when, w.earliestWake)
	if when < w.wakeAt {
		w.wakeAt = when
		w.clock.fireAfter(when.Sub(w.clock.Now()))
	}
}

// fire is what the runtime timer calls. Its goroutine becomes the first worker.
func (w *wheel[T]) fire() {
	w.mu.Lock()
	now := w.clock.Sync()
	w.advance(now)
	w.wakeAt = Never
	w.earliestWake = now.Add(Resolution)
	w.wakeBy(w.earliest())
	w.work()
}

// advance empties every bucket that has begun, and places its alarms anew.
func (w *wheel[T]) advance(now Instant) {
	tick, drained := int64(now)>>tickBits, w.drained
	for level := range levels {
		for w.occupied[level] != 0 {
			n, begins := w.nextBucket(level)
			if begins > tick {
				break
			}
			drained = w.buckets[n].drainTo(drained)
			w.markEmpty(n)
		}
	}
	w.tick = tick
	for _, c := range drained {
		w.placeAll(c, now)
		clear(c[:])
		w.pool.put(c)
	}
	clear(drained)
	w.drained = drained[:0]
}

// placeAll reads every time before it places any alarm, because a loop that does
// nothing but read has all its cache misses at once.
func (w *wheel[T]) placeAll(c *chunk[T], now Instant) {
	var whens [chunkSize]Instant
	count := 0
	for count < chunkSize && c[count] != nil {
		whens[count] = c[count].when
		count++
	}
	for i, a := range c[:count] {
		w.place(a, whens[i], now)
	}
}

// nextBucket returns the next bucket of an occupied level, and its first tick.
func (w *wheel[T]) nextBucket(level int) (bucket int, begins int64) {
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
			n, _ := w.nextBucket(level)
			earliest = min(earliest, w.buckets[n].earliest)
		}
	}
	return earliest
}

// place queues an alarm that is due, and puts any other in its bucket.
func (w *wheel[T]) place(a *Alarm[T], when, now Instant) {
	if when <= now {
		w.enqueue(ready, a)
		return
	}
	level, current := location(0), w.tick
	tick := max(int64(when)>>tickBits, current) // the wheel may have advanced since now was read
	for tick-current >= perLevel {
		level++
		tick >>= levelBits
		current >>= levelBits
	}
	offset := location(tick & (perLevel - 1))
	w.occupied[level] |= 1 << offset
	a.location = firstBucket + level*perLevel + offset
	w.buckets[a.location-firstBucket].add(a, &w.pool)
}

func (w *wheel[T]) enqueue(s location, a *Alarm[T]) {
	a.location = s
	w.queues[s].push(a)
}

func (w *wheel[T]) remove(a *Alarm[T]) {
	switch a.location {
	case unset:
	case ready, urgent:
		w.queues[a.location].remove(a)
	default:
		n := int(a.location - firstBucket)
		w.buckets[n].remove(a, &w.pool)
		if w.buckets[n].size == 0 {
			w.markEmpty(n)
		}
	}
	a.location = unset
}

func (w *wheel[T]) markEmpty(bucket int) { w.occupied[bucket/perLevel] &^= 1 << (bucket % perLevel) }
