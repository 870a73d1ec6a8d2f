package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/backend"
	inside "github.com/timer/timer/internal/store"
)

func succeed(context.Context) error { return nil }

// distantTime is a time of day that no test lives to see, in real time or from a bubble's midnight.
// It is chosen once, since a schedule that changed between two calls would have a slot to make up.
var distantTime = time.Now().UTC().Add(12*time.Hour).Format("15") + ":30"

// addSchedule makes a job that is far from due, and runs it with fn if a run was asked for.
func addSchedule(t *testing.T, store *timer.Store, name string, fn timer.Func) (ran bool) {
	t.Helper()
	ran, err := store.Scheduled(name).DailyAt(t.Context(), distantTime, fn)
	if !ran {
		require.NoError(t, err)
	}
	return ran
}

func addRun(t *testing.T, store *timer.Store, name string, result error) {
	t.Helper()
	addSchedule(t, store, name, succeed)
	require.NoError(t, store.Job(timer.KindSchedule, name).RunNow(t.Context()))
	time.Sleep(time.Millisecond)
	require.True(t, addSchedule(t, store, name, func(context.Context) error { return result }))
}

func addLateWindow(t *testing.T, store *timer.Store, name string) {
	t.Helper()
	_, err := store.SlidingWindow(name).From(time.Now().Add(-5*time.Hour)).MaxWindows(1).
		Advance(t.Context(), time.Hour, func(context.Context, time.Time, time.Time) error { return nil })
	require.NoError(t, err)
}

func TestAnEmptyStoreSaysWhatWillAppear(t *testing.T) {
	each(t, func(_ *testing.T, _ *timer.Store, b *browser) {
		b.open("").shows("No jobs yet").follow("Queues").shows("No queues yet")
	})
}

func TestFailuresAndLagComeFirst(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		addRun(t, store, "a-sound", nil)
		addSchedule(t, store, "b-paused", succeed)
		require.NoError(t, store.Job(timer.KindSchedule, "b-paused").Pause(t.Context()))
		addLateWindow(t, store, "c-late")
		addRun(t, store, "d-failing", errors.New("disk is full"))

		b.open("").shows("All jobs 4", "Failing 1", "Late 1", "Running 0", "Paused 1", "disk is full")
		assert.Equal(t, []string{"d-failing", "c-late", "b-paused", "a-sound"}, b.names())
		assert.Equal(t, 1, strings.Count(b.body, `class="mark bad"`))
		assert.Equal(t, 2, strings.Count(b.body, `class="mark good"`))

		assert.Equal(t, []string{"d-failing"}, b.follow("Failing").names())
		assert.Equal(t, []string{"c-late"}, b.follow("Late").names())
		b.follow("c-late").shows("A run has been due for", "Done up to")
		assert.Equal(t, []string{"Pause", "Forget"}, b.texts(buttonText)[1:], "a window has no Run now")
		b.follow("Jobs").follow("Running").shows("None just now")
	})
}

func TestAJobShowsItsHistory(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		addSchedule(t, store, "report", succeed)
		b.open("").follow("report").shows("New", "No runs yet")

		addRun(t, store, "report", nil)
		addRun(t, store, "report", errors.New("no route to printer"))
		runs, err := store.Job(timer.KindSchedule, "report").Runs(t.Context())
		require.NoError(t, err)
		b.reload().shows("Failing", "The last run failed", "no route to printer", runs[0].Host)
		assert.Regexp(t, `(?s)<rect class="good".*<rect class="bad"`, b.body, "the newest bar is on the right")
	})
}

func TestJobsArePagedAndSearched(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		for i := range 120 {
			addSchedule(t, store, fmt.Sprintf("%s-%03d", []string{"Even", "odd"}[i%2], i), succeed)
		}
		seen := b.open("").shows("1–50 of 120").names()
		seen = append(seen, b.follow("Next").shows("51–100 of 120").names()...)
		seen = append(seen, b.follow("Next").shows("101–120 of 120").names()...)
		assert.Len(t, seen, 120)
		assert.IsIncreasing(t, seen)

		b.follow("Previous").shows("51–100").search(" eVEN ").shows("1–50 of 60").follow("Next").shows("51–60 of 60")
		b.press("Pause").shows("51–60 of 60", "Paused 1")
		assert.Equal(t, []string{"odd-117"}, b.search("117 odd").names())
		b.search("nothing").shows("Nothing matches “nothing”").follow("Show the whole list").shows("of 120")

		for page, want := range map[string]string{"9": "101–120", "99999999999999999999": "101–120", "-3": "1–50", "x": "1–50"} {
			b.open("?page=" + page).shows(want)
		}
	})
}

