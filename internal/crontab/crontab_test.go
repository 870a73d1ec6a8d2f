package crontab_test

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/crontab"
)

func sample(tb testing.TB) string {
	tb.Helper()
	text, err := os.ReadFile("testdata/sample.crontab")
	require.NoError(tb, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func read(t *testing.T, text string) crontab.File {
	t.Helper()
	file, err := crontab.Read(strings.NewReader(text), time.UTC)
	require.NoError(t, err, "%.200q", text)
	return file
}

func jobsOf(t *testing.T, text string) (jobs []string) {
	t.Helper()
	file := read(t, text)
	require.Empty(t, file.Problems, "%q", text)
	for _, j := range file.Jobs {
		jobs = append(jobs, fmt.Sprintf("%s | %v | %s | %q | %s %q", j.Name, j.Schedule, j.Command, j.Input, j.Shell, j.Variables))
	}
	return jobs
}

func onlyJob(t *testing.T, text string) crontab.Job {
	t.Helper()
	file := read(t, text)
	require.Empty(t, file.Problems, "%q", text)
	require.Len(t, file.Jobs, 1)
	return file.Jobs[0]
}

func TestVariablesApplyToTheLinesBelowThem(t *testing.T) {
	t.Parallel()
	file := read(t, sample(t))
	require.Len(t, file.Jobs, 4)
	var got []string
	for _, j := range file.Jobs {
		got = append(got, fmt.Sprint(j.Line, " ", j.Schedule, " ", j.Shell, " ", len(j.Variables)))
	}
	assert.Equal(t, []string{
		"5 cron 30 2 * * * (UTC) /bin/sh 1",
		"10 cron */15 9-17 * * mon-fri (Europe/Berlin) /bin/bash 4",
		"11 cron @weekly (Europe/Berlin) /bin/bash 4",
		"14 cron 0 8 1,15 * * (UTC) /bin/bash 5",
	}, got)
	assert.Equal(t, []string{"PATH=/usr/local/bin:/usr/bin:/bin", "SHELL=/bin/bash", "CRON_TZ=Europe/Berlin", "GREETING= Grüße "}, file.Jobs[1].Variables)

	tokyo, err := time.LoadLocation("Asia/Tokyo")
	require.NoError(t, err)
	file, err = crontab.Read(strings.NewReader(sample(t)), tokyo)
	require.NoError(t, err)
	assert.Contains(t, fmt.Sprint(file.Jobs[0].Schedule, file.Jobs[1].Schedule, file.Jobs[3].Schedule),
		"(Asia/Tokyo) cron */15 9-17 * * mon-fri (Europe/Berlin) cron 0 8 1,15 * * (Asia/Tokyo)")
}

func TestCrontabsAsPeopleSaveThemGiveTheSameJobs(t *testing.T) {
	t.Parallel()
	clean := sample(t)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for how, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"CRLF twice":       strings.ReplaceAll(clean, "\n", "\r\r\n"),
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"no last newline":  strings.TrimSuffix(clean, "\n"),
		"byte order mark":  "\ufeff" + clean,
		"joined files":     strings.Replace(clean, "SHELL", "\ufeffSHELL", 1),
		"UTF-16":           utf16,
		"indented, padded": strings.ReplaceAll(clean, "\n", " \t\n\n\t "),
		"columns":          strings.Replace(clean, "30 2 * * * ", "30\t2   *\u00a0*\t\t*  ", 1),
		"spaced variables": strings.Replace(clean, "SHELL=/bin/bash", `"SHELL" = '/bin/bash'`, 1),
		"capitals":         strings.NewReplacer("# name: ", "#Name : ", "@weekly", "@Weekly", "mon-fri", "MON-FRI").Replace(clean),
	} {
		assert.Equal(t, jobsOf(t, clean), jobsOf(t, text), how)
	}
}

func TestPercentStartsTheInput(t *testing.T) {
	t.Parallel()
	for written, want := range map[string][2]string{
		`date +\%F # today`:   {"date +%F # today", ""},
		`mail joe%Joe,%%5\%!`: {"mail joe", "Joe,\n\n5%!\n"},
		`cat%a%`:              {"cat", "a\n"},
		`echo a\\%b`:          {`echo a\\`, "b\n"},
		`echo a\\\%b \n`:      {`echo a\\%b \n`, ""},
		"echo caf\xe9":        {"echo caf\xe9", ""},
	} {
		job := onlyJob(t, "@daily "+written)
		assert.Equal(t, want, [2]string{job.Command, job.Input})
	}
}

func TestANameComesFromACommentOrFromTheCommandAlone(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"# name: backup\n@daily x":                                           `^backup$`,
		"## name: \"my backup\"\n# At 2 30\n\nA=1\n@daily x":                 `^my backup$`,
		"# name: backup\n#30 2 * * * backup\n\n@daily other":                 `^other-`,
		"# name: nightly\n# 30 3 * * * backup\n30 2 * * * backup":            `^nightly$`,
		"CC=ops @oncall team\n# name: nightly\n# @alice owns this\n@daily x": `^nightly$`,
		"@daily cd /srv/app && KEY=secret ./bin/sync.sh --key=other":         `^sync\.sh-[0-9a-f]{8}$`,
		`@daily KEY="a secret" x`:                                            `^job-[0-9a-f]{8}$`,
		"@daily (a; b)":                                                      `^job-`,
		"@daily /usr/local/bin/backup --all":                                 `^backup-184d4f52$`,
		"5 4 * * * /usr/local/bin/backup --all":                              `^backup-184d4f52$`,
	} {
		assert.Regexp(t, want, onlyJob(t, text).Name, text)
	}
	assert.Len(t, jobsOf(t, "@daily x 1\n@daily x 2\n@daily x 1%input"), 3)
}

