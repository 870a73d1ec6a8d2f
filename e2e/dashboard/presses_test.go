package dashboard

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/tasks"
)

const (
	mailPage   = "view=queue&kind=tasks&name=mail"
	reportPage = "view=job&kind=timer&name=report"
)

func doublePressInAList(t *testing.T, s *site, b tab) {
	for _, name := range []string{"a", "b", "c"} {
		s.addJob(t, name)
		s.addDeadTask(t, name)
	}
	b.open(s, "")
	b.pressTwice(button("Pause", "c"), "Paused “c”")
	assert.Equal(t, []string{"c"}, s.paused(t))

	s.mended.Store(true)
	b.open(s, mailPage+"&show=dead")
	b.pressTwice(button("Retry", "c"), "“c” is due again")
	assert.Equal(t, 2, stats(t, s.mail).Dead)

	b.press(button("Cancel", "b"))
	back := b.aim(".question a")
	assert.Zero(t, b.quickly(func() {
		b.hit(back, 1)
		b.until(`!document.querySelector("dialog")`)
		b.hit(back, 2)
	}))
	b.press(button("Cancel", "b"))
	b.pressTwice(".question button", "Cancelled “b”")
	b.until(`!document.querySelector("dialog") && location.search.includes("show=dead")`)
	assert.Equal(t, 1, stats(t, s.mail).Dead)
}

func doublePressOnAPage(t *testing.T, s *site, b tab) {
	b.open(s, reportPage)
	b.pressTwice(button("Pause", "report"), "Paused")
	assert.Equal(t, []string{"report"}, s.paused(t))
	b.pressTwice(button("Run now", "report"), "Asked for a run")
	testrig.Until(t, "the run", func() bool { return s.runs.Load() == 1 })

	s.addDeadTask(t, "a")
	b.open(s, mailPage)
	b.pressTwice(button("Pause", "mail"), "Paused")
	assert.True(t, stats(t, s.mail).Paused)
	b.press(button("Resume", "mail"))
	b.sees("#notice", "Resumed")
}

func listChangesAfterAiming(t *testing.T, s *site, b tab) {
	s.addJob(t, "b")
	s.addJob(t, "c")
	b.open(s, "")
	at := b.aim(button("Pause", "c"))
	s.addJob(t, "z")
	b.seesAfterRefresh("tbody", "z\n") // a change that leaves the button where it is shows at once
	sent := b.quickly(func() {
		s.addJob(t, "a")
		b.refresh()
		if b.hand == mouse {
			b.sees("#live", "Held")
		} else {
			b.until(`document.querySelector("tbody .name").innerText === "a"`)
		}
		b.hit(at, 1)
		b.until(`document.querySelector(".toast")`)
	})
	if b.hand == finger { // which the page cannot know of before it comes down
		b.sees("#notice", "Nothing was done")
		assert.Zero(t, sent)
		b.press(button("Pause", "c"))
	}
	b.sees("#notice", "Paused “c”")
	b.sees("#live", "Live")
	assert.Equal(t, []string{"c"}, s.paused(t))
}

func buttonGoesAfterAiming(t *testing.T, s *site, b tab) {
	s.addDeadTask(t, "a")
	b.open(s, mailPage)
	at := b.aim(button("Retry all dead", "mail"))
	s.mended.Store(true)
	_, err := s.mail.RetryDead(t.Context())
	require.NoError(t, err)
	sent := b.quickly(func() {
		b.refresh()
		if b.hand != mouse {
			b.until(fmt.Sprintf(`!document.querySelector(%q)`, button("Retry all dead", "mail")))
		}
		b.hit(at, 1)
	})
	if b.hand == mouse {
		b.sees("#notice", "0 dead tasks left")
	} else {
		assert.Zero(t, sent)
	}
	assert.False(t, stats(t, s.mail).Paused)

	if b.hand == keyboard {
		b.do(chromedp.KeyEvent(kb.Tab))
		b.until(`document.activeElement.ariaLabel === "Pause: mail"`)
		require.NoError(t, s.mail.Pause(t.Context()))
		b.refresh()
		b.sees(".title", "Paused")
		assert.Zero(t, b.quickly(func() { b.hit(at, 1) }), "nor does Pause turn into Resume")
	}
}

