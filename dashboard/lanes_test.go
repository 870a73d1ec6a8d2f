package dashboard_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/backend"
	inside "github.com/timer/timer/internal/store"
	"github.com/timer/timer/tasks"
)

// addToLane puts n tasks that have been due for a second, named after the lane and in order.
func addToLane(t *testing.T, q *tasks.Queue[[]byte], lane string, n int) {
	t.Helper()
	specs := make([]tasks.Spec[[]byte], n)
	for i := range specs {
		specs[i] = tasks.Spec[[]byte]{ID: fmt.Sprint(lane, "-", i), Lane: lane, After: -time.Second + time.Duration(i)*time.Microsecond}
	}
	require.NoError(t, q.Put(t.Context(), specs...))
}

// handleOne lets a handler with that result have one task.
func handleOne(t *testing.T, q *tasks.Queue[[]byte], result error) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	require.NoError(t, q.Work(ctx, func(context.Context, tasks.Task[[]byte]) error {
		stop()
		return result
	}, tasks.Concurrency(1), tasks.OnError(func(error) {})))
}

func TestLanesComeBusiestFirstWithWhatHoldsThemBack(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		ctx, q := t.Context(), newQueue(t, store, "mail")
		addToLane(t, q, "snoozed", 2)
		handleOne(t, q, tasks.SnoozeLane(time.Hour))
		require.NoError(t, q.SetLimits(ctx, tasks.Limit{Running: 50}, tasks.Limit{Running: 1}))
		require.NoError(t, q.SetLaneLimit(ctx, "metered", tasks.Limit{Starts: 1, Per: time.Hour}))
		require.NoError(t, q.PauseLane(ctx, "paused"))
		addToLane(t, q, "paused", 3)
		addToLane(t, q, "metered", 4)
		addToLane(t, q, "full", 5)
		claim(t, store, 2)
		addToLane(t, q, "free", 1)

		b.open("?view=queues").follow("mail").shows("Limit 50 at once", "Limit per lane 1 at once").follow("Lanes 5")
		assert.Equal(t, []string{"full", "metered", "paused", "snoozed", "free"}, b.names())
		for lane, reason := range map[string]string{
			"full": "is at its limit of 1 at once.", "metered": "is at its limit of 1 start per 1h, for another",
			"paused": "is paused.", "snoozed": "is snoozed for another",
		} {
			b.row(lane).shows("It "+reason).followRow().shows("It starts nothing just now").follow(lane+"-1").shows("Why it has not started", "Its lane "+reason)
		}
		assert.NotContains(t, b.row("free").text(), "It is")
		assert.Equal(t, []string{"full", "free"}, b.copy().search("F").names())
		b.copy().search("none").shows("No lane matches")

		b.row("paused").press("Resume").shows("Resumed “paused”.")
		snoozed := b.reload().row("snoozed")
		b.reload().row("snoozed").press("Pause").shows("Paused “snoozed”.")
		snoozed.copy().press("End snooze").says(http.StatusConflict, "paused meanwhile")
		require.NoError(t, q.ResumeLane(ctx, "snoozed"))
		snoozed.press("End snooze").shows("had ended already")
		claim(t, store, 3)
	})
}

func TestAWaitingTaskSaysWhyItHasNotStarted(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		ctx, q := t.Context(), newQueue(t, store, "mail")
		why := func(id string) *browser {
			return b.open("?view=task&kind=tasks&name=mail&id=" + id).shows("Why it has not started")
		}
		require.NoError(t, q.After(ctx, "failed", 0, nil))
		handleOne(t, q, tasks.RetryAfter(assert.AnError, 2*time.Hour))
		why("failed").shows("Attempt 1 failed, and the next is due in")
		require.NoError(t, q.After(ctx, "later", 48*time.Hour+30*time.Minute, nil))
		why("later").shows("It is due in 2d.")

		addToLane(t, q, "", 4)
		why("-3").shows("no worker has taken it", "behind 3 tasks")
		claim(t, store, 1)
		why("-3").shows("waits for a free worker", "1 task running", "behind 2 tasks")
		require.NoError(t, q.SetLimits(ctx, tasks.Limit{Running: 1}, tasks.Limit{}))
		why("-3").shows("The queue is at its limit of 1 at once.")
		require.NoError(t, q.SetLimits(ctx, tasks.Limit{}, tasks.Limit{}))
		handleOne(t, q, tasks.SnoozeQueue(time.Hour))
		why("-3").shows("The queue is snoozed for another")
		b.follow("mail").press("End snooze").shows("Ended the snooze of “mail”.")
		handleOne(t, q, tasks.SnoozeLane(time.Hour))
		why("-3").shows("without a lane is snoozed")

		require.NoError(t, q.Pause(ctx))
		why("later").shows("It is due in 2d.", "The queue is paused.")
		b.follow("mail").row("later").shows("The queue is paused.")
	})
}

func TestEveryLargeLaneIsFoundAmongMany(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		q := newQueue(t, store, "mail")
		specs := make([]tasks.Spec[[]byte], 510)
		for i := range specs {
			specs[i] = tasks.Spec[[]byte]{ID: fmt.Sprint(i), Lane: fmt.Sprint("user-", i), After: time.Hour}
		}
		require.NoError(t, q.Put(t.Context(), specs...))
		addToLane(t, q, "user-500 large", 9)
		addToLane(t, q, "zebra", 5)
		b.open("?view=queue&kind=tasks&name=mail&show=lanes").await("Lanes 512").shows("every lane with 2 waiting tasks or more")
		assert.Equal(t, []string{"user-500 large", "zebra"}, b.names()[:2])
	})
}

func TestADamagedLaneHidesNoOther(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		q := newQueue(t, store, "mail")
		addToLane(t, q, "sound", 1)
		addToLane(t, q, "torn", 2)
		back := (*inside.Store)(store).Backend()
		require.NoError(t, back.Client.HSet(t.Context(), back.Key(backend.ShardOf("mail"), "tasks.lanes", "mail"), "torn", "rubbish").Err())
		assert.Equal(t, []string{"torn", "sound"}, b.open("?view=queue&kind=tasks&name=mail&show=lanes").names())
		b.row("torn").shows("Unreadable").followRow().shows("It cannot be read")
	})
}

func TestADeadWorkersTaskAndLaneAreNotCalledRunning(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		addToLane(t, newQueue(t, store, "mail"), "a b", 1)
		claim(t, store, 1)
		back := (*inside.Store)(store).Backend()
		running := back.Key(backend.ShardOf("mail"), "tasks.running", "mail")
		require.NoError(t, back.Client.ZAdd(t.Context(), running, redis.Z{Score: 1, Member: "a b-0"}).Err())

		b.open("?view=queues").follow("mail").follow("Running").row("a b-0").shows("Lapsed").followRow().shows("lease has lapsed")
		b.follow("Lanes").row("a b").shows("Lapsed").followRow().shows("lease has lapsed")
		b.open("?view=lane&kind=tasks&name=mail&lane=typo").says(http.StatusNotFound, "No such lane")
	})
}
