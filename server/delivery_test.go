package server_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/server"
)

// putNow schedules the keys from 1 to n for now.
func (s *site) putNow(category, handler string, n int) {
	s.t.Helper()
	for key := range n {
		s.ok("POST /task/"+category, fmt.Sprintf(`{"key":%d,"delay":"0s","handler":%q}`, key+1, handler))
	}
}

func TestOnly2xxIsDeliveredAndRetriesKeepTheirID(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		var calls atomic.Int32
		s, e := w.serve(server.Config{}), listen(t, func(w http.ResponseWriter, r *http.Request) {
			switch calls.Add(1) {
			case 1:
				http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
			case 2:
				w.Header().Set("Retry-After", "1")
				w.WriteHeader(http.StatusNotFound)
			default:
				w.WriteHeader(http.StatusNoContent)
			}
		})
		s.putNow("c", e.URL+"/in", 1)
		id := e.next().Header.Get("webhook-id")
		require.NotEmpty(t, id)
		for range 2 {
			d := e.next()
			assert.Equal(t, []string{"/in", id}, []string{d.URL.Path, d.Header.Get("webhook-id")})
		}
		s.await("/task/c/1", 404, "")

		s.putNow("c", e.URL, 1)
		assert.NotEqual(t, id, e.next().Header.Get("webhook-id"), "a key that is used again is a new delivery")
	})
}

func TestRetryAfterLengthensABackOff(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, e := w.serve(server.Config{}), listen(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Date", "Mon, 02 Jan 2006 15:00:00 GMT")
			w.Header().Set("Retry-After", map[string]string{
				"/seconds": "600", "/date": "Mon, 02 Jan 2006 15:10:00 GMT", "/endless": "99999999999999999999",
			}[r.URL.Path])
			w.WriteHeader(http.StatusBadGateway)
		})
		for name, wait := range map[string]int64{"seconds": 600, "date": 600, "endless": 86400} {
			before := time.Now().Unix()
			s.putNow(name, e.URL+"/"+name, 1)
			s.await("/task/"+name+"/1", 200, "answered 502")
			due := parse[struct{ Result struct{ TimeToRun int64 } }](t, s.ok("GET /task/"+name+"/1", "")).Result.TimeToRun
			assert.True(t, before+wait <= due && due <= time.Now().Unix()+wait+1, name)
		}
	})
}

func TestADeliveryThatSpendsItsAttemptsIsKeptAndPrintsNoPassword(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s := w.serve(server.Config{MaxAttempts: 2})
		e := listen(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
		url := strings.Replace(e.URL, "//", "//ada:hunter2@", 1)
		s.ok("POST /handler/c", `{"handler":"`+url+`"}`)
		s.putNow("c", "", 1)
		s.ok("POST /task/c", `{"key":2,"delay":"1h","handler":"`+url+`"}`)
		for range 2 {
			user, password, _ := e.next().BasicAuth()
			assert.Equal(t, "ada:hunter2", user+":"+password)
		}
		s.await("/task/c/1", 200, `"dead":true`)
		e.nothing()

		shown := s.ok("GET /task/c/1", "") + s.ok("GET /task/c/2", "") + s.ok("GET /tasks", "") +
			s.do("POST /handler/c", `{"handler":"http://ada:hunter2/x@host"}`).body + s.log.String()
		assert.Contains(t, shown, "ada:xxxxx@")
		assert.NotContains(t, shown, "hunter2")
		assert.Contains(t, s.log.String(), "answered 500")
	})
}

