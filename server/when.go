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
	maxDelay   = 100 * 365 * 24 * time.Hour
)

// A when is a time or a delay, or neither, as a client sent it.
type when struct {
	at      time.Time // zero if there is none
	delay   time.Duration
	delayed bool
}

// parseWhen reads a request's time, which it calls field, and its delay. A time
// of 0 is none, since that is what typed clients send for an unset field.
func parseWhen(field string, at, delay scalar) (w when, err error) {
	if at.present {
		if w.at, err = parseTime(field, strings.TrimSpace(at.text)); err != nil {
			return w, err
		}
	}
	if w.delayed = delay.present; !w.delayed {
		return w, nil
	}
	if !w.at.IsZero() {
		return w, invalid("give %s or delay, not both", field)
	}
	w.delay, err = parseDelay(strings.TrimSpace(delay.text))
	return w, err
}

func parseTime(field, text string) (time.Time, error) {
	if seconds, ok := parseNumber(text); ok {
		switch {
		case seconds >= maxSeconds:
			return time.Time{}, invalid("%s %.40s looks like milliseconds or a finer unit; send Unix seconds", field, text)
		case seconds == 0:
			return time.Time{}, nil
		}
		return time.UnixMicro(int64(math.Round(max(seconds, 0) * 1e6))), nil
	}
	// RFC 3339 allows lower case, and a space for the T.
	standard := strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00"} {
		if at, err := time.Parse(layout, standard); err == nil {
			if at.Unix() >= maxSeconds {
				return time.Time{}, invalid("%s %.40q is too far in the future", field, text)
			}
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

func parseDelay(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	ok := err == nil
	if !ok && len(text) <= 100 {
		d, ok = parseSpelledDelay(strings.ToLower(text))
	}
	switch _, bare := parseNumber(text); {
	case !ok && bare:
		return 0, invalid(`delay %.40s has no unit; write it like "90s" or "500ms"`, text)
	case !ok:
		return 0, invalid(`delay %.40q is not a duration such as "90s", "1h30m" or "2d"`, text)
	case d < 0:
		return 0, invalid("delay %.40q is negative", text)
	case d > maxDelay:
		return 0, invalid("delay %.40q is over 100 years", text)
	}
	return d, nil
}

// delayTerm is compiled once and never changes.
var delayTerm = regexp.MustCompile(`^(\d+(?:\.\d+)?) *([a-z]+)[ ,]*`)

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
		if text = text[len(term[0]):]; text == "" {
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
	if d, err = parseDelay(text); err != nil {
		return 0, true, invalid("%s must be a number of seconds, not %.40q", name, text)
	}
	return d, true, nil
}
