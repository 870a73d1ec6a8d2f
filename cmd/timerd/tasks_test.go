package main

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/store"
	"github.com/timer/timer/tasks"
)

func (sh shell) queue(name string) *tasks.Queue[[]byte] {
	sh.t.Helper()
	q, err := tasks.New[[]byte](sh.store, name)
	require.NoError(sh.t, err)
	return q
}

// work runs a worker until the function that it returns is called.
func (sh shell) work(q *tasks.Queue[[]byte], handle func(context.Context, tasks.Task[[]byte]) error) (stop func()) {
	ctx, cancel := context.WithCancel(sh.t.Context())
	done := make(chan error)
	go func() { done <- q.Work(ctx, handle) }()
	return func() {
		cancel()
		assert.NoError(sh.t, <-done)
	}
}

// kill adds tasks that are dead, with their payload as the reason.
func (sh shell) kill(q *tasks.Queue[[]byte], payload string, ids ...string) {
	sh.t.Helper()
	for _, id := range ids {
		require.NoError(sh.t, q.After(sh.t.Context(), id, 0, []byte(payload)))
	}
	defer sh.work(q, func(context.Context, tasks.Task[[]byte]) error { return tasks.Permanent(errors.New(payload)) })()
	sh.await(func() bool { return sh.stats(q).Dead == len(ids) })
}

func (sh shell) stats(q *tasks.Queue[[]byte]) tasks.Stats {
	sh.t.Helper()
	stats, err := q.Stats(sh.t.Context())
	require.NoError(sh.t, err)
	return stats
}

func TestTasksListShowsQueuesAndThenTheirTasks(t *testing.T) {
	eachShell(t, func(t *testing.T, sh shell) {
		assert.Equal(t, "[]\n", sh.ok("tasks", "list", "--json"))
		q := sh.queue("mail")
		sh.kill(q, "bounced", "dead")
		require.NoError(t, q.After(t.Context(), "later", 2*time.Hour, []byte(`{"n": 12345678901234567890}`)))
		require.NoError(t, q.After(t.Context(), "sooner", -time.Hour, nil))

		assert.Regexp(t, `^QUEUE .*\nmail +tasks +failing +2 +1 +0 +1 +1h\n$`, sh.ok("tasks", "list"))
		assert.EqualValues(t, 2, jsonOf[object](sh, "tasks", "show", "mail")["waiting"])
		assert.Regexp(t, `^ID .*\ndead +dead .* 1 +bounced +bounced\nsooner +waiting +1h ago +0\nlater .*890}\n$`, sh.ok("tasks", "list", "mail"))
		assert.Equal(t, []any{"sooner"}, column(jsonOf[[]object](sh, "tasks", "list", "mail", "--state", "Waiting", "-n", "1"), "id"))
		assert.Equal(t, "[]\n", sh.ok("tasks", "list", "mail", "--state", "running", "--json"))
		assert.Contains(t, sh.ok("tasks", "show", "mail", "later", "--json"), `"n": 12345678901234567890`)
		assert.Regexp(t, `Payload +\{\n +"n": 12345678901234567890\n +\}\n$`, sh.ok("tasks", "show", "mail", "later"))

		assert.Contains(t, sh.fails(exitNotFound, "tasks", "list", "mial"), `did you mean "mail"?`)
		assert.Contains(t, sh.fails(exitNotFound, "tasks", "show", "mail", "gone"), "finished")
		sh.fails(exitNotFound, "tasks", "pause", "typo")
		sh.fails(exitUsage, "tasks", "list", "")
		sh.fails(exitUsage, "tasks", "list", "--state", "dead")
		sh.fails(exitUsage, "tasks", "list", "mail", "--state", "finished")
		assert.Len(t, jsonOf[[]object](sh, "tasks", "list"), 1, "a typo makes no queue")
	})
}

func TestTheServersQueuesAreReachedToo(t *testing.T) {
	eachShell(t, func(t *testing.T, sh shell) {
		own := queue.Open((*store.Store)(sh.store), queue.Ref{Space: queue.HTTP, Name: "mail"})
		require.NoError(t, own.Put(t.Context(), queue.Spec{ID: "theirs"}))
		assert.Equal(t, []any{"theirs"}, column(jsonOf[[]object](sh, "tasks", "list", "mail"), "id"))
		sh.ok("tasks", "retry", "mail", "theirs")
		retried, err := own.Get(t.Context(), "theirs")
		require.NoError(t, err)
		assert.False(t, retried.Early, "only an exec makes a callback inAdvance")

		require.NoError(t, sh.queue("mail").After(t.Context(), "ours", 0, nil))
		assert.Equal(t, []any{"http", "tasks"}, column(jsonOf[[]object](sh, "tasks", "list"), "space"))
		assert.Equal(t, []any{"tasks"}, column(jsonOf[[]object](sh, "tasks", "list", "--space", "tasks"), "space"))
		assert.Contains(t, sh.fails(exitUsage, "tasks", "list", "mail"), "add --space http or --space tasks")
		sh.ok("tasks", "cancel", "mail", "theirs", "--space", "http")
		assert.Equal(t, 1, sh.stats(sh.queue("mail")).Waiting)
	})
}

