package calendar

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A cronField is one column of a cron spec.
type cronField struct {
	name  string
	size  int    // how many values it has
	all   string // those values, as a range
	takes string // what it accepts, for errors
}

const (
	dayOfMonth = "day of month"
	month      = "month"
	dayOfWeek  = "day of week"
)

func cronFields() [6]cronField {
	return [...]cronField{
		{"second", 60, "0-59", "0-59"},
		{"minute", 60, "0-59", "0-59"},
		{"hour", 24, "0-23", "0-23"},
		{dayOfMonth, 31, "1-31", "1-31, L, L-3, LW or 15W"},
		{month, 12, "1-12", "1-12 or JAN-DEC"},
		{dayOfWeek, 7, "0-6", "0-7, SUN-SAT, FRI#3 or FRI#L"},
	}
}

func (f cronField) refuse(value string) error {
	return fmt.Errorf("%s %s is not valid: use %s, or *, a list (1,3), a range (1-5) or a step (*/2)",
		f.name, quote(value), f.takes)
}

// normalize rewrites a lower-case value in the parser's spelling, and refuses
// what the parser would silently read as something else.
func (f cronField) normalize(value string) (string, error) {
	items := strings.Split(value, ",")
	for i, item := range items {
		span, step, stepped := strings.Cut(item, "/")
		if span == "" || len(span) > 1 && strings.ContainsAny(span, "*?") {
			return "", f.refuse(value)
		}
		if span == "?" && f.name != dayOfMonth && f.name != dayOfWeek {
			// This is how a spec of five fields and a year shows itself.
			return "", fmt.Errorf("%s is \"?\", which only a day can be: use *, and note that "+
				"six fields begin with seconds and have no year", f.name)
		}
		items[i] = f.respell(span)
		if i > 0 && isWildcard(span) {
			items[i] = f.all // only a leading * makes the day fields combine with AND
		}
		if stepped {
			if n, err := strconv.Atoi(step); err == nil && n > f.size {
				return "", fmt.Errorf("a step of %d is larger than the %s field, which starts again after %d values: "+
					"use timer.Every for such an interval", n, f.name, f.size)
			}
			items[i] += "/" + step
		}
	}
	return strings.Join(items, ","), nil
}

// respell shortens the names in a value or a range, and turns 5L into 5#L.
func (f cronField) respell(span string) string {
	if f.name != month && f.name != dayOfWeek {
		return span
	}
	if low, high, isRange := strings.Cut(span, "-"); isRange {
		return f.shorten(low) + "-" + f.shorten(high)
	}
	if weekday, nth, isNth := strings.Cut(span, "#"); isNth {
		return f.shorten(weekday) + "#" + nth
	}
	if weekday, isLast := strings.CutSuffix(span, "l"); isLast && weekday != "" && f.name == dayOfWeek {
		return f.shorten(weekday) + "#l"
	}
	return f.shorten(span)
}

// shorten cuts a name such as "thurs" or "september" to its three letters.
func (f cronField) shorten(word string) string {
	if len(word) <= 3 {
		return word
	}
	for i := range f.size {
		name := time.Month(i + 1).String()
		if f.name == dayOfWeek {
			name = time.Weekday(i).String()
		}
		if strings.HasPrefix(strings.ToLower(name), word) {
			return word[:3]
		}
	}
	return word
}
