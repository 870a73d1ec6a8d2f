package server

import (
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	// maxSeconds is in the year 5138. As milliseconds it is in 1973.
	maxSeconds = 1e11

	// minSeconds is the start of 2001. A smaller number is a delay, a date or a count of days.
	minSeconds = 978307200

	maxDelay = 100 * 365 * 24 * time.Hour
)

// A when is a time or a delay, or neither, as a client sent it.
type when struct {
	at      time.Time // zero if there is none
	delay   time.Duration
	delayed bool
}

// isSet reports whether the client gave a time or a delay.
func (w when) isSet() bool { return w.delayed || !w.at.IsZero() }

// parseWhen reads a request's time, which it calls field, and its delay. A time of 0 is
// none, since that is what typed clients send for an unset field. A null is what some make
// of a calculation that failed, so it needs the other field beside it.
func parseWhen(field string, at, delay scalar) (w when, err error) {
	if at.present && (!delay.present || at.text != unsetTime) {
		w.at, err = parseTime(field, strings.TrimSpace(at.text))
	}
	switch {
	case err != nil:
		return w, err
	case delay.present && !w.at.IsZero():
		return w, invalid("give %s or delay, not both", field)
	case delay.present:
		w.delayed = true
		w.delay, err = parseDelay("delay", strings.TrimSpace(delay.text))
		return w, err
	case w.at.IsZero() && at.null:
		return w, invalid("%s is null; give a time, or a delay of \"0s\" for now", field)
	case w.at.IsZero() && delay.null:
		return w, invalid(`delay is null; give a duration such as "90s", or "0s" for now`)
	}
	return w, nil
}

// unsetTime is how Go's clients write a time that they have not set.
const unsetTime = "0001-01-01T00:00:00Z"

// parseTime returns the zero time for 0.
func parseTime(field, text string) (time.Time, error) {
	if seconds, ok := parseNumber(text); ok {
		switch {
		case seconds >= maxSeconds:
			return time.Time{}, invalid("%s %.40s looks like milliseconds or a finer unit; send Unix seconds", field, text)
		case seconds == 0:
			return time.Time{}, nil
		case seconds < minSeconds:
			return time.Time{}, invalid("%s %.40s, as Unix seconds, is long in the past; send seconds since 1970, or an RFC 3339 time such as 2030-01-31T09:00:00Z", field, text)
		}
		return time.UnixMicro(int64(math.Round(seconds * 1e6))), nil
	}
	// RFC 3339 allows lower case, and a space for the T.
	standard := strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00"} {
		switch at, err := time.Parse(layout, standard); {
		case err != nil:
		case at.Unix() >= maxSeconds:
			return time.Time{}, invalid("%s %.40q is too far in the future", field, text)
		case at.Unix() < minSeconds:
			return time.Time{}, invalid("%s %.40q is long in the past; a time must be in 2001 or later", field, text)
		default:
			return at, nil
		}
	}
	if _, err := time.Parse(time.RFC3339, standard+"Z"); err == nil {
		return time.Time{}, invalid("%s %.40q has no time zone; add Z or an offset such as +02:00", field, text)
	}
	return time.Time{}, invalid("%s %.40q is neither Unix seconds nor an RFC 3339 time such as 2030-01-31T09:00:00Z", field, text)
}

// parseNumber takes decimal numbers only: no NaN, Inf or hexadecimal.
func parseNumber(text string) (float64, bool) {
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil && strings.Trim(text, "0123456789.eE+-") == ""
}

// parseDelay reads the duration in a field.
func parseDelay(field, text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	ok := err == nil
	if !ok && len(text) <= 100 {
		d, ok = parseSpelledDelay(strings.ToLower(text))
	}
	switch _, bare := parseNumber(text); {
	case !ok && bare:
		return 0, invalid(`%s %.40s has no unit; write it like "90s" or "500ms"`, field, text)
	case !ok:
		return 0, invalid(`%s %.40q is not a duration such as "90s", "1h30m" or "2d"`, field, text)
	case err != nil && capitalM.MatchString(text) && !afterHours.MatchString(text):
		return 0, invalid(`%s %.40q: is M minutes or months? Write "m" for minutes, or give days`, field, text)
	case d < 0:
		return 0, invalid("%s %.40q is negative", field, text)
	case d > maxDelay:
		return 0, invalid("%s %.40q is over 100 years", field, text)
	}
	return d, nil
}

// These are compiled once and never change.
var (
	delayTerm = regexp.MustCompile(`^(\d+(?:\.\d+)?) *([a-z]+)[ ,]*`)

	// An M may mean months, unless it is the only one and follows hours.
	capitalM   = regexp.MustCompile(`\d *M(?:[^a-zA-Z]|$)`)
	afterHours = regexp.MustCompile(`^[^M]*\d *(?i:h[a-z]*)[ ,]*[\d.]+ *M[^M]*$`)
)

// parseSpelledDelay reads the likes of "2d" and "1 hour 30 min".
func parseSpelledDelay(text string) (time.Duration, bool) {
	var total float64
	for {
		term := delayTerm.FindStringSubmatch(text)
		if term == nil {
			return 0, false
		}
		unit := delayUnit(term[2])
		if unit == 0 {
			return 0, false
		}
		n, _ := parseNumber(term[1])
		total += n * float64(unit)
		text = text[len(term[0]):]
		if text == "" {
			return time.Duration(min(total, float64(2*maxDelay))), true
		}
	}
}

func delayUnit(name string) time.Duration {
	switch name {
	case "ms", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return 24 * time.Hour
	case "w", "week", "weeks":
		return 7 * 24 * time.Hour
	}
	return 0
}

// headerSeconds reads a header that holds seconds, or a duration with a unit.
func headerSeconds(h http.Header, name string) (d time.Duration, present bool, err error) {
	text := strings.TrimSpace(h.Get(name))
	if text == "" {
		return 0, false, nil
	}
	if seconds, ok := parseNumber(text); ok && seconds >= 0 {
		return time.Duration(min(seconds, maxDelay.Seconds()) * float64(time.Second)), true, nil
	}
	d, err = parseDelay(name, text)
	if err != nil {
		return 0, true, invalid("%s must be a number of seconds, not %.40q", name, text)
	}
	return d, true, nil
}
