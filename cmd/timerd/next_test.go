package main

import (
	"encoding/json"
	"go/build"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNextPrintsRunsAndMarksClockChanges(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		args, want []string
	}{
		{
			[]string{"30 2 * * *", "--zone", "America/New_York", "--after", "2026-03-07T12:00Z"},
			[]string{"2026-03-08T03:30:00-04:00 clocks go forward 1h on Sun 8 Mar, from 02:00 to 03:00", "2026-03-09T02:30:00-04:00 "},
		}, {
			[]string{"2:30", "AM", "--zone", " europe/berlin", "--after", "2026-10-24 12:00"},
			[]string{"2026-10-25T02:30:00+02:00 ", "2026-10-26T02:30:00+01:00 clocks go back 1h on Sun 25 Oct, from 03:00 to 02:00"},
		}, {
			[]string{"CRON_TZ=Australia/Lord_Howe @daily", "--after", "2026-10-03"},
			[]string{"2026-10-04T00:00:00+10:30 ", "2026-10-05T00:00:00+11:00 clocks go forward 30m on Sun 4 Oct, from 02:00 to 02:30"},
		}, {
			[]string{"@yearly", "-z", "america/new york", "--after", "2060-07-01"},
			[]string{"2061-01-01T00:00:00-05:00 clocks go back 1h on Sun 7 Nov, from 02:00 to 01:00", "2062-01-01T00:00:00-05:00 "},
		},
		{[]string{"noon", "--after", "9999-12-31", "--redis", "redis://unused"}, []string{"9999-12-31T12:00:00Z "}},
	} {
		out, _ := typed(t, exitOK, append([]string{"next", "--json", "-n", "2"}, c.args...)...)
		var runs []map[string]string
		require.NoError(t, json.Unmarshal([]byte(out), &runs))
		var got []string
		for _, r := range runs {
			got = append(got, r["time"]+" "+r["clock_change"])
		}
		assert.Equal(t, c.want, got)
	}

	out, words := typed(t, exitOK, "next", "2:30", "--zone", "Europe/Berlin", "--after", "2026-03-29", "-n", "1")
	assert.Regexp(t, `\nSun 2026-03-29 03:30:00 CEST +2026-03-29 01:30:00 .* clocks go forward`, out)
	assert.Equal(t, "daily at 02:30 (Europe/Berlin)\n", words)
}

func TestNextRefusesWhatItCannotRead(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]string{
		`zone "Europe/Berln"`: {"9:00", "--zone", "Europe/Berln"},
		`zone ""`:             {"9:00", "--zone", ""},
		`zone "Mars/Olympus"`: {"CRON_TZ=Mars/Olympus 0 9 * * *"},
		"never fires":         {"0 0 30 2 *"},
		"cron spec":           {"0 9 1"},
		"0 to 23":             {"24:00"},
		"--after":             {"9:00", "--after", "tomorrow"},
		"--count":             {"9:00", "-n", "0"},
	} {
		out, message := typed(t, exitUsage, append([]string{"next"}, args...)...)
		assert.Empty(t, out)
		assert.Contains(t, message, want)
	}
}

// A test cannot hide this machine's zone files, which Go prefers.
func TestTheProgramCarriesItsOwnZoneData(t *testing.T) {
	program, err := build.ImportDir(".", 0)
	require.NoError(t, err)
	assert.Contains(t, program.Imports, "time/tzdata")
}

func TestTheLocalZoneIsRefusedIfTZNamesNone(t *testing.T) {
	_ = time.Local.String() // Go reads TZ once, and the other tests need the real one
	for _, tz := range []string{"Asia/Katmandoo", ":Asia/Katmandoo", "/no/such/zone"} {
		t.Setenv("TZ", tz)
		for _, args := range [][]string{
			{"next", "9:00", "-z", "Local"}, {"next", "CRON_TZ=Local @daily"}, {"jobs", "run", "n", "--slot", "2020-01-01 09:00"},
		} {
			_, message := typed(t, exitUsage, args...)
			assert.Contains(t, message, "since TZ is", args)
		}
		typed(t, exitOK, "next", "9:00")
	}
	for _, tz := range []string{"", "UTC0", "Asia/Kathmandu", ":Europe/Berlin"} {
		t.Setenv("TZ", tz)
		typed(t, exitOK, "next", "9:00", "-z", "Local")
	}
}
