package calendar

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"regexp"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
)

// This file refuses the specs of other schedulers that would be misread here, or blamed
// on the wrong field.

// The positions of the day fields among six.
const dayOfMonthAt, dayOfWeekAt = 3, 5

var (
	jenkinsHash   = regexp.MustCompile(`(^|[ ,])h($|[ ,/(])`)
	years         = regexp.MustCompile(`^(19|20|21)\d\d($|[-,/])`)
	weekdayNumber = regexp.MustCompile(`(^|[-,])\d`)
)

// refuseForeignText looks at a tidy spec as a whole.
func refuseForeignText(text string) error {
	words := strings.Fields(text)
	switch {
	case strings.Trim(text, "\"'`‘’“”") != text:
		return errors.New("it is still in quotes: leave them out")
	case strings.HasPrefix(text, "cron("), strings.HasPrefix(text, "cron ("):
		return errors.New("it is in the wrapper cron(...): leave that out, and AWS's last field too, which is the year")
	case strings.HasPrefix(text, "rate("):
		return errors.New("rate(...) is an interval, not a calendar: use timer.Every, or a step like */5 * * * *")
	case jenkinsHash.MatchString(text):
		return errors.New("it has Jenkins's H, which stands for a value that Jenkins picks: write a number, or */15 for H/15")
	case len(words) > 5 && years.MatchString(words[len(words)-1]):
		return fmt.Errorf("it ends in the year %s, and a spec has no year: leave that out", quote(words[len(words)-1]))
	}
	return nil
}

// refuseUnclearDays looks at the day fields of a spec that is otherwise sound.
func refuseUnclearDays(values []string, spec *cron.SpecSchedule) error {
	days, weekdays := values[dayOfMonthAt], values[dayOfWeekAt]
	if days == "?" && weekdayNumber.MatchString(weekdays) {
		return fmt.Errorf("day of week %s beside \"?\" is unclear, since 1 is Sunday in Quartz and AWS, and Monday in Spring and crontab: "+
			"write the names, like MON-FRI", quote(weekdays))
	}
	const week = 1<<7 - 1
	first := bits.TrailingZeros64(spec.Dom)
	if isWildcard(days) || isWildcard(weekdays) || spec.Dom>>first != week {
		return nil
	}
	nth := fmt.Sprint((first + 6) / 7)
	if first > 22 {
		nth = "L"
	}
	var instead []string
	for day := range time.Saturday + 1 {
		if (spec.Dow|spec.Dow>>7)>>day&1 == 1 { // 7 is Sunday too
			instead = append(instead, strings.ToUpper(day.String()[:3])+"#"+nth)
		}
	}
	return fmt.Errorf("it would run on each of the days %d-%d and also on every such weekday, since either day field is enough: "+
		"for a weekday once a month, write * as the day of month and %s as the day of week",
		first, first+6, cmp.Or(strings.Join(instead, ","), strings.ToUpper(weekdays)))
}

func isWildcard(value string) bool {
	return strings.HasPrefix(value, "*") || strings.HasPrefix(value, "?")
}

// sweepsMinutes reports whether a minute field is * or a step from it, which Quartz writes 0/15.
func sweepsMinutes(value string) bool { return isWildcard(value) || strings.HasPrefix(value, "0/") }
