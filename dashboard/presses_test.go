package dashboard_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/dashboard"
	"github.com/timer/timer/internal/queue"
	inside "github.com/timer/timer/internal/store"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/tasks"
	"github.com/timer/timer/timertest"
)

// claim starts so many due tasks of the queue "mail", as a worker that then says nothing more.
func claim(t *testing.T, store *timer.Store, n int) {
	t.Helper()
	stored := queue.Open((*inside.Store)(store), queue.Ref{Space: queue.Tasks, Name: "mail"})
	step := &queue.Step{Want: n, Lease: time.Hour}
	require.NoError(t, stored.NewStepper(queue.Rules{}, nil).Do(t.Context(), step))
	require.Len(t, step.Claims, n)
}

func TestAPressActsOnceHoweverOftenAndWhereverItArrives(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		addSchedule(t, store, "report", succeed)
		b.open("").follow("report")
		var wg sync.WaitGroup
		for range 4 {
			again := b.copy()
			again.handler = dashboard.New(store)
			wg.Go(func() { assert.Contains(t, again.press("Run now").notice(), "Asked for a run of “report”.") })
		}
		wg.Wait()
		require.True(t, addSchedule(t, store, "report", succeed))
		b.press("Run now").shows("Asked for a run")
		assert.False(t, addSchedule(t, store, "report", succeed), "that was the same press, which came after its run")

		b.press("Run now").shows("Asked for a run")
		b.press("Run now").shows("had been asked for already")
		assert.True(t, addSchedule(t, store, "report", succeed), "a press on a new page is a new one")
	})
}

func TestAPressThatFailedCanBeRepeated(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		addSchedule(t, store, "report", succeed)
		b.open("")
		require.NoError(t, store.Job(timer.KindSchedule, "report").Forget(t.Context()))
		b.copy().press("Pause").says(http.StatusNotFound, "No such job")
		addSchedule(t, store, "report", succeed)
		b.press("Pause").shows("Paused “report”.")
	})
}

func TestButtonsWorkWhenRedisIsFull(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t).Client()
	store := newStore(t, client)
	require.NoError(t, newQueue(t, store, "mail").After(t.Context(), "a", time.Hour, nil))
	require.NoError(t, client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	b := newBrowser(t, dashboard.New(store)).open("?view=queues").follow("mail")
	b.press("Cancel").press("Yes, cancel").shows("Cancelled “a”", "Waiting 0")
}

func TestNoAddressMakesUpANotice(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		addSchedule(t, store, "report", succeed)
		for _, query := range []string{"?done=job.forget&of=x", "?done=" + strings.Repeat("0", 32), "?done=Forgot+x&pin=x&row=9"} {
			assert.Empty(t, b.open(query).shows("report").notice())
		}
		assert.Equal(t, "Paused “report”.", b.press("Pause").notice())
	})
}

func TestNoticesSayWhatReallyHappened(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		ctx, q := t.Context(), newQueue(t, store, "mail")
		addDead(t, q, "boom", "", "x", "y", "z")
		b.open("?view=queues").follow("mail")
		page, question := b.copy(), b.copy().press("Retry all dead").shows("It has 3 dead tasks")
		assert.Equal(t, "Cancelled “z”, which was dead.", b.follow("Dead").row("z").press("Cancel").press("Yes, cancel").notice())
		assert.Equal(t, "Retried 2 dead tasks of “mail”.", b.reload().press("Retry all dead").press("Yes, retry all dead").notice())
		question.press("Yes, retry all dead").says(http.StatusConflict, "Nothing was done", "0 dead tasks left")
		page.copy().press("Retry all dead").says(http.StatusConflict, "0 dead tasks left")

		question = b.follow("Waiting").row("x").press("Cancel").shows("It is waiting")
		claim(t, store, 2)
		assert.Contains(t, question.press("Yes, cancel").notice(), "“x” had already started.")

		require.NoError(t, q.Pause(ctx))
		assert.Equal(t, "“mail” was already paused.", page.press("Pause").notice())
		require.NoError(t, q.Resume(ctx))
		assert.Equal(t, "“mail” was not paused.", page.press("Resume").notice())
	})
}

func TestForgettingAPausedJobSaysThatThePauseEnds(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		addSchedule(t, store, "report", succeed)
		early := b.open("").follow("report").copy().press("Forget")
		assert.NotContains(t, early.text(), "paused")
		b.press("Pause").press("Forget").shows("It is paused", "may run at once")
		early.press("Yes, forget").says(http.StatusConflict, "paused meanwhile")
		assert.True(t, isPaused(t, store))
		b.press("Yes, forget").shows("Forgot “report”.")
	})
}

func TestInterruptHitsOnlyTheRunThatWasAskedAbout(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		var question *browser
		window := store.SlidingWindow("export").From(time.Now().Add(-2 * time.Hour)).MaxWindows(1)
		_, err := window.Advance(t.Context(), time.Minute, func(context.Context, time.Time, time.Time) error {
			question = b.open("").follow("export").copy().press("Interrupt").shows("that began at")
			return nil
		})
		require.NoError(t, err)
		b.press("Interrupt").says(http.StatusConflict, "no longer running")
		question.copy().press("Yes, interrupt").says(http.StatusConflict, "had ended by itself")
		time.Sleep(time.Millisecond)
		_, err = window.Advance(t.Context(), time.Minute, func(context.Context, time.Time, time.Time) error {
			question.press("Yes, interrupt").says(http.StatusConflict, "another has begun")
			return nil
		})
		require.NoError(t, err)
	})
}

