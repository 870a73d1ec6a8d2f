package display

import (
	"fmt"
	"time"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
)

// Duration writes the size of d in at most two units, rounded down: "340ms",
// "2.5s", "42s", "5m 10s", "3h", "2d 4h", "1y 20d".
func Duration(d time.Duration) string {
	d = d.Abs()
	switch {
	case d == 0:
		return "0s"
	case d < time.Millisecond:
		return "<1ms"
	case d < time.Second:
		return d.Truncate(time.Millisecond).String()
	case d < 10*time.Second:
		return d.Truncate(time.Second / 10).String()
	case d < time.Minute:
		return d.Truncate(time.Second).String()
	case d < time.Hour:
		return twoUnits(d, time.Minute, "m", time.Second, "s")
	case d < day:
		return twoUnits(d, time.Hour, "h", time.Minute, "m")
	case d < year:
		return twoUnits(d, day, "d", time.Hour, "h")
	}
	return twoUnits(d, year, "y", day, "d")
}

func twoUnits(d, large time.Duration, largeName string, small time.Duration, smallName string) string {
	if rest := d % large / small; rest > 0 {
		return fmt.Sprintf("%d%s %d%s", d/large, largeName, rest, smallName)
	}
	return fmt.Sprintf("%d%s", d/large, largeName)
}

// Relative says when t is, to the second: "in 5m 10s", "3h ago", "now", or
// "never" if t is zero.
func Relative(t, now time.Time) string {
	d := t.Sub(now).Round(time.Second)
	switch {
	case t.IsZero():
		return "never"
	case d.Abs() > 100*year: // a Duration ends at 292 years
		return fmt.Sprintf("in the year %d", t.Year())
	case d > 0:
		return "in " + Duration(d)
	case d < 0:
		return Duration(d) + " ago"
	}
	return "now"
}
