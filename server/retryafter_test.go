package server_test

import (
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/server"
)

func answerWith(status int, retryAfter string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if retryAfter != "" {
			w.Header().Set("Retry-After", retryAfter)
		}
		w.WriteHeader(status)
	}
}

func TestAnEndpointThatLimitsItsRateGetsEveryDeliveryAtNoCost(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		const jobs, perSecond = 40, 15
		var (
			mu      sync.Mutex
			taken   = map[int64]int{}
			arrived = map[string]int{}
		)
		e := listen(t, func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			defer mu.Unlock()
			second := time.Now().Unix()
			taken[second]++
			if taken[second] > perSecond {
				answerWith(http.StatusTooManyRequests, "1")(w, r)
			} else {
				arrived[r.Header.Get("Webhook-Id")]++
			}
		})
		s, want := w.serve(server.Config{MaxAttempts: 1}), map[string]int{}
		for range jobs {
			want[s.enqueue("", `{"webhook":"`+e.URL+`"}`)] = 1
		}
		s.awaitQueue(isEmpty)
		mu.Lock()
		defer mu.Unlock()
		assert.Equal(t, want, arrived)
	})
}

func TestAnEndpointThatIsUnavailableForAWhileGetsItsDelivery(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		var calls atomic.Int32
		s, e := w.serve(server.Config{MaxAttempts: 1}), listen(t, func(w http.ResponseWriter, r *http.Request) {
			if n := calls.Add(1); n <= 2 {
				answerWith(http.StatusServiceUnavailable, []string{"0", "1"}[n-1])(w, r)
			}
		})
		s.putNow("c", e.URL, 1)
		last := e.next().at
		for range 2 {
			at := e.next().at
			assert.GreaterOrEqual(t, at.Sub(last), time.Second)
			last = at
		}
		s.awaitQueue(isEmpty)
	})
}

func TestRetryAfterSnoozesItsEndpointAndNoOther(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, e := w.serve(server.Config{MaxAttempts: 1}), listen(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/ok" {
				answerWith(http.StatusTooManyRequests, "600")(w, r)
			}
		})
		s.putNow("first", e.URL+"/orders/1", 1)
		s.await("/task/first/1", 200, `answered 429 Too Many Requests","params"`)
		s.putNow("second", e.URL+"/orders/2", 1)
		s.putNow("other", e.URL+"/ok", 1)
		assert.Equal(t, []string{"/orders/1", "/ok"}, []string{e.next().URL.Path, e.next().URL.Path})
		e.nothing()

		task, err := s.deliveries.Get(t.Context(), "first/1")
		require.NoError(t, err)
		assert.Zero(t, task.Attempt)
		lane, _, err := s.deliveries.Lane(t.Context(), task.Lane)
		require.NoError(t, err)
		assert.WithinDuration(t, time.Now().Add(10*time.Minute), lane.SnoozedUntil, time.Minute)
	})
}

func TestADeliveryThatIsADayOverdueSpendsItsAttempts(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, e := w.serve(server.Config{MaxAttempts: 2}), listen(t, answerWith(http.StatusServiceUnavailable, "1"))
		s.ok("POST /task/c", `{"key":1,"delay":"1h","handler":"`+e.URL+`"}`)
		_, err := s.deliveries.Reset(t.Context(), "c/1", -25*time.Hour)
		require.NoError(t, err)
		s.await("/task/c/1", 200, `"dead":true`)
		assert.Contains(t, s.ok("GET /task/c/1", ""), "over a day late: POST")
		assert.Len(t, e.got, 2)
	})
}

func TestRetryAfterNeverShortensABackOff(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, e := w.serve(server.Config{}), listen(t, answerWith(http.StatusInternalServerError, "0.1"))
		s.putNow("c", e.URL, 1)
		first, second, third := e.next().at, e.next().at, e.next().at
		assert.GreaterOrEqual(t, second.Sub(first), time.Second)
		assert.GreaterOrEqual(t, third.Sub(second), 2*time.Second)
	})
}

func TestA429WithoutRetryAfterIsAFailedAttempt(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s := w.serve(server.Config{MaxAttempts: 1})
		s.putNow("c", listen(t, answerWith(http.StatusTooManyRequests, "")).URL, 1)
		s.await("/task/c/1", 200, `"dead":true`)
	})
}

func TestA410IsDeadAtOnceAndKeepDeadClearsIt(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, e := w.serve(server.Config{}), listen(t, answerWith(http.StatusGone, "1"))
		s.putNow("c", e.URL, 3)
		s.awaitQueue(func(s queue.Stats) bool { return s.Dead == 3 })
		assert.Len(t, e.got, 3)
		s.stop()
		w.serve(server.Config{KeepDead: time.Millisecond}).awaitQueue(isEmpty)
	})
}