func TestCommandsThatLookALittleLikeFieldsAreCommands(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"7z a x", "2>&1 x", "monitor", "sunrise", "A=1 x", "rooted x", "backup now", `echo \\`, "2to3"} {
		assert.Equal(t, command, onlyJob(t, "0 0 * * * "+command).Command)
	}
}

func badLines() map[string]string {
	return map[string]string{
		"0 30 2 * * * backup":               "sixth time field",
		"0 0 9 * * MON-FRI backup":          "sixth time field",
		"0 0 9 * * Wednesday backup":        "sixth time field",
		"0 0 12 * * ? 2027 backup":          "sixth time field",
		"30 2 * * * 2027 backup":            "sixth time field",
		"30 2 * * /bin/backup now":          "but the line has 4",
		"30 2 * * /bin/backup --all":        "but the line has 4",
		"30 2 * * backup --all":             `day of week "backup"`,
		"0 0 2 * * tues x":                  "sixth time field",
		"0 0 2 * * MON-THURS x":             "sixth time field",
		"0 0 2 * * 1–5 x":                   "sixth time field",
		"0 0 2 * * FRI#L x":                 "sixth time field",
		"30 2 * * * # backup":               "no command",
		"30 2 * *":                          "five time fields",
		"30 2 * * *":                        "no command",
		"30 2 * * * %input":                 "no command",
		"@daily":                            "no command",
		"60 2 * * * x":                      `minute "60"`,
		"0 0 30 2 * x":                      "never fires",
		"0 0 1-7 * MON x":                   "MON#1",
		"H 2 * * * x":                       "Jenkins",
		"0 9 1, 15 * * x":                   "without spaces",
		"0 9 * * mon - fri x":               "without spaces",
		"@reboot x":                         "when the host starts",
		"@every 5m x":                       "use a step",
		"@nightly x":                        "use @hourly",
		"30 2 * * * root backup":            "system crontab",
		`30 2 * * * backup \`:               "no continued lines",
		"export A=1":                        "without export",
		"m h dom mon dow command":           "starts no job",
		`A="x`:                              "does not end with it",
		`A="x" # why`:                       "a line of its own",
		"CRON_TZ=Europe/Berln":              `unknown time zone "Europe/Berln"`,
		"CRON_TZ=Europe/Berlin # ours":      "one word",
		"CRON_TZ=Europe/Berlin 0 9 * * * x": "a line of its own",
		"TZ=Europe/Berlin @daily x":         "a line of its own",
		"@hourly first":                     "the job on line 1 is called",
		"# name:":                           "the name is empty",
		"# a comment\r@daily x":             "carriage return",

		"# name: " + strings.Repeat("n", 513):   "the limit is 512",
		"@daily " + strings.Repeat("x", 33<<10): "longer than 32 KiB",
	}
}

