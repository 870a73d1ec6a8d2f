package dashboard_test

import (
	"html"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/dashboard"
	"github.com/timer/timer/server"
	"github.com/timer/timer/tasks"
	"github.com/timer/timer/timertest"
)

func TestALargePayloadHasAPreviewAndADownload(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		q := newQueue(t, store, "mail")
		for _, payload := range []string{
			`{"text":"` + strings.Repeat("é", 420_000) + `"}`, "[" + strings.Repeat("1,", 6000) + "1]",
			strings.Repeat("\xff\x00", 420_000), "<script>" + strings.Repeat("x", 840_000),
		} {
			require.NoError(t, q.After(t.Context(), "large", time.Hour, []byte(payload)))
			b.open("?view=task&kind=tasks&name=mail&id=large").shows("This is only its start")
			assert.Less(t, len(b.body), 30_000)
			assert.Zero(t, strings.Compare(payload, b.follow("Download").body))
			assert.Equal(t, "application/octet-stream", b.reply.Get("Content-Type"))
			assert.Contains(t, b.reply.Get("Content-Disposition"), "attachment")
		}
	})
}

func TestADeadTaskShowsWhenItDied(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		q := newQueue(t, store, "mail")
		require.NoError(t, q.After(t.Context(), "old", -72*time.Hour-time.Minute, nil))
		handleOne(t, q, tasks.Permanent(assert.AnError))
		row := b.open("?view=queue&kind=tasks&name=mail&show=dead").shows("Died").row("old")
		assert.NotContains(t, row.text(), "3d ago")
		assert.Regexp(t, `Was due 3d ago .* Died (now|\S+s ago)`, row.followRow().text())
	})
}

func TestNoTwoNamesLookTheSame(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("tenant/", 70)
	ids := map[string]bool{long + "a": true, long + "b": true, "a" + long: true, "b" + long: true}
	pieces := []string{"a", " ", " ", "\u00a0", "\u2003", "\u200d", "\u3164", "\t", `\`, `\x20`, `\t`, `"`}
	for rng := rand.New(rand.NewPCG(17, 17)); len(ids) < 50; {
		var id strings.Builder
		for range 1 + rng.IntN(4) {
			id.WriteString(pieces[rng.IntN(len(pieces))])
		}
		ids[id.String()] = true
	}
	store := timertest.NewStore(t)
	q := newQueue(t, store, "mail")
	for id := range ids {
		require.NoError(t, q.After(t.Context(), id, time.Hour, nil))
	}

	b := newBrowser(t, dashboard.New(store)).open("?view=queues").follow("mail")
	looks := make(map[string]bool)
	for _, m := range rowName.FindAllStringSubmatch(b.body, -1) {
		shown := html.UnescapeString(m[1])
		assert.Equal(t, textOf(m[1]), shown, "a browser has no spaces to drop")
		assert.Regexp(t, `^[ -~]+$`, shown)
		looks[shown] = true
		b.row(shown).press("Cancel").shows("Cancel the task “" + shown + "”?")
	}
	assert.Len(t, looks, len(ids))
}

func TestADeliveryShowsItsTargetAndWhatItWaitsFor(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		api, err := server.New(store, server.Config{})
		require.NoError(t, err)
		post := func(path, body string) {
			request, reply := httptest.NewRequest(http.MethodPost, "http://localhost"+path, strings.NewReader(body)), httptest.NewRecorder()
			request.RemoteAddr = "127.0.0.1:50000"
			api.ServeHTTP(reply, request)
			require.Less(t, reply.Code, 300, reply.Body.String())
		}
		post("/task/mail", `{"key":1,"delay":"1h","params":"`+strings.Repeat("x", 30_000)+`"}`)
		post("/task/own", `{"key":2,"delay":"1h","handler":"http://ada:hunter2@127.0.0.1:1/own"}`)
		b.open("?view=queues").follow("deliveries")
		b.row("mail/1").shows("The category “mail” has no handler.").followRow().shows("Target none until the category mail has a handler")
		b.row("own/2").shows("To http://ada:xxxxx@127.0.0.1:1/own")

		post("/handler/mail", `{"handler":"http://ada:hunter2@127.0.0.1:1/mail"}`)
		page := b.press("Pause").row("mail/1").shows("To http://ada:xxxxx@127.0.0.1:1/mail", "The queue is paused.").followRow()
		page.shows("Target http://ada:xxxxx@127.0.0.1:1/mail the handler of the category mail", "The queue is paused.")
		assert.NotContains(t, b.body+page.body+b.row("own/2").followRow().follow("Download").body, "hunter2")
	})
}
