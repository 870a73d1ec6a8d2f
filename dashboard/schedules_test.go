package dashboard_test

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/queue"
	inside "github.com/timer/timer/internal/store"
	"github.com/timer/timer/tasks"
)

func addRepeating(t *testing.T, q *tasks.Queue[[]byte], ids ...string) {
	t.Helper()
	for _, id := range ids {
		repeat := tasks.Repeat{Cron: "30 9 29 2 *", Zone: "Asia/Tokyo"}
		require.NoError(t, q.Put(t.Context(), tasks.Spec[[]byte]{ID: id, After: 24 * time.Hour, Repeat: repeat}))
	}
}

func TestSchedulesComeFailingFirst(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		q := newQueue(t, store, "mail")
		addRepeating(t, q, "ada", "bob", "cyd")
		require.NoError(t, q.After(t.Context(), "once", time.Hour, nil))
		b.open("?view=queues").follow("mail").follow("Schedules 3")
		b.row("cyd").press("Run now").shows("“cyd” is due now")
		handleOne(t, q, tasks.Permanent(errors.New("no such mailbox")))
		b.row("ada").press("Run now")
		handleOne(t, q, nil)

		b.open("?view=queues").shows("Failing 1", "1 schedule failing").follow("mail").follow("1 schedule failing")
		assert.Equal(t, []string{"cyd", "ada", "bob"}, b.names())
		b.row("cyd").shows("Failing", "Asia/Tokyo", "no such mailbox", "never")
		assert.NotContains(t, b.row("ada").text(), "never")
		b.follow("cyd").shows("Last error", "no such mailbox", "Coming runs", "00:30:00 UTC", "09:30:00 JST", "Last success never")
	})
}

func TestButtonsControlASchedule(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		q := newQueue(t, store, "mail")
		addRepeating(t, q, "ada")
		stale := b.open("?view=queues").follow("mail").follow("ada").copy()
		b.press("Pause").shows("Paused “ada”.", "It is paused.", "on hold")
		stale.copy().press("Run now").says(http.StatusConflict, "paused meanwhile")
		b.copy().follow("mail").shows("Waiting 1", "0 tasks due in over 30d").row("ada").shows("Paused", "on hold", "Resume")
		b.press("Resume").shows("Resumed “ada”.", "Coming runs").press("Run now")
		claim(t, store, 1)
		stale.press("Run now").says(http.StatusConflict, "running already")
		b.reload().press("Cancel").shows("ends its whole schedule").press("Yes, cancel").shows("had already started")
	})
}

func TestATaskThatWorkersHaveSetAsideCanBeFoundAndDeleted(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		q := newQueue(t, store, "mail")
		require.NoError(t, q.After(t.Context(), "torn", 0, []byte("precious")))
		back := (*inside.Store)(store).Backend()
		require.NoError(t, back.Client.HSet(t.Context(), back.Key(backend.ShardOf("mail"), "tasks.records", "mail"), "torn", "rubbish").Err())
		stored := queue.Open((*inside.Store)(store), queue.Ref{Space: queue.Tasks, Name: "mail"})
		require.NoError(t, stored.NewStepper(queue.Rules{}, nil).Do(t.Context(), &queue.Step{Want: 1, Lease: time.Hour}))

		b.open("?view=queues").follow("mail").shows("Failing", "Workers have set torn aside").follow("torn").shows("precious")
		assert.NotContains(t, b.press("Delete").press("Yes, delete").shows("mail OK", "Waiting 0").text(), "aside")
	})
}
