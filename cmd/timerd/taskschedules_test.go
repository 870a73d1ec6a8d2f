package main

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/tasks"
)

// reports makes a queue with a task that runs once, and the repeating tasks "good" and
// "bad", which have had a run each.
func (sh shell) reports() *tasks.Queue[[]byte] {
	ctx, q := sh.t.Context(), sh.queue("reports")
	repeat := tasks.Repeat{Cron: "0 9 1 1 *", Zone: "Asia/Tokyo"}
	require.NoError(sh.t, q.After(ctx, "once", time.Hour, nil))
	for _, id := range []string{"good", "bad"} {
		require.NoError(sh.t, q.Put(ctx, tasks.Spec[[]byte]{ID: id, Repeat: repeat, At: time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)}))
		sh.ok("tasks", "retry", "reports", id)
	}
	defer sh.work(q, func(_ context.Context, task tasks.Task[[]byte]) error {
		if task.ID == "bad" {
			return tasks.Permanent(errors.New("no such \x1b[31mmailbox"))
		}
		return nil
	})()
	sh.await(func() bool { return sh.stats(q) == tasks.Stats{Waiting: 3, Repeating: 2, Failing: 1} })
	return q
}

func TestTasksListsRepeatingTasksAndTheFailingOnes(t *testing.T) {
	eachShell(t, func(t *testing.T, sh shell) {
		sh.reports()
		assert.Equal(t, []any{"bad", "good"}, column(jsonOf[[]object](sh, "tasks", "list", "reports", "--repeating"), "id"))
		failing := sh.ok("tasks", "list", "reports", "--failing")
		assert.Regexp(t, `bad +waiting +cron 0 9 1 1 \* \(Asia/Tokyo\) .* no such`, failing)
		assert.NotContains(t, failing, "good")
		assert.NotContains(t, failing, "\x1b")
		assert.Contains(t, sh.ok("tasks", "list"), "1 repeating task failing")
		counts := jsonOf[object](sh, "tasks", "show", "reports")
		assert.Equal(t, []any{"failing", 2.0, 1.0}, []any{counts["health"], counts["repeating"], counts["failing"]})

		assert.Contains(t, sh.fails(exitUsage, "tasks", "list", "--failing"), "need a queue")
		assert.Contains(t, sh.fails(exitUsage, "tasks", "list", "reports", "--repeating", "--state", "dead"), "leave out --state")
	})
}

func TestTasksShowGivesAScheduleWithItsComingRuns(t *testing.T) {
	eachShell(t, func(t *testing.T, sh shell) {
		sh.reports()
		shown := sh.ok("tasks", "show", "reports", "bad")
		assert.Regexp(t, `Coming runs +Wed 2200-01-01 09:00:00 JST .*\n +Thu 2201-01-01 09:00:00 JST`, shown)
		assert.Regexp(t, `Last success +never\n(.|\n)*Last error +no such`, shown)
		assert.Equal(t, shownRuns, strings.Count(shown, "JST"))

		repeat, _ := jsonOf[object](sh, "tasks", "show", "reports", "good")["repeat"].(object)
		assert.Equal(t, []any{"0 9 1 1 *", "Asia/Tokyo"}, []any{repeat["cron"], repeat["zone"]})
		assert.Contains(t, repeat["next_runs"], "2200-01-01T09:00:00+09:00")
		assert.NotNil(t, repeat["last_success"])
	})
}

func TestTasksPausesAndResumesOneTask(t *testing.T) {
	eachShell(t, func(t *testing.T, sh shell) {
		q := sh.reports()
		assert.Contains(t, sh.ok("tasks", "pause", "reports", "bad"), "It skips its slots")
		assert.Equal(t, tasks.Stats{Waiting: 3, Repeating: 2}, sh.stats(q))
		assert.Regexp(t, `bad +paused`, sh.ok("tasks", "list", "reports"))
		assert.Equal(t, true, jsonOf[object](sh, "tasks", "show", "reports", "bad")["paused"])

		sh.ok("tasks", "pause", "reports")
		assert.Regexp(t, `^Resumed task "bad". It is due 2(199|200)-.* The queue is paused`, sh.ok("tasks", "resume", "reports", "bad"))
		assert.Equal(t, tasks.Stats{Waiting: 3, Repeating: 2, Failing: 1, Paused: true}, sh.stats(q))
		assert.Contains(t, sh.ok("tasks", "resume", "reports", "once"), "was not paused")
		assert.Contains(t, sh.fails(exitNotFound, "tasks", "pause", "reports", "nobody"), `no task "nobody"`)
		assert.Contains(t, sh.fails(exitUsage, "tasks", "pause", "reports", "bad", "--lane", "x"), "not both")
	})
}

func TestTasksCancelDeletesATaskThatCannotBeRead(t *testing.T) {
	eachShell(t, func(t *testing.T, sh shell) {
		q := sh.reports()
		require.NoError(t, sh.client.HSet(t.Context(), sh.key("tasks.records:reports"), "bad", "garbage").Err())
		assert.Regexp(t, `bad +unreadable`, sh.ok("tasks", "list", "reports", "--failing"))
		assert.Contains(t, sh.ok("tasks", "cancel", "reports", "bad"), "could not be read")
		assert.Equal(t, tasks.Stats{Waiting: 2, Repeating: 1}, sh.stats(q))
	})
}
