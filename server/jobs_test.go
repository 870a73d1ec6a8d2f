package server_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/server"
)

type job struct {
	UID, Event, Receipt         string
	Schedule, Slot, Traceparent string
	Data                        json.RawMessage
}

func (s *site) enqueue(query, body string) string {
	s.t.Helper()
	return parse[map[string]string](s.t, s.ok("POST /api/enqueue"+query, body))["job_uid"]
}

func (s *site) poll(query string, header ...string) []job {
	s.t.Helper()
	return parse[[]job](s.t, s.ok("GET /api/dequeue"+query, "", header...))
}

func (s *site) noJob(query string) {
	s.t.Helper()
	got := s.do("GET /api/dequeue"+query, "", "X-Delay-Timeout", "0.1")
	assert.Equal(s.t, http.StatusRequestTimeout, got.status)
	assert.Empty(s.t, got.body)
}

func TestJobsThatWereDueBeforeAPollAreTakenOnceInOrder(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s := w.serve(server.Config{})
		a := s.enqueue("", "{}")
		b := s.enqueue("", `{"exec_time":978307200,"data":`+exact+`,"event":"signup","webhook":""}`)
		c := s.enqueue("", `{"exec_time":0,"Data":"x"}`)
		s.enqueue("", `{"exec_time":4000000000}`)
		assert.Equal(t, `[{"uid":"`+a+`","data":null},{"uid":"`+b+`","event":"signup","data":`+exact+`},{"uid":"`+c+`","data":"x"}]`,
			s.ok("GET /api/dequeue", "", "X-Delay-Timeout", "0"))
		s.noJob("")
	})
}

func TestAWaitingPollIsWokenThroughAnotherServerAndNeverEarly(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, other := w.serve(server.Config{}), w.serve(server.Config{})
		var got time.Time
		var wg sync.WaitGroup
		wg.Go(func() {
			assert.Len(t, s.poll("", "X-Delay-Timeout", "3600"), 1)
			got = time.Now()
		})
		w.awaitPolls(true)
		due := time.Now().Add(400 * time.Millisecond)
		other.enqueue("", `{"exec_time":"`+due.Format(time.RFC3339Nano)+`"}`)
		wg.Wait()
		assert.False(t, got.Before(due))
	})
}

func TestLimitsAndQueues(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s := w.serve(server.Config{})
		for range 225 {
			s.enqueue("?queue=big", "{}")
		}
		s.noJob("")
		s.noJob("?queue=other")
		assert.Len(t, s.poll("?queue=big"), 100)
		assert.Len(t, s.poll("?queue=big&limit=3"), 3)
		assert.Len(t, s.poll("?queue=big&limit=99999"), 122)
	})
}

func TestALeasedJobComesBackUnlessAcknowledged(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, other := w.serve(server.Config{MaxAttempts: 2}), w.serve(server.Config{})
		ack := func(query string, j job) string {
			return other.ok("POST /api/ack"+query, `{"receipts":["`+j.Receipt+`"]}`)
		}
		uid := s.enqueue("?queue=q", `{"data":1}`)
		began := time.Now()
		first := s.poll("?queue=q", "X-Delay-Lease", "0.3")[0]
		second := s.poll("?queue=q", "X-Delay-Lease", "60")[0]
		assert.GreaterOrEqual(t, time.Since(began), 300*time.Millisecond)
		assert.Equal(t, []string{uid, uid}, []string{first.UID, second.UID})

		assert.Equal(t, `{"acknowledged":0}`, ack("?queue=q", first), "stale")
		s.refused(400, "not a receipt", "POST /api/ack?queue=q", `{"receipts":["nonsense"]}`)
		assert.Equal(t, `{"acknowledged":0}`, ack("", second), "another queue")
		assert.Equal(t, `{"acknowledged":1}`, ack("?queue=q", second))
		assert.Equal(t, `{"acknowledged":0}`, ack("?queue=q", second))
		s.noJob("?queue=q")
	})
}

// brokenWriter is a connection that fails on its first write, or on a flush.
type brokenWriter struct {
	*httptest.ResponseRecorder
	onFlush bool
}

func (b brokenWriter) Write(p []byte) (int, error) {
	if b.onFlush {
		return len(p), nil
	}
	return 0, errors.New("broken pipe")
}

func (brokenWriter) FlushError() error { return errors.New("broken pipe") }

func (s *site) direct(ctx context.Context, w http.ResponseWriter, route string, header ...string) {
	r := s.request(route, "", header...).WithContext(ctx)
	r.RemoteAddr = "127.0.0.1:1"
	s.api.ServeHTTP(w, r)
}

func TestAJobThatCannotBeWrittenGoesBack(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s := w.serve(server.Config{MaxAttempts: 1})
		uid := s.enqueue("", "{}")
		s.direct(t.Context(), brokenWriter{httptest.NewRecorder(), false}, "GET /api/dequeue")
		s.direct(t.Context(), brokenWriter{httptest.NewRecorder(), true}, "GET /api/dequeue")
		s.direct(t.Context(), brokenWriter{httptest.NewRecorder(), true}, "GET /api/dequeue", "X-Delay-Lease", "600")
		assert.Equal(t, 405, s.do("HEAD /api/dequeue", "").status)
		assert.Equal(t, uid, s.poll("", "X-Delay-Timeout", "0")[0].UID)
	})
}

