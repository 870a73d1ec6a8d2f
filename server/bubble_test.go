package server_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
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
	"github.com/timer/timer/internal/delivery"
	"github.com/timer/timer/internal/memredis"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/store"
	"github.com/timer/timer/server"
)

// A bubble is a server with no sockets, for what takes long by the clock.
type bubble struct {
	api   *server.Server
	store *store.Store
	sent  atomic.Int64 // bytes, to Redis
}

type countingConn struct {
	net.Conn
	sent *atomic.Int64
}

func (c countingConn) Write(p []byte) (int, error) {
	c.sent.Add(int64(len(p)))
	return c.Conn.Write(p)
}

func inBubble(t *testing.T, fn func(t *testing.T, b *bubble)) { inBubbleWith(t, server.Config{}, fn) }

func inBubbleWith(t *testing.T, config server.Config, fn func(t *testing.T, b *bubble)) {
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
		on, err := timer.NewStore(client, timer.Logger(slog.New(slog.DiscardHandler)))
		require.NoError(t, err)
		defer (*store.Store)(on).Backend().Stop()
		b.store = (*store.Store)(on)
		b.api, err = server.New(on, config)
		require.NoError(t, err)
		fn(t, b)
	})
}

func (b *bubble) status(route, body string, header ...string) int {
	return b.do(route, body, header...).status
}

func (b *bubble) do(route, body string, header ...string) answer {
	w := httptest.NewRecorder()
	b.api.ServeHTTP(w, localRequest(route, strings.NewReader(body), header...))
	return answer{w.Code, w.Header(), w.Body.String()}
}

// run makes deliveries until stop is called.
func (b *bubble) run(t *testing.T) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { assert.NoError(t, b.api.Run(ctx)) })
	return func() {
		cancel()
		wg.Wait()
	}
}

func localRequest(route string, body io.Reader, header ...string) *http.Request {
	method, path, _ := strings.Cut(route, " ")
	r := httptest.NewRequest(method, path, body)
	r.RemoteAddr = "@"
	for pair := range slices.Chunk(header, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	return r
}

// poll returns the jobs of a poll, and none after any other answer.
func (b *bubble) poll(t *testing.T, query string, header ...string) []job {
	if got := b.do("GET /api/dequeue"+query, "", header...); got.status == http.StatusOK {
		return parse[[]job](t, got.body)
	}
	return nil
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
			require.Equal(t, 200, b.status(fmt.Sprint("POST /api/enqueue?queue=", i), "{}"))
		}
		assert.Equal(t, 429, b.status("POST /api/enqueue?queue=more", "{}"))
		time.Sleep(24*time.Hour + time.Second)
		assert.Equal(t, 200, b.status("POST /api/enqueue?queue=more", "{}"))
	})
}

func TestIdleCategoriesCostNoTraffic(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, b *bubble) {
		defer b.run(t)()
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

func TestJobsThatAreNeverAcknowledgedLetOthersByAndDie(t *testing.T) {
	t.Parallel()
	inBubbleWith(t, server.Config{MaxAttempts: 3, KeepDead: time.Hour}, func(t *testing.T, b *bubble) {
		for range 30 {
			require.Equal(t, 200, b.status("POST /api/enqueue", `{"data":"bad"}`))
		}
		require.Equal(t, 200, b.status("POST /api/enqueue", `{"data":"good"}`))
		offers, goodAt := map[string]int{}, -1
		for polls := range 100 {
			for _, j := range b.poll(t, "?limit=10", "X-Delay-Lease", "1") {
				if string(j.Data) == `"bad"` {
					offers[j.UID]++
					continue
				}
				goodAt = polls
				assert.JSONEq(t, `{"acknowledged":1}`, b.do("POST /api/ack", `{"receipts":["`+j.Receipt+`"]}`).body)
			}
			time.Sleep(2 * time.Second)
		}
		assert.Equal(t, 3, goodAt, "in its turn")
		assert.Equal(t, slices.Repeat([]int{3}, 30), slices.Collect(maps.Values(offers)))
		dead := func() int {
			stats, err := queue.Open(b.store, delivery.PollQueue("default")).Stats(t.Context())
			require.NoError(t, err)
			return stats.Dead
		}
		assert.Equal(t, 30, dead())
		time.Sleep(time.Hour)
		assert.Empty(t, b.poll(t, ""))
		assert.Zero(t, dead())
	})
}
