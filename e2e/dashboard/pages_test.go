package dashboard

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func namesCanBeToldApart(t *testing.T, s *site, b tab) {
	long := strings.Repeat("tenant/europe/", 10)
	for i, id := range []string{long + "1", long + "2", "a b", "a  b", "a b "} {
		require.NoError(t, s.mail.After(t.Context(), id, time.Duration(i+1)*time.Hour, ""))
	}
	b.open(s, mailPage)
	shown := evaluate[[]string](b, `[...document.querySelectorAll(".name")].map(name =>
		name.scrollWidth > name.clientWidth || name.scrollHeight > name.clientHeight ? "cut off" : name.innerText)`)
	assert.Equal(t, []string{long + "1", long + "2", "a b", `a\x20\x20b`, `a b\x20`}, shown)
	b.press(button("Cancel", long+"2"))
	b.sees("#question", long+"2”?")
	b.inView("#question")
}

func twoDashboards(t *testing.T, s *site, b tab) {
	other := "http://" + serve(t, s.timerd, s.link.Addr(), "another token") + "/ui/"
	b.signIn(other, "another token")
	b.open(s, "")
	b.sees("h1", "Jobs")
	b.press(`form[action="?do=sign-out"] button`)
	b.sees("h1", "Sign in")
	b.do(chromedp.Navigate(other))
	b.sees("h1", "Jobs")
}

func largePayload(t *testing.T, s *site, b tab) {
	require.NoError(t, s.mail.After(t.Context(), "large", time.Hour, strings.Repeat("x", 840_000)))
	b.open(s, mailPage)
	b.press(linkTo("large"))
	b.sees("#payload", "This is only its start")
	assert.Less(t, evaluate[int](b, `document.body.innerText.length`), 20_000)

	folder := t.TempDir()
	_, err := chromedp.CallBrowser(b.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{
		Behavior: "allow", DownloadPath: folder, BrowserContextID: chromedp.FromContext(b.ctx).BrowserContextID,
	})
	require.NoError(t, err)
	b.press("a[download]")
	eventually(t, func() bool {
		file, err := os.Stat(filepath.Join(folder, "payload.json"))
		return err == nil && file.Size() == 840_002
	})
}