func TestButtonsControlAJob(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		addSchedule(t, store, "report", succeed)
		job := store.Job(timer.KindSchedule, "report")
		paused := func() bool {
			status, err := job.Status(t.Context())
			require.NoError(t, err)
			return status.Paused
		}

		b.open("").press("Pause").shows("Paused “report”.", "All jobs 1")
		assert.True(t, paused())
		b.follow("report").press("Resume").shows("Resumed “report”.", "Last success")
		assert.False(t, paused())
		b.press("Run now").shows("Asked for a run")
		assert.True(t, addSchedule(t, store, "report", succeed))

		b.press("Forget").shows("Forget “report”?").follow("Go back").shows("Last success")
		stale := *b
		b.press("Forget").press("Yes, forget").shows("Forgot “report”.", "No jobs yet")
		_, err := job.Status(t.Context())
		assert.ErrorIs(t, err, timer.ErrNoJob)
		stale.press("Pause").says(http.StatusNotFound, "No such job")
	})
}

func TestARunningTimerShowsWhere(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		release := make(chan struct{})
		running, err := timer.Every(t.Context(), time.Hour, func(context.Context) error { <-release; return nil }, timer.NodeWide(store, "sync"))
		require.NoError(t, err)
		defer func() { running.Cancel(); <-running.Done() }()
		defer close(release)

		b.open("").await("sync").press("Run now").await("Running 1")
		status, err := store.Job(timer.KindTimer, "sync").Status(t.Context())
		require.NoError(t, err)
		b.follow("sync").shows("on " + status.Holder)
	})
}

func TestADamagedJobHidesNoOther(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		addRun(t, store, "sound", nil)
		addRun(t, store, "torn", nil)
		back := (*inside.Store)(store).Backend()
		keys, err := back.Client.Keys(t.Context(), back.Key(backend.ShardOf("torn"), "*", "torn")).Result()
		require.NoError(t, err)
		require.Len(t, keys, 2, "the record and the history")
		for _, key := range keys {
			require.NoError(t, back.Client.Set(t.Context(), key, "rubbish", 0).Err())
		}

		assert.Equal(t, []string{"torn", "sound"}, b.open("").shows("Unreadable", "Failing 1").names())
		b.follow("torn").shows("The record cannot be read", "The history cannot be read")
	})
}

func TestWhatAJobDoesNotAllowIsNoOutage(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		addLateWindow(t, store, "views")
		b.send(http.MethodPost, "?view=job&kind=window&name=views&do=run", nil).says(http.StatusConflict, "use MoveTo")

		_, _, err := store.RateLimit("login").Allow(t.Context(), time.Hour)
		require.NoError(t, err)
		b.open("?view=job&kind=ratelimit&name=login").shows("A rate limit keeps no history").press("Forget").press("Yes, forget").shows("Forgot")
	})
}

func TestASkippedSlotAndAWaitingRequestShow(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		everySecond, err := timer.Cron("* * * * * *", nil)
		require.NoError(t, err)
		job := store.Job(timer.KindSchedule, "report")
		for status := (timer.Status{}); status.Skipped.IsZero(); time.Sleep(7 * time.Millisecond) {
			_, err := store.Scheduled("report").MaxLateness(1).At(t.Context(), everySecond, succeed)
			require.NoError(t, err)
			status, err = job.Status(t.Context())
			require.NoError(t, err)
		}
		require.NoError(t, job.RunSlot(t.Context(), time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC)))
		b.open("").shows("Late 1", "a slot was skipped", "1 extra run waiting")
		b.follow("report").shows("Late", "1 extra run waiting", "Asked for 1 Jan 1999")

		require.NoError(t, job.Pause(t.Context()))
		require.True(t, addSchedule(t, store, "report", succeed))
		b.reload().shows("extra run")
		assert.NotContains(t, b.body, "Asked for")
	})
}

func TestARunCanBeInterruptedFromItsJobsPage(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		_, err := store.SlidingWindow("export").Advance(t.Context(), time.Hour, func(context.Context, time.Time, time.Time) error {
			b.open("").follow("export").press("Interrupt").shows("Interrupt the run of").press("Yes, interrupt").shows("Failing", "interrupted by an operator")
			return nil
		})
		require.ErrorIs(t, err, timer.ErrInterrupted)
	})
}

func TestALeaderShowsWhoLeads(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		ctx, stop := context.WithCancel(t.Context())
		ended := make(chan error, 1)
		go func() {
			ended <- store.Lead(ctx, "consumer", func(ctx context.Context) error {
				<-ctx.Done()
				return ctx.Err()
			})
		}()
		b.open("").await("led by").shows("Running 1", "continuous").follow("consumer").shows("Led since")
		assert.Equal(t, []string{"Interrupt", "Pause", "Forget"}, b.texts(buttonText)[1:])
		b.press("Interrupt").shows("choose a leader anew").press("Yes, interrupt").shows("Interrupted", "interrupted by an operator")
		stop()
		require.NoError(t, <-ended)
		b.await("Nobody has led for").shows("Late")
	})
}

func TestACommandsOutputKeepsItsLines(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		addRun(t, store, "backup", errors.New("exit status 3\ndumping <orders>\n\x1b[31mdisk full"))
		b.open("").shows(`exit status 3 · dumping <orders> · \x1b[31mdisk full`).follow("backup")
		assert.Contains(t, b.body, "exit status 3\ndumping &lt;orders&gt;\n\\x1b[31mdisk full</pre>")
	})
}
