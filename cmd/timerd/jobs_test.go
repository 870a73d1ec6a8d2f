package main

import (
	"context"
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
)

func TestJobsListPutsFailuresAndLagFirst(t *testing.T) {
	eachShell(t, func(t *testing.T, sh shell) {
		assert.Equal(t, "[]\n", sh.ok("jobs", "list", "--json"))
		assert.Contains(t, sh.fails(exitNotFound, "jobs", "list", "--check"), "--prefix")

		sh.schedule("annual")
		sh.window("behind", 3, "")
		sh.window("export", 0, "disk full\nand a stack")
		jobs := jsonOf[[]object](sh, "jobs", "list")
		assert.Equal(t, []any{"export", "behind", "annual"}, column(jobs, "name"))
		assert.Equal(t, []any{"failing", "late", "new"}, column(jobs, "health"))
		assert.Nil(t, jobs[2]["last_success"])
		assert.Greater(t, jobs[1]["lag_seconds"], float64(2*24*60*60))

		out, summary := typed(t, exitOK, "--redis", sh.url, "jobs", "list")
		assert.Regexp(t, `^NAME +KIND +HEALTH .*\nexport +window +failing .* disk full\nbehind .* behind\nannual .*\S\n$`, out)
		assert.Equal(t, "3 jobs, 1 failing, 1 late\n", summary)

		assert.Equal(t, []any{"export"}, column(jsonOf[[]object](sh, "jobs", "list", "EXP"), "name"))
		assert.Equal(t, []any{"annual"}, column(jsonOf[[]object](sh, "jobs", "list", "--kind", "Schedules"), "name"))
		assert.Contains(t, sh.fails(exitTrouble, "jobs", "list", "--check"), "1 failing")
		sh.ok("jobs", "list", "annual", "--check")
		assert.Contains(t, sh.fails(exitUsage, "jobs", "list", "--kind", "rate-limit"), "one per user")
		assert.Contains(t, sh.fails(exitUsage, "jobs", "list", "--kind", "cron"), "timer schedule window")
	})
}

func TestJobsShowTellsWhereAndWhyARunFailed(t *testing.T) {
	eachShell(t, func(t *testing.T, sh shell) {
		sh.window("export", 1, "")
		sh.window("export", 1, "disk full\n\tat line 2")
		out := sh.ok("jobs", "show", "export")
		assert.Regexp(t, `Health +failing\n`, out)
		assert.Regexp(t, `Last error +disk full\n +at line 2\n`, out)
		assert.Regexp(t, `\nSLOT .*\n.* \S+:\d+ +1 +error +disk full\n.* ok\n$`, out)

		job := jsonOf[struct{ Runs []object }](sh, "jobs", "show", "export")
		assert.Equal(t, []any{"error", "ok"}, column(job.Runs, "outcome"))
	})
}

func TestANameIsFoundOrTheMessageSaysWhatToDo(t *testing.T) {
	eachShell(t, func(t *testing.T, sh shell) {
		assert.Contains(t, sh.fails(exitNotFound, "jobs", "show", "report"), "--prefix")
		sh.schedule("report")
		assert.Equal(t, "schedule", jsonOf[object](sh, "jobs", "show", " report ")["kind"])
		for _, slip := range []string{"Report", "reprot", "repor", "reports", "rep"} {
			assert.Contains(t, sh.fails(exitNotFound, "jobs", "pause", slip), `did you mean "report"?`)
		}
		assert.Contains(t, sh.fails(exitNotFound, "jobs", "run", "other"), `"other"; see timerd jobs list`)
		assert.Contains(t, sh.fails(exitNotFound, "jobs", "show", "report", "--kind", "timer"), "try --kind schedule")
		assert.Contains(t, sh.fails(exitUsage, "jobs", "show", ""), "empty")
		assert.Contains(t, sh.fails(exitUsage, "jobs", "show", strings.Repeat("x", 513)), "limit is 512")

		sh.window("report", 0, "")
		assert.Contains(t, sh.fails(exitUsage, "jobs", "forget", "report"), "add --kind schedule or --kind window")
		sh.ok("jobs", "forget", "report", "--kind", "window")
		assert.Equal(t, []any{"schedule"}, column(jsonOf[[]object](sh, "jobs", "list"), "kind"))
	})
}

func TestJobsCommandsSteerATimer(t *testing.T) {
	eachShell(t, func(t *testing.T, sh shell) {
		ran := make(chan struct{}, 1)
		tm, err := timer.Every(t.Context(), time.Hour, func(context.Context) error {
			ran <- struct{}{}
			return nil
		}, timer.NodeWide(sh.store, "sync"))
		require.NoError(t, err)
		sh.await(func() bool { return !tm.Next().IsZero() })

		assert.Equal(t, "Paused timer \"sync\".\n", sh.ok("jobs", "pause", "sync"))
		assert.Contains(t, sh.ok("jobs", "pause", "sync"), "paused already")
		sh.await(func() bool { return tm.Next().IsZero() })
		assert.Equal(t, object{"name": "sync", "kind": "timer", "action": "run"}, jsonOf[object](sh, "jobs", "run", "sync"))
		sh.await(func() bool { return len(ran) == 1 })
		assert.Equal(t, "Resumed timer \"sync\".\n", sh.ok("jobs", "resume", "sync"))
		sh.await(func() bool { return jsonOf[object](sh, "jobs", "show", "sync")["health"] == "ok" })

		tm.Cancel()
		<-tm.Done()
		sh.ok("jobs", "forget", "sync")
		sh.fails(exitNotFound, "jobs", "show", "sync")
	})
}

