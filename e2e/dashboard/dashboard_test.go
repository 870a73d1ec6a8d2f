package dashboard

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/animation"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/tasks"
)

type scenario struct {
	name string
	run  func(*testing.T, *site, tab)
}

// TestDashboard runs its scenarios in a few tabs of one browser, each on a site of its own.
func TestDashboard(t *testing.T) {
	chromium := findChromium(t)
	timerd := buildTimerd(t)
	browser := startBrowser(t, chromium)
	inOneTab := func(name string, h hand, scenarios []scenario) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newTab(t, browser, h)
			for _, scenario := range scenarios {
				t.Run(scenario.name, func(t *testing.T) {
					s, b := newSite(t, timerd), b.in(t)
					b.signIn(s.url, token)
					scenario.run(t, s, b)
				})
			}
		})
	}
	for _, h := range []hand{mouse, keyboard, finger} {
		inOneTab(string(h), h, []scenario{
			{"on call", onCall},
			{"a double press in a list", doublePressInAList},
			{"a double press on a page", doublePressOnAPage},
			{"the list changes after aiming", listChangesAfterAiming},
			{"a button goes after aiming", buttonGoesAfterAiming},
			{"notices tell what happened", noticesTellWhatHappened},
			{"an action has no answer", actionHasNoAnswer},
			{"a missing job returns", missingJobReturns},
			{"names can be told apart", namesCanBeToldApart},
			{"the place is kept", placeIsKept},
			{"two dashboards on one host", twoDashboards},
			{"forgetting a paused timer", forgettingAPausedTimer},
			{"a large payload", largePayload},
			{"a delivery's target and reason", deliveryTarget},
			{"damaged and dead tasks", damagedAndDeadTasks},
			{"lanes and schedules", lanesAndSchedules},
		})
	}
	inOneTab("once", mouse, []scenario{
		{"the session", session},
		{"a refresh disturbs nothing", refreshing},
		{"Redis goes away", outage},
		{"behind an HTTPS proxy", behindAProxy},
		{"behind an application's sign-in", behindASignIn},
		{"a narrow screen", narrowScreen},
		{"without JavaScript", withoutJavaScript},
	})
}

// onCall pauses a job, runs it, retries a dead task and cancels another.
func onCall(t *testing.T, s *site, b tab) {
	s.addDeadTask(t, "welcome")
	s.addDeadTask(t, "spam")

	b.press(button("Pause", "report"))
	b.sees("#notice", "Paused “report”")
	b.sees("tbody .badge", "Paused")
	assert.Equal(t, []string{"report"}, s.paused(t))

	b.press(linkTo("report"))
	b.sees("main", "No runs yet")
	b.press(button("Run now", "report"))
	b.sees("#notice", "Asked for a run")
	testrig.Until(t, "the run", func() bool { return s.runs.Load() == 1 })

	b.press(`nav a[href="?view=queues"]`)
	b.press(`a[aria-label="2 dead in mail"]`)
	b.press(button("Cancel", "spam"))
	b.sees("#question", "Cancel the task “spam”?")
	b.press(".question a")
	b.until(`!document.querySelector(".question")`)
	b.press(button("Cancel", "spam"))
	b.press(".question button")
	b.sees("#notice", "Cancelled “spam”")
	_, err := s.mail.Get(t.Context(), "spam")
	assert.ErrorIs(t, err, tasks.ErrNotFound)

	b.press(linkTo("welcome"))
	b.sees("#problem", "<b>the mailbox is full</b>")
	b.sees("#payload", "Dear Ada")
	s.mended.Store(true)
	b.press(button("Retry", "welcome"))
	b.sees("h1", "mail")
	b.sees("#notice", "is due again")
	testrig.Until(t, "the retry", func() bool { return s.sent.Load() == 1 })
}

func withoutJavaScript(t *testing.T, s *site, b tab) {
	call(b, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
	defer call(b, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: false})
	b.open(s, "")
	onCall(t, s, b)
	b.sees("#reload", "Refresh")

	// With time standing still, the second click is that of a double click.
	b.open(s, "view=job&kind=timer&name=report")
	call(b, animation.SetPlaybackRate, animation.SetPlaybackRateParams{PlaybackRate: 0})
	defer call(b, animation.SetPlaybackRate, animation.SetPlaybackRateParams{PlaybackRate: 1})
	at := b.aim(button("Resume", "report"))
	b.hit(at, 1)
	b.sees("#notice", "Resumed")
	b.until(fmt.Sprintf(`!document.elementFromPoint(%v, %v).closest("main")`, at.X, at.Y))
}

