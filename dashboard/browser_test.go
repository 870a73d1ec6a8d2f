package dashboard_test

import (
	"html"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/dashboard"
	inside "github.com/timer/timer/internal/store"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
)

// A browser follows a handler's links and forms, as one without JavaScript does.
// It opens no socket.
type browser struct {
	t       *testing.T
	handler http.Handler
	jar     http.CookieJar
	peer    string
	header  http.Header

	url    *url.URL
	status int
	reply  http.Header
	body   string
}

func newBrowser(t *testing.T, handler http.Handler) *browser {
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	return &browser{
		t: t, handler: handler, jar: jar, peer: "127.0.0.1:50000", header: http.Header{},
		url: &url.URL{Scheme: "http", Host: "localhost", Path: "/ui/"},
	}
}

func newStore(t *testing.T, client *redis.Client) *timer.Store {
	store, err := timer.NewStore(client)
	require.NoError(t, err)
	t.Cleanup((*inside.Store)(store).Backend().Stop)
	return store
}

// each runs a test on both kinds of Redis, with a browser on an empty store.
func each(t *testing.T, fn func(t *testing.T, store *timer.Store, b *browser)) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		store := newStore(t, r.Client())
		fn(t, store, newBrowser(t, dashboard.New(store)))
	})
}

func (b *browser) RoundTrip(out *http.Request) (*http.Response, error) {
	in := httptest.NewRequestWithContext(b.t.Context(), out.Method, out.URL.String(), out.Body)
	in.RemoteAddr, in.Header = b.peer, out.Header
	w := httptest.NewRecorder()
	b.handler.ServeHTTP(w, in)
	b.url, b.status, b.reply, b.body = out.URL, w.Code, w.Header(), w.Body.String()
	return w.Result(), nil
}

func (b *browser) send(method, target string, form url.Values) *browser {
	b.t.Helper()
	u, err := b.url.Parse(target)
	require.NoError(b.t, err)
	u.Fragment = ""
	r, err := http.NewRequest(method, u.String(), strings.NewReader(form.Encode()))
	require.NoError(b.t, err)
	r.Header = b.header.Clone()
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	reply, err := (&http.Client{Transport: b, Jar: b.jar}).Do(r)
	require.NoError(b.t, err)
	require.NoError(b.t, reply.Body.Close())
	return b
}

func (b *browser) open(target string) *browser {
	b.t.Helper()
	return b.send(http.MethodGet, target, nil)
}

func (b *browser) reload() *browser { return b.open(b.url.String()) }

var (
	tag         = regexp.MustCompile(`<[^>]*>`)
	link        = regexp.MustCompile(`(?s)<a [^>]*href="([^"]*)"[^>]*>(.*?)</a>`)
	postForm    = regexp.MustCompile(`(?s)<form [^>]*method="post" action="([^"]*)"[^>]*>(.*?)</form>`)
	searchForm  = regexp.MustCompile(`(?s)<form id="search".*?</form>`)
	buttonText  = regexp.MustCompile(`<button[^>]*>(.*?)</button>`)
	hiddenInput = regexp.MustCompile(`<input type="hidden" name="([^"]*)" value="([^"]*)">`)
	rowName     = regexp.MustCompile(`<a class="name[^>]*>(.*?)</a>`)
)

func textOf(markup string) string {
	return strings.Join(strings.Fields(html.UnescapeString(tag.ReplaceAllString(markup, " "))), " ")
}

// text is what the page says.
func (b *browser) text() string { return textOf(b.body) }

func (b *browser) texts(pattern *regexp.Regexp) []string {
	var texts []string
	for _, m := range pattern.FindAllStringSubmatch(b.body, -1) {
		texts = append(texts, textOf(m[1]))
	}
	return texts
}

// names returns the first column of the page's list.
func (b *browser) names() []string { return b.texts(rowName) }

// follow opens the first link whose text starts with label.
func (b *browser) follow(label string) *browser {
	b.t.Helper()
	for _, m := range link.FindAllStringSubmatch(b.body, -1) {
		if strings.HasPrefix(textOf(m[2]), label) {
			return b.open(html.UnescapeString(m[1]))
		}
	}
	require.FailNow(b.t, "no such link", "%q on: %s", label, b.text())
	return nil
}

// followRow opens the page of the list's only entry.
func (b *browser) followRow() *browser {
	b.t.Helper()
	rows := rowName.FindAllString(b.body, -1)
	require.Len(b.t, rows, 1, b.text())
	return b.open(html.UnescapeString(link.FindStringSubmatch(rows[0])[1]))
}

func hiddenFields(form string) url.Values {
	fields := url.Values{}
	for _, m := range hiddenInput.FindAllStringSubmatch(form, -1) {
		fields.Set(m[1], html.UnescapeString(m[2]))
	}
	return fields
}

// press sends the first form with that button, and with more fields in pairs.
func (b *browser) press(label string, typed ...string) *browser {
	b.t.Helper()
	for _, m := range postForm.FindAllStringSubmatch(b.body, -1) {
		if textOf(buttonText.FindString(m[2])) == label {
			fields := hiddenFields(m[2])
			for i := 0; i < len(typed); i += 2 {
				fields.Set(typed[i], typed[i+1])
			}
			return b.send(http.MethodPost, html.UnescapeString(m[1]), fields)
		}
	}
	require.FailNow(b.t, "no such button", "%q on: %s", label, b.text())
	return nil
}

func (b *browser) search(text string) *browser {
	b.t.Helper()
	form := searchForm.FindString(b.body)
	require.NotEmpty(b.t, form, b.text())
	fields := hiddenFields(form)
	fields.Set("q", text)
	return b.open("?" + fields.Encode())
}

// says requires a status, and each phrase in the page's text.
func (b *browser) says(status int, phrases ...string) *browser {
	b.t.Helper()
	require.Equal(b.t, status, b.status, b.text())
	for _, phrase := range phrases {
		require.Contains(b.t, b.text(), phrase)
	}
	return b
}

func (b *browser) shows(phrases ...string) *browser {
	b.t.Helper()
	return b.says(http.StatusOK, phrases...)
}

// await reloads the page until it has phrase.
func (b *browser) await(phrase string) *browser {
	b.t.Helper()
	testrig.Until(b.t, phrase, func() bool { return strings.Contains(b.reload().text(), phrase) })
	return b.shows(phrase)
}

// forms returns where each of the page's actions goes.
func (b *browser) forms() []string {
	var targets []string
	for _, m := range postForm.FindAllStringSubmatch(b.body, -1) {
		targets = append(targets, html.UnescapeString(m[1]))
	}
	return targets
}

// copy returns another tab with the page as it is now.
func (b *browser) copy() *browser { return new(*b) }

var (
	toast      = regexp.MustCompile(`<p class="toast">(.*?)</p>`)
	tableRow   = regexp.MustCompile(`(?s)<tr data-key.*?</tr>`)
	focusedRow = regexp.MustCompile(`(?s)<tr [^>]* autofocus>.*?<a class="name[^>]*>(.*?)</a>`)
)

func (b *browser) notice() string { return strings.Join(b.texts(toast), "") }

// row returns a tab with nothing but the row of the list that has a name.
func (b *browser) row(name string) *browser {
	b.t.Helper()
	for _, row := range tableRow.FindAllString(b.body, -1) {
		if textOf(rowName.FindString(row)) == name {
			only := b.copy()
			only.body = row
			return only
		}
	}
	require.FailNow(b.t, "no such row", "%q on: %s", name, b.text())
	return nil
}
