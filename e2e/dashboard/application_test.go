package dashboard

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"

	"github.com/timer/timer/dashboard"
)

// behindASignIn mounts the dashboard in an application that changes its mind, and that
// sometimes answers an action itself.
func behindASignIn(t *testing.T, s *site, b tab) {
	var (
		access                atomic.Int64
		redirects, losesReply atomic.Bool
	)
	handler := dashboard.New(s.store, dashboard.Authorize(func(*http.Request) dashboard.Access { return dashboard.Access(access.Load()) }))
	application := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodPost && redirects.Swap(false):
			http.Redirect(w, r, "/", http.StatusFound)
		case r.Method == http.MethodPost && losesReply.Swap(false):
			handler.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusGatewayTimeout)
		default:
			handler.ServeHTTP(w, r)
		}
	}))
	defer application.Close()

	access.Store(int64(dashboard.View))
	b.do(chromedp.Navigate(application.URL))
	b.until(`document.querySelector("tbody tr") && !document.querySelector(".action")`)
	access.Store(int64(dashboard.Deny))
	b.seesAfterRefresh("#stale", "Not allowed")
	access.Store(int64(dashboard.Control))
	b.sees("tbody", "Pause")

	redirects.Store(true)
	b.press(button("Pause", "report"))
	b.sees("#notice", "Nothing was done")
	assert.Empty(t, s.paused(t))

	losesReply.Store(true)
	b.press(button("Pause", "report"))
	b.sees("#notice", "may have been carried out")
	assert.Equal(t, []string{"report"}, s.paused(t))
}
