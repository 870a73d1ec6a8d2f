package main

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/tasks"
)

func (sh shell) putIn(q *tasks.Queue[[]byte], lane string, ids ...string) {
	sh.t.Helper()
	for _, id := range ids {
		require.NoError(sh.t, q.Put(sh.t.Context(), tasks.Spec[[]byte]{ID: id, Lane: lane, After: -time.Hour}))
	}
}

func TestTasksListCheckFailsForAQueueThatNeedsAttention(t *testing.T) {
	eachShell(t, func(t *testing.T, sh shell) {
		assert.Contains(t, sh.fails(exitNotFound, "tasks", "list", "--check"), "no queues")
		require.NoError(t, sh.queue("sound").After(t.Context(), "a", time.Hour, nil))
		assert.Regexp(t, `sound +tasks +ok `, sh.ok("tasks", "list", "--check"))

		sh.putIn(sh.queue("behind"), "", "a")
		sh.kill(sh.queue("mail"), "bounced", "a", "b")
		assert.Contains(t, sh.fails(exitTrouble, "tasks", "list", "--check"), "3 queues, 1 failing, 1 late")
		assert.Equal(t, []any{"late", "failing", "ok"}, column(jsonOf[[]object](sh, "tasks", "list"), "health"))
		sh.ok("tasks", "list", "sound", "--check")
		sh.fails(exitTrouble, "tasks", "list", "mail", "--check", "--json")
		sh.fails(exitUsage, "tasks", "list", "--check", "-n", "1")

		sh.ok("tasks", "pause", "behind")
		assert.Contains(t, sh.ok("tasks", "cancel", "mail", "--dead"), "Deleted 2 dead tasks")
		sh.ok("tasks", "list", "--check")
		require.NoError(t, sh.client.HSet(t.Context(), sh.key("tasks.meta:sound"), "format", 9).Err())
		assert.Contains(t, sh.fails(exitTrouble, "tasks", "list", "--check"), "1 unreadable")
	})
}

func TestLanesAreListedPausedAndCancelled(t *testing.T) {
	eachShell(t, func(t *testing.T, sh shell) {
		q := sh.queue("mail")
		sh.putIn(q, "acme", "z", "a")
		sh.putIn(q, hostile, "other")
		assert.Regexp(t, `\nacme +2 +2 +0 +1h +none\n`, sh.ok("tasks", "lanes", "mail"))
		assert.Len(t, jsonOf[[]object](sh, "tasks", "lanes", "mail", "-n", "1"), 1)
		assert.Equal(t, []any{"z", "a"}, column(jsonOf[[]object](sh, "tasks", "list", "mail", "--lane", "acme "), "id"))
		assert.Equal(t, []any{"z", "a", "other"}, column(jsonOf[[]object](sh, "tasks", "list", "mail"), "id"))
		assert.Regexp(t, `Lane +acme`, sh.ok("tasks", "show", "mail", "a"))

		assert.Contains(t, sh.ok("tasks", "pause", "mail", "--lane", "acme"), "2 tasks waiting")
		assert.Regexp(t, `\nacme +2 +2 +0 +- +none +paused\n`, sh.ok("tasks", "lanes", "mail"))
		assert.False(t, sh.stats(q).Paused)
		assert.Contains(t, sh.ok("tasks", "retry", "mail", "a"), "Its lane is paused")
		assert.Equal(t, "acme", jsonOf[object](sh, "tasks", "resume", "mail", "--lane", "acme")["lane"])
		assert.NotContains(t, sh.ok("tasks", "lanes", "mail"), "paused")

		sh.fails(exitNotFound, "tasks", "resume", "mail", "--lane", "amce")
		sh.fails(exitNotFound, "tasks", "cancel", "mail", "--lane", "amce")
		sh.fails(exitUsage, "tasks", "pause", "mail", "--lane", "")
		sh.fails(exitUsage, "tasks", "cancel", "mail", "--lane", "acme", "--dead")
		sh.fails(exitUsage, "tasks", "cancel", "mail", "a", "--lane", "acme")
		sh.fails(exitUsage, "tasks", "list", "--lane", "acme")
		assert.EqualValues(t, 2, jsonOf[object](sh, "tasks", "cancel", "mail", "--lane", "acme")["count"])
		assert.Equal(t, 1, sh.stats(q).Waiting)
	})
}

func TestTasksLimitChangesOnlyThePartsThatAreGiven(t *testing.T) {
	eachShell(t, func(t *testing.T, sh shell) {
		sh.putIn(sh.queue("mail"), "acme", "a")
		limit := func(args ...string) string { return sh.ok(append([]string{"tasks", "limit", "mail"}, args...)...) }
		assert.Contains(t, limit(), ": none. Of each lane: none.")
		limit("--starts", "100", "--per", "1m")
		limit("--per-lane", "--running", "2")
		limit("--running", "5")
		assert.Contains(t, limit(), ": 5 at once, 100 starts per 1m. Of each lane: 2 at once.")
		assert.Contains(t, limit("--starts", "0"), ": 5 at once. Of")
		assert.Contains(t, limit("--lane", "new", "--starts", "1", "--per", "1h"), ": 2 at once, 1 start per 1h.")
		assert.Contains(t, limit("--lane", "new", "--clear"), ": 2 at once.")

		assert.Contains(t, limit("--lane", "new", "--running", "0"), "has that of --per-lane")
		assert.Contains(t, sh.fails(exitNotFound, "tasks", "limit", "fresh", "--running", "1"), "add --space tasks")
		sh.ok("tasks", "limit", "fresh", "--running", "1", "--space", "tasks")
		assert.Contains(t, sh.ok("tasks", "limit", "fresh"), "1 at once")

		for _, bad := range [][]string{
			{"--starts", "5"}, {"--per", "1m"}, {"--running=-1"}, {"--starts", "5", "--per", "60"}, {"--clear", "--running", "1"}, {"--lane", "a", "--per-lane"},
		} {
			sh.fails(exitUsage, append([]string{"tasks", "limit", "mail"}, bad...)...)
		}
		assert.Equal(t, object{"running": 5.0, "starts": 0.0, "per_seconds": 0.0}, jsonOf[object](sh, "tasks", "limit", "mail")["total"])
	})
}

func TestADoneTaskIsShownAndLeftAsItIs(t *testing.T) {
	eachShell(t, func(t *testing.T, sh shell) {
		q := sh.queue("mail")
		sh.putIn(q, "", "a")
		ctx, stop := context.WithCancel(t.Context())
		require.NoError(t, q.Work(ctx, func(context.Context, tasks.Task[[]byte]) error {
			stop()
			return nil
		}, tasks.KeepDone(time.Hour)))
		assert.Regexp(t, `\na +done `, sh.ok("tasks", "list", "mail", "--state", "done"))
		for _, verb := range []string{"retry", "cancel"} {
			assert.Contains(t, sh.fails(exitFailure, "tasks", verb, "mail", "a"), "is done now, and was left as it is")
		}
	})
}
