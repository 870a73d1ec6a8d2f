package dashboard_test

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/dashboard"
	"github.com/timer/timer/tasks"
	"github.com/timer/timer/timertest"
)

func granting(access dashboard.Access) dashboard.Option {
	return dashboard.Authorize(func(*http.Request) dashboard.Access { return access })
}

// changing alters each request before a handler gets it.
func changing(handler http.Handler, change func(*http.Request)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		change(r)
		handler.ServeHTTP(w, r)
	})
}

func TestWithoutASignInOnlyThisMachineIsAnswered(t *testing.T) {
	t.Parallel()
	store := timertest.NewStore(t)
	addSchedule(t, store, "report", succeed)
	header := func(name string) func(*http.Request) {
		return func(r *http.Request) { r.Header.Set(name, "192.0.2.1") }
	}
	strangers := map[string]func(*http.Request){
		"another machine":         func(r *http.Request) { r.RemoteAddr = "192.0.2.1:50000" },
		"another name":            func(r *http.Request) { r.Host = "rebound.example" },
		"no name":                 func(r *http.Request) { r.Host = "" },
		"a proxy on a socket":     func(r *http.Request) { r.RemoteAddr, r.Host = "@", "shop.example" },
		"a proxy on HTTP/1.0":     func(r *http.Request) { r.ProtoMinor = 0 },
		"a proxy that forwards":   header("X-Forwarded-For"),
		"a standard proxy":        header("Forwarded"),
		"a proxy with a real one": header("X-Real-IP"),
		"a proxy that says HTTPS": header("X-Forwarded-Ssl"),
		"a page at an outer name": func(r *http.Request) {
			r.Header.Set("Sec-Fetch-Site", "same-origin")
			r.Header.Set("Referer", "https://ops.example/")
		},
		"an outer address": func(r *http.Request) {
			*r = *r.WithContext(context.WithValue(r.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv4(192, 0, 2, 2)}))
		},
	}
	for _, opts := range [][]dashboard.Option{nil, {dashboard.Token(" \n")}, {dashboard.Authorize(nil)}} {
		handler := dashboard.New(store, opts...)
		for _, address := range []string{"http://localhost/", "http://127.0.0.1:7080/", "http://[::1]:7080/"} {
			assert.NotContains(t, newBrowser(t, handler).open(address).shows("report", "Pause").text(), "Sign out")
		}
		for name, change := range strangers {
			b := newBrowser(t, changing(handler, change))
			assert.NotContains(t, b.open("").says(http.StatusForbidden, "its own machine only", "Token or Authorize").text(), "report", name)
			b.send(http.MethodPost, pauseReport, nil).says(http.StatusForbidden)
			b.send(http.MethodPost, "?do=sign-in", url.Values{"token": {""}}).says(http.StatusForbidden)
		}
	}
	assert.False(t, isPaused(t, store))
}

func TestTheApplicationDecidesWhoMayDoWhat(t *testing.T) {
	t.Parallel()
	store := timertest.NewStore(t)
	addSchedule(t, store, "report", succeed)
	require.NoError(t, newQueue(t, store, "mail").After(t.Context(), "a", time.Hour, []byte("secret")))

	for _, access := range []dashboard.Access{dashboard.Deny, -1, dashboard.Control + 1} {
		b := newBrowser(t, dashboard.New(store, granting(access)))
		b.open("").says(http.StatusForbidden, "does not let you")
		assert.NotContains(t, b.open("?view=task&kind=tasks&name=mail&id=a&download=1").says(http.StatusForbidden).body, "secret")
		b.send(http.MethodPost, pauseReport, nil).says(http.StatusForbidden)
	}
	assert.False(t, isPaused(t, store))

	b := newBrowser(t, dashboard.New(store, granting(dashboard.Control), dashboard.Token("")))
	b.peer = "192.0.2.1:50000"
	b.header.Set("X-Forwarded-For", "192.0.2.7")
	b.open("https://shop.example/admin/").press("Pause").shows("Paused “report”")
	b.header.Set("Sec-Fetch-Site", "cross-site")
	b.press("Resume").says(http.StatusForbidden, "Cross-origin")
	assert.True(t, isPaused(t, store))
}

