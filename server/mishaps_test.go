package server_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/server"
)

func TestAPollWithABodyNoticesThatItsClientHasGone(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s := w.serve(server.Config{MaxPolls: 1})
		open := func(polls int) func() bool {
			return func() bool {
				full := s.do("GET /api/dequeue?queue=other", "", "X-Delay-Timeout", "0").status == http.StatusTooManyRequests
				return full == (polls == 1)
			}
		}
		ctx, leave := context.WithCancel(t.Context())
		defer leave()
		var client sync.WaitGroup
		client.Go(func() {
			for ctx.Err() == nil { // the probe may have the only place
				if reply, err := s.web.Client().Do(s.request("GET /api/dequeue", "{}", "X-Delay-Timeout", "60").WithContext(ctx)); err == nil {
					_ = reply.Body.Close()
				}
			}
		})
		testrig.Until(t, "the poll to open", open(1))
		leave()
		client.Wait()
		testrig.Until(t, "the poll to end, or it would take the next job and lose it", open(0))
	})
}

func TestAnAttemptIsResentOnceAtMostAndOnlyIfItGotNoAnswer(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		const kept = 6
		release := make(chan struct{})
		s, e := w.serve(server.Config{MaxAttempts: 1}), listen(t, func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/408":
				w.WriteHeader(http.StatusRequestTimeout)
			case "/hangs-up":
				panic(http.ErrAbortHandler)
			default:
				hang(t, release)(w, r)
			}
		})
		s.putNow("c", e.URL, kept)
		for range kept {
			e.next()
		}
		close(release)
		s.awaitQueue(isEmpty)
		for path, requests := range map[string]int{"408": 1, "hangs-up": 2} {
			s.putNow(path, e.URL+"/"+path, 1)
			s.await("/task/"+path+"/1", 200, `"dead":true`)
			for range requests {
				e.next()
			}
			e.nothing()
		}
	})
}

func TestAGETIsResentOnceAtMost(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		const kept = 6
		release := make(chan struct{})
		s, e := w.serve(server.Config{MaxAttempts: 1}), listen(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet {
				panic(http.ErrAbortHandler)
			}
			hang(t, release)(w, r)
		})
		s.putNow("c", e.URL, kept)
		e.distinct(kept)
		close(release)
		s.awaitQueue(isEmpty)
		s.enqueue("", `{"webhook":"`+e.URL+`","webhook_method":"GET"}`)
		s.awaitQueue(func(s queue.Stats) bool { return s.Dead == 1 })
		assert.Len(t, e.got, 2)
	})
}

// A deafListener's connections can be made to drop what they are sent.
type deafListener struct {
	net.Listener
	era  atomic.Int64 // a connection from an earlier one is deaf
	read atomic.Int64 // bytes, from all
}

type deafConn struct {
	net.Conn
	era  int64
	from *deafListener
}

func (l *deafListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return deafConn{conn, l.era.Load(), l}, err
}

func (c deafConn) Read(p []byte) (int, error) {
	for {
		n, err := c.Conn.Read(p)
		c.from.read.Add(int64(n))
		if err != nil || c.era == c.from.era.Load() {
			return n, err
		}
	}
}

func TestASilentHTTP2ConnectionIsGivenUp(t *testing.T) {
	t.Parallel()
	e := newEndpoint(t, nil)
	network := &deafListener{Listener: e.Listener}
	e.Listener, e.EnableHTTP2 = network, true
	e.StartTLS()
	s := worldAt(t, redistest.Start(t).Addr()).serve(server.Config{TLS: e.trust(), Timeout: 2 * time.Second})
	s.putNow("c", e.URL, 1)
	assert.Equal(t, 2, e.next().ProtoMajor)
	s.awaitQueue(isEmpty)
	network.era.Add(1)
	s.putNow("c", e.URL, 27)
	s.awaitQueue(isEmpty)
	assert.GreaterOrEqual(t, len(e.got), 27)
}

