package dashboard_test

import (
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/dashboard"
	"github.com/timer/timer/internal/access"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/timertest"
)

const (
	token       = "correct horse"
	pauseReport = "?view=job&kind=schedule&name=report&do=pause"
)

var assetLink = regexp.MustCompile(`(?:href|src)="(\?asset=[^"]*)"`)

func isPaused(t *testing.T, store *timer.Store) bool {
	t.Helper()
	status, err := store.Job(timer.KindSchedule, "report").Status(t.Context())
	require.NoError(t, err)
	return status.Paused
}

func TestItWorksWhereverItIsMounted(t *testing.T) {
	t.Parallel()
	store := timertest.NewStore(t)
	addSchedule(t, store, "report", succeed)
	for _, mount := range []struct{ pattern, strip, path string }{
		{"/", "", "/"},
		{"/admin/timers/", "", "/admin/timers/"},
		{"/admin/timers/", "", "/admin/timers"},
		{"/admin/timers", "", "/admin/timers"},
		{"/admin/timers/", "/admin/timers", "/admin/timers/"},
		{"/admin/timers/", "/admin/timers/", "/admin/timers"},
		{"/admin/timers", "/admin/timers", "/admin/timers"},
		{"/{tenant}/jobs/", "", "/a%2Fb/jobs/"},
	} {
		mux := http.NewServeMux()
		mux.Handle(mount.pattern, http.StripPrefix(mount.strip, dashboard.New(store, dashboard.Token(token))))
		b := newBrowser(t, mux).open(mount.path).press("Sign in", "token", token)
		b.follow("report").press("Pause").shows("Paused").press("Resume").shows("Resumed").follow("Queues").shows()
		assert.Equal(t, strings.TrimSuffix(mount.path, "/"), strings.TrimSuffix(b.url.EscapedPath(), "/"))
	}
}

func TestAPageLoadsOnlyItsOwnAssets(t *testing.T) {
	t.Parallel()
	b := newBrowser(t, dashboard.New(timertest.NewStore(t), dashboard.Token(token))).open("")
	assert.Contains(t, b.reply.Get("Content-Security-Policy"), "default-src 'none'")
	assert.NotContains(t, b.reply.Get("Content-Security-Policy"), "unsafe")
	assert.Equal(t, "no-store", b.reply.Get("Cache-Control"))
	assert.NotContains(t, b.body, "//")

	links := assetLink.FindAllStringSubmatch(b.body, -1)
	require.Len(t, links, 6)
	for _, m := range links {
		b.open(html.UnescapeString(m[1])).shows()
		assert.NotEmpty(t, b.body)
		assert.Regexp(t, `^(text/css|text/javascript|image/svg)`, b.reply.Get("Content-Type"))
		assert.Contains(t, b.reply.Get("Cache-Control"), "immutable")
	}
	assert.Equal(t, "no-store", b.open("?asset=live.js&v=other").shows().reply.Get("Cache-Control"))
	b.open("?asset=../templates/layout.html").says(http.StatusNotFound)
}

func TestActionsAreSameOriginPosts(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, b *browser) {
		addSchedule(t, store, "report", succeed)
		b.open(pauseReport).shows()
		b.send(http.MethodPut, pauseReport, nil).says(http.StatusMethodNotAllowed)
		for _, header := range []http.Header{
			{"Sec-Fetch-Site": {"cross-site"}},
			{"Sec-Fetch-Site": {"same-site"}},
			{"Origin": {"http://other.example"}},
			{"Origin": {"http://localhost:8080"}},
			{"Origin": {"null"}},
		} {
			b.header = header
			b.send(http.MethodPost, pauseReport, nil).says(http.StatusForbidden, "Cross-origin")
			b.open("?").shows("report") // a link from elsewhere works
		}
		assert.False(t, isPaused(t, store))

		b.header = http.Header{"Origin": {"http://localhost"}}
		b.send(http.MethodPost, pauseReport+"&back=//other.example/", nil).shows("Paused")
		assert.True(t, isPaused(t, store))
		assert.Equal(t, "localhost", b.url.Host)
	})
}

