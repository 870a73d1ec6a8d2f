package calendar_test

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/calendar"
)

const toTheMinute = "2006-01-02T15:04"

func utc(text string) time.Time {
	t, err := time.Parse(toTheMinute, text)
	if err != nil {
		panic(err)
	}
	return t
}

func zone(tb testing.TB, name string) *time.Location {
	tb.Helper()
	loc, err := time.LoadLocation(name)
	require.NoError(tb, err)
	return loc
}

func mustCron(tb testing.TB, spec string, loc *time.Location) calendar.Schedule {
	tb.Helper()
	s, err := calendar.Cron(spec, loc)
	require.NoError(tb, err)
	return s
}

// requireNext checks the slots that follow after, all written in UTC.
func requireNext(t *testing.T, s calendar.Schedule, after, want string) {
	t.Helper()
	at := utc(after)
	for text := range strings.FieldsSeq(want) {
		at = s.Next(at)
		require.Equal(t, utc(text), at.UTC(), "%v", s)
	}
}

func TestCronSlots(t *testing.T) {
	t.Parallel()
	for _, c := range [][3]string{
		{"0 0 13 * 5", "2026-01-01T00:00", "2026-01-02T00:00 2026-01-09T00:00 2026-01-13T00:00"},
		{"0 0 */2 * 5", "2026-01-01T00:00", "2026-01-09T00:00 2026-01-23T00:00"},
		{"0 0 13 5 1,*", "2026-05-01T00:00", "2026-05-02T00:00 2026-05-03T00:00"},
		{"0 0 30 2 1,*/3", "2026-02-01T00:00", "2026-02-02T00:00 2026-02-04T00:00 2026-02-07T00:00"},
		{"0 0 2,*/10 * fri", "2026-01-01T00:00", "2026-01-02T00:00 2026-01-09T00:00 2026-01-11T00:00"},
		{"0 0 13 * *,1", "2026-01-01T00:00", "2026-01-13T00:00 2026-02-13T00:00"},
		{"0 0 9 ? * MON#1", "2026-01-01T00:00", "2026-01-05T09:00"},
		{"0 0 * * MON#1,TUE#1", "2026-01-01T00:00", "2026-01-05T00:00 2026-01-06T00:00 2026-02-02T00:00"},
		{"0 0 1-7 * *", "2026-01-06T00:00", "2026-01-07T00:00 2026-02-01T00:00"},
		// docs/migrating.md gives these two as unlike robfig/cron.
		{"0 0 1 * */2", "2026-01-01T00:00", "2026-02-01T00:00 2026-03-01T00:00 2026-08-01T00:00"},
		{"0 0 * * MON/2", "2026-01-04T00:00", "2026-01-05T00:00 2026-01-07T00:00 2026-01-09T00:00 2026-01-11T00:00"},
		{"0 0 30 2 mon", "2026-01-01T00:00", "2026-02-02T00:00"},
		{"0 0 * * 7", "2026-01-01T00:00", "2026-01-04T00:00"},
		{"0 0 L * *", "2028-01-31T00:00", "2028-02-29T00:00 2028-03-31T00:00 2028-04-30T00:00"},
		{"0 0 L-2 * *", "2026-02-01T00:00", "2026-02-26T00:00 2026-03-29T00:00"},
		{"0 0 LW * *", "2026-01-01T00:00", "2026-01-30T00:00 2026-02-27T00:00"},
		{"0 0 15W * *", "2026-02-01T00:00", "2026-02-16T00:00 2026-03-16T00:00 2026-04-15T00:00"},
		{"0 0 * * 5#3", "2026-01-01T00:00", "2026-01-16T00:00 2026-02-20T00:00"},
		{"0 0 * * 5L", "2026-01-01T00:00", "2026-01-30T00:00 2026-02-27T00:00"},
		{"0 0 29 2 *", "2096-03-01T00:00", "2104-02-29T00:00"},
		{"0 0 * 2 mon#5", "2026-01-01T00:00", "2044-02-29T00:00 2072-02-29T00:00 2112-02-29T00:00"},
		{"0 22-1 * * *", "2026-01-01T02:00", "2026-01-01T22:00 2026-01-01T23:00 2026-01-02T00:00 2026-01-02T01:00"},
		{"*/25 * * * *", "2026-01-01T00:00", "2026-01-01T00:25 2026-01-01T00:50 2026-01-01T01:00"},
		{"CRON_TZ=Asia/Kolkata 0 9 * * *", "2026-01-01T00:00", "2026-01-01T03:30"},
		{"0 0 * * *", "1969-12-30T12:00", "1969-12-31T00:00 1970-01-01T00:00"},
	} {
		requireNext(t, mustCron(t, c[0], nil), c[1], c[2])
	}
}