func TestBodiesThatAnHTTP2EndpointDoesNotReadHoldUpNoOther(t *testing.T) {
	t.Parallel()
	var unread, healthy atomic.Int32
	e := newEndpoint(t, nil)
	e.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hangs" {
			unread.Add(1)
			hang(t, nil)(w, r)
		} else if _, err := io.ReadAll(r.Body); err == nil {
			healthy.Add(1)
		}
	})
	const window = 64 << 10
	network := &deafListener{Listener: e.Listener}
	e.Config.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerConnection: window}
	e.Listener, e.EnableHTTP2 = network, true
	e.StartTLS()
	s := worldAt(t, redistest.Start(t).Addr()).serve(server.Config{TLS: e.trust(), Timeout: time.Hour})
	for i := range int32(20) {
		s.enqueue("", `{"webhook":"`+e.URL+`/hangs","data":`+textOfSize(4<<10)+`}`)
		testrig.Until(t, "the request", func() bool { return unread.Load() > i })
	}
	testrig.Until(t, "the bodies to fill their connection's window", func() bool { return network.read.Load() > window })
	s.enqueue("", `{"webhook":"`+e.URL+`/ok","data":`+textOfSize(1000)+`}`)
	testrig.Until(t, "the healthy delivery", func() bool { return healthy.Load() == 1 })
	s.stop()
}

func TestAnEndpointMaySpeakHTTP2(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		e := newEndpoint(t, nil)
		e.EnableHTTP2 = true
		e.StartTLS()
		w.serve(server.Config{TLS: e.trust()}).putNow("c", e.URL, 1)
		got := e.next()
		assert.Equal(t, 2, got.ProtoMajor)
		assert.NotContains(t, got.Header, "Idempotency-Key")
	})
}

func (e *endpoint) trust() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(e.Certificate())
	return &tls.Config{RootCAs: roots}
}

func TestAnEndpointThatWantsACertificateSaysSo(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		e := newEndpoint(t, nil)
		e.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
		e.StartTLS()
		s := w.serve(server.Config{MaxAttempts: 1, TLS: e.trust()})
		s.putNow("c", e.URL, 1)
		s.await("/task/c/1", 200, "certificate required")
	})
}

func TestAddressesAsPeopleTypeThem(t *testing.T) {
	inBubble(t, func(t *testing.T, b *bubble) {
		for _, c := range []struct {
			route, body string
			status      int
		}{
			{"POST /task/c/", `{"key":1,"delay":"1h"}`, 200},
			{"GET /task/c/1", "", 200},
			{"GET /tasks/", "", 200},
			{"DELETE /task/c/", `{"key":1}`, 200},
			{"GET /task/c/1", "", 404},
			{"POST /api/enqueue/?Queue=mine", "{}", 200},
			{"GET /api/dequeue", "", 408},
			{"GET /api/dequeue?LIMIT=none", "", 400},
			{"GET /api/dequeue/?queue=mine", "", 200},
		} {
			assert.Equal(t, c.status, b.status(c.route, c.body), c.route)
		}
	})
}

func TestAJobThatCannotBeReadIsDeadAndEndsNoPoll(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, client := w.serve(server.Config{}), w.client()
		damaged := s.enqueue("", "{}")
		keys := client.Keys(t.Context(), "*http.payloads*").Val()
		require.NoError(t, client.HSet(t.Context(), keys[0], damaged, "nonsense").Err())
		sound := s.enqueue("", fmt.Sprintf(`{"delay":"%v"}`, lull))

		jobs := s.poll("?limit=1")
		assert.True(t, slices.ContainsFunc(jobs, func(j job) bool { return j.UID == sound }), jobs)
		dead := strings.Replace(keys[0], "payloads", "dead", 1)
		assert.Equal(t, []string{damaged}, client.ZRange(t.Context(), dead, 0, -1).Val())
		assert.Equal(t, 1, strings.Count(s.log.String(), damaged))
	})
}
