package dashboard

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/tasks"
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
	testrig.Until(t, "the download", func() bool {
		file, err := os.Stat(filepath.Join(folder, "payload.json"))
		return err == nil && file.Size() == 840_002
	})
}

func deliveryTarget(t *testing.T, s *site, b tab) {
	post := func(path, body string) {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, strings.TrimSuffix(s.url, "/ui")+path, strings.NewReader(body))
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		reply, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		require.NoError(t, reply.Body.Close())
		require.Less(t, reply.StatusCode, 300)
	}
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	defer receiver.Close()

	const deliveries = "view=queue&kind=http&name=deliveries"
	post("/task/orders", `{"key":7,"delay":"1ms"}`)
	b.open(s, deliveries+"&q=orders/7")
	b.press("a.name")
	b.seesAfterRefresh("#waits", "The category “orders” has no handler.")
	post("/handler/orders", `{"handler":"`+receiver.URL+`/hook"}`)
	b.seesAfterRefresh("#problem", "502")
	b.sees("#facts", receiver.URL+"/hook")

	b.open(s, deliveries)
	b.press(button("Pause", "deliveries"))
	b.seesAfterRefresh("tbody", "The queue is paused.")
	b.sees("tbody", receiver.URL+"/hook")
}

func damagedAndDeadTasks(t *testing.T, s *site, b tab) {
	s.addDeadTask(t, "torn")
	require.NoError(t, s.mail.After(t.Context(), "old", -72*time.Hour, ""))
	testrig.Until(t, "both to die", func() bool { return stats(t, s.mail).Dead == 2 })
	records := s.redis.Keys(t.Context(), "*tasks.records:mail").Val()
	require.Len(t, records, 1)
	require.NoError(t, s.redis.HSet(t.Context(), records[0], "torn", "rubbish").Err())

	b.open(s, mailPage+"&show=dead")
	died := evaluate[time.Time](b, `document.querySelector('td[data-label="Died"] time').dateTime`)
	assert.WithinDuration(t, time.Now(), died, time.Hour)
	b.press(button("Delete", "torn"))
	b.press(".question button")
	b.sees("#notice", "Deleted “torn”")
	assert.Equal(t, 1, stats(t, s.mail).Dead)
}

func lanesAndSchedules(t *testing.T, s *site, b tab) {
	reports := s.queue(t, "reports")
	require.NoError(t, reports.Put(t.Context(), tasks.Spec[string]{ID: "ada", Lane: "acme", Repeat: tasks.Repeat{Every: time.Hour}}))
	b.open(s, "view=queue&kind=tasks&name=reports")
	b.press(`a[data-key="Lanes"]`)
	b.pressTwice(button("Pause", "acme"), "Paused “acme”")
	b.press(`a[data-key="Schedules"]`)
	b.pressTwice(button("Run now", "ada"), "“ada” is due now")
	b.sees("tbody", "Its lane is paused.")
	assert.Equal(t, 1, stats(t, reports).Due)
}
