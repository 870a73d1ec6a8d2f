//go:build unix

package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
)

// TestMain lets this program be the guard that timerd cron starts.
func TestMain(m *testing.M) {
	if os.Args[len(os.Args)-1] == guardName || os.Getenv(asMain) != "" {
		logging.Enable() // as it is outside tests
		main()
	}
	testrig.Main(m)
}

// cron runs a crontab in this process, until stop is called or the test ends.
func (sh shell) cron(crontab string, args ...string) (log *serveOutput, stop func()) {
	sh.t.Helper()
	log = &serveOutput{}
	args = append([]string{"cron", scratchFile(sh.t, crontab), "--redis", sh.url}, args...)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.Equal(sh.t, exitOK, run(ctx, args, log, log), log) })
	stop = func() {
		cancel()
		running.Wait()
	}
	sh.t.Cleanup(stop)
	log.await(sh.t, "scheduled")
	return log, stop
}

// line waits for a line's job to be in the store.
func (sh shell) line(name string) timer.Job {
	sh.t.Helper()
	job := sh.store.Job(timer.KindTimer, name)
	sh.await(func() bool {
		_, err := job.Status(sh.t.Context())
		return err == nil
	})
	return job
}

// lastRun waits for a job to have run.
func (sh shell) lastRun(job timer.Job) timer.PastRun {
	sh.t.Helper()
	var runs []timer.PastRun
	sh.await(func() bool {
		runs, _ = job.Runs(sh.t.Context())
		return len(runs) > 0
	})
	return runs[0]
}

func realShell(t *testing.T) shell { return newShell(t, redistest.Start(t).Addr()) }

func TestCronCheckPrintsTheComingRunsWithoutRedis(t *testing.T) {
	t.Parallel()
	file := scratchFile(t, "# name: "+strings.ReplaceAll(hostile, "\r", "")+"\n30 2 * * * backup\nCRON_TZ=Asia/Tokyo\n@yearly date +%F")
	out, warnings := typed(t, exitOK, "cron", file, "--check", "--zone", "europe/berlin")
	assert.Regexp(t, `30 2 \* \* \* \(Europe/Berlin\) +(\w{3} [\d-]{10} 0[23]:30 +){3}backup`, out)
	assert.Regexp(t, `4 +date-\w{8} +@yearly \(Asia/Tokyo\) +\w{3} 20\d\d-01-01 00:00 `, out)
	assert.Contains(t, warnings, file+":4: warning: % ends the command")

	jobs := jsonOf[[]object](shell{t: t, url: "127.0.0.1:1"}, "cron", file, "--check")
	assert.Equal(t, []any{"cron 30 2 * * * (UTC)", "cron @yearly (Asia/Tokyo)"}, column(jobs, "schedule"))
	assert.Len(t, jobs[0]["coming"], 3)
}

func TestCronRefusesBeforeAnythingRuns(t *testing.T) {
	t.Parallel()
	sh := realShell(t)
	file := scratchFile(t, "* * * * * fine\n0 0 2 * * * six\n@daily fine\n\x1b[2J")
	assert.Regexp(t, `:2: .*sixth time field.*\n.*:3: the job on line 1.*\n.*:4: .*\ntimerd: nothing runs`, sh.fails(exitUsage, "cron", file))

	fine := scratchFile(t, "@daily true")
	for want, args := range map[string][]string{
		"cannot read the crontab": {file + "-gone"},
		"is a directory":          {t.TempDir()},
		"larger than 1 MiB":       {scratchFile(t, strings.Repeat("#\n", 1<<20))},
		":2: its SHELL":           {scratchFile(t, "SHELL=/no/such/sh\n@daily true")},
		":2: its HOME":            {scratchFile(t, "HOME=/no/such/home\n@daily true")},
		"unknown time zone":       {fine, "--zone", "Mars"},
		"must not be negative":    {fine, "--grace=-1s"},
		"goes with --check":       {fine, "--json"},
		"needs a token":           {fine, "--listen", ":0"},
	} {
		assert.Contains(t, sh.fails(exitUsage, append([]string{"cron"}, args...)...), want)
	}
	_, message := typed(t, exitUsage, "cron", fine, "--redis", "")
	assert.Contains(t, message, "no Redis is named")
	assert.Zero(t, sh.client.DBSize(t.Context()).Val())
}

func TestACommandKnowsItsRunAndNotTimerdsSecrets(t *testing.T) {
	sh, home := realShell(t), t.TempDir()
	t.Setenv("REDIS_URL", sh.url)
	t.Setenv("TIMERD_TOKEN", "secret")
	t.Setenv("TIMERD_WEBHOOK_SECRET", "secret")
	t.Setenv("INHERITED", "yes")
	t.Setenv("SHELL", "/no/such/sh")
	sh.cron("HOME=" + home + "\nCRON_TZ=Asia/Tokyo\nA = ' b'\n# name: env\n@yearly env >env; cat >input%one%two")
	job := sh.line("env")
	sh.ok("jobs", "run", "env", "--slot", "2020-01-01T00:00:00Z")
	require.Equal(t, timer.OutcomeOK, sh.lastRun(job).Outcome)

	env, err := os.ReadFile(filepath.Join(home, "env"))
	require.NoError(t, err)
	assert.Subset(t, strings.Split(string(env), "\n"), []string{"TIMER_SLOT=2020-01-01T09:00:00+09:00", "TIMER_ATTEMPT=1", "A= b", "INHERITED=yes", "SHELL=/bin/sh"})
	assert.Regexp(t, `(?m)^TIMER_TOKEN=\d{16}$`, string(env))
	assert.NotRegexp(t, `(?m)^(REDIS_URL|TIMERD_)`, string(env))
	input, err := os.ReadFile(filepath.Join(home, "input"))
	require.NoError(t, err)
	assert.Equal(t, "one\ntwo\n", string(input))
}

