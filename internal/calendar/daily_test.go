package calendar_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/calendar"
)

func mustDaily(tb testing.TB, at string, loc *time.Location, days ...time.Weekday) calendar.Schedule {
	tb.Helper()
	s, err := calendar.Daily(at, loc, days...)
	require.NoError(tb, err)
	return s
}

func timesOfDay() map[string][]string {
	return map[string][]string{
		"00:00:00": {"00:00", "0:00", "12am", "12:00 AM", "midnight", "12 Midnight"},
		"00:30:00": {"12:30am"},
		"01:23:00": {"1:23"},
		"09:05:00": {"9:05", "09:05", " 9:05\t\n", "9.05", "9:05am", "09:05 A.M.", "9:05a"},
		"09:05:30": {"09:05:30", "9:05:30 am"},
		"12:00:00": {"12:00", "12pm", "noon", " NOON ", "12 noon", "12:00 noon"},
		"21:00:00": {"9pm", "9 PM", "9 p.m.", "9 p.m", "9p", "09  pm", "21:00"},
		"21:05:00": {"9:05pm", "9.05pm", "9:05\u202fPM", "9:05\u00a0p.m."},
		"23:59:00": {"23:59", "11:59 pm"},
	}
}

func TestTimesOfDayAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	for want, typed := range timesOfDay() {
		for _, at := range typed {
			assert.Equal(t, want, mustDaily(t, at, nil).Next(utc("2026-01-01T00:00")).Format(time.TimeOnly), "%q", at)
		}
	}
}

func badTimes() map[string][]string {
	return map[string][]string{
		"like 09:05": {
			"", " ", "noonish", "pm", "9:5", "9:60", "9:05:60", "9:", ":05", "9::05", "9:055", "0905", "-1:00", "9:05:30:00",
			"9:05:30.5", "9:05.30", "1 noon", "12:30 midnight", "９:０５", "9:05 ampm", "0 9 * * *",
		},
		"midnight is 00:00":     {"24:00", "25:30"},
		"from 1 to 12":          {"13pm", "0am", "21:00 pm"},
		"add minutes, am or pm": {"9", "21"},
		"the zone and the days": {"09:00 UTC", "09:00Z", "9:00+02:00", "9pm Monday"},
	}
}

func TestBadTimesOfDayNameTheCause(t *testing.T) {
	t.Parallel()
	for want, typed := range badTimes() {
		for _, at := range typed {
			s, err := calendar.Daily(at, nil)
			require.ErrorContains(t, err, want, "%q", at)
			require.ErrorContains(t, err, `time of day "`+at+`"`)
			assert.Nil(t, s)
		}
	}
	_, err := calendar.Daily(strings.Repeat("9", 1<<20), nil)
	require.Error(t, err)
	assert.Less(t, len(err.Error()), 300)
}

func TestDailyOnSomeDays(t *testing.T) {
	t.Parallel()
	s := mustDaily(t, "8:00", zone(t, "Asia/Tokyo"), time.Monday, time.Sunday, time.Monday)
	requireNext(t, s, "2026-01-01T00:00", "2026-01-03T23:00 2026-01-04T23:00 2026-01-10T23:00")
	requireNext(t, s, "1969-12-01T00:00", "1969-12-06T23:00")

	_, err := calendar.Daily("8:00", nil, time.Monday, 7)
	require.ErrorContains(t, err, "weekday 7 does not exist")
	_, err = calendar.Daily("8:00", nil, -1)
	require.ErrorContains(t, err, "weekday -1 does not exist")
}

func FuzzDaily(f *testing.F) {
	for _, table := range []map[string][]string{timesOfDay(), badTimes()} {
		for _, typed := range table {
			for _, at := range typed {
				f.Add(at, int64(1_772_953_200))
			}
		}
	}
	loc := zone(f, "America/New_York")
	f.Fuzz(func(t *testing.T, at string, seconds int64) {
		s, err := calendar.Daily(at, loc)
		for _, layout := range []string{"15:04", time.TimeOnly} {
			if clock, parseErr := time.Parse(layout, at); parseErr == nil && clock.Format(layout) == at {
				require.NoError(t, err)
				require.Equal(t, at, s.Next(utc("2026-01-01T00:00")).Format(layout))
			}
		}
		if err != nil {
			require.ErrorContains(t, err, "timer: time of day ")
			require.NotRegexp(t, `[[:cntrl:]]`, err.Error())
			return
		}
		requireSound(t, s, time.Unix(seconds%1e11, 0))
	})
}

func BenchmarkDailyAndNext(b *testing.B) {
	loc, after := zone(b, "Europe/Berlin"), utc("2026-06-02T12:00")
	for b.Loop() {
		s, _ := calendar.Daily("9:05pm", loc, time.Monday, time.Friday)
		s.Next(after)
	}
}