func noticesTellWhatHappened(t *testing.T, s *site, b tab) {
	b.open(s, "done=job.forget&of=x")
	b.until(`document.querySelector("tbody") && !document.querySelector(".toast")`)

	slow := s.queue(t, "slow")
	require.NoError(t, slow.After(t.Context(), "export", 0, ""))
	b.open(s, "view=queue&kind=tasks&name=slow")
	b.press(button("Cancel", "export"))
	b.sees("dialog", "It is waiting")
	var worker sync.WaitGroup
	t.Cleanup(worker.Wait)
	worker.Go(func() {
		assert.NoError(t, slow.Work(t.Context(), func(ctx context.Context, _ tasks.Task[string]) error {
			<-ctx.Done()
			return nil
		}, tasks.Grace(0)))
	})
	testrig.Until(t, "the task to start", func() bool { return stats(t, slow).Running == 1 })
	b.press(".question button")
	b.sees("#notice", "“export” had already started")

	s.addDeadTask(t, "a")
	s.addDeadTask(t, "b")
	b.open(s, mailPage)
	b.press(button("Retry all dead", "mail"))
	b.sees("dialog", "2 dead tasks")
	_, err := s.mail.Cancel(t.Context(), "a")
	require.NoError(t, err)
	b.press(".question button")
	b.sees("#notice", "Retried 1 dead task of “mail”")
}

func actionHasNoAnswer(t *testing.T, s *site, b tab) {
	at := b.aim(button("Pause", "report"))
	s.link.Silence()
	defer s.link.Heal()
	b.hit(at, 1)
	b.sees("#notice .bad", "may have been carried out")
	assert.Empty(t, s.paused(t))
}

func missingJobReturns(t *testing.T, s *site, b tab) {
	s.addJob(t, "digest")
	b.open(s, "")
	b.press(linkTo("digest"))
	b.sees("h1", "digest")
	require.NoError(t, s.store.Job(timer.KindSchedule, "digest").Forget(t.Context()))
	b.refresh()
	b.sees("h1", "No such job")
	s.addJob(t, "digest")
	b.sees("h1", "digest")
	b.press(button("Pause", "digest"))
	b.sees("#notice", "Paused")
}

func forgettingAPausedTimer(t *testing.T, s *site, b tab) {
	require.NoError(t, s.store.Job(timer.KindTimer, "report").Pause(t.Context()))
	b.open(s, reportPage)
	b.press(button("Forget", "report"))
	b.sees("dialog", "It is paused, and forgetting it ends the pause: it may run at once.")
	b.press(".question button")
	b.sees("#notice", "Forgot “report”")
	b.sees("h1", "Jobs")
	assert.Empty(t, s.paused(t))
}

func placeIsKept(t *testing.T, s *site, b tab) {
	var specs []tasks.Spec[string]
	for i := range 120 {
		s.addJob(t, fmt.Sprintf("job-%03d", i))
		specs = append(specs, tasks.Spec[string]{ID: fmt.Sprint("t", i), After: time.Duration(i+1) * time.Hour})
	}
	require.NoError(t, s.mail.Put(t.Context(), specs...))
	focusIsIn := func(name string) {
		t.Helper()
		b.until(fmt.Sprintf(`document.activeElement.closest("tr")?.querySelector(".name").innerText === %q`, name))
		b.inView(":focus")
	}

	b.open(s, "page=3")
	b.press(button("Pause", "job-112"))
	b.sees("#notice", "Paused")
	b.refresh()
	b.sees(".pager", "101–121")
	b.until(`document.activeElement.ariaLabel === "Resume: job-112"`)
	focusIsIn("job-112")

	b.open(s, mailPage+"&page=3")
	b.press(button("Cancel", "t110"))
	b.press(".question button")
	b.sees("#notice", "Cancelled “t110”")
	focusIsIn("t111")
	b.press(linkTo("t115"))
	b.sees("h1", "t115")
	b.press(button("Cancel", "t115"))
	b.press(".question button")
	b.sees(".pager", "101–118")
	focusIsIn("t116")

	b.do(chromedp.SendKeys(chromedp.CSS("#q"), "t77"+kb.Enter))
	b.until(`document.querySelectorAll("tbody tr").length === 1`)
	b.inView(linkTo("t77"))
}
