package calendar

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
)

const (
	// MaxLength bounds a spec or a time of day, in bytes.
	MaxLength = 1000

	// searchYears covers the rarest spec. A fifth Monday in February comes
	// every 28 years, or after 40 across a century that has no leap day.
	searchYears = 40
)

// Cron returns the schedule of a cron spec in loc, or in the zone that the
// spec names.
func Cron(spec string, loc *time.Location) (Schedule, error) {
	s, err := parseCron(spec, loc)
	if err != nil {
		return nil, fmt.Errorf("timer: cron spec %s: %w", quote(spec), err)
	}
	return s, nil
}

// quote makes a user's text safe and short for an error.
func quote(text string) string {
	if len(text) > 100 {
		return fmt.Sprintf("%.100q...", text)
	}
	return strconv.Quote(text)
}

// cronPattern is the pattern of a cron spec.
type cronPattern struct {
	spec *cron.SpecSchedule // in UTC, where no reading is skipped or repeated
	text string
}

func (c *cronPattern) String() string { return "cron " + c.text }

func (c *cronPattern) first(reading int64) int64 {
	match := c.spec.Next(time.Unix(reading-1, 0).UTC())
	if match.IsZero() {
		return never
	}
	return match.Unix()
}

func parseCron(spec string, loc *time.Location) (*zoned, error) {
	if len(spec) > MaxLength {
		return nil, fmt.Errorf("it is longer than %d bytes", MaxLength)
	}
	words, loc, err := cutZone(strings.Fields(spec), loc)
	if err != nil {
		return nil, err
	}
	text := tidy(words)
	return cronSchedules.get(cronKey{text, loc}, func() (*zoned, error) { return parseTidyCron(text, loc) })
}

// cronSchedules lets the timers of one spec share its schedule, which is larger than a timer.
var cronSchedules cache[cronKey, zoned]

type cronKey struct {
	text string
	loc  *time.Location
}

func parseTidyCron(text string, loc *time.Location) (*zoned, error) {
	if err := refuseForeignText(text); err != nil {
		return nil, err
	}
	values, err := sixFields(text)
	if err != nil {
		return nil, err
	}
	for i, f := range cronFields() {
		values[i], err = f.normalize(values[i])
		if err != nil {
			return nil, err
		}
	}
	parsed, err := parseFields(values)
	if err != nil {
		return nil, findBadField(values, err)
	}
	if err := refuseUnclearDays(values, parsed); err != nil {
		return nil, err
	}

	p := &cronPattern{spec: parsed, text: text}
	if p.first(0) == never {
		return nil, errors.New("it never fires, because its months have no such day: the last day of a month is L")
	}
	const everyHour, minuteAt = 1<<24 - 1, 1
	switch {
	case parsed.Hour&everyHour == everyHour:
		return inZone(p, loc, elapsed), nil
	case sweepsMinutes(values[minuteAt]):
		return inZone(p, loc, bothPasses), nil
	}
	return inZone(p, loc, firstPass), nil
}

// cutZone removes a CRON_TZ= or TZ= prefix, whose zone then replaces loc.
func cutZone(words []string, loc *time.Location) ([]string, *time.Location, error) {
	if len(words) == 0 {
		return words, loc, nil
	}
	key, name, found := strings.Cut(words[0], "=")
	if !found || !strings.EqualFold(key, "CRON_TZ") && !strings.EqualFold(key, "TZ") {
		return words, loc, nil
	}
	name = strings.Trim(name, `"'`)
	if name == "" {
		return nil, nil, errors.New("the zone is empty: write it like CRON_TZ=Europe/Berlin, without spaces")
	}
	loc, err := LoadZone(name)
	if err != nil {
		return nil, nil, err
	}
	return words[1:], loc, CheckLocal(loc)
}

// tidy joins words in lower case, and closes up "1, 15" and "mon - fri", which
// would otherwise count as several fields.
func tidy(words []string) string {
	text := strings.ToLower(strings.Join(words, " "))
	for _, r := range [...][2]string{{"–", "-"}, {" - ", "-"}, {", ", ","}, {" ,", ","}} {
		text = strings.ReplaceAll(text, r[0], r[1])
	}
	return text
}

// sixFields splits a tidy spec into its fields, seconds first.
func sixFields(text string) ([]string, error) {
	switch word, _, _ := strings.Cut(text, " "); {
	case text == "@yearly" || text == "@annually":
		text = "0 0 1 1 *"
	case text == "@monthly":
		text = "0 0 1 * *"
	case text == "@weekly":
		text = "0 0 * * 0"
	case text == "@daily" || text == "@midnight":
		text = "0 0 * * *"
	case text == "@hourly":
		text = "0 * * * *"
	case word == "@every":
		return nil, errors.New("@every is an interval, not a calendar: use timer.Every, or a step like */5 * * * *")
	case word == "@reboot":
		return nil, errors.New("@reboot is not a calendar: use timer.New with an interval of 0")
	case strings.HasPrefix(word, "@"):
		return nil, errors.New("use @hourly, @daily, @weekly, @monthly or @yearly, with nothing after it")
	}
	switch values := strings.Fields(text); len(values) {
	case 5:
		return slices.Insert(values, 0, "0"), nil
	case 6:
		return values, nil
	default:
		return nil, fmt.Errorf("it needs five fields (minute, hour, day of month, month, day of week), "+
			"or six with seconds first and no year, but has %d", len(values))
	}
}

func parseFields(values []string) (*cron.SpecSchedule, error) {
	const options = cron.Second | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow |
		cron.Extended | cron.DowOrDom | cron.StepWildcard | cron.LenientSteps
	parsed, err := cron.MustNewParser(options).WithMaxSearchYears(searchYears).Parse(strings.Join(values, " "))
	if err != nil {
		return nil, err
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return nil, errors.New("it is not a calendar")
	}
	spec.Location = time.UTC
	return spec, nil
}

// findBadField finds the field that the parser refused, since its errors do not say.
func findBadField(values []string, err error) error {
	for i, f := range cronFields() {
		alone := []string{"*", "*", "*", "*", "*", "*"}
		alone[i] = values[i]
		if _, err := parseFields(alone); err != nil {
			return f.refuse(values[i])
		}
	}
	return err
}
