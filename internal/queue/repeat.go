package queue

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/calendar"
)

// Repeat converts to tasks.Repeat, which describes it.
type Repeat struct {
	Cron       string
	Every      time.Duration
	Zone       string
	Until      time.Time
	Jitter     time.Duration
	CatchUpAll bool
}

// A RepeatError says what is wrong with a [Repeat].
type RepeatError struct {
	Field string // its name in Go
	Err   error
}

func (e *RepeatError) Error() string { return "Repeat." + e.Field + ": " + e.Err.Error() }

// Unwrap returns Err, and that it is an invalid input.
func (e *RepeatError) Unwrap() []error { return []error{e.Err, backend.ErrInvalid} }

// Check returns a [*RepeatError], or nil.
func (r Repeat) Check() error {
	_, err := r.check()
	return err
}

// check returns the calendar of a cron spec, or nil for an interval.
func (r Repeat) check() (calendar.Schedule, error) {
	const localZone = "Local is another zone on every host; use an IANA name, like Europe/Berlin"
	refuse := func(field, format string, args ...any) (calendar.Schedule, error) {
		return nil, &RepeatError{field, fmt.Errorf(format, args...)}
	}
	switch {
	case r.Cron == "" && r.Every == 0:
		return refuse("Cron", "a schedule needs a cron spec or an interval")
	case r.Cron != "" && r.Every != 0:
		return refuse("Every", "a schedule has a cron spec or an interval, not both")
	case r.Cron == "" && r.Every < time.Millisecond:
		return refuse("Every", "%v is less than a millisecond", r.Every)
	case r.Cron == "" && r.Zone != "":
		return refuse("Zone", "an interval has no zone; for a time of day use a cron spec")
	case r.Jitter < 0:
		return refuse("Jitter", "%v is negative", r.Jitter)
	case r.Until.UTC().Year() > 9999:
		return refuse("Until", "it is in the year %d, after 9999", r.Until.UTC().Year())
	case r.Zone == "Local":
		return refuse("Zone", localZone)
	case strings.Contains(r.Cron, "Local"):
		return refuse("Cron", localZone)
	case r.Cron == "":
		return nil, nil //nolint:nilnil // An interval has none until it has a first slot.
	}
	if _, err := calendar.LoadZone(r.Zone); err != nil {
		return refuse("Zone", "%w", err)
	}
	cal, err := r.rule().calendar(time.Time{})
	if err != nil {
		return refuse("Cron", "%w", err)
	}
	return cal, nil
}

// zoneOf returns the zone that a cron spec is read in.
func zoneOf(cal calendar.Schedule) *time.Location { return cal.Next(time.Unix(0, 0)).Location() }

func (r Repeat) rule() rule {
	if r.Cron == "" {
		return rule{every: duration(micros(r.Every))}
	}
	return rule{cron: r.Cron, zone: r.Zone}
}

// A rule is the part of a [Repeat] that makes the slots. It is stored as the interval,
// or as "<cron>;<zone>".
type rule struct {
	cron, zone string
	every      time.Duration
}

var errRule = errors.New("it has neither a cron spec nor an interval")

func (r rule) String() string {
	if r.cron == "" {
		return strconv.FormatInt(micros(r.every), 10)
	}
	return escape(r.cron) + ";" + escape(r.zone)
}

// decodeRule returns a rule, whose calendar says if it is damaged.
func decodeRule(text string) rule {
	if cron, zone, found := strings.Cut(text, ";"); found {
		return rule{cron: unescape(cron), zone: unescape(zone)}
	}
	every, _ := strconv.ParseUint(text, 10, 63)
	return rule{every: duration(int64(every))}
}

// calendar returns the rule's slots. Those of an interval include the given time.
func (r rule) calendar(slot time.Time) (calendar.Schedule, error) {
	if r.cron == "" && r.every < time.Millisecond {
		return nil, errRule
	}
	if r.cron == "" {
		return calendar.Grid{Origin: slot, Step: r.every}, nil
	}
	zone, err := calendar.LoadZone(r.zone)
	if err != nil {
		return nil, err
	}
	return calendar.Cron(r.cron, zone)
}