func TestAnActionWithNoAnswerMayHaveBeenCarriedOut(t *testing.T) {
	t.Parallel()
	redistest.Simulated(t, func(t *testing.T, r *redistest.Redis) {
		client, faults := r.Faulty()
		store := newStore(t, client)
		addDead(t, newQueue(t, store, "mail"), "boom", "", "a")
		b := newBrowser(t, dashboard.New(store)).open("?view=queues")
		question := b.copy().press("Retry all dead")
		faults.Silence()
		began := time.Now()
		b.press("Pause").says(http.StatusServiceUnavailable, "may have been carried out")
		assert.NotContains(t, b.body, "data-live", "the message stays")
		question.press("Yes, retry all dead").says(http.StatusServiceUnavailable, "may have been carried out", "still be going on")
		assert.LessOrEqual(t, time.Since(began), 10*time.Second)
		time.Sleep(time.Minute)
	})
}

func TestAPageWhoseSubjectIsMissingKeepsLooking(t *testing.T) {
	each(t, func(t *testing.T, _ *timer.Store, b *browser) {
		for _, query := range []string{"job&kind=timer", "queue&kind=tasks", "lane&kind=tasks&lane=l", "task&kind=tasks&id=1"} {
			assert.Contains(t, b.open("?name=x&view="+query).says(http.StatusNotFound, "No such").body, "data-live")
		}
	})
}

func TestARowKeepsItsPlaceAfterAPress(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store := timertest.NewStore(t)
		for i := range 120 {
			addSchedule(t, store, fmt.Sprintf("job-%03d", i), succeed)
		}
		b := newBrowser(t, dashboard.New(store)).open("?page=3")
		before := b.names()
		b = b.row("job-110").press("Pause").shows("101–120 of 120")
		assert.Equal(t, before, b.names(), "though a paused job belongs on the first page")
		assert.Equal(t, []string{"job-110"}, b.texts(focusedRow))
		b.row("job-110").shows("Paused", "Resume")
		assert.Equal(t, "job-110", b.open("?").names()[0])

		b.open("?page=3").follow("job-105").press("Forget").press("Yes, forget").shows("Forgot", "101–119 of 119")
		assert.Equal(t, []string{"job-106"}, b.texts(focusedRow))
	})
}

func TestATasksPageLeadsBackToItsPlaceInTheList(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		var specs []tasks.Spec[[]byte]
		for i := range 110 {
			specs = append(specs, tasks.Spec[[]byte]{ID: fmt.Sprint("t", i), Lane: "acme", After: time.Duration(i+1) * time.Hour})
		}
		require.NoError(t, newQueue(t, store, "mail").Put(t.Context(), specs...))
		b.open("?view=queues").follow("mail").follow("Next").follow("Next").follow("t104").press("Cancel").press("Yes, cancel")
		assert.Equal(t, []string{"t105"}, b.shows("101–109 of 109").texts(focusedRow))
		b.follow("acme").follow("Next").follow("Next").follow("t109").press("Cancel").press("Yes, cancel")
		assert.Equal(t, []string{"t108"}, b.shows("lane acme", "101–108 of 108").texts(focusedRow))
	})
}

func TestASlotCanBeRunAgain(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		ran := func(result error) (slot time.Time) {
			time.Sleep(time.Millisecond)
			require.True(t, addSchedule(t, store, "report", func(ctx context.Context) error {
				slot = timer.RunFrom(ctx).Planned
				return result
			}))
			return slot.UTC()
		}
		addSchedule(t, store, "report", succeed)
		b.open("").follow("report")
		b.copy().press("Run slot", "slot", "yesterday").says(http.StatusBadRequest, "such as")
		b.copy().press("Run slot", "slot", "2999-01-01 00:00").says(http.StatusConflict, "still to come")
		b.press("Run slot", "slot", " 1999-12-31 02:30 ").shows("Asked for a run of “report” for 31 Dec 1999, 02:30:00 UTC", "1 extra run waiting")
		b.press("Run slot", "slot", "1999-12-31T03:30:00+01:00").shows("asked for already", "1 extra run waiting")

		slot := time.Date(1999, 12, 31, 2, 30, 0, 0, time.UTC)
		assert.Equal(t, slot, ran(assert.AnError))
		b.reload().press("Run again").shows("1 extra run waiting")
		assert.Equal(t, slot, ran(nil))
		assert.NotContains(t, b.reload().shows("extra run", "None is waiting").text(), "Run again")
	})
}

func TestCancelDeletesOnlyWhatItAskedAbout(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		q := newQueue(t, store, "mail")
		addDead(t, q, "boom", "", "x")
		question := b.open("?view=queue&kind=tasks&name=mail&show=dead").press("Cancel").shows("It is dead").copy()
		require.NoError(t, q.After(t.Context(), "x", time.Hour, nil))
		question.press("Yes, cancel").says(http.StatusConflict, "is now a live task")
		b.open("?view=queue&kind=tasks&name=mail").press("Cancel")
		require.NoError(t, q.Put(t.Context(), tasks.Spec[[]byte]{ID: "x", Lane: "acme", Repeat: tasks.Repeat{Every: time.Hour}}))
		b.press("Yes, cancel").says(http.StatusConflict, "is now a live schedule")

		require.NoError(t, q.PauseLane(t.Context(), "acme"))
		assert.Contains(t, b.follow("Go back").press("Run now").notice(), "Its lane is paused.")
	})
}