func TestViewShowsNoButtonsAndRefusesEveryAction(t *testing.T) {
	each(t, func(t *testing.T, store *timer.Store, operator *browser) {
		addRun(t, store, "report", assert.AnError)
		q := newQueue(t, store, "mail")
		addDead(t, q, "boom", "", "dead")
		require.NoError(t, q.Put(t.Context(), tasks.Spec[[]byte]{ID: "a", Lane: "acme", After: time.Hour}))
		before, err := q.Stats(t.Context())
		require.NoError(t, err)

		viewer := newBrowser(t, dashboard.New(store, granting(dashboard.View)))
		const mail = "&kind=tasks&name=mail"
		for _, page := range []string{
			"?", "?view=job&kind=schedule&name=report", "?view=queues", "?view=queue" + mail, "?view=queue&show=dead" + mail,
			"?view=queue&show=lanes" + mail, "?view=lane&lane=acme" + mail, "?view=task&id=dead" + mail,
		} {
			assert.Empty(t, viewer.open(page).shows().forms(), page)
			require.NotEmpty(t, operator.open(page).shows().forms(), page)
			for _, target := range operator.forms() {
				viewer.send(http.MethodPost, target, url.Values{"sure": {"yes"}}).says(http.StatusForbidden, "not change anything")
			}
		}
		after, err := q.Stats(t.Context())
		require.NoError(t, err)
		assert.Equal(t, before, after)
		assert.False(t, isPaused(t, store))
	})
}

func TestWithATokenAndAuthorizeBothMustAgree(t *testing.T) {
	t.Parallel()
	store := timertest.NewStore(t)
	addSchedule(t, store, "report", succeed)
	signIn := func(access dashboard.Access) *browser {
		b := newBrowser(t, dashboard.New(store, dashboard.Token(token), granting(access)))
		return b.open("").says(http.StatusUnauthorized).press("Sign in", "token", token)
	}
	signIn(dashboard.Deny).says(http.StatusForbidden)
	signIn(dashboard.View).shows("report").send(http.MethodPost, pauseReport, nil).says(http.StatusForbidden)
	signIn(dashboard.Control).press("Pause").shows("Paused")
}

func TestTwoDashboardsOnOneHostKeepTheirSessions(t *testing.T) {
	t.Parallel()
	store := timertest.NewStore(t)
	first := newBrowser(t, dashboard.New(store, dashboard.Token("one")))
	second := newBrowser(t, dashboard.New(store, dashboard.Token("two")))
	second.jar = first.jar
	first.open("http://localhost:7080/ui/").press("Sign in", "token", "one").shows()
	second.open("http://localhost:7081/ui/").press("Sign in", "token", "two").shows()
	first.reload().shows()
	second.press("Sign out").says(http.StatusUnauthorized)
	first.reload().shows()
}

func TestWrongTokensAreSlowedDown(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		b := newBrowser(t, dashboard.New(timertest.NewStore(t), dashboard.Token(token))).open("")
		for range 10 {
			b.press("Sign in", "token", "guess").says(http.StatusUnauthorized, "That is not the token")
		}
		b.press("Sign in", "token", token).says(http.StatusTooManyRequests, "Too many wrong tokens")
		time.Sleep(time.Second)
		b.press("Sign in", "token", token).shows("No jobs yet")
	})
}

func TestWrongSessionsAreSlowedDownAsWrongTokensAre(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store := timertest.NewStore(t)
		signedIn := func(token string) *browser {
			return newBrowser(t, dashboard.New(store, dashboard.Token(token))).open("").press("Sign in", "token", token).shows()
		}
		wrong, right := signedIn("another token"), signedIn(token)
		wrong.handler = dashboard.New(store, dashboard.Token(token))
		right.handler = wrong.handler
		for range 10 {
			wrong.reload().says(http.StatusUnauthorized)
		}
		right.reload().says(http.StatusUnauthorized)
		time.Sleep(time.Second)
		right.reload().shows()
	})
}