func TestCronWithSeconds(t *testing.T) {
	t.Parallel()
	s, noon := mustCron(t, "*/15 * * * * *", nil), utc("2026-01-01T12:00")
	assert.Equal(t, noon, s.Next(noon.Add(-time.Nanosecond)))
	assert.Equal(t, noon.Add(15*time.Second), s.Next(noon))
}

func TestOnlyTheScheduleChoosesTheZone(t *testing.T) {
	t.Parallel()
	tokyo := zone(t, "Asia/Tokyo")
	after := utc("2026-01-01T00:00")
	assert.Equal(t, utc("2026-01-01T09:00"), mustCron(t, "0 9 * * *", nil).Next(after.In(tokyo)))

	next := mustCron(t, "CRON_TZ=Europe/Berlin 0 9 * * *", tokyo).Next(after)
	assert.Equal(t, "2026-01-01 09:00:00 +0100 CET", next.String())
}

func spellings() map[string][]string {
	return map[string][]string{
		"0 9 * * 1-5": {
			" 0\t9  * *  MON-FRI\n", "0 9 * * Monday-Friday", "0 9 * * mon - fri", "0 9 * * Mon–Fri", "00 09 ? * mon-fri",
			"0 9 * * mon, tues, wed ,thurs , fri", "0 0 9 * * 1-5", "0\u00a09 * * 1-5",
		},
		"0 9 1,15 * *":    {"0 9 1, 15 * *", "0 9 1,15 * ?"},
		"0 0 * * 0,6":     {"0 0 * * sat-sun", "0 0 * * 6-7", "0 0 * * Saturday,SUNDAY"},
		"0 0 * * 0,2,5":   {"0 0 * * fri-tue/2"},
		"0 0 * * 5#L":     {"0 0 * * 5L", "0 0 * * 5l", "0 0 * * FRIL", "0 0 * * friday#l"},
		"0 0 * * 0#L":     {"0 0 * * 7L"},
		"0 0 1 4,7,9 *":   {"0 0 1 April,JUL,Sept *"},
		"0 0 L,15W * *":   {"0 0 l,15w * *"},
		"0 * * * *":       {"@hourly", "*/60 * * * *"},
		"0 0 * * *":       {"@daily", " @MIDNIGHT ", "0 */24 * * *", "0 0 * * mon-sun", "TZ=UTC @Daily"},
		"0 0 * * 0":       {"@weekly", "0 0 * * */7"},
		"0 0 1 * *":       {"@monthly", "0 0 */31 * *"},
		"0 0 1 1 *":       {"@yearly", "@annually", "0 0 1 */12 *"},
		"5,25,45 * * * *": {"5/20 * * * *", "5-59/20 * * * *"},
		"0 15 * * *":      {"CRON_TZ=Asia/Tokyo @daily", " cron_tz=\"Asia/Tokyo\"\t0 0 * * *", "TZ='Asia/Tokyo' 0 0 * * *"},
	}
}

func TestCronAsPeopleTypeIt(t *testing.T) {
	t.Parallel()
	for clean, typed := range spellings() {
		for _, spec := range typed {
			want, got := mustCron(t, clean, nil), mustCron(t, spec, nil)
			for at, n := utc("2026-01-01T00:00"), 0; n < 20; at, n = want.Next(at), n+1 {
				require.Equal(t, want.Next(at), got.Next(at).UTC(), "%q", spec)
			}
		}
	}
}