func TestBadAddressesSayWhatIsWrong(t *testing.T) {
	each(t, func(_ *testing.T, _ *timer.Store, b *browser) {
		b.open("?view=nothing").says(http.StatusNotFound, "No such page")
		b.open("?view=job&kind=timer&name=gone").says(http.StatusNotFound, "No such job").follow("Back").shows("No jobs yet")
		b.open("?view=job&kind=clock&name=x").says(http.StatusBadRequest, "kind is timer")
		b.open("?view=job&kind=timer").says(http.StatusBadRequest, "The name is empty")
		b.open("?view=job&kind=timer&name="+strings.Repeat("x", 513)).says(http.StatusBadRequest, "the limit is 512")
		b.send(http.MethodPost, "?view=job&kind=timer&name=x&do=cancel", nil).says(http.StatusBadRequest, "no such action")
		b.send(http.MethodPost, "?do=sign-in", nil).says(http.StatusBadRequest)
	})
}

func TestSigningIn(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, _ *browser) {
		addSchedule(t, store, "report", succeed)
		b := newBrowser(t, dashboard.New(store, dashboard.Token(token)))
		b.send(http.MethodPost, pauseReport, nil).says(http.StatusUnauthorized)
		b.open("?token=" + url.QueryEscape(token)).says(http.StatusUnauthorized)
		b.send(http.MethodPost, "?do=sign-in&token="+url.QueryEscape(token), nil).says(http.StatusUnauthorized)
		assert.False(t, isPaused(t, store))

		b.open("?view=job&kind=schedule&name=report").says(http.StatusUnauthorized, "Sign in")
		b.press("Sign in", "token", "guess").says(http.StatusUnauthorized, "That is not the token")
		b.header.Set("Sec-Fetch-Site", "cross-site")
		forged := *b
		forged.press("Sign in", "token", token).says(http.StatusForbidden)
		b.header.Del("Sec-Fetch-Site")
		b.press("Sign in", "token", " "+token+"\n").shows("Last success").press("Pause").shows("Paused")

		cookies := b.jar.Cookies(b.url)
		require.Len(t, cookies, 1)
		assert.NotContains(t, cookies[0].Value, "horse")
		assert.Empty(t, b.jar.Cookies(b.url.JoinPath("../tasks")), "the cookie is for the dashboard's path only")

		replica := *b
		replica.handler = dashboard.New(store, dashboard.Token(token))
		replica.reload().shows()
		replica.handler = dashboard.New(store, dashboard.Token("a new token"))
		replica.reload().says(http.StatusUnauthorized)
		replica.handler = access.New(token).Protect(dashboard.New(store))
		replica.reload().says(http.StatusUnauthorized, "Bearer")

		b.press("Sign out").says(http.StatusUnauthorized)
		b.header.Set("Authorization", "Bearer "+token)
		b.reload().shows("report")
	})
}

func TestASessionEndsAndCannotBeStretched(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		handler := dashboard.New(timertest.NewStore(t), dashboard.Token(token))
		var cookie *http.Cookie
		b := newBrowser(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			handler.ServeHTTP(w, r)
			if c, err := http.ParseSetCookie(w.Header().Get("Set-Cookie")); err == nil {
				cookie = c
			}
		}))
		b.open("https://localhost/ui/").header.Set("Origin", "https://localhost")
		b.press("Sign in", "token", token).shows()
		assert.True(t, cookie.HttpOnly)
		assert.True(t, cookie.Secure)
		assert.Equal(t, http.SameSiteLaxMode, cookie.SameSite)

		kept := newBrowser(t, handler)
		kept.header.Set("Cookie", cookie.Name+"="+cookie.Value)
		time.Sleep(12*time.Hour - time.Second)
		kept.open("").shows()
		time.Sleep(time.Second)
		kept.reload().says(http.StatusUnauthorized)
		kept.header.Set("Cookie", cookie.Name+"=1"+cookie.Value)
		kept.reload().says(http.StatusUnauthorized)
	})
}

func TestWhileRedisIsAway(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		client, faults := r.Faulty()
		store := newStore(t, client)
		addSchedule(t, store, "report", succeed)
		b := newBrowser(t, dashboard.New(store)).open("").shows("report")

		faults.Cut()
		b.press("Pause").says(http.StatusServiceUnavailable, "Redis is not answering", "may have been carried out")
		b.open("?view=queues").says(http.StatusServiceUnavailable, "Redis is not answering")
		assert.Contains(t, b.body, "data-live", "the page comes back by itself")
		faults.Heal()
		b.open("?").await("report")

		faults.Silence()
		b.reload().says(http.StatusServiceUnavailable, "It has not answered")
		assert.Contains(t, b.reply.Get("Content-Type"), "text/html")
		faults.Heal()
		b.await("report")
	})
}
