package queue

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/calendar"
	"github.com/timer/timer/internal/slots"
)

// A Schedule is what a repeating task has beyond any other. It is stored in fields of the
// task's record, where a time of 0 is none:
//
//	r  <slot>:<first>:<written>:<delay>:<until>:<previous>:<last success>:<given up>:<rule>
//	   which comes before all others
//	j  Jitter
//	c  CatchUpAll
//	a  the At of the put that set the rule
//	h  earlier rules that have slots left to run, each "<first>:<last>:<rule>|"
//	x  the slot was set by hand, so it has no jitter and is never skipped
//	z  <place>:<previous> from before the clock stepped back
//
// These speak of the latest claim, and the next one drops them:
//
//	b  its slot had been claimed before
//	q  it counts as no start, so it must not run
//	n  it was no start, and has left a slot that is due
//	k  <time>:<slot>; any slot after that time has given way to this one
//	m  the task has been edited since
//	o  <slot>:0 that it runs, if the task has been reset since
type Schedule struct {
	Repeat
	Slot        time.Time // that is running, or else the oldest that is still to run
	Previous    time.Time // the last slot that succeeded
	LastSuccess time.Time // when it did

	stored  string // the field r
	rule    rule
	first   time.Time     // slot of the rule
	written time.Time     // the latest present at which a slot was set
	delay   time.Duration // the amount of jitter
	givenUp time.Time     // the last slot that was, unless one has succeeded since
	at      time.Time
	earlier string

	formerPlace, formerPrevious time.Time

	byHand, begun, isNoStart bool
	isDamaged                bool // in a field that the scripts do not check
	isRunning                bool // its slot is
}

// decodeSchedule reads a record's fields. It returns nil unless r is the first of them,
// and the only one of its name, and has all its numbers.
func decodeSchedule(fields string) *Schedule {
	if !strings.HasPrefix(fields, "r=") || strings.Contains(fields, ",r=") {
		return nil
	}
	s := new(Schedule)
	number := func(text string) int64 {
		n, ok := integer(text, 18, true)
		s.isDamaged = s.isDamaged || !ok
		return n
	}
	for field := range strings.SplitSeq(fields, ",") {
		switch name, value, _ := strings.Cut(field, "="); name {
		case "r":
			s.stored = value
		case "j":
			s.Jitter = duration(number(value))
		case "c":
			s.CatchUpAll = true
		case "a":
			s.at = time.UnixMicro(number(value))
		case "h":
			s.earlier = value
		case "x":
			s.byHand = true
		case "z":
			place, previous, _ := strings.Cut(value, ":")
			s.formerPlace, s.formerPrevious = timeOrZero(number(place)), timeOrZero(number(previous))
		case "b":
			s.begun = true
		case "q":
			s.isNoStart = true
		}
	}

	var n [8]int64
	rest := s.stored
	for i := range n {
		var digits string
		var found, ok bool
		digits, rest, found = strings.Cut(rest, ":")
		n[i], ok = integer(digits, 18, false)
		if !found || !ok || float64(n[i]) >= 4e17 { // as Lua rounds it, and so that a sum has 18 digits
			return nil
		}
	}
	s.Slot, s.first, s.written, s.delay = time.UnixMicro(n[0]), time.UnixMicro(n[1]), time.UnixMicro(n[2]), duration(n[3])
	s.Until, s.Previous, s.LastSuccess, s.givenUp = timeOrZero(n[4]), timeOrZero(n[5]), timeOrZero(n[6]), timeOrZero(n[7])
	s.rule = decodeRule(rest)
	s.Cron, s.Zone, s.Every = s.rule.cron, s.rule.zone, s.rule.every
	return s
}

// microsOrZero undoes timeOrZero.
func microsOrZero(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
}

// A series is the slots of a schedule: those that earlier rules have left, and then its
// rule's. It knows nothing of Until.
type series []stretch

// A stretch is a rule's slots from the first to the last, if that is not zero.
type stretch struct {
	calendar    calendar.Schedule
	first, last time.Time
}

// Next implements [calendar.Schedule].
func (s series) Next(after time.Time) time.Time {
	for _, part := range s {
		slot := part.first
		if !slot.After(after) {
			slot = calendar.Next(part.calendar, after)
		}
		if !slot.IsZero() && (part.last.IsZero() || !slot.After(part.last)) {
			return slot
		}
	}
	return time.Time{}
}

// current returns the stretch of the schedule's own rule.
func (s series) current() stretch { return s[len(s)-1] }