func TestABadLineIsNamedWithItsCause(t *testing.T) {
	t.Parallel()
	for line, want := range badLines() {
		problems := read(t, "@daily first\r\n\r\n"+line+"\r\n@daily last").Problems
		require.Len(t, problems, 1, "%.60q", line)
		assert.Equal(t, 3, problems[0].Line)
		assert.Contains(t, problems[0].Text, want)
	}
	assert.NotContains(t, read(t, "*/90 * * * * x").Problems[0].Text, "timer.")
	assert.Contains(t, read(t, "# name: a\n# @daily a\n@daily b").Problems[0].Text, "the name on line 1 may be")
	problems := read(t, "# name: a\n@daily x\n# name: a\n@daily y\nnonsense").Problems
	require.Len(t, problems, 2)
	assert.Equal(t, []int{4, 5}, []int{problems[0].Line, problems[1].Line})
	assert.Contains(t, problems[0].Text, `line 2 is called "a" too`)
}

func TestWhatIsSeldomMeantGetsAWarning(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"@daily date +%F":               `write \%`,
		"@daily echo “hello”":           "curly quote",
		"PATH=$PATH:/opt/bin":           "does not expand",
		"A=1 # why":                     "part of the value",
		"MAILTO=ops@example.com":        "no mail",
		"TZ=Europe/Berlin":              "set by CRON_TZ",
		"cron_tz=Europe/Berlin":         "in capitals",
		"RANDOM_DELAY=5":                "no effect",
		"# name: gone\n# @daily gone\n": "no job follows",
		"@daily x # name: x":            "a line of its own",
	} {
		file := read(t, "@daily first\nMAILTO=\"\"\n"+line+"\n@daily last")
		assert.Empty(t, file.Problems)
		require.Len(t, file.Warnings, 1, line)
		assert.Equal(t, 3, file.Warnings[0].Line)
		assert.Contains(t, file.Warnings[0].Text, want)
	}
	assert.Contains(t, read(t, "@daily x\n# name: y").Warnings[0].Text, "no job follows")
	assert.Contains(t, read(t, "@daily x\nCRON_TZ=Europe/Berlin").Warnings[0].Text, "only to the jobs below it")
	assert.Empty(t, read(t, "TZ=Europe/Berlin\nCRON_TZ=Europe/Berlin\n@daily x").Warnings)
}

// endless is a file without end, which counts what is read of it.
type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	e.read += len(p)
	return len(p), nil
}

func TestAFileThatIsTooLargeEmptyOrNoTextIsRefused(t *testing.T) {
	t.Parallel()
	var many strings.Builder
	for i := range crontab.MaxJobs + 1 {
		fmt.Fprintln(&many, "@daily job", i)
	}
	huge := &endless{}
	for want, from := range map[string]io.Reader{
		"larger than 1 MiB":    huge,
		"more than 10000 jobs": strings.NewReader(many.String()),
		"it has no job":        strings.NewReader("# nothing yet\nA=1\n"),
		"not text":             strings.NewReader("\x7fELF\x00"),
	} {
		_, err := crontab.Read(from, time.UTC)
		assert.ErrorContains(t, err, want)
	}
	assert.Equal(t, crontab.MaxBytes+1, huge.read)
	assert.Len(t, read(t, strings.Repeat("x\n", 1000)).Problems, 20)
}

func FuzzRead(f *testing.F) {
	f.Add(sample(f))
	for line := range badLines() {
		f.Add(line[:min(len(line), 100)])
	}
	f.Fuzz(func(t *testing.T, text string) {
		file, err := crontab.Read(strings.NewReader(text), time.UTC)
		if err != nil {
			return
		}
		require.NotZero(t, len(file.Jobs)+len(file.Problems))
		for _, r := range append(file.Problems, file.Warnings...) {
			require.Positive(t, r.Line)
			require.Less(t, len(r.Text), 4*backend.MaxName+200)
		}
		names, now := map[string]bool{}, time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
		for _, job := range file.Jobs {
			require.NoError(t, backend.CheckName("name", job.Name))
			require.False(t, names[job.Name])
			names[job.Name] = true
			require.NotEmpty(t, job.Command)
			require.False(t, strings.ContainsAny(job.Command+strings.Join(job.Variables, ""), "\r\n\x00"))
			next := job.Schedule.Next(now)
			require.True(t, next.After(now) && next.Second() == 0, next)
		}
	})
}
