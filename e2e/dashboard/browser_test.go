package dashboard

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
)

const patience = 30 * time.Second

// A tab is a page in a browser of its own.
type tab struct {
	t   *testing.T
	ctx context.Context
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

// newTab starts the browser. An exception in a page, or anything that its
// content policy blocks, fails the test.
func newTab(t *testing.T, chromium string) tab {
	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium), chromedp.WindowSize(1280, 500), chromedp.DisableGPU,
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-sync", true), chromedp.Flag("disable-quic", true),
	)...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	require.NoError(t, chromedp.Do(ctx))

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
	return tab{t, ctx}
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	require.NoError(b.t, chromedp.Do(ctx, steps...))
}

// until waits for a JavaScript expression to be true, across page loads.
func (b tab) until(expression string) {
	b.t.Helper()
	for end := time.Now().Add(patience); time.Now().Before(end); time.Sleep(25 * time.Millisecond) {
		if ok, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`document.readyState === "complete" && !!(`+expression+`)`)); ok {
			return
		}
	}
	text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.body.innerText`))
	require.FailNow(b.t, "it never became true", "%s\non a page that says:\n%s", expression, text)
}

// sees waits for text in the element that a selector finds.
func (b tab) sees(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`document.querySelector(%q)?.innerText.includes(%q)`, selector, text))
}

// click uses the mouse.
func (b tab) click(selector string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`document.querySelector(%q)`, selector))
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

// button is the selector of the button that does action to subject.
func button(action, subject string) string {
	return fmt.Sprintf(`button[aria-label="%s: %s"]`, action, subject)
}

func linkTo(name string) string { return fmt.Sprintf(`a.name[title="%s"]`, name) }
