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

	reply := httptest.NewRecorder()
	mux.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/admin/timers/", nil))
	fmt.Println(reply.Code, reply.Header().Get("Content-Type"))
	// Output: 200 text/html; charset=utf-8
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
