package calendar

import (
	"math"
	"sync/atomic"
	"time"
)

const (
	secondsPerDay = 24 * 60 * 60

	// never is later than any second, and stays so when an offset is added.
	never = math.MaxInt64 / 2

	// longestChange exceeds any change of the clocks, in seconds. Zones that
	// crossed the date line have skipped or repeated a whole day.
	longestChange = 2 * secondsPerDay
)

// A pattern is a set of wall-clock readings. A reading is written as the Unix
// time at which a clock in UTC shows it, so a pattern knows nothing of zones.
type pattern interface {
	// first returns the earliest match that is not before reading, or never.
	first(reading int64) int64
	String() string
}

// zoned is the Schedule of a pattern in a zone. It holds the one rule for
// readings that the clocks skip or repeat.
type zoned struct {
	pattern pattern
	loc     *time.Location
	rule    changeRule

	// lastSearch serves the timers that share the schedule, which ask alike.
	lastSearch atomic.Pointer[search]
}

// A search says that slot is the first that is not before from, both in Unix seconds.
type search struct{ from, slot int64 }

// IsBuiltIn reports whether s is from [Cron] or [Daily], and so cannot panic.
func IsBuiltIn(s Schedule) bool {
	_, ok := s.(*zoned)
	return ok
}

// A changeRule says which slots a match has when the clocks change.
type changeRule uint8

const (
	// firstPass makes each match one slot: a skipped one moves forward by the
	// length of the gap, and a repeated one counts on its first pass.
	firstPass changeRule = iota
	// bothPasses is the same, but that a repeated one counts twice.
	bothPasses
	// elapsed makes a slot of every moment at which the clock shows a match.
	elapsed
)

func inZone(p pattern, loc *time.Location, rule changeRule) *zoned {
	if loc == nil {
		loc = time.UTC
	}
	return &zoned{pattern: p, loc: loc, rule: rule}
}

func (z *zoned) String() string { return z.pattern.String() + " (" + z.loc.String() + ")" }

func (z *zoned) Next(after time.Time) time.Time {
	from := after.Unix() + 1
	last := z.lastSearch.Load()
	if last == nil || from < last.from || from > last.slot {
		last = &search{from: from, slot: z.first(from)}
		z.lastSearch.Store(last)
	}
	if last.slot == never {
		return time.Time{}
	}
	return time.Unix(last.slot, 0).In(z.loc)
}

// first returns the first slot that is not before from, or never. It walks the zone's
// periods of constant offset, and begins early enough to see a change of the clocks
// that still affects that slot.
func (z *zoned) first(from int64) int64 {
	start := from - longestChange
	offset, end := z.period(start)
	before := offset
	for start < never {
		if from < end {
			slot := z.firstInPeriod(max(from, start), start, before, offset)
			if slot > never-longestChange {
				return never
			}
			if slot < end {
				return slot
			}
		}
		start = end
		before = offset
		offset, end = z.period(start)
	}
	return never
}

// firstInPeriod returns the first slot that is not before from, as if the
// period that began at start, when the offset changed from before, never ended.
func (z *zoned) firstInPeriod(from, start, before, offset int64) int64 {
	if z.rule == elapsed || z.rule == bothPasses && offset < before {
		return z.pattern.first(from+offset) - offset
	}
	// Readings below start+before were shown before the change.
	slot := z.pattern.first(max(from+offset, start+before)) - offset
	if gapEnd := start + offset; from+before < gapEnd {
		if skipped := z.pattern.first(from + before); skipped < gapEnd {
			return min(slot, skipped-before)
		}
	}
	return slot
}

// period returns the zone's offset at the Unix time at, and the time until
// which that offset is sure to hold.
func (z *zoned) period(at int64) (offset, end int64) {
	t := time.Unix(at, 0).In(z.loc)
	_, seconds := t.Zone()
	_, bound := t.ZoneBounds()
	switch {
	case bound.IsZero():
		return int64(seconds), never
	case bound.After(t):
		return int64(seconds), bound.Unix()
	default:
		// Beyond a zone's table of changes, ZoneBounds ends a leap year one
		// day early, and gives that same end throughout the last day.
		return int64(seconds), max(bound.Unix()+secondsPerDay, at+1)
	}
}