func session(t *testing.T, s *site, b tab) {
	b.press(`form[action="?do=sign-out"] button`)
	b.sees("h1", "Sign in")
	b.do(chromedp.SendKeys(chromedp.CSS("#token"), "guess"+kb.Enter))
	b.sees("#wrong", "That is not the token")
	b.signIn(s.url, token)
	b.until(`!location.href.includes("sesame") && document.cookie === ""`)

	found := call(b, network.GetCookies, network.GetCookiesParams{})
	require.Len(t, found.Cookies, 1)
	assert.Equal(t, "/ui", found.Cookies[0].Path)
	assert.NotContains(t, found.Cookies[0].Value, "sesame")

	b.do(chromedp.Navigate(strings.TrimSuffix(s.url, "ui") + "tasks"))
	b.sees("body", "Bearer")
}

// behindAProxy goes through one that serves HTTPS, and changes the host and the path.
func behindAProxy(t *testing.T, s *site, b tab) {
	inside, err := url.Parse(s.url)
	require.NoError(t, err)
	proxy := httptest.NewTLSServer(http.StripPrefix("/ops/timers", &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(inside)
			r.SetXForwarded()
		},
		ErrorLog: log.New(io.Discard, "", 0),
	}))
	defer proxy.Close()
	b.signIn(proxy.URL+"/ops/timers/", token)
	onCall(t, s, b)
	b.until(fmt.Sprintf(`location.href.startsWith(%q)`, proxy.URL+"/ops/timers/?"))
	cookies := call(b, network.GetCookies, network.GetCookiesParams{}).Cookies
	require.Len(t, cookies, 1)
	assert.True(t, cookies[0].Secure)
	assert.Equal(t, "/ops/timers", cookies[0].Path)

	inside.Host = serve(t, s.timerd, s.link.Addr(), "")
	b.do(chromedp.Navigate(proxy.URL + "/ops/timers/"))
	b.sees("main", "its own machine only")
}

func refreshing(t *testing.T, s *site, b tab) {
	for i := range 30 {
		s.addJob(t, fmt.Sprint("filler-", i))
	}
	b.open(s, "")

	b.do(chromedp.KeyEvent("/"))
	b.until(`document.activeElement.id === "q"`)
	b.do(chromedp.KeyEvent(kb.Backspace + "half typ")) // chromedp types a key even if the page has taken it
	b.until(`(scrollTo(0, 60), scrollY === 60)`)
	s.addJob(t, "z-new")
	b.sees("tbody", "z-new") // with no help, as pages do
	b.until(`document.activeElement.value === "half typ" && document.activeElement.selectionStart === 8 && scrollY === 60`)

	b.press(linkTo("report"))
	b.sees("main", "No runs yet")
	require.NoError(t, s.store.Job(timer.KindTimer, "report").RunNow(t.Context()))
	b.seesAfterRefresh("#history .badge", "OK")
	b.until(`document.querySelector("#history rect.good").getBBox().height > 0`)
}

func outage(_ *testing.T, s *site, b tab) {
	s.link.Cut()
	b.seesAfterRefresh("#stale", "Redis is not answering")
	b.sees("tbody", "report")
	b.press(button("Pause", "report"))
	b.sees("#notice .bad", "Redis is not answering")

	b.do(chromedp.Reload())
	b.sees("h1", "Redis is not answering")
	s.link.Heal()
	b.sees("tbody", "report")
	b.until(`!document.querySelector("#stale").innerText`)
}

// narrowScreen finds no page wider than the screen, even with the longest names.
func narrowScreen(t *testing.T, s *site, b tab) {
	long := strings.Repeat("W", 512)
	s.addJob(t, long)
	s.addDeadTask(t, long)
	require.NoError(t, s.queue(t, long).Put(t.Context(), tasks.Spec[string]{ID: long, Lane: long}))
	b.do(chromedp.EmulateViewport(320, 640))
	defer b.do(chromedp.EmulateViewport(wide, high))
	queue := "kind=tasks&name=" + long
	for _, page := range []string{
		"", "view=job&kind=schedule&name=" + long,
		"view=queues", "view=queue&kind=tasks&name=mail&show=dead", "view=task&kind=tasks&name=mail&id=" + long,
		"view=queue&" + queue, "view=queue&show=lanes&" + queue, "view=lane&lane=" + long + "&" + queue, "view=task&id=" + long + "&" + queue,
	} {
		b.open(s, page)
		b.until(`document.querySelector(".action") && document.documentElement.scrollWidth <= 320`)
	}
}
