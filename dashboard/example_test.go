package dashboard_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/timer/timer/dashboard"
	"github.com/timer/timer/timertest"
)

func ExampleNew() {
	redis := timertest.NewServer()
	defer redis.Close()
	store := redis.Store()

	mux := http.NewServeMux()
	mux.Handle("/admin/timers/", dashboard.New(store))

	for _, peer := range []string{"127.0.0.1:50000", "192.0.2.1:50000"} {
		request, reply := httptest.NewRequest(http.MethodGet, "http://localhost/admin/timers/", nil), httptest.NewRecorder()
		request.RemoteAddr = peer
		mux.ServeHTTP(reply, request)
		fmt.Println(http.StatusText(reply.Code))
	}
	// Output:
	// OK
	// Forbidden
}

func ExampleAuthorize() {
	redis := timertest.NewServer()
	defer redis.Close()
	store := redis.Store()

	// This stands for the application's own sessions.
	sessions := map[string]string{"3f9a": "operator", "b71c": "support"}
	roleOf := func(r *http.Request) string {
		if cookie, err := r.Cookie("session"); err == nil {
			return sessions[cookie.Value]
		}
		return ""
	}

	mux := http.NewServeMux()
	mux.Handle("/admin/timers/", dashboard.New(store, dashboard.Authorize(func(r *http.Request) dashboard.Access {
		switch roleOf(r) {
		case "operator":
			return dashboard.Control
		case "support":
			return dashboard.View
		}
		return dashboard.Deny
	})))

	for _, session := range []string{"3f9a", "b71c", "none"} {
		status := func(method, query string) int {
			request, reply := httptest.NewRequest(method, "/admin/timers/?"+query, nil), httptest.NewRecorder()
			request.AddCookie(&http.Cookie{Name: "session", Value: session})
			mux.ServeHTTP(reply, request)
			return reply.Code
		}
		fmt.Println("look:", status(http.MethodGet, ""), "pause:", status(http.MethodPost, "view=queue&kind=tasks&name=mail&do=pause"))
	}
	// Output:
	// look: 200 pause: 303
	// look: 200 pause: 403
	// look: 403 pause: 403
}

func ExampleToken() {
	redis := timertest.NewServer()
	defer redis.Close()
	store, token := redis.Store(), "a long random text"

	mux := http.NewServeMux()
	mux.Handle("/admin/timers/", dashboard.New(store, dashboard.Token(token)))

	for _, authorization := range []string{"", "Bearer " + token} {
		request, reply := httptest.NewRequest(http.MethodGet, "/admin/timers/", nil), httptest.NewRecorder()
		request.Header.Set("Authorization", authorization)
		mux.ServeHTTP(reply, request)
		fmt.Println(http.StatusText(reply.Code))
	}
	// Output:
	// Unauthorized
	// OK
}
