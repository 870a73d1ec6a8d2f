package server_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/delivery"
	"github.com/timer/timer/internal/memredis"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/store"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/server"
)

const (
	lull   = 300 * time.Millisecond // for what must not happen
	okBody = `{"code":200,"msg":"OK"}`
)

func TestMain(m *testing.M) { testrig.Main(m) }

// A world is a Redis that servers can share. Real sockets keep these tests out
// of a synctest bubble, on miniredis too.
type world struct {
	t       *testing.T
	options func() *redis.Options
}

func each(t *testing.T, fn func(t *testing.T, w world)) {
	t.Parallel()
	t.Run("miniredis", func(t *testing.T) {
		redistest.SkipIfServerIsChosen(t)
		t.Parallel()
		embedded := memredis.New()
		t.Cleanup(embedded.Close)
		fn(t, world{t, embedded.Options})
	})
	t.Run("redis", func(t *testing.T) {
		t.Parallel()
		fn(t, worldAt(t, redistest.Start(t).Addr()))
	})
}

func worldAt(t *testing.T, addr string) world {
	return world{t, func() *redis.Options { return &redis.Options{Addr: addr} }}
}

func (w world) client() *redis.Client {
	client := redis.NewClient(w.options())
	w.t.Cleanup(func() { _ = client.Close() })
	return client
}

func (w world) faulty() (*redis.Client, *redistest.Faults) {
	options := w.options()
	network := redistest.NewFaults(options.Dialer)
	w.t.Cleanup(network.Close)
	options.Dialer = network.Dial
	return world{w.t, func() *redis.Options { return options }}.client(), network
}

// deliveries returns the queue of deliveries, without a server.
func (w world) deliveries() *queue.Queue {
	on, err := timer.NewStore(w.client())
	require.NoError(w.t, err)
	w.t.Cleanup((*store.Store)(on).Backend().Stop)
	return queue.Open((*store.Store)(on), delivery.Queue())
}

// awaitPolls waits until a poll of the default queue waits for jobs, or until none does.
func (w world) awaitPolls(waiting bool) {
	w.t.Helper()
	client := w.client()
	testrig.Until(w.t, fmt.Sprint("waiting polls: ", waiting), func() bool {
		channels, err := client.PubSubChannels(w.t.Context(), "*poll/default").Result()
		require.NoError(w.t, err)
		return len(channels) > 0 == waiting
	})
}

func (w world) serve(config server.Config) *site { return serve(w.t, w.client(), config) }

// A site is a running server. Every reply that it gives to do is checked
// against the OpenAPI description.
type site struct {
	t   *testing.T
	api *server.Server
	web *httptest.Server
	log *testrig.Output

	deliveries *queue.Queue

	stop func() // ends Run, and waits for it
}

func serve(t *testing.T, client redis.UniversalClient, config server.Config, opts ...timer.StoreOption) *site {
	t.Helper()
	s := &site{t: t, log: &testrig.Output{}}
	on, err := timer.NewStore(client, append(opts, timer.Logger(slog.New(slog.NewTextHandler(s.log, nil))))...)
	require.NoError(t, err)
	if config.Grace == 0 {
		config.Grace = 10 * time.Millisecond
	}
	s.deliveries = queue.Open((*store.Store)(on), delivery.Queue())
	s.api, err = server.New(on, config)
	require.NoError(t, err)
	s.web = httptest.NewServer(s.api)
	t.Cleanup(s.web.Close)

	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- s.api.Run(ctx) }()
	s.stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(t, <-done)
	})
	t.Cleanup(s.stop)
	return s
}

type answer struct {
	status int
	header http.Header
	body   string
}

var description = sync.OnceValues(func() (*openapi3.T, routers.Router) {
	doc, err := openapi3.NewLoader().LoadFromFile("openapi.yaml")
	if err != nil {
		panic(err)
	}
	doc.Servers = nil
	router, err := legacy.NewRouter(doc) // it validates the description
	if err != nil {
		panic(err)
	}
	return doc, router
})

func (s *site) request(route, body string, header ...string) *http.Request {
	method, path, _ := strings.Cut(route, " ")
	r, err := http.NewRequestWithContext(s.t.Context(), method, s.web.URL+path, strings.NewReader(body))
	require.NoError(s.t, err)
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
		if header[i] == "Host" {
			r.Host = header[i+1]
		}
	}
	return r
}

