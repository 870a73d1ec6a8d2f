package main

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
)

// hourly starts the node-wide timer "sync", and waits until Redis knows it.
func (sh shell) hourly(fn timer.Func, opts ...timer.Option) {
	sh.t.Helper()
	tm, err := timer.Every(sh.t.Context(), time.Hour, fn, append(opts, timer.NodeWide(sh.store, "sync"))...)
	require.NoError(sh.t, err)
	sh.await(func() bool { return !tm.Next().IsZero() })
}

func TestCheckFailsBetweenTheAttemptsOfARetry(t *testing.T) {
	eachShell(t, func(t *testing.T, sh shell) {
		sh.hourly(func(context.Context) error { return errors.New("503") }, timer.Immediate(), timer.Retry(3, 20*time.Minute))
		sh.await(func() bool { return jsonOf[object](sh, "jobs", "show", "sync")["health"] == "failing" })
		assert.Contains(t, sh.fails(exitTrouble, "jobs", "list", "--check"), "1 failing")
		assert.Regexp(t, `failing .* in (19m 5.s|20m) +503\n`, sh.ok("jobs", "list"))
		assert.Contains(t, sh.ok("jobs", "interrupt", "sync"), "given that up")
		assert.Regexp(t, `failing .* in (59m .*s|1h) +503\n`, sh.ok("jobs", "list"))
	})
}

func TestCheckFailsAfterASkippedSlot(t *testing.T) {
	eachShell(t, func(t *testing.T, sh shell) {
		everySecond, err := timer.Cron("* * * * * *", nil)
		require.NoError(t, err)
		sh.await(func() bool {
			_, err := sh.store.Scheduled("report").MaxLateness(1).At(t.Context(), everySecond, func(context.Context) error { return nil })
			require.NoError(t, err)
			return jsonOf[object](sh, "jobs", "show", "report")["skipped"] != nil
		})
		assert.Contains(t, sh.fails(exitTrouble, "jobs", "list", "--check"), "1 late")
		assert.Contains(t, sh.ok("jobs", "list"), "a slot was skipped")
		assert.Regexp(t, `Skipped +2\d{3}-`, sh.ok("jobs", "show", "report"))
	})
}

func TestJobsRunBackfillsASlot(t *testing.T) {
	eachShell(t, func(t *testing.T, sh shell) {
		sh.schedule("annual")
		assert.Contains(t, sh.ok("jobs", "run", "annual", "--slot", "2020-01-01T00:00:00Z"), "for the slot of ")
		assert.Contains(t, sh.ok("jobs", "list"), "1 extra run waiting")
		assert.Regexp(t, `Asked for +1 extra run waiting`, sh.ok("jobs", "show", "annual"))
		assert.Equal(t, []any{"2020-01-01T00:00:00Z"}, jsonOf[object](sh, "jobs", "show", "annual")["requested"])

		assert.True(t, sh.schedule("annual"))
		assert.Contains(t, sh.ok("jobs", "show", "annual"), "(extra)")
		run := jsonOf[struct{ Runs []object }](sh, "jobs", "show", "annual").Runs[0]
		assert.Equal(t, []any{"2020-01-01T00:00:00Z", true}, []any{run["slot"], run["extra"]})

		assert.Contains(t, sh.fails(exitUsage, "jobs", "run", "annual", "--slot", "yesterday"), "is not a time like")
		assert.Contains(t, sh.fails(exitUsage, "jobs", "run", "annual", "--slot", ""), "is not a time like")
		assert.Contains(t, sh.fails(exitFailure, "jobs", "run", "annual", "--slot", "2999-01-01"), "still to come")
	})
}

func TestJobsInterruptCancelsARun(t *testing.T) {
	eachShell(t, func(t *testing.T, sh shell) {
		sh.hourly(func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		})
		assert.Equal(t, "The timer \"sync\" was not running.\n", sh.ok("jobs", "interrupt", "sync"))
		sh.ok("jobs", "run", "sync")
		sh.await(func() bool { return jsonOf[object](sh, "jobs", "show", "sync")["running"] == true })
		assert.Regexp(t, `^Interrupted the run of timer "sync" on \S+:\d+\.`, sh.ok("jobs", "interrupt", "sync"))
		sh.await(func() bool { return jsonOf[object](sh, "jobs", "show", "sync")["running"] == false })
		assert.Regexp(t, `failing .* interrupted by an operator`, sh.ok("jobs", "list"))
	})
}

func TestJobsMoveSetsAWindowsPosition(t *testing.T) {
	eachShell(t, func(t *testing.T, sh shell) {
		sh.schedule("export")
		assert.Contains(t, sh.fails(exitFailure, "jobs", "move", "export", "2020-01-01"), "only a window")
		sh.window("export", 0, "")
		assert.Contains(t, sh.ok("jobs", "move", "export", "2020-01-01 06:00 UTC"), `Moved window "export" from `)
		job := jsonOf[object](sh, "jobs", "show", "export", "--kind", "window")
		assert.Equal(t, []any{"2020-01-01T06:00:00Z", "late"}, []any{job["position"], job["health"]})

		assert.Contains(t, sh.fails(exitUsage, "jobs", "move", "export", "soon"), "is not a time like")
		assert.Contains(t, sh.fails(exitNotFound, "jobs", "move", "exprot", "2020-01-01"), `did you mean "export"?`)
	})
}

func TestATimeCanBeTypedAsItIsPrinted(t *testing.T) {
	t.Parallel()
	at := time.Date(2026, 10, 25, 1, 30, 0, 0, time.UTC) // the second 02:30 in Berlin
	for _, name := range []string{"UTC", "Europe/Berlin", "Asia/Kathmandu", "America/Sao_Paulo"} {
		zone, err := time.LoadLocation(name)
		require.NoError(t, err)
		for _, typed := range []string{at.In(zone).Format("2006-01-02 15:04:05 MST"), "2026-10-25 01:30 utc", "2026-10-25T03:30:00+02:00"} {
			got, err := parseTime("--slot", typed, zone)
			require.NoError(t, err)
			assert.Equal(t, at, got.UTC(), "%s in %s", typed, name)
		}
		_, err = parseTime("--slot", "2026-10-25 01:30:00 PST", zone)
		assert.ErrorContains(t, err, "names the zone PST")
	}
}