func TestJobsCommandsOnHelpers(t *testing.T) {
	eachShell(t, func(t *testing.T, sh shell) {
		require.False(t, sh.schedule("annual"))
		assert.Contains(t, sh.ok("jobs", "run", "annual"), "next calls the schedule")
		assert.True(t, sh.schedule("annual"))

		sh.window("export", 0, "")
		assert.Contains(t, sh.fails(exitFailure, "jobs", "run", "export"), "MoveTo")
		assert.Contains(t, sh.ok("jobs", "forget", "export"), "had reached")

		_, _, err := sh.store.RateLimit("user:7").Allow(t.Context(), time.Hour)
		require.NoError(t, err)
		assert.Equal(t, "ratelimit", jsonOf[object](sh, "jobs", "show", "user:7")["kind"])
		sh.ok("jobs", "forget", "user:7")
		sh.fails(exitNotFound, "jobs", "show", "user:7")
	})
}

func TestAJobsTextStaysTextAndCanBeTypedBack(t *testing.T) {
	eachShell(t, func(t *testing.T, sh shell) {
		sh.window(hostile, 0, hostile)
		assert.Contains(t, sh.ok("jobs", "list"), display.Text(hostile))
		decoded := jsonOf[[]object](sh, "jobs", "list")[0]["name"].(string)
		assert.Equal(t, strings.ReplaceAll(hostile, "\xff", `\xff`), decoded)
		for _, name := range []string{hostile, display.Text(hostile), decoded} {
			sh.ok("jobs", "show", name)
			sh.ok("jobs", "show", name, "--json")
			sh.ok("jobs", "pause", name)
		}
		sh.fails(exitNotFound, "jobs", "show", hostile[:7])
		sh.fails(exitUsage, "jobs", hostile)
	})
}

func TestADamagedJobHidesNoOther(t *testing.T) {
	eachShell(t, func(t *testing.T, sh shell) {
		sh.schedule("annual")
		sh.schedule("broken")
		require.NoError(t, sh.client.Set(t.Context(), sh.key("schedule:broken"), hostile, 0).Err())
		assert.Equal(t, []any{"unreadable", "new"}, column(jsonOf[[]object](sh, "jobs", "list"), "health"))
		assert.Contains(t, sh.fails(exitFailure, "jobs", "show", "broken"), "unreadable data")
	})
}

func TestACommandWithoutItsRedisSaysSoAndPrintsNoResult(t *testing.T) {
	t.Setenv("REDIS_URL", "")
	_, message := typed(t, exitUsage, "jobs", "list")
	assert.Contains(t, message, "--redis")

	server := redistest.Start(t)
	server.Kill()
	out, message := typed(t, exitFailure, "tasks", "list", "--json", "--redis", ":hunter2@"+server.Addr()+"?max_retries=-1")
	assert.Empty(t, out)
	assert.Contains(t, message, server.Addr())
	assert.NotContains(t, message, "hunter2")
}

func TestAMistypedCommandPointsToItsOwnHelp(t *testing.T) {
	for want, args := range map[string][]string{
		"timerd --help": {"job"}, "timerd jobs --help": {"jobs"}, "timerd tasks cancel --help": {"tasks", "cancel", "mail"},
	} {
		_, message := typed(t, exitUsage, args...)
		assert.Contains(t, message, "see "+want)
	}
}

func TestAnInterruptEndsACommandThatWaitsForRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	client := server.Client()
	require.NoError(t, client.Do(t.Context(), "CLIENT", "PAUSE", time.Hour.Milliseconds(), "WRITE").Err()) // scripts count as writes
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var message strings.Builder
	exit := make(chan int)
	go func() {
		exit <- run(ctx, []string{"jobs", "pause", "sync", "--redis", server.Addr() + "?read_timeout=1h"}, io.Discard, &message)
	}()
	isBlocked := regexp.MustCompile(`(?m)^blocked_clients:[1-9]`).MatchString
	testrig.Until(t, "the command to wait", func() bool { return isBlocked(client.Info(ctx, "clients").Val()) })
	interrupt()
	assert.Equal(t, exitFailure, <-exit)
	assert.Contains(t, message.String(), "interrupted")
}

func TestCommandsWorkOnAClusterOnceToldSo(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 0)
	client := redis.NewClusterClient(cluster.Options())
	t.Cleanup(func() { _ = client.Close() })
	s, err := timer.NewStore(client)
	require.NoError(t, err)
	sh := shell{t: t, url: cluster.Servers[0].Addr(), store: s}
	for name := range strings.SplitSeq("abcdefgh", "") {
		sh.schedule(name)
		require.NoError(t, sh.queue(name).After(t.Context(), "id", 0, nil))
	}
	for _, noun := range []string{"jobs", "tasks"} {
		assert.Contains(t, sh.fails(exitUsage, noun, "list"), "add --redis-cluster")
		sh.ok(noun, "pause", "h", "--redis-cluster")
		paused := column(jsonOf[[]object](sh, noun, "list", "--redis-cluster"), "paused")
		assert.ElementsMatch(t, []any{true, false, false, false, false, false, false, false}, paused)
	}
}