// upTo returns the slots up to a time. Zero is no limit.
func (s series) upTo(last time.Time) slots.Calendar {
	if last.IsZero() {
		return slots.Calendar{Schedule: s}
	}
	return slots.Calendar{Schedule: limited{s, last}}
}

type limited struct {
	series
	last time.Time
}

func (l limited) Next(after time.Time) time.Time {
	if slot := l.series.Next(after); !slot.After(l.last) {
		return slot
	}
	return time.Time{}
}

// series returns the slots. The error is a calendar.ErrZone, or else backend.ErrDamaged.
func (s *Schedule) series() (series, error) {
	if s.isDamaged {
		return nil, errSchedule
	}
	var all series
	for text := range strings.SplitSeq(s.earlier, "|") {
		if text == "" {
			continue
		}
		part, err := decodeStretch(text)
		switch {
		case err == nil:
			all = append(all, part)
		case !errors.Is(err, calendar.ErrZone):
			return nil, err
		case s.CatchUpAll:
			return nil, fmt.Errorf("an earlier schedule has slots left, which Reset would skip: %w", err)
		} // or else one of its slots is to run anyway, and the stored one will do
	}
	current, err := newStretch(s.rule, s.first, time.Time{})
	return append(all, current), err
}

var errSchedule = fmt.Errorf("%w: its schedule cannot be read", backend.ErrDamaged)

func decodeStretch(text string) (stretch, error) {
	firstText, rest, _ := strings.Cut(text, ":")
	lastText, rule, _ := strings.Cut(rest, ":")
	first, okFirst := integer(firstText, 18, false)
	last, okLast := integer(lastText, 18, false)
	if !okFirst || !okLast {
		return stretch{}, errSchedule
	}
	return newStretch(decodeRule(rule), time.UnixMicro(first), time.UnixMicro(last))
}

func newStretch(r rule, first, last time.Time) (stretch, error) {
	cal, err := r.calendar(first)
	if err != nil && !errors.Is(err, calendar.ErrZone) {
		err = fmt.Errorf("%w: %s", errSchedule, err.Error())
	}
	return stretch{cal, first, last}, err
}

// due returns when the schedule's slot is due.
func (s *Schedule) due() time.Time {
	if s.byHand {
		return s.Slot
	}
	return s.Slot.Add(s.delay)
}

func (s *Schedule) policy() slots.Policy {
	return slots.Policy{CatchUpAll: s.CatchUpAll, Jitter: s.delay}
}

func (s *Schedule) isPastTheEnd(slot time.Time) bool {
	return slot.IsZero() || !s.Until.IsZero() && slot.After(s.Until)
}

// isDue reports whether the schedule has such a slot, and its time to run has come.
func (s *Schedule) isDue(slot, now time.Time) bool {
	return !s.isPastTheEnd(slot) && !slot.Add(s.delay).After(now)
}

// givesWay reports whether the slot, which has begun, is given up for a later one.
func (s *Schedule) givesWay(all series, now time.Time) bool {
	return !s.CatchUpAll && s.isDue(all.Next(s.Slot), now)
}

// Location returns the zone of the schedule's cron spec, or UTC.
func (s *Schedule) Location() *time.Location {
	cal, err := s.rule.calendar(s.first)
	if err != nil || s.Cron == "" {
		return time.UTC
	}
	return zoneOf(cal)
}

// String puts the rule into words, as "cron 0 9 * * 1 (Europe/Berlin)" or "every 5m".
func (s *Schedule) String() string {
	cal, err := s.rule.calendar(s.first)
	if err != nil {
		return strings.TrimSpace(fmt.Sprintf("cron %s %s", s.Cron, s.Zone))
	}
	return calendar.Describe(cal)
}

// ComingRuns returns when up to n of a repeating task's runs are due, with their jitter
// and in its zone, if they all succeed at once. The first is in the past if it is
// overdue. A task that is paused, dead or done has none, and nor has one that runs once.
func (t Task) ComingRuns(now time.Time, n int) ([]time.Time, error) {
	s := t.Schedule
	if s == nil || t.Paused || t.State != Waiting && t.State != Running {
		return nil, nil
	}
	all, err := s.series()
	if err != nil {
		return nil, err
	}
	var runs []time.Time
	zone, slot := s.Location(), s.Slot
	if !s.isRunning {
		runs = append(runs, t.Due.In(zone))
	}
	if !s.CatchUpAll && now.Add(-s.delay).After(slot) {
		slot = now.Add(-s.delay)
	}
	for slot = all.Next(slot); len(runs) < n && !s.isPastTheEnd(slot); slot = all.Next(slot) {
		runs = append(runs, slot.Add(s.delay).In(zone))
	}
	return runs[:min(len(runs), max(n, 0))], nil
}
