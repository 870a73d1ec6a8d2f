package calendar

import (
	"math"
	"math/big"
	"strings"
	"time"
)

// Grid is the Schedule whose slots are Origin + k*Step for every integer k. It
// has no slots unless Step is positive.
type Grid struct {
	Origin time.Time
	Step   time.Duration
}

// Next returns the first slot later than after.
func (g Grid) Next(after time.Time) time.Time {
	if g.Step <= 0 {
		return time.Time{}
	}
	return g.floor(after).Add(g.Step)
}

// String is like "every 5m".
func (g Grid) String() string { return "every " + ShortDuration(g.Step) }

// ShortDuration is d.String without trailing zeros: "1h", not "1h0m0s".
func ShortDuration(d time.Duration) string {
	text := strings.Replace(d.String(), "m0s", "m", 1)
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

func (g Grid) latest(after, until time.Time) time.Time {
	if g.Step <= 0 {
		return time.Time{}
	}
	if slot := g.floor(until); slot.After(after) {
		return slot
	}
	return time.Time{}
}

// floor returns the last slot that is not later than t.
func (g Grid) floor(t time.Time) time.Time {
	span := t.Sub(g.Origin)
	if span == math.MaxInt64 || span == math.MinInt64 {
		// A Duration holds only 292 years.
		nanos := big.NewInt(t.Unix() - g.Origin.Unix())
		nanos.Mul(nanos, big.NewInt(int64(time.Second)))
		nanos.Add(nanos, big.NewInt(int64(t.Nanosecond()-g.Origin.Nanosecond())))
		past := nanos.Mod(nanos, big.NewInt(int64(g.Step))).Int64()
		return t.Add(-time.Duration(past)).In(g.Origin.Location())
	}
	past := span % g.Step
	slot := g.Origin.Add(span - past)
	if past < 0 {
		return slot.Add(-g.Step)
	}
	return slot
}
