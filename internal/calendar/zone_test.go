package calendar_test

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"sort"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/calendar"
)

const secondsPerDay = 24 * 60 * 60

// allZones returns every distinct IANA zone that the Go distribution carries.
func allZones(t *testing.T) []*time.Location {
	t.Helper()
	root, err := exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output()
	require.NoError(t, err)
	archive, err := zip.OpenReader(filepath.Join(strings.TrimSpace(string(root)), "lib", "time", "zoneinfo.zip"))
	require.NoError(t, err)
	defer func() { require.NoError(t, archive.Close()) }()

	var zones []*time.Location
	seen := map[string]bool{}
	for _, file := range archive.File {
		data, err := fs.ReadFile(archive, file.Name)
		require.NoError(t, err)
		if !seen[string(data)] {
			seen[string(data)] = true
			loc, err := time.LoadLocationFromTZData(file.Name, data)
			require.NoError(t, err)
			zones = append(zones, loc)
		}
	}
	require.Greater(t, len(zones), 300)
	return zones
}

// A change is a moment at which a zone's offset changes.
type change struct{ at, before, after int64 }

// history is a model of a zone that shares no method with the code under test:
// it finds the changes by probing offsets, and resolves readings by trying them.
type history struct {
	loc     *time.Location
	changes []change
}

func newHistory(loc *time.Location) history {
	const step = 3 * secondsPerDay
	h := history{loc: loc}
	for at, end := int64(0), utc("2042-01-01T00:00").Unix(); at < end; at += step {
		if before, after := h.offset(at), h.offset(at+step); before != after {
			n := sort.Search(step, func(i int) bool { return h.offset(at+int64(i)) != before })
			h.changes = append(h.changes, change{at + int64(n), before, after})
		}
	}
	return h
}

func (h history) offset(at int64) int64 {
	_, offset := time.Unix(at, 0).In(h.loc).Zone()
	return int64(offset)
}

// slot returns when a time of day runs, for a reading within three days of c.
func (h history) slot(c change, reading int64) int64 {
	first := reading - max(c.before, c.after)
	for _, at := range []int64{first, reading - min(c.before, c.after)} {
		if at+h.offset(at) == reading {
			return at
		}
	}
	return reading - c.before // skipped, so it moves forward by the gap
}

// requireSlots checks that s has exactly the slots in want, between the first
// and the last of them, from whichever moment it is asked.
func requireSlots(t *testing.T, s calendar.Schedule, want []int64, moments ...int64) {
	t.Helper()
	for _, at := range want {
		moments = append(moments, at, at-1)
	}
	for _, at := range moments {
		i, _ := slices.BinarySearch(want, at+1)
		if i == 0 || i == len(want) {
			continue
		}
		after := time.Unix(at, 999_999_999*(at&1)).UTC()
		if got := s.Next(after); got.Unix() != want[i] || got.Nanosecond() != 0 {
			require.Failf(t, "wrong slot", "%v after %v: got %v, want %v", s, after, got.UTC(), time.Unix(want[i], 0).UTC())
		}
	}
}

func TestClockChangesOfEveryZone(t *testing.T) {
	t.Parallel()
	rng := rand.New(rand.NewPCG(3, 4))
	gaps := map[int64]int{}
	for _, loc := range allZones(t) {
		h := newHistory(loc)
		hourly := mustCron(t, "15,45 * * * *", loc)
		for _, c := range h.changes {
			gaps[c.after-c.before]++
			low, high := c.at+min(c.before, c.after), c.at+max(c.before, c.after)
			inside := low + rng.Int64N(high-low)
			edge := []int64{low - 1, low, high - 1, high}[rng.IntN(4)]
			checkTimeOfDay(t, h, c, inside)
			checkTimeOfDay(t, h, c, edge)
			checkElapsed(t, h, c, hourly)
		}
	}
	for _, gap := range []int64{3600, -3600, 1800, -1800, 7200, secondsPerDay} {
		require.NotZero(t, gaps[gap], "no change of %d seconds was tried", gap)
	}
}

// checkTimeOfDay checks that the time of day of reading runs once a day around
// c, in Daily and Cron alike, and still runs if only that weekday matches.
func checkTimeOfDay(t *testing.T, h history, c change, reading int64) {
	t.Helper()
	var want []int64
	for d := int64(-2); d <= 2; d++ {
		want = append(want, h.slot(c, reading+d*secondsPerDay))
	}
	want = slices.Compact(want) // a skipped day moves onto the next
	clock := time.Unix(reading, 0).UTC()
	at := clock.Format(time.TimeOnly)
	spec := fmt.Sprintf("%d %d %d * * *", clock.Second(), clock.Minute(), clock.Hour())
	requireSlots(t, mustDaily(t, at, h.loc), want, c.at-1, c.at)
	requireSlots(t, mustCron(t, spec, h.loc), want, c.at-1, c.at)
	requireSlots(t, mustDaily(t, at, h.loc, clock.Weekday()), []int64{c.at - 4*secondsPerDay, h.slot(c, reading)}, c.at)
}

