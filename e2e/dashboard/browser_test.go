package dashboard

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/testrig"
)

// The size of a window that is not a phone's.
const wide, high = 1280, 500

// A tab is a page with cookies of its own.
type tab struct {
	t    *testing.T
	ctx  context.Context
	hand hand
}

func findChromium(t *testing.T) string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	require.Empty(t, os.Getenv("CI"), "CI is set, and no chromium is on PATH")
	t.Skip("no chromium is on PATH")
	return ""
}

func startBrowser(t *testing.T, chromium string) context.Context {
	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium), chromedp.DisableGPU,
		chromedp.IgnoreCertErrors, // of the tests' own proxy
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-sync", true), chromedp.Flag("disable-quic", true),
	)...)
	t.Cleanup(stop)
	ctx, closeBrowser := chromedp.NewContext(ctx)
	t.Cleanup(closeBrowser)
	require.NoError(t, chromedp.Do(ctx))
	return ctx
}

// newTab opens one. An exception in a page, or anything that its content policy
// blocks, fails the test.
func newTab(t *testing.T, browser context.Context, h hand) tab {
	ctx, closeTab := chromedp.NewContext(browser, chromedp.WithNewBrowserContext())
	require.NoError(t, chromedp.Do(ctx))
	b := tab{t, ctx, h}
	call(b, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	if h == finger {
		b.do(chromedp.EmulateViewport(375, 667, chromedp.EmulateMobile, chromedp.EmulateTouch))
	} else {
		b.do(chromedp.EmulateViewport(wide, high))
	}

	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for m, err := range messages {
			if err == nil && (m.Type == chromedp.ConsoleException || m.Source == "security") {
				t.Errorf("console: %s", m.Text)
			}
		}
	}()
	t.Cleanup(func() { closeTab(); <-done })
	return b
}

// in returns the tab for a subtest.
func (b tab) in(t *testing.T) tab {
	b.t = t
	t.Cleanup(func() { b.do(chromedp.Navigate("about:blank")) })
	call(b, network.ClearBrowserCookies, struct{}{})
	return b
}

func call[P, R any](b tab, command cdp.Command[P, R], params P) R {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testrig.Patience)
	defer cancel()
	result, err := chromedp.Call(ctx, command, params)
	require.NoError(b.t, err)
	return result
}

func evaluate[T any](b tab, expression string) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testrig.Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	require.NoError(b.t, err)
	return result
}

func (b tab) signIn(url, token string) {
	b.t.Helper()
	b.do(chromedp.Navigate(url), chromedp.SendKeys(chromedp.CSS("#token"), token+kb.Enter))
	b.sees("h1", "Jobs")
}

func (b tab) open(s *site, query string) {
	b.t.Helper()
	b.do(chromedp.Navigate(s.url + "/?" + query))
}

// refresh has the page do now what it does every few seconds. Its own would overtake this one.
func (b tab) refresh() {
	b.t.Helper()
	evaluate[bool](b, `(clearTimeout(timer), refresh().then(() => true))`)
}

// seesAfterRefresh is sees without the wait between refreshes.
func (b tab) seesAfterRefresh(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`document.querySelector(%q)?.innerText.includes(%q) || (window.asked ??= refresh().then(() => delete window.asked), false)`, selector, text))
}

// inView waits for the first element that a selector finds to be on the screen.
func (b tab) inView(selector string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`(box => box && box.top >= 0 && box.bottom <= innerHeight)(document.querySelector(%q)?.getBoundingClientRect())`, selector))
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testrig.Patience)
	defer cancel()
	require.NoError(b.t, chromedp.Do(ctx, steps...))
}

// until waits for a JavaScript expression to be true, across page loads.
func (b tab) until(expression string) {
	b.t.Helper()
	holds := false
	defer func() {
		if !holds {
			text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.body.innerText`))
			b.t.Logf("the page says:\n%s", text)
		}
	}()
	testrig.Until(b.t, expression, func() bool {
		holds, _ = chromedp.Run(b.ctx, chromedp.Evaluate[bool](`document.readyState === "complete" && !!(`+expression+`)`))
		return holds
	})
}

// sees waits for text in the element that a selector finds.
func (b tab) sees(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`document.querySelector(%q)?.innerText.includes(%q)`, selector, text))
}

// button is the selector of the button that does action to subject.
func button(action, subject string) string {
	return fmt.Sprintf(`button[aria-label="%s: %s"]`, action, subject)
}

func linkTo(name string) string { return fmt.Sprintf(`a.name[href*="=%s&"]`, name) }
