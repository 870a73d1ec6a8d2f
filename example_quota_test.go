package timer_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/timertest"
)

func ExampleQuota_Allow() {
	server := timertest.NewServer()
	defer server.Close()
	ctx, store := context.Background(), server.Store()

	tokens := store.Quota("tokens:user-42", 1000, time.Hour)
	for _, cost := range []int{600, 600, 400} {
		d, err := tokens.Allow(ctx, cost)
		fmt.Println(d.OK, d.Remaining, d.RetryAfter.Round(time.Minute), err)
	}
	// Output:
	// true 400 0s <nil>
	// false 400 1h0m0s <nil>
	// true 0 0s <nil>
}

func ExampleQuota_Wait() {
	server := timertest.NewServer()
	defer server.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	partner := server.Store().Quota("partner-api", 100, time.Hour)
	fmt.Println(partner.Wait(ctx, 100))
	// The next would have to wait for an hour, so it does not wait at all.
	fmt.Println(errors.Is(partner.Wait(ctx, 1), context.DeadlineExceeded))
	// Output:
	// <nil>
	// true
}

// throttle lets each user make n requests in any span of per.
func throttle(store *timer.Store, n int, per time.Duration, user func(*http.Request) string, next http.Handler) http.Handler {
	// Rounding down would send a client back too early.
	seconds := func(d time.Duration) int64 { return int64(math.Ceil(d.Seconds())) }
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d, err := store.Quota("api:"+user(r), n, per).Allow(r.Context(), 1)
		if errors.Is(err, timer.ErrInvalid) { // such as a name of over 512 bytes
			http.Error(w, "bad request", http.StatusBadRequest)
			return
		}
		if err != nil {
			log.Print(err)
			http.Error(w, "try again later", http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("RateLimit-Policy", fmt.Sprintf(`"api";q=%d;w=%d`, n, seconds(per)))
		w.Header().Set("RateLimit", fmt.Sprintf(`"api";r=%d;t=%d`, d.Remaining, seconds(d.ResetAfter)))
		if !d.OK {
			w.Header().Set("Retry-After", fmt.Sprint(seconds(d.RetryAfter)))
			http.Error(w, "too many requests", http.StatusTooManyRequests)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func ExampleQuota_middleware() {
	server := timertest.NewServer()
	defer server.Close()
	signedIn := func(*http.Request) string { return "user-42" }
	api := throttle(server.Store(), 2, time.Minute, signedIn, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

	for range 3 {
		w := httptest.NewRecorder()
		api.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		if w.Code == http.StatusOK {
			fmt.Println(w.Code, w.Header().Get("RateLimit"))
		} else {
			fmt.Println(w.Code, "with Retry-After:", w.Header().Get("Retry-After") != "")
		}
	}
	// Output:
	// 200 "api";r=1;t=60
	// 200 "api";r=0;t=60
	// 429 with Retry-After: true
}

func ExampleStore_Lead() {
	server := timertest.NewServer()
	defer server.Close()
	store := server.Store()
	ctx, shutDown := context.WithCancel(context.Background())
	defer shutDown()
	changes := make(chan string, 1)
	changes <- "order 7 was paid"
	publish := func(change string, _ int64) {
		fmt.Println(change)
		shutDown()
	}

	err := store.Lead(ctx, "outbox", func(ctx context.Context) error {
		for {
			select {
			case change := <-changes:
				publish(change, timer.RunFrom(ctx).Token)
			case <-ctx.Done():
				return nil
			}
		}
	})
	fmt.Println(err)
	// Output:
	// order 7 was paid
	// <nil>
}