func TestAFailedCommandIsLoggedRecordedAndServed(t *testing.T) {
	t.Parallel()
	sh := realShell(t)
	log, _ := sh.cron("# name: dump\n@yearly echo dumping; printf '\\033[2Jno disk\\n' >&2; exit 3", "--listen", "127.0.0.1:0", "--token", "t0ken")
	job := sh.line("dump")
	sh.ok("jobs", "run", "dump")
	assert.Equal(t, "exit status 3\ndumping\n\x1b[2Jno disk", sh.lastRun(job).Error)
	log.await(t, `(?s)started name=dump.*output name=dump text=dumping\n.*text="\\x1b\[2Jno disk".*ERROR.*exit status 3`)
	assert.NotContains(t, log.String(), "\x1b")
	assert.Regexp(t, `(?s)Health +failing.*no disk`, sh.ok("jobs", "show", "dump"))

	base := "http://" + log.addr(t)
	for path, want := range map[string]string{"/metrics": `"dump"`, "/ui/": "dump", "/": "dump"} {
		status, _ := httpCall("GET", base+path, "")
		assert.NotEqual(t, http.StatusOK, status, path)
		status, body := httpCall("GET", base+path, "", "Authorization", "Bearer t0ken")
		assert.Equal(t, http.StatusOK, status, path)
		assert.Contains(t, body, want)
	}
	status, _ := httpCall("GET", base+"/health", "")
	assert.Equal(t, http.StatusOK, status)
}

func TestAnInterruptEndsACommand(t *testing.T) {
	t.Parallel()
	sh := realShell(t)
	log, _ := sh.cron("# name: hang\n@yearly echo asleep; sleep 600")
	job := sh.line("hang")
	sh.ok("jobs", "run", "hang")
	log.await(t, "asleep")
	sh.ok("jobs", "interrupt", "hang")
	log.await(t, "stopped before its end: signal: terminated")
	assert.Contains(t, sh.lastRun(job).Error, "interrupted")
}

func TestACommandMayFinishWithinTheGrace(t *testing.T) {
	t.Parallel()
	sh, home := realShell(t), t.TempDir()
	log, stop := sh.cron("HOME="+home+"\n# name: slow\n@yearly echo waiting; until [ -e go ]; do sleep 0.02; done", "--grace", "1h")
	job := sh.line("slow")
	sh.ok("jobs", "run", "slow")
	log.await(t, "waiting")
	go stop()
	log.await(t, "draining")
	require.NoError(t, os.WriteFile(filepath.Join(home, "go"), nil, 0o600))
	assert.Equal(t, timer.OutcomeOK, sh.lastRun(job).Outcome)
}

func TestAStoppedCommandRunsAgainOnlyWithRerun(t *testing.T) {
	t.Parallel()
	for flag, want := range map[string]timer.Health{"--rerun=false": timer.HealthLate, "--rerun": timer.HealthRunning} {
		sh := realShell(t)
		const crontab = "# name: slow\n@yearly echo asleep; sleep 600"
		log, stop := sh.cron(crontab, "--grace", "0", flag)
		job := sh.line("slow")
		sh.ok("jobs", "run", "slow")
		log.await(t, "asleep")
		stop()
		assert.Equal(t, timer.OutcomeCancelled, sh.lastRun(job).Outcome)

		sh.cron(crontab, "--grace", "0", flag)
		sh.await(func() bool {
			status, _ := job.Status(t.Context())
			return status.Health() == want && (want == timer.HealthRunning || !status.Skipped.IsZero())
		})
	}
}

func TestASlotLaterThanFiveMinutesIsSkippedAndReported(t *testing.T) {
	t.Parallel()
	sh := realShell(t)
	// The line's slot was ten minutes ago, and its record is from before that.
	slot := time.Now().UTC().Add(-10 * time.Minute).Truncate(time.Minute)
	crontab := "# name: odd\n" + slot.Format("4 15") + " * * * echo ran"
	_, stop := sh.cron(crontab)
	job := sh.line("odd")
	stop()
	missed := func() {
		require.NoError(t, sh.client.Set(t.Context(), sh.key("timer:odd"), fmt.Sprintf("1 1 0 0 %d d60", slot.Unix()-60), 0).Err())
	}

	missed()
	log, stop := sh.cron(crontab)
	log.await(t, "skipped the slot of "+slot.Format(time.RFC3339))
	stop()
	assert.Equal(t, timer.OutcomeSkipped, sh.lastRun(job).Outcome)
	assert.NotContains(t, log.String(), "started")

	missed()
	log, _ = sh.cron(crontab, "--max-lateness", "1h")
	log.await(t, "text=ran")
}

func TestTheCommandLineShowsAndControlsALeader(t *testing.T) {
	t.Parallel()
	sh := realShell(t)
	go func() {
		assert.NoError(t, sh.store.Lead(t.Context(), "relay", func(ctx context.Context) error {
			<-ctx.Done()
			return timer.ErrStop
		}))
	}()
	sh.await(func() bool { return strings.Contains(sh.ok("jobs", "list", "--kind", "leaders"), "running on") })
	assert.Contains(t, sh.fails(exitFailure, "jobs", "run", "relay"), "no extra runs")
	sh.ok("jobs", "interrupt", "relay")
	sh.await(func() bool { return strings.Contains(sh.ok("jobs", "list"), "nobody leads") })
	sh.fails(exitTrouble, "jobs", "list", "--check")
}