func badSpecs() map[string]string {
	return map[string]string{
		"":                              "five fields",
		"* * * *":                       "but has 4",
		"0 0 12 * * ? 2026":             "no year",
		"0 12 * * ? *":                  "no year",
		"0 12 ? * MON *":                "no year",
		"0 9 * * * /usr/bin/backup":     `day of week "/usr/bin/backup"`,
		"TZ=UTC":                        "but has 0",
		"CRON_TZ=":                      "the zone is empty",
		"CRON_TZ= 0 9 * * *":            "the zone is empty",
		"CRON_TZ=Europe/Berln @daily":   `unknown time zone "Europe/Berln"`,
		"*/0 * * * *":                   `minute "*/0"`,
		"60 * * * *":                    `minute "60" is not valid: use 0-59`,
		"60 * * * * *":                  `second "60"`,
		"0 24 * * *":                    `hour "24" is not valid: use 0-23`,
		"0 0 0 * *":                     `day of month "0"`,
		"0 0 * 13 *":                    `month "13"`,
		"0 0 * mayo *":                  `month "mayo"`,
		"0 0 * * 8":                     `day of week "8"`,
		"0 0 * * monsoon":               `day of week "monsoon"`,
		"0 0 * * L":                     "FRI#L",
		"0 0 * * 5#6":                   `day of week "5#6"`,
		"0 0 * * 1-5L":                  `day of week "1-5l"`,
		"1,,2 * * * *":                  `minute "1,,2"`,
		"0 0 * * 1,":                    `day of week "1,"`,
		"*-5 * * * *":                   `minute "*-5"`,
		"0 -5 * * * *":                  `minute "-5"`,
		"H * * * *":                     "Jenkins's H",
		"H */12 * * *":                  "Jenkins's H",
		"0 H(0-5) * * *":                "Jenkins's H",
		"H/15 * * * *":                  "Jenkins's H",
		"cron(0 9 ? * MON *)":           "the wrapper cron(...)",
		"rate(5 minutes)":               "an interval",
		"0 2 * * * 2019":                `the year "2019"`,
		"0 2 ? * MON 2019-2030":         `the year "2019-2030"`,
		`"0 9 * * *"`:                   "still in quotes",
		`'@daily'`:                      "still in quotes",
		"“0 9 * * *”":                   "still in quotes",
		`"CRON_TZ=UTC 0 9 * * *"`:       "still in quotes",
		`CRON_TZ=UTC "0 9 * * *"`:       "still in quotes",
		"0 0 9 ? * 2-6":                 "write the names",
		"0 9 ? * 2":                     "write the names",
		"0 0 9 ? * 6#3":                 "write the names",
		"0 0 9 ? * 6L":                  "write the names",
		"0 0 9 ? * MON,3":               "write the names",
		"0 0 0 1-7 * MON":               "MON#1",
		"0 0 1-7 * 1-3":                 " MON#1,TUE#1,WED#1 ",
		"0 0 8-14 * 5":                  "FRI#2",
		"0 0 15,16,17,18,19,20,21 * 7":  "SUN#3",
		"0 0 25-31 * sat":               "SAT#L",
		"*/90 * * * *":                  "use timer.Every",
		"0 */48 * * *":                  "a step of 48 is larger than the hour field",
		"0 0 */32 * *":                  "use timer.Every",
		"0 0 * * */14":                  "use timer.Every",
		"*/9999999999999999999 * * * *": "minute",
		"0 0 30 2 *":                    "never fires",
		"0 0 31W 4 *":                   "never fires",
		"0 0 L-30 2 *":                  "never fires",
		"0 0 */31 * mon#2":              "never fires",
		"@every 5m":                     "use timer.Every",
		"@EVERY":                        "use timer.Every",
		"@reboot":                       "use timer.New",
		"@fortnightly":                  "use @hourly",
		"@daily 9":                      "nothing after it",
		"\x1b[2J * * * *":               `"\x1b[2j"`,
		strings.Repeat("1,", 1<<19):     "longer than 1000 bytes",
	}
}

func TestBadSpecsNameTheCause(t *testing.T) {
	t.Parallel()
	for spec, want := range badSpecs() {
		s, err := calendar.Cron(spec, nil)
		require.ErrorContains(t, err, want, "%.50q", spec)
		assert.Nil(t, s)
		assert.Less(t, len(err.Error()), 400)
	}
}

func FuzzCron(f *testing.F) {
	for _, typed := range spellings() {
		for _, spec := range typed {
			f.Add(spec, int64(1_793_512_800))
		}
	}
	for spec := range badSpecs() {
		f.Add(spec[:min(len(spec), 100)], int64(0))
	}
	loc := zone(f, "America/New_York")
	f.Fuzz(func(t *testing.T, spec string, seconds int64) {
		s, err := calendar.Cron(spec, loc)
		if err != nil {
			require.ErrorContains(t, err, "timer: cron spec ")
			require.NotRegexp(t, `[[:cntrl:]]`, err.Error())
			return
		}
		requireSound(t, s, time.Unix(seconds%1e11, 0))
	})
}

// requireSound checks that s has a slot later than after, and agrees with
// itself about it.
func requireSound(t *testing.T, s calendar.Schedule, after time.Time) {
	t.Helper()
	next := s.Next(after)
	require.True(t, next.After(after), "%v after %v is %v", s, after, next)
	require.Equal(t, next, s.Next(next.Add(-time.Nanosecond)))
	require.Equal(t, next, s.Next(after.Add(next.Sub(after)/2)))
	require.Equal(t, next, calendar.Latest(s, after, next))
}

func BenchmarkCronNext(b *testing.B) {
	loc := zone(b, "Europe/Berlin")
	for _, spec := range []string{"* * * * * *", "*/5 * * * *", "30 2 * * mon-fri", "0 0 L * *", "0 0 29 2 *"} {
		b.Run(spec, func(b *testing.B) {
			s, after := mustCron(b, spec, loc), utc("2026-06-02T12:00")
			for b.Loop() {
				s.Next(after)
			}
		})
	}
}
