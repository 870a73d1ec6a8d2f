package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
	inside "github.com/timer/timer/internal/store"
	"github.com/timer/timer/tasks"
)

func newQueue(t *testing.T, store *timer.Store, name string) *tasks.Queue[[]byte] {
	t.Helper()
	q, err := tasks.New[[]byte](store, name)
	require.NoError(t, err)
	return q
}

// addDead adds tasks that have died of reason.
func addDead(t *testing.T, q *tasks.Queue[[]byte], reason, payload string, ids ...string) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	died := make(chan struct{}, len(ids))
	for _, id := range ids {
		require.NoError(t, q.After(ctx, id, 0, []byte(payload)))
	}
	go func() {
		for range ids {
			<-died
		}
		stop()
	}()
	fail := func(context.Context, tasks.Task[[]byte]) error { return tasks.Permanent(errors.New(reason)) }
	require.NoError(t, q.Work(ctx, fail, tasks.OnError(func(error) { died <- struct{}{} })))
}

func stateOf(t *testing.T, q *tasks.Queue[[]byte], id string) tasks.State {
	t.Helper()
	task, err := q.Get(t.Context(), id)
	require.NoError(t, err)
	return task.State
}

func TestQueuesInTroubleComeFirst(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		ctx := t.Context()
		require.NoError(t, newQueue(t, store, "a-sound").After(ctx, "1", time.Hour, nil))
		require.NoError(t, newQueue(t, store, "b-paused").Pause(ctx))
		require.NoError(t, newQueue(t, store, "c-late").At(ctx, "1", time.Now().Add(-3*time.Hour-time.Second), nil))
		addDead(t, newQueue(t, store, "d-dead"), "boom", "", "1")
		served := queue.Open((*inside.Store)(store), queue.Ref{Space: queue.HTTP, Name: "a-sound"})
		require.NoError(t, served.Put(ctx, queue.Spec{ID: "by-http", After: time.Hour}))

		b.open("?view=queues").shows("All queues 5", "With dead tasks 1", "Late 1", "Paused 1", "3h behind", "HTTP server")
		assert.Equal(t, []string{"d-dead", "c-late", "b-paused", "a-sound", "a-sound"}, b.names())
		assert.Equal(t, []string{"by-http"}, b.search("sound").follow("a-sound").names(), "the server's queue is another")
		b.follow("Queues").follow("Late").follow("c-late").shows("No task is running")
		b.open("?view=queue&kind=tasks&name=typo").says(http.StatusNotFound, "No such queue")
		b.open("?view=queue&kind=other&name=x").says(http.StatusBadRequest, "tasks or http")
	})
}

func TestTheHistogramCountsEveryWaitingTask(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		q := newQueue(t, store, "mail")
		for i, minutes := range []int{-3000, -30, -40, 45, 46, 47, 100_000} {
			require.NoError(t, q.At(t.Context(), fmt.Sprint(i), time.Now().Add(time.Duration(minutes)*time.Minute), nil))
		}
		b.open("?view=queues").follow("mail").shows(
			"Waiting 7", "Due now 3", "1 task due for over 1d", "2 tasks due for 15m to 1h", "3 tasks due in 30m to 1h", "1 task due in over 30d")
		assert.Contains(t, b.body, "3 tasks due, and 4 to come")
	})
}

func TestTasksArePagedAndFound(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		q := newQueue(t, store, "mail")
		var specs []tasks.Spec[[]byte]
		for i := range 110 {
			specs = append(specs, tasks.Spec[[]byte]{ID: fmt.Sprint("t", i), After: time.Duration(i+1) * time.Hour})
		}
		specs[0].Payload = []byte(`{"n":12345678901234567890,"pad":"` + strings.Repeat("x", 900_000) + `"}`)
		require.NoError(t, q.Put(t.Context(), specs...))

		b.open("?view=queues").follow("mail").shows("1–50 of 110", `{"n":12345678901234567890`)
		assert.Less(t, len(b.body), 100_000)
		assert.Equal(t, "t100", b.follow("Next").follow("Next").shows("101–110 of 110").names()[0])
		assert.Equal(t, []string{"t77"}, b.search(" t77 ").names())
		b.search("t7777").shows("No task has the id").search(strings.Repeat("x", 600)).shows("No task has the id")
		b.follow("Dead").shows("No dead tasks")
		b.search("t0").follow("t0").shows(`"n": 12345678901234567890,`, "900,035 bytes")
	})
}

func TestButtonsControlAQueue(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		q := newQueue(t, store, "mail")
		addDead(t, q, "mailbox is full", `{"to":"ada"}`, "a", "b", "c", "d")
		stats := func() tasks.Stats {
			s, err := q.Stats(t.Context())
			require.NoError(t, err)
			return s
		}

		b.open("?view=queues").press("Pause").shows("Paused “mail”.")
		assert.True(t, stats().Paused)
		b.follow("mail").press("Resume").shows("Resumed “mail”.")
		assert.False(t, stats().Paused)

		b.follow("Dead").shows("mailbox is full").follow("a").shows("mailbox is full", `"to": "ada"`)
		stale := *b
		b.reload().press("Retry").shows("“a” is due again.", "Dead 3")
		assert.Equal(t, tasks.Waiting, stateOf(t, q, "a"))
		require.NoError(t, q.After(t.Context(), "a", time.Hour, nil))
		stale.press("Retry").says(http.StatusConflict, "no longer dead")
		assert.Zero(t, stats().Due, "a stale page does not bring a task forward")

		b.follow("Dead").follow("b").press("Cancel").shows("Cancel the task “b”?")
		assert.Equal(t, tasks.Dead, stateOf(t, q, "b"))
		b.press("Yes, cancel").shows("Cancelled “b”, which was dead.", "Dead 2")
		b.open("?view=task&kind=tasks&name=mail&id=b").says(http.StatusNotFound, "No such task").follow("Back")

		b.press("Retry all dead").shows("Retry all dead tasks of “mail”?")
		assert.Equal(t, 2, stats().Dead)
		b.press("Yes, retry all dead").shows("Retried 2 dead tasks", "Waiting 3", "Dead 0")
	})
}