// checkElapsed checks that an hourly spec runs whenever the clock shows a match.
func checkElapsed(t *testing.T, h history, c change, s calendar.Schedule) {
	t.Helper()
	if c.before%900 != 0 || c.after%900 != 0 {
		return // the matches of such a zone fall between the probes
	}
	var want []int64
	for at := c.at/900*900 - 3600; at < c.at+2*3600; at += 900 {
		if (at+h.offset(at))%1800 == 900 {
			want = append(want, at)
		}
	}
	requireSlots(t, s, want, c.at-1, c.at)
}

// Far ahead a zone is a rule and not a table, and ZoneBounds stumbles over the
// last day of a leap year.
func TestEveryZoneRunsDailyAcrossTheEndOfALeapYear(t *testing.T) {
	t.Parallel()
	for _, loc := range allZones(t) {
		s := mustDaily(t, "12:00", loc)
		for _, year := range []int{2028, 2040, 2400} {
			var want []int64
			for day := 28; day < 36; day++ {
				want = append(want, time.Date(year, 12, day, 12, 0, 0, 0, loc).Unix())
			}
			requireSlots(t, s, want)
		}
	}
}

func TestSkippedAndRepeatedTimes(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ about, spec, zone, after, want string }{
		{"skipped", "30 2 * * *", "America/New_York", "2026-03-07T12:00", "2026-03-08T07:30 2026-03-09T06:30"},
		{"repeated", "30 1 * * *", "America/New_York", "2026-10-31T12:00", "2026-11-01T05:30 2026-11-02T06:30"},
		{"repeated east of Greenwich", "30 2 * * *", "Europe/Berlin", "2026-10-24T12:00", "2026-10-25T00:30 2026-10-26T01:30"},
		{"asked during the second pass", "30 1 * * *", "America/New_York", "2026-11-01T06:10", "2026-11-02T06:30"},
		{"moved past a later match", "10,40 2,3 * * *", "America/New_York", "2026-03-08T00:00", "2026-03-08T07:10 2026-03-08T07:40 2026-03-09T06:10"},
		{"several in one gap", "*/20 2 * * *", "Europe/Berlin", "2026-03-29T00:00", "2026-03-29T01:00 2026-03-29T01:20 2026-03-29T01:40 2026-03-30T00:00"},
		{"half an hour skipped", "15,35 2 * * *", "Australia/Lord_Howe", "2026-10-03T12:00", "2026-10-03T15:35 2026-10-03T15:45 2026-10-04T15:15"},
		{"midnight skipped", "@daily", "America/Santiago", "2025-09-06T12:00", "2025-09-07T04:00 2025-09-08T03:00"},
		{"a day skipped", "0 9 * * fri", "Pacific/Apia", "2011-12-25T00:00", "2011-12-30T19:00 2012-01-05T19:00"},
		{"always in the gap", "30 2 * 3 sun#2", "America/New_York", "2026-01-01T00:00", "2026-03-08T07:30 2027-03-14T07:30"},
		{"hourly, forward", "30 * * * *", "America/New_York", "2026-03-08T06:00", "2026-03-08T06:30 2026-03-08T07:30 2026-03-08T08:30"},
		{"hourly, back", "30 0-23 * * *", "America/New_York", "2026-11-01T05:00", "2026-11-01T05:30 2026-11-01T06:30 2026-11-01T07:30"},
		{"a star in the minutes, back", "*/15 0-6 * * *", "America/New_York", "2027-11-07T05:30", "2027-11-07T05:45 2027-11-07T06:00 2027-11-07T06:15 2027-11-07T06:30 2027-11-07T06:45 2027-11-07T07:00"},
		{"a star in the minutes of one hour", "0 0/30 2 * * ?", "Europe/Berlin", "2026-10-24T12:00", "2026-10-25T00:00 2026-10-25T00:30 2026-10-25T01:00 2026-10-25T01:30 2026-10-26T01:00"},
		{"a star in the minutes, forward", "*/30 0-6 * * *", "America/New_York", "2027-03-14T06:00", "2027-03-14T06:30 2027-03-14T07:00 2027-03-14T07:30 2027-03-14T08:00"},
		{"every other hour is a time of day", "0 */2 * * *", "Europe/Berlin", "2026-10-24T23:00", "2026-10-25T00:00 2026-10-25T03:00"},
	} {
		t.Run(c.about, func(t *testing.T) {
			t.Parallel()
			requireNext(t, mustCron(t, c.spec, zone(t, c.zone)), c.after, c.want)
		})
	}
}