func TestAClientThatHasGoneTakesNothing(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s := w.serve(server.Config{})
		ctx, leave := context.WithCancel(t.Context())
		defer leave()
		var client sync.WaitGroup
		client.Go(func() {
			_, err := s.web.Client().Do(s.request("GET /api/dequeue", "", "X-Delay-Timeout", "60").WithContext(ctx)) //nolint:bodyclose // there is none
			assert.ErrorIs(t, err, context.Canceled)
		})
		began := time.Now()
		w.awaitPolls(true)
		leave()
		client.Wait()
		w.awaitPolls(false)
		assert.Less(t, time.Since(began), 50*time.Second, "the poll did not end before its time")
		uid := s.enqueue("", "{}")
		assert.Equal(t, uid, s.poll("")[0].UID)
	})
}

func TestManyPollersTakeEachJobOnce(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		sites := []*site{w.serve(server.Config{}), w.serve(server.Config{})}
		const jobs = 100
		var (
			wg   sync.WaitGroup
			mu   sync.Mutex
			seen = map[string]int{}
		)
		ctx, giveUp := context.WithCancel(t.Context())
		defer giveUp()
		for i := range 8 {
			wg.Go(func() {
				// Short waits make polls end while their claims are on the way.
				for done := false; !done && ctx.Err() == nil; time.Sleep(time.Millisecond) {
					got := sites[i%2].do("GET /api/dequeue?limit="+strconv.Itoa(i+1), "", "X-Delay-Timeout", fmt.Sprint(float64(i)/500))
					mu.Lock()
					if got.status == http.StatusOK {
						for _, j := range parse[[]job](t, got.body) {
							seen[j.UID]++
						}
					}
					done = len(seen) == jobs
					mu.Unlock()
				}
			})
		}
		want := map[string]int{}
		for i := range jobs {
			want[sites[i%2].enqueue("", fmt.Sprintf(`{"delay":"%dms"}`, i%50))] = 1
		}
		defer time.AfterFunc(testrig.Patience, giveUp).Stop()
		wg.Wait()
		assert.Equal(t, want, seen)
	})
}

func TestAWebhookJobIsSentAndNotPolled(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, e := w.serve(server.Config{}), listen(t, nil)
		uid := s.enqueue("", `{"data":`+exact+`,"webhook":" `+e.URL+`/a b?q=c d "}`)
		d := e.next()
		assert.Equal(t, []string{"POST", "/a%20b?q=c%20d", exact, uid}, []string{d.Method, d.RequestURI, d.body, d.Header.Get("webhook-id")})

		s.enqueue("?queue=q", `{"data":1,"webhook":"`+e.URL+`","webhook_method":"get"}`)
		d = e.next()
		assert.Equal(t, []string{"GET", ""}, []string{d.Method, d.body})
		s.noJob("")
		s.noJob("?queue=q")
	})
}

func TestBadJobInputNamesItsCause(t *testing.T) {
	each(t, func(_ *testing.T, w world) {
		s := w.serve(server.Config{})
		for body, cause := range map[string]string{
			`{"exec_time":1700000000000}`: "milliseconds",
			`{"exec_time":"soon"}`:        "exec_time",
			`{"exec_time":""}`:            "exec_time",
			`{"exec_time":[1]}`:           "exec_time",
			`{"webhook":"example.com"}`:   "http://",
			`{"webhook_method":"GET"}`:    "needs a webhook",
			`{"event":{}}`:                "event must be a string",
			`[]`:                          "JSON object",
			`{"webhook":"http://h.test","webhook_method":"PUT"}`: "POST or GET",
			`{"event":"` + strings.Repeat("e", 1025) + `"}`:      "limit is 1024",
		} {
			s.refused(400, cause, "POST /api/enqueue", body)
		}
		s.refused(400, "query", "POST /api/enqueue?queue=%zz", "{}")
		s.refused(400, "queue", "POST /api/enqueue?queue=a%00", "{}")
		s.refused(400, "limit", "GET /api/dequeue?limit=0", "")
		s.refused(400, "X-Delay-Timeout", "GET /api/dequeue", "", "X-Delay-Timeout", "-1")
		s.refused(400, "X-Delay-Lease", "GET /api/dequeue", "", "X-Delay-Lease", "0")
		s.refused(400, "X-Delay-Lease", "GET /api/dequeue", "", "X-Delay-Lease", "86401")
		s.refused(400, "receipts is missing", "POST /api/ack", `{}`)
		s.refused(413, "receipts at a time", "POST /api/ack", `{"receipts":[`+strings.Repeat(`"",`, 40_000)+`""]}`)
		s.refused(400, "list of strings", "POST /api/ack", `{"receipts":"r"}`)
		s.refused(404, `{"error":`, "GET /api/nowhere", "")
		s.noJob("")
	})
}

func TestShutdownEndsAPoll(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, b *bubble) {
		began := time.Now()
		time.AfterFunc(time.Second, b.run(t))
		assert.Equal(t, 408, b.status("GET /api/dequeue", "", "X-Delay-Timeout", "30"))
		assert.Equal(t, time.Second, time.Since(began))
		synctest.Wait()
	})
}

func TestAServerThatIsShuttingDownEndsItsPollsAndTakesNoMore(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, ended, began := w.serve(server.Config{}), make(chan answer), time.Now()
		go func() { ended <- s.do("GET /api/dequeue", "", "X-Delay-Timeout", "60") }()
		w.awaitPolls(true)
		s.stop()
		assert.Equal(t, 408, (<-ended).status)
		assert.Less(t, time.Since(began), time.Minute, "the poll did not end before its time")
		s.refused(503, "shutting down", "GET /api/dequeue", "")
	})
}