func TestADamagedQueueOrTaskHidesNoOther(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		addDead(t, newQueue(t, store, "mail"), "boom", "", "sound", "torn")
		require.NoError(t, newQueue(t, store, "torn").After(t.Context(), "1", time.Hour, nil))
		back := (*inside.Store)(store).Backend()
		require.NoError(t, back.Client.Set(t.Context(), back.Key(backend.ShardOf("torn"), "tasks.waiting", "torn"), "rubbish", 0).Err())
		require.NoError(t, back.Client.HSet(t.Context(), back.Key(backend.ShardOf("mail"), "tasks.records", "mail"), "torn", "rubbish").Err())

		b.open("?view=queues").shows("Unreadable").follow("torn").shows("The queue cannot be read")
		assert.ElementsMatch(t, []string{"sound", "torn"}, b.follow("Queues").follow("mail").follow("Dead").shows("Unreadable").names())
		question := b.follow("torn").shows("Its record cannot be read").press("Delete").shows("Delete the unreadable task “torn”?").copy()
		assert.Equal(t, []string{"sound"}, b.press("Yes, delete").shows("Deleted “torn”.", "Dead 1").names())
		question.send(http.MethodPost, question.forms()[0], url.Values{"sure": {"yes"}}).says(http.StatusConflict, "is gone")
	})
}

func TestAnyNameWorksAndStaysText(t *testing.T) {
	const markup = `<script>alert("x")</script><b id='x'>`
	names := []string{
		markup, "..", "/a/../b//", "a&name=b#c?d=%41+e", "line\r\nbreak\x00\x1b[31m\u202e", "\xff\xfe\xc3", `back\slash\n\x41\`,
		" ", " padded ", "javascript:alert(1)", "{{.}}%s", "日本語 🕰", strings.Repeat("\x01", 512), strings.Repeat("é", 256),
	}
	rng := rand.New(rand.NewPCG(6, 6))
	for range 6 {
		const alphabet = "\\nx0u\"'<>&%+/. \n\x00\xe2\x80\xae"
		name := make([]byte, 1+rng.IntN(20))
		for i := range name {
			name[i] = alphabet[rng.IntN(len(alphabet))]
		}
		names = append(names, string(name))
	}

	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		check := func(b *browser) *browser {
			b.shows()
			assert.NotContains(t, b.body, "<script>")
			assert.NotContains(t, b.body, "<b id")
			assert.NotContains(t, b.body, "ZgotmplZ")
			assert.Equal(t, display.Lines(b.body), b.body, "the page is all printable UTF-8")
			return b
		}
		for _, name := range names {
			addRun(t, store, name, errors.New(markup+name))
			check(check(b.open("?")).followRow()).shows(markup)
			check(check(b.press("Pause")).press("Forget")).press("Yes, forget").shows("No jobs yet")

			q := newQueue(t, store, name)
			addDead(t, q, markup+name, markup+name, name)
			check(check(b.open("?view=queues&show=dead")).followRow())
			check(check(b.search(display.Text(strings.ReplaceAll(name, `\`, `\\`)))).followRow()).shows(markup)
			check(b.press("Retry"))
			assert.Equal(t, tasks.Waiting, stateOf(t, q, name))
			check(b.press("Cancel")).press("Yes, cancel").shows("Waiting 0")
		}
	})
}

func TestAQueuesPageShowsLanesDoneTasksAndStuckHandlers(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		q := newQueue(t, store, "mail")
		require.NoError(t, q.Put(t.Context(), tasks.Spec[[]byte]{ID: "sent", Lane: "<acme>"}))
		ctx, stop := context.WithCancel(t.Context())
		require.NoError(t, q.Work(ctx, func(context.Context, tasks.Task[[]byte]) error {
			stop()
			return nil
		}, tasks.KeepDone(time.Hour)))
		b.open("?view=queues").follow("mail").follow("Done").follow("sent").shows("Done", "Lane <acme>")

		require.NoError(t, q.After(t.Context(), "hangs", 0, nil))
		stored := queue.Open((*inside.Store)(store), queue.Ref{Space: queue.Tasks, Name: "mail"})
		step := &queue.Step{Want: 1, Lease: time.Hour}
		require.NoError(t, stored.NewStepper(queue.Rules{}, nil).Do(t.Context(), step))
		require.NoError(t, stored.MarkStuck(t.Context(), "hangs", step.Claims[0].Token))
		b.open("?view=queues").shows("Stuck", "1 handler stuck").follow("mail").shows("1 handler stuck")
		b.follow("Running").row("hangs").shows("Stuck").followRow().shows("A handler does not return")
	})
}