func TestTasksAreRetriedPausedAndCancelled(t *testing.T) {
	eachShell(t, func(t *testing.T, sh shell) {
		q := sh.queue("mail")
		sh.kill(q, "bounced", "a", "b", "c")
		sh.fails(exitUsage, "tasks", "retry", "mail")
		sh.fails(exitUsage, "tasks", "retry", "mail", "")
		sh.fails(exitUsage, "tasks", "retry", "mail", "a", "--all")
		assert.Equal(t, "dead", jsonOf[object](sh, "tasks", "retry", "mail", "a")["was"])
		assert.Equal(t, 2, sh.stats(q).Dead)

		sh.ok("tasks", "pause", "mail")
		assert.Regexp(t, `2 dead tasks .* paused`, sh.ok("tasks", "retry", "mail", "--all"))
		assert.EqualValues(t, 0, jsonOf[object](sh, "tasks", "retry", "mail", "--all")["count"])
		require.NoError(t, q.After(t.Context(), "later", time.Hour, nil))
		sh.ok("tasks", "retry", "mail", "later")
		assert.Equal(t, 4, sh.stats(q).Due)

		defer sh.work(q, func(ctx context.Context, _ tasks.Task[[]byte]) error {
			<-ctx.Done()
			return ctx.Err()
		})()
		sh.ok("tasks", "resume", "mail")
		sh.await(func() bool { return sh.stats(q).Running == 4 })
		assert.Contains(t, sh.fails(exitFailure, "tasks", "retry", "mail", "a"), "is running")
		for _, id := range []string{"a", "b", "c", "later"} {
			assert.Contains(t, sh.ok("tasks", "cancel", "mail", id), "which was running")
		}
		sh.await(func() bool { return sh.stats(q) == tasks.Stats{} })
		sh.fails(exitNotFound, "tasks", "cancel", "mail", "a")
	})
}

func TestATasksTextStaysText(t *testing.T) {
	eachShell(t, func(t *testing.T, sh shell) {
		q := sh.queue(hostile)
		sh.kill(q, hostile, hostile)
		require.NoError(t, q.After(t.Context(), "json", time.Hour, []byte("{\"a\":\r\n\"\u202e\u009b\U000e0041\"}")))
		for _, args := range [][]string{
			{"list"}, {"list", hostile}, {"show", hostile}, {"show", hostile, hostile}, {"show", hostile, "json"}, {"pause", hostile},
		} {
			sh.ok(append([]string{"tasks"}, args...)...)
			jsonOf[any](sh, append([]string{"tasks"}, args...)...)
		}
		listed := jsonOf[[]object](sh, "tasks", "list", hostile)
		assert.Equal(t, base64.StdEncoding.EncodeToString([]byte(hostile)), listed[0]["payload_base64"])
		assert.Equal(t, object{"a": "\u202e\u009b\U000e0041"}, listed[1]["payload"])
		sh.ok("tasks", "cancel", listed[0]["queue"].(string), listed[0]["id"].(string))
		assert.Zero(t, sh.stats(q).Dead)
	})
}

func TestALongListIsWholeAndStartsInOrder(t *testing.T) {
	eachShell(t, func(t *testing.T, sh shell) {
		specs, want := make([]tasks.Spec[[]byte], orderedTasks+200), []string{}
		for i := range specs {
			want = append(want, fmt.Sprint("t", len(specs)-i))
			specs[i] = tasks.Spec[[]byte]{ID: want[i], After: time.Duration(i) * time.Hour}
		}
		require.NoError(t, sh.queue("big").Put(t.Context(), specs...))
		var got []string
		for line := range strings.Lines(sh.ok("tasks", "list", "big")) {
			got = append(got, strings.Fields(line)[0])
		}
		assert.Equal(t, want[:orderedTasks], got[1:1+orderedTasks])
		assert.ElementsMatch(t, want[orderedTasks:], got[1+orderedTasks:])
	})
}

func TestDamageHidesNoOtherTaskOrQueue(t *testing.T) {
	eachShell(t, func(t *testing.T, sh shell) {
		sh.kill(sh.queue("mail"), "x", "a", "b")
		require.NoError(t, sh.client.HSet(t.Context(), sh.key("tasks.records:mail"), "a", "junk").Err())
		assert.ElementsMatch(t, []any{"unreadable", "dead"}, column(jsonOf[[]object](sh, "tasks", "list", "mail"), "state"))
		assert.Contains(t, sh.fails(exitFailure, "tasks", "show", "mail", "a"), "damaged")

		require.NoError(t, sh.queue("broken").After(t.Context(), "a", 0, nil))
		require.NoError(t, sh.client.Set(t.Context(), sh.key("tasks.waiting:broken"), "junk", 0).Err())
		assert.Regexp(t, `\nbroken .*unreadable data.*\nmail `, sh.ok("tasks", "list"))
	})
}
