package main

import (
	"fmt"
	"math"
	"strconv"
	"time"
)

// A row is one figure of ours, beside a peer's if there is one.
type row struct {
	work   string
	unit   unit
	ours   float64
	peer   string
	theirs float64
	target target // the zero target is none
}

// A unit says how a figure is written, and whether more of it is better.
type unit string

const (
	perSecond   unit = "per second"  // more is better; in every other unit, less is
	nanoseconds unit = "nanoseconds" // float64 of a time.Duration
	inBytes     unit = "bytes"
	count       unit = "count"
	percent     unit = "percent"
)

func (u unit) format(v float64) string {
	switch u {
	case perSecond:
		return scaled(v, "/s", "k/s", "M/s", "G/s")
	case nanoseconds:
		if math.Abs(v) >= float64(time.Second) {
			return scaled(v/float64(time.Second), " s")
		}
		return scaled(v, " ns", " µs", " ms", " s")
	case inBytes:
		return scaled(v, " B", " kB", " MB", " GB")
	case percent:
		return scaled(v, "%")
	default:
		return scaled(v, "")
	}
}

// scaled writes v to three digits, with suffixes that are a thousand apart.
func scaled(v float64, suffixes ...string) string {
	for math.Abs(v) >= 999.5 && len(suffixes) > 1 {
		v, suffixes = v/1000, suffixes[1:]
	}
	if math.Abs(v) >= 100 {
		return strconv.FormatFloat(v, 'f', 0, 64) + suffixes[0]
	}
	return strconv.FormatFloat(v, 'g', 3, 64) + suffixes[0]
}

// ratio says how many times better our figure is than the peer's. It is 0 if
// there is no peer, or no such number.
func (r row) ratio() float64 {
	switch {
	case r.peer == "" || r.ours <= 0 || r.theirs <= 0:
		return 0
	case r.unit == perSecond:
		return r.ours / r.theirs
	default:
		return r.theirs / r.ours
	}
}

// A target judges a row. It returns itself in words, and whether it is met.
type target func(r row) (text string, ok bool)

// times is met if we are n times better than the peer: n times its rate, or an
// nth of its cost. "Within 1.3 times its cost" is times(1/1.3).
func times(n float64) target {
	return func(r row) (string, bool) {
		ok := r.ours*n <= r.theirs
		if r.unit == perSecond {
			ok = r.ours >= r.theirs*n
		}
		return fmt.Sprintf("≥ %.3g×", n), ok
	}
}

// atMost is met if our figure does not exceed limit.
func atMost(limit float64) target {
	return func(r row) (string, bool) { return "≤ " + r.unit.format(limit), r.ours <= limit }
}

// exactly is met if our figure is want.
func exactly(want float64) target {
	return func(r row) (string, bool) { return "= " + r.unit.format(want), r.ours == want }
}
