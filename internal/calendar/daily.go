package calendar

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// Daily returns the schedule of a time of day in loc, on the given days or on
// all of them. It is cheap enough to be called for every use.
func Daily(at string, loc *time.Location, days ...time.Weekday) (Schedule, error) {
	second, err := parseTimeOfDay(at)
	if err != nil {
		return nil, fmt.Errorf("timer: time of day %s: %w", quote(at), err)
	}
	p := weekly{second: int32(second)}
	for _, d := range days {
		if d < time.Sunday || d > time.Saturday {
			return nil, fmt.Errorf("timer: weekday %d does not exist: use time.Sunday (0) to time.Saturday (6)", int(d))
		}
		p.days |= 1 << d
	}
	if p.days == 0 {
		p.days = everyDay
	}
	return inZone(p, loc, firstPass), nil
}

// weekly is the pattern of one time of day on some days of the week.
type weekly struct {
	second int32 // since midnight
	days   uint8 // a bit for each time.Weekday; never 0
}

const everyDay = 1<<7 - 1

func (w weekly) first(reading int64) int64 {
	match := reading + mod(int64(w.second)-reading, secondsPerDay)
	for !w.on(time.Unix(match, 0).UTC().Weekday()) {
		match += secondsPerDay
	}
	return match
}

func (w weekly) on(d time.Weekday) bool { return w.days&(1<<d) != 0 }

func (w weekly) String() string {
	layout := "15:04"
	if w.second%60 != 0 {
		layout = time.TimeOnly
	}
	at := time.Unix(int64(w.second), 0).UTC().Format(layout)
	if w.days == everyDay {
		return "daily at " + at
	}
	names := make([]string, 0, 7)
	for i := range time.Weekday(7) {
		if d := (time.Monday + i) % 7; w.on(d) {
			names = append(names, d.String()[:3])
		}
	}
	return strings.Join(names, ", ") + " at " + at
}

// mod is the remainder that is never negative.
func mod(a, b int64) int64 { return (a%b + b) % b }

var errNotATime = errors.New("write it like 09:05, 21:05:30, 9:05pm, 9 PM or noon")

// parseTimeOfDay returns the seconds since midnight.
func parseTimeOfDay(text string) (int, error) {
	if len(text) > MaxLength {
		return 0, errNotATime
	}
	text = strings.ToLower(strings.TrimSpace(text))
	suffix := strings.TrimLeft(text, "0123456789:.")
	digits := text[:len(text)-len(suffix)]
	suffix = strings.TrimSpace(suffix)
	if digits == "" && (suffix == "noon" || suffix == "midnight") {
		digits = "12"
	}
	hour, rest, ok := parseClock(digits)
	if !ok {
		return 0, errNotATime
	}

	switch suffix {
	case "":
		switch {
		case len(digits) <= 2:
			return 0, errors.New("an hour alone is ambiguous: add minutes, am or pm")
		case hour > 23:
			return 0, errors.New("hours run from 0 to 23, and midnight is 00:00")
		}
	case "am", "a.m.", "a.m", "a", "pm", "p.m.", "p.m", "p":
		if hour < 1 || hour > 12 {
			return 0, errors.New("with am or pm, hours run from 1 to 12")
		}
		hour %= 12
		if suffix[0] == 'p' {
			hour += 12
		}
	case "noon", "midnight":
		if hour != 12 || rest != 0 {
			return 0, errNotATime
		}
		if suffix == "midnight" {
			hour = 0
		}
	default:
		return 0, fmt.Errorf("%w, and give the zone and the days apart from it", errNotATime)
	}
	return hour*3600 + rest, nil
}

// parseClock reads H, H:MM, H.MM or H:MM:SS from text that holds only digits,
// colons and points. It returns the hour and the seconds past it.
func parseClock(text string) (hour, rest int, ok bool) {
	width := strings.IndexAny(text, ":.")
	if width < 0 {
		width = len(text)
	}
	hour, ok = twoDigits(text[:width])
	text = text[width:]
	if len(text) == 6 && text[0] != text[3] {
		return 0, 0, false // in 9:05.30 the point could start a fraction
	}
	for unit := 60; ok && text != ""; unit /= 60 {
		if unit == 0 || len(text) < 3 || isDigit(text[0]) {
			return 0, 0, false
		}
		var n int
		n, ok = twoDigits(text[1:3])
		ok = ok && n < 60
		rest += n * unit
		text = text[3:]
	}
	return hour, rest, ok
}

// twoDigits reads a number of one or two digits.
func twoDigits(text string) (n int, ok bool) {
	for i := range len(text) {
		if !isDigit(text[i]) {
			return 0, false
		}
		n = n*10 + int(text[i]-'0')
	}
	return n, len(text) == 1 || len(text) == 2
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