func TestEachSecretsSignaturePassesTheStandardWebhooksVerifier(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		const secret = "whsec_dGltZXJkIHRlc3Qgc2VjcmV0LCAzMiBieXRlcyEhISE="
		const another = "whsec_YW5vdGhlciB0ZXN0IHNlY3JldCwgMzIgYnl0ZXMhISE="
		wrapped := another[:20] + "\n" + another[20:] + "\n"
		s, e := w.serve(server.Config{Secret: secret + ", " + wrapped}), listen(t, nil)
		s.putNow("c", e.URL, 1)
		s.enqueue("", `{"data":`+exact+`,"webhook":"`+e.URL+`"}`)
		s.enqueue("", `{"data":1,"webhook":"`+e.URL+`","webhook_method":"GET"}`)
		for range 3 {
			d := e.next()
			for _, secret := range []string{secret, another} {
				verifier, err := standardwebhooks.NewWebhook(secret)
				require.NoError(t, err)
				assert.NoError(t, verifier.Verify([]byte(d.body), d.Header))
				assert.Error(t, verifier.Verify([]byte(d.body+" "), d.Header))
			}
		}
	})
}

func TestTLSIsVerified(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		e := newEndpoint(t, nil)
		e.StartTLS()
		s := w.serve(server.Config{MaxAttempts: 1})
		s.putNow("c", e.URL, 1)
		s.await("/task/c/1", 200, "certificate")
		assert.Empty(t, e.got)
		s.stop()

		w.serve(server.Config{TLS: e.trust()}).putNow("c", e.URL, 1)
		e.next()
	})
}

func TestAnAttemptTimesOut(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s := w.serve(server.Config{Timeout: 100 * time.Millisecond, MaxAttempts: 1})
		s.putNow("c", listen(t, hang(t, nil)).URL, 1)
		s.await("/task/c/1", 200, "no answer within 100ms")
	})
}

func TestAnEndlessReplyIsCutOff(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s := w.serve(server.Config{Timeout: time.Hour})
		for _, pace := range []time.Duration{0, 50 * time.Millisecond} {
			e := listen(t, func(w http.ResponseWriter, _ *http.Request) {
				for err := error(nil); err == nil; time.Sleep(pace) {
					_, _ = w.Write([]byte("and on, "))
					err = http.NewResponseController(w).Flush()
				}
			})
			s.putNow("c", e.URL, 1)
			e.next()
			s.await("/task/c/1", 404, "")
			e.Close() // waits for the handler
		}
	})
}

func TestConnectionsAreReused(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, e := w.serve(server.Config{}), listen(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("thanks")) })
		peers := map[string]bool{}
		for range 5 {
			s.putNow("c", e.URL, 1)
			peers[e.next().RemoteAddr] = true
			s.await("/task/c/1", 404, "")
		}
		assert.Len(t, peers, 1)
	})
}

func TestAConnectionClosedWhileIdleCostsNoAttempt(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, e := w.serve(server.Config{MaxAttempts: 1}), listen(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusOK)
		})
		for range 3 {
			s.putNow("c", e.URL, 1)
			e.next()
			s.await("/task/c/1", 404, "")
			e.CloseClientConnections()
		}
		e.nothing()
	})
}

func TestABrokenAnswerIsAFailure(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s := w.serve(server.Config{MaxAttempts: 1})
		for i, answer := range []string{
			"", "nonsense\r\n\r\n", "HTTP/1.1 200 OK\r\nCut: o", "HTTP/1.1 101 Switching Protocols\r\n\r\n",
			"HTTP/1.1 200 OK\r\n" + strings.Repeat("Endless: headers\r\n", 10_000) + "\r\n",
		} {
			e := listen(t, func(w http.ResponseWriter, _ *http.Request) {
				if conn, _, err := http.NewResponseController(w).Hijack(); assert.NoError(t, err) {
					_, _ = conn.Write([]byte(answer))
					_ = conn.Close()
				}
			})
			s.putNow(fmt.Sprint(i), e.URL, 1)
			s.await(fmt.Sprintf("/task/%d/1", i), 200, `"dead":true`)
			assert.Len(t, e.got, 1)
		}
	})
}

func TestShutdownLetsADeliveryFinish(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		release := make(chan struct{})
		s, e := w.serve(server.Config{Grace: testrig.Patience}), listen(t, hang(t, release))
		s.putNow("c", e.URL, 1)
		e.next()
		go s.stop()
		s.await("/api/dequeue", 503, "shutting down")
		e.nothing()
		close(release)
		s.stop()
		s.refused(404, "no task", "GET /task/c/1", "")
	})
}
