package alarm

import (
	"cmp"
	"math"
	"math/bits"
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
	buckets   = levels * perLevel
)

// A listID says which of a wheel's lists an alarm is in.
type listID uint16

const (
	unset       listID = iota
	ready              // due, and waiting for a worker
	urgent             // the same, but exempt from the limit
	firstBucket        // and then the other buckets, level by level
)

type list[T any] struct {
	head, tail *Alarm[T]
	earliest   Instant // no alarm in the list is due sooner
}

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
	lists    [firstBucket + buckets]list[T]
}

func newWheel[T any](clock *Clock[T], limit int, ring func(*T, Instant)) *wheel[T] {
	return &wheel[T]{clock: clock, ring: ring, limit: cmp.Or(limit, math.MaxInt), wake: Never}
}

func (w *wheel[T]) set(a *Alarm[T], when, now Instant) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.remove(a)
	a.when = when
	if w.place(a, now); when <= now {
		w.recruit()
	} else {
		w.wakeBy(when, now)
	}
}

func (w *wheel[T]) hurry(a *Alarm[T]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.remove(a)
	w.push(urgent, a)
	w.sleepIfEmpty()
	w.recruit()
}

func (w *wheel[T]) stop(a *Alarm[T]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.remove(a)
	w.sleepIfEmpty()
}

// sleepIfEmpty stops the runtime timer, which would keep the wheel in memory.
func (w *wheel[T]) sleepIfEmpty() {
	if w.wake != Never && w.occupied == [levels]uint64{} {
		w.wake = Never
		w.clock.timer.Stop()
	}
}

func (w *wheel[T]) wakeBy(when, now Instant) {
	if when = max(when, w.rested); when < w.wake {
		w.wake = when
		w.clock.fireAfter(when.Sub(now))
	}
}

// fire is what the runtime timer calls. Its goroutine becomes the first worker.
func (w *wheel[T]) fire() {
	w.mu.Lock()
	now := w.clock.Sync()
	w.turn(now)
	w.wake, w.rested = Never, now.Add(Resolution)
	w.wakeBy(w.earliest(), now)
	w.work()
}

// turn empties every bucket that has begun, and places its alarms anew.
func (w *wheel[T]) turn(now Instant) {
	var head *Alarm[T]
	end, tick := &head, int64(now)>>tickBits
	for level := range levels {
		for w.occupied[level] != 0 {
			id, begins := w.firstOf(level)
			if begins > tick {
				break
			}
			l := &w.lists[id]
			*end, end = l.head, &l.tail.next
			w.vacate(id)
		}
	}
	w.tick = tick
	for head != nil {
		a := head
		head = a.next
		w.place(a, now)
	}
}

// firstOf returns the next bucket of an occupied level, and its first tick.
func (w *wheel[T]) firstOf(level int) (_ listID, begins int64) {
	shift := level * levelBits
	n := w.tick >> shift
	n += int64(bits.TrailingZeros64(bits.RotateLeft64(w.occupied[level], -int(n%perLevel))))
	return bucketOf(level, n), n << shift
}

func bucketOf(level int, n int64) listID {
	return firstBucket + listID(level*perLevel) + listID(n&(perLevel-1))
}

// earliest returns an instant before which no alarm in a bucket is due.
func (w *wheel[T]) earliest() Instant {
	earliest := Never
	for level, occupied := range w.occupied {
		if occupied != 0 {
			id, _ := w.firstOf(level)
			earliest = min(earliest, w.lists[id].earliest)
		}
	}
	return earliest
}

func (w *wheel[T]) place(a *Alarm[T], now Instant) {
	if a.when <= now {
		w.push(ready, a)
		return
	}
	level, at := 0, w.tick
	n := max(int64(a.when)>>tickBits, at) // the wheel may have turned since now was read
	for n-at >= perLevel {
		level, n, at = level+1, n>>levelBits, at>>levelBits
	}
	w.occupied[level] |= 1 << (n & (perLevel - 1))
	w.push(bucketOf(level, n), a)
}

func (w *wheel[T]) push(id listID, a *Alarm[T]) {
	l := &w.lists[id]
	a.list, a.prev, a.next = id, l.tail, nil
	if l.tail == nil {
		l.head, l.earliest = a, a.when
	} else {
		l.tail.next, l.earliest = a, min(l.earliest, a.when)
	}
	l.tail = a
}

func (w *wheel[T]) remove(a *Alarm[T]) {
	switch l := &w.lists[a.list]; {
	case a.list == unset:
		return
	case a.prev == nil && a.next == nil:
		w.vacate(a.list)
	case a.prev == nil:
		l.head, a.next.prev = a.next, nil
	case a.next == nil:
		l.tail, a.prev.next = a.prev, nil
	default:
		a.prev.next, a.next.prev = a.next, a.prev
	}
	a.list, a.prev, a.next = unset, nil, nil
}

func (w *wheel[T]) vacate(id listID) {
	w.lists[id] = list[T]{}
	if id >= firstBucket {
		bucket := id - firstBucket
		w.occupied[bucket/perLevel] &^= 1 << (bucket % perLevel)
	}
}
