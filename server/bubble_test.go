package server_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/memredis"
	"github.com/timer/timer/internal/store"
	"github.com/timer/timer/server"
)

// A bubble is a server with no sockets, for what takes long by the clock.
type bubble struct {
	api  *server.Server
	sent atomic.Int64 // bytes, to Redis
}

type countingConn struct {
	net.Conn
	sent *atomic.Int64
}

func (c countingConn) Write(p []byte) (int, error) {
	c.sent.Add(int64(len(p)))
	return c.Conn.Write(p)
}

func inBubble(t *testing.T, fn func(t *testing.T, b *bubble)) {
	synctest.Test(t, func(t *testing.T) {
		b, embedded := &bubble{}, memredis.New()
		defer embedded.Close()
		options := embedded.Options()
		options.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := embedded.Dial(ctx, network, addr)
			return countingConn{conn, &b.sent}, err
		}
		client := redis.NewClient(options)
		defer client.Close()
		on, err := timer.NewStore(client)
		require.NoError(t, err)
		defer (*store.Store)(on).Backend().Stop()
		b.api, err = server.New(on, server.Config{})
		require.NoError(t, err)
		fn(t, b)
	})
}

func (b *bubble) status(route, body string, header ...string) int {
	method, path, _ := strings.Cut(route, " ")
	r, w := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	if r.RemoteAddr = "@"; header != nil {
		r.Header.Set(header[0], header[1])
	}
	b.api.ServeHTTP(w, r)
	return w.Code
}

func TestAPollWaitsTenSecondsAndAtMostSixty(t *testing.T) {
	inBubble(t, func(t *testing.T, b *bubble) {
		for header, want := range map[string]time.Duration{"": 10 * time.Second, "3": 3 * time.Second, "2s": 2 * time.Second, "600": time.Minute} {
			began := time.Now()
			assert.Equal(t, 408, b.status("GET /api/dequeue", "", "X-Delay-Timeout", header))
			assert.Equal(t, want, time.Since(began))
		}
	})
}

func TestAJobIsHandedOverAtItsTimeAndAPolledJobIsFinished(t *testing.T) {
	inBubble(t, func(t *testing.T, b *bubble) {
		time.Sleep(900 * time.Millisecond)
		began := time.Now()
		assert.Equal(t, 200, b.status("POST /api/enqueue", `{"delay":"10s"}`))
		assert.Equal(t, 200, b.status("GET /api/dequeue", "", "X-Delay-Timeout", "60"))
		assert.Equal(t, 10*time.Second, time.Since(began))
		assert.Equal(t, 408, b.status("GET /api/dequeue", "", "X-Delay-Timeout", "60"))
	})
}

func TestANameIsFreeADayAfterItsLastUse(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, b *bubble) {
		for i := range 1000 {
			require.Equal(t, 200, b.status(fmt.Sprint("POST /api/enqueue?queue=", i), ""))
		}
		assert.Equal(t, 429, b.status("POST /api/enqueue?queue=more", ""))
		time.Sleep(24*time.Hour + time.Second)
		assert.Equal(t, 200, b.status("POST /api/enqueue?queue=more", ""))
	})
}

func TestIdleCategoriesCostNoTraffic(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, b *bubble) {
		ctx, stop := context.WithCancel(t.Context())
		var wg sync.WaitGroup
		defer wg.Wait()
		defer stop()
		wg.Go(func() { assert.NoError(t, b.api.Run(ctx)) })
		traffic := func(from, to int) int64 {
			for i := from; i < to; i++ {
				// A tenth of them wait for a handler, and the rest for their time.
				require.Equal(t, 200, b.status(fmt.Sprint("POST /task/c", i), fmt.Sprintf(`{"key":1,"delay":"%dh"}`, i%10)))
			}
			time.Sleep(time.Minute + time.Second/2) // so that no look falls on an edge of the minute that is counted
			before := b.sent.Load()
			time.Sleep(time.Minute)
			return b.sent.Load() - before
		}
		one := traffic(0, 1)
		assert.LessOrEqual(t, traffic(1, 1000), one*11/10)
	})
}

// pipeListener accepts one connection.
type pipeListener struct {
	conns chan net.Conn
	close func()
}

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error { l.close(); return nil }
func (pipeListener) Addr() net.Addr { return &net.UnixAddr{} }

type localConn struct{ net.Conn }

func (localConn) RemoteAddr() net.Addr { return &net.UnixAddr{Name: "@"} }

func TestASlowBodyTimesOutOnAServerWithNoTimeouts(t *testing.T) {
	inBubble(t, func(t *testing.T, b *bubble) {
		near, far := net.Pipe()
		defer near.Close()
		conns := make(chan net.Conn, 1)
		conns <- localConn{far}
		web := &http.Server{Handler: b.api}
		defer web.Close()
		go func() { _ = web.Serve(pipeListener{conns, sync.OnceFunc(func() { close(conns) })}) }()

		began := time.Now()
		_, err := io.WriteString(near, "POST /api/enqueue HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n{}")
		require.NoError(t, err)
		reply, err := http.ReadResponse(bufio.NewReader(near), nil)
		require.NoError(t, err)
		defer reply.Body.Close()
		assert.Equal(t, 408, reply.StatusCode)
		assert.Equal(t, 30*time.Second, time.Since(began))
		assert.Equal(t, 408, b.status("GET /api/dequeue", ""), "nothing was enqueued")
	})
}