// do sends a request such as "POST /task/c". It may be called on any goroutine.
func (s *site) do(route, body string, header ...string) answer {
	s.t.Helper()
	r := s.request(route, body, header...)
	reply, err := s.web.Client().Do(r)
	if !assert.NoError(s.t, err, route) {
		return answer{}
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	assert.NoError(s.t, err, route)

	_, router := description()
	if described, _, err := router.FindRoute(r); err == nil {
		assert.NoError(s.t, openapi3filter.ValidateResponse(r.Context(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: &openapi3filter.RequestValidationInput{Request: r, Route: described},
			Status:                 reply.StatusCode,
			Header:                 reply.Header,
			Body:                   io.NopCloser(bytes.NewReader(text)),
			Options:                &openapi3filter.Options{IncludeResponseStatus: true},
		}), route)
	} else if !strings.Contains(route, "%2F") { // which that router cannot match
		assert.Contains(s.t, []int{401, 404, 405}, reply.StatusCode, "%s is not described", route)
	}
	return answer{reply.StatusCode, reply.Header, string(text)}
}

// ok returns the body of a 200.
func (s *site) ok(route, body string, header ...string) string {
	s.t.Helper()
	got := s.do(route, body, header...)
	assert.Equal(s.t, http.StatusOK, got.status, "%s: %s", route, got.body)
	return got.body
}

// refused expects an error that names its cause.
func (s *site) refused(status int, cause, route, body string, header ...string) {
	s.t.Helper()
	got := s.do(route, body, header...)
	assert.Equal(s.t, status, got.status, "%.80s %.80s: %.200s", route, body, got.body)
	assert.Contains(s.t, got.body, cause, "%.80s %.80s", route, body)
}

// await waits until GET path gives the status and a body with the text.
func (s *site) await(path string, status int, text string) {
	s.t.Helper()
	testrig.Until(s.t, fmt.Sprint(path, " to give ", status, " ", text), func() bool {
		got := s.do("GET "+path, "")
		return got.status == status && strings.Contains(got.body, text)
	})
}

// awaitQueue waits until the queue of deliveries is as wanted.
func (s *site) awaitQueue(wanted func(queue.Stats) bool) {
	s.t.Helper()
	testrig.Until(s.t, "the queue of deliveries", func() bool {
		stats, err := s.deliveries.Stats(s.t.Context())
		return err == nil && wanted(stats)
	})
}

func isEmpty(s queue.Stats) bool { return s.Waiting+s.Running+s.Dead == 0 }

// sameBytes is stricter than JSONEq, which would let a rounded number pass.
func sameBytes(t *testing.T, want, got string) {
	t.Helper()
	assert.Equal(t, want, got)
}

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	assert.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

// An endpoint is a mock that gets deliveries.
type endpoint struct {
	*httptest.Server
	t   *testing.T
	got chan arrival
}

type arrival struct {
	*http.Request
	body string
	at   time.Time
}

// listen starts an endpoint that answers with respond, or with 200 if that is nil.
func listen(t *testing.T, respond http.HandlerFunc) *endpoint {
	e := newEndpoint(t, respond)
	e.Start()
	return e
}

func newEndpoint(t *testing.T, respond http.HandlerFunc) *endpoint {
	e := &endpoint{t: t, got: make(chan arrival, 10_000)}
	e.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		e.got <- arrival{r, string(body), time.Now()}
		if respond != nil {
			respond(w, r)
		}
	}))
	e.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	t.Cleanup(e.Close)
	return e
}

// hang answers once release is closed, or never.
func hang(t *testing.T, release <-chan struct{}) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) {
		select {
		case <-release:
		case <-r.Context().Done():
		case <-t.Context().Done():
		}
	}
}

func (e *endpoint) next() arrival {
	e.t.Helper()
	select {
	case d := <-e.got:
		return d
	case <-time.After(testrig.Patience):
		require.FailNow(e.t, "nothing was delivered")
		return arrival{}
	}
}

// distinct waits for so many deliveries, and checks that no two have one id.
func (e *endpoint) distinct(n int) {
	e.t.Helper()
	seen := map[string]bool{}
	for range n {
		seen[e.next().Header.Get("Webhook-Id")] = true
	}
	assert.Len(e.t, seen, n)
}

func (e *endpoint) nothing() {
	e.t.Helper()
	select {
	case d := <-e.got:
		assert.Fail(e.t, "unexpected delivery", "%s %s", d.URL, d.body)
	case <-time.After(lull):
	}
}
