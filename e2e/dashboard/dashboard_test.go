package dashboard

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/tasks"
)

func TestDashboard(t *testing.T) {
	chromium := findChromium(t)
	timerd := buildTimerd(t)
	for name, test := range map[string]func(*testing.T, *site, tab){
		"on call":                    onCall,
		"on call without JavaScript": withoutJavaScript,
		"the session":                session,
		"a refresh disturbs nothing": refreshing,
		"Redis goes away":            outage,
		"a phone":                    phone,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, b := newSite(t, timerd), newTab(t, chromium)
			require.Eventually(t, func() bool {
				_, err := s.store.Job(timer.KindTimer, "report").Status(t.Context())
				return err == nil
			}, patience, 10*time.Millisecond)
			test(t, s, b)
		})
	}
}

func (b tab) signIn(s *site) {
	b.t.Helper()
	b.do(chromedp.Navigate(s.url), chromedp.SendKeys(chromedp.CSS("#token"), token+kb.Enter))
	b.sees("h1", "Jobs")
}

// onCall pauses a job, runs it, retries a dead task and cancels another.
func onCall(t *testing.T, s *site, b tab) {
	s.addDeadTask(t, "welcome")
	s.addDeadTask(t, "spam")
	b.signIn(s)

	b.click(button("Pause", "report"))
	b.sees("#notice", "Paused “report”")
	b.sees("tbody .badge", "Paused")
	assert.True(t, s.paused(t))

	b.click(linkTo("report"))
	b.sees("main", "No runs yet")
	b.click(button("Run now", "report"))
	b.sees("#notice", "Asked for a run")
	require.Eventually(t, func() bool { return s.runs.Load() == 1 }, patience, 10*time.Millisecond)

	b.click(`nav a[href="?view=queues"]`)
	b.click(`a[aria-label="2 dead in mail"]`)
	b.click(button("Cancel", "spam"))
	b.sees("#question", "Cancel the task “spam”?")
	b.click(".question a")
	b.until(`!document.querySelector(".question")`)
	b.click(button("Cancel", "spam"))
	b.click(".question button")
	b.sees("#notice", "Cancelled “spam”")
	_, err := s.mail.Get(t.Context(), "spam")
	assert.ErrorIs(t, err, tasks.ErrNotFound)

	b.click(linkTo("welcome"))
	b.sees("#problem", "<b>the mailbox is full</b>")
	b.sees("#payload", "Dear Ada")
	s.mended.Store(true)
	b.click(button("Retry", "welcome"))
	b.sees("h1", "mail")
	b.sees("#notice", "is due again")
	require.Eventually(t, func() bool { return s.sent.Load() == 1 }, patience, 10*time.Millisecond)
}

func withoutJavaScript(t *testing.T, s *site, b tab) {
	_, err := chromedp.Call(b.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
	require.NoError(t, err)
	onCall(t, s, b)
	b.sees("#reload", "Refresh")
}

func session(t *testing.T, s *site, b tab) {
	b.do(chromedp.Navigate(s.url), chromedp.SendKeys(chromedp.CSS("#token"), "guess"+kb.Enter))
	b.sees("#wrong", "That is not the token")
	b.signIn(s)
	b.until(`!location.href.includes("sesame") && document.cookie === ""`)

	found, err := chromedp.Call(b.ctx, network.GetCookies, network.GetCookiesParams{})
	require.NoError(t, err)
	require.Len(t, found.Cookies, 1)
	assert.Equal(t, "/ui", found.Cookies[0].Path)
	assert.NotContains(t, found.Cookies[0].Value, "sesame")

	b.do(chromedp.Navigate(strings.TrimSuffix(s.url, "ui") + "tasks"))
	b.sees("body", "Bearer")
	b.do(chromedp.Navigate(s.url))
	b.click(`form[action="?do=sign-out"] button`)
	b.sees("h1", "Sign in")
}

func refreshing(t *testing.T, s *site, b tab) {
	for i := range 30 {
		s.addJob(t, fmt.Sprint("filler-", i))
	}
	b.signIn(s)

	b.do(chromedp.KeyEvent("/"))
	b.until(`document.activeElement.id === "q"`)
	b.do(chromedp.KeyEvent(kb.Backspace + "half typ")) // chromedp types a key even if the page has taken it
	b.until(`(scrollTo(0, 60), scrollY === 60)`)
	s.addJob(t, "z-new")
	b.sees("tbody", "z-new")
	b.until(`document.activeElement.value === "half typ" && document.activeElement.selectionStart === 8 && scrollY === 60`)

	// Pausing moves the row to the top, and the focus goes with it.
	b.do(chromedp.Focus(chromedp.CSS(button("Pause", "report"))), chromedp.KeyEvent(kb.Enter))
	b.sees("tbody tr", "report")
	b.until(`document.activeElement.ariaLabel === "Resume: report"`)
	b.do(chromedp.KeyEvent(" "))
	b.sees("#notice", "Resumed")
	assert.False(t, s.paused(t))

	b.click(linkTo("report"))
	b.sees("main", "No runs yet")
	require.NoError(t, s.store.Job(timer.KindTimer, "report").RunNow(t.Context()))
	b.sees("#history .badge", "OK")
	b.until(`document.querySelector("#history rect.good").getBBox().height > 0`)
}

func outage(_ *testing.T, s *site, b tab) {
	b.signIn(s)
	s.link.Cut()
	b.sees("#stale", "Redis is not answering")
	b.sees("tbody", "report")
	b.click(button("Pause", "report"))
	b.sees("#notice .bad", "Redis is not answering")

	b.do(chromedp.Reload())
	b.sees("h1", "Redis is not answering")
	s.link.Heal()
	b.sees("tbody", "report")
	b.until(`!document.querySelector("#stale").innerText`)
}

// phone finds no page wider than the screen, even with the longest names.
func phone(t *testing.T, s *site, b tab) {
	long := strings.Repeat("W", 512)
	s.addJob(t, long)
	s.addDeadTask(t, long)
	b.do(chromedp.EmulateViewport(320, 640))
	b.signIn(s)
	for _, page := range []string{
		"", "view=job&kind=schedule&name=" + long,
		"view=queues", "view=queue&kind=tasks&name=mail&show=dead", "view=task&kind=tasks&name=mail&id=" + long,
	} {
		b.do(chromedp.Navigate(s.url + "/?" + page))
		b.until(`document.querySelector(".action") && document.documentElement.scrollWidth <= 320`)
	}
}
