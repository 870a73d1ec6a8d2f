package main

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"time"
	"unicode"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/calendar"
	"github.com/timer/timer/internal/display"
)

// lastYear is the last that RFC 3339 can write.
const lastYear = 9999

type nextCommand struct {
	Spec  []string `arg:"" help:"A cron spec in quotes, like '30 2 * * mon-fri', or a time of day, like 9:05pm."`
	Zone  string   `short:"z" aliases:"tz" default:"UTC" help:"An IANA time zone, like Europe/Berlin, or Local. The default is UTC, as in the library."`
	Count int      `short:"n" default:"10" help:"How many runs to print."`
	After string   `placeholder:"TIME" help:"Start after this time instead of now: 2027-03-27 or '2027-03-27 18:00' in the zone, or RFC 3339."`
	format
}

// A comingRun is one slot of a schedule.
type comingRun struct {
	Time time.Time `json:"time"`
	UTC  time.Time `json:"utc"`
	Zone string    `json:"zone"`
	// ClockChange says how the clocks have changed since the run before.
	ClockChange string `json:"clock_change,omitzero"`
}

func (cmd *nextCommand) Run(ctx context.Context, c *console) error {
	if cmd.Count < 1 {
		return usageErrorf("--count is %d, and must be at least 1", cmd.Count)
	}
	zone, err := loadZone(cmd.Zone)
	if err != nil {
		return err
	}
	schedule, err := parseSpec(strings.Join(cmd.Spec, " "), zone)
	if err != nil {
		return usageErrorf("%s", strings.TrimPrefix(err.Error(), "timer: "))
	}
	now := time.Now()
	after, err := parseAfter(cmd.After, now.In(schedule.Next(now).Location())) // the spec may name its own zone
	if err != nil {
		return err
	}
	cmd.remark(c, calendar.Describe(schedule))
	_, err = listing[comingRun, comingRun]{
		header: []string{"RUN", "UTC", "WHEN", "CLOCK CHANGE"},
		object: func(r comingRun) comingRun { return r },
		row: func(r comingRun) []cell {
			return []cell{word(r.Time.Format("Mon 2006-01-02 15:04:05 MST")), word(r.UTC.Format(time.DateTime)), relativeCell(r.Time, now), tinted(yellow, r.ClockChange)}
		},
	}.print(c, cmd.format, comingRuns(ctx, schedule, after, cmd.Count))
	return err
}

func comingRuns(ctx context.Context, schedule timer.Schedule, after time.Time, n int) iter.Seq2[comingRun, error] {
	return func(yield func(comingRun, error) bool) {
		for range n {
			next := schedule.Next(after)
			if next.IsZero() || max(next.Year(), next.UTC().Year()) > lastYear ||
				!yield(comingRun{next, next.UTC(), next.Location().String(), clockChange(after, next)}, ctx.Err()) {
				return
			}
			after = next
		}
	}
}

// clockChange describes the latest change of the clocks up to t, if they stand
// differently than they did at before.
func clockChange(before, t time.Time) string {
	offset := func(at time.Time) int {
		_, seconds := at.In(t.Location()).Zone()
		return seconds
	}
	if offset(before) == offset(t) {
		return ""
	}
	change, _ := t.ZoneBounds()
	for offset(change.Add(-1)) == offset(t) && change.After(before) { // not every bound is a change
		change, _ = change.Add(-1).ZoneBounds()
	}
	was := offset(change.Add(-1))
	old, way := change.In(time.FixedZone("", was)), "forward"
	if was > offset(t) {
		way = "back"
	}
	return fmt.Sprintf("clocks go %s %s on %s, from %s to %s", way, display.Duration(time.Duration(offset(t)-was)*time.Second),
		old.Format("Mon 2 Jan"), old.Format("15:04"), change.Format("15:04"))
}

// parseSpec tells the two notations apart first, so that an error speaks of
// the one that was meant.
func parseSpec(spec string, zone *time.Location) (timer.Schedule, error) {
	if strings.ContainsAny(spec, "*@=(") || !strings.Contains(spec, ":") && len(strings.Fields(spec)) > 2 {
		return timer.Cron(spec, zone)
	}
	return timer.Daily(spec, zone)
}

// loadZone also takes "utc" and "america/new york".
func loadZone(typed string) (*time.Location, error) {
	name := strings.ReplaceAll(strings.TrimSpace(typed), " ", "_")
	titled := []rune(strings.ToLower(name))
	for i, r := range titled {
		if i == 0 || !unicode.IsLetter(titled[i-1]) {
			titled[i] = unicode.ToUpper(r)
		}
	}
	for _, spelling := range []string{name, string(titled), strings.ToUpper(name)} {
		if zone, err := time.LoadLocation(spelling); err == nil && name != "" {
			return zone, checkZone(zone)
		}
	}
	return nil, usageErrorf("unknown time zone %q; use an IANA name, like Europe/Berlin or America/New_York", typed)
}

// checkZone refuses the local zone if it is not the one that the user has asked for.
func checkZone(zone *time.Location) error {
	if err := calendar.CheckLocal(zone); err != nil {
		return usageErrorf("%w", err)
	}
	return nil
}

// parseAfter reads a time in the zone of now, which is also the default.
func parseAfter(typed string, now time.Time) (time.Time, error) {
	if typed == "" {
		return now, nil
	}
	return parseTime("--after", typed, now.Location())
}
