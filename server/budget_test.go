package server_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"unsafe"
	"weak"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/memredis"
	"github.com/timer/timer/internal/store"
	"github.com/timer/timer/server"
)

// A meteredServer has the least memory, and counts the bytes that it reads from Redis.
type meteredServer struct {
	api      *server.Server
	received atomic.Int64
}

type meteredConn struct {
	net.Conn
	received *atomic.Int64
}

func (c meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.received.Add(int64(n))
	return n, err
}

// newMeteredServer is for a synctest bubble.
func newMeteredServer(t *testing.T) *meteredServer {
	s, embedded := &meteredServer{}, memredis.New()
	t.Cleanup(embedded.Close)
	options := embedded.Options()
	options.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := embedded.Dial(ctx, network, addr)
		return meteredConn{conn, &s.received}, err
	}
	client := redis.NewClient(options)
	t.Cleanup(func() { _ = client.Close() })
	on, err := timer.NewStore(client)
	require.NoError(t, err)
	t.Cleanup((*store.Store)(on).Backend().Stop)
	s.api, err = server.New(on, server.Config{Memory: server.MinMemory})
	require.NoError(t, err)
	return s
}

func (s *meteredServer) serve(r *http.Request) int {
	w := httptest.NewRecorder()
	s.api.ServeHTTP(w, r)
	return w.Code
}

func (s *meteredServer) status(route, body string) int {
	return s.serve(localRequest(route, strings.NewReader(body)))
}

func TestReadsPastTheBudgetLoadNoPayloadAndLeaveRoomForSmallOnes(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s, large := newMeteredServer(t), textOfSize(1<<20)
		require.Equal(t, 200, s.status("POST /task/c", `{"key":"large","delay":"1h","params":`+large+`}`))
		require.Equal(t, 200, s.status("POST /task/c", `{"key":"small","delay":"1h"}`))
		require.Equal(t, 200, s.status("PUT /api/schedules/large", `{"every":"1h","data":`+large+`}`))
		require.Equal(t, 200, s.status("PUT /api/schedules/small", `{"every":"1h"}`))

		var wg sync.WaitGroup
		release := make(stall)
		for range 16 { // their share is 16 MiB
			wg.Go(func() {
				s.api.ServeHTTP(stalledWriter{httptest.NewRecorder(), new(atomic.Int64), release}, localRequest("GET /task/c/large", nil))
			})
			synctest.Wait()
		}
		largeReads := []string{"GET /task/c/large", "GET /api/schedules/large", "GET /tasks", "GET /api/schedules"}
		for _, route := range largeReads {
			before := s.received.Load()
			assert.Equal(t, 503, s.status(route, ""), route)
			assert.Less(t, s.received.Load()-before, int64(1<<10), route)
		}
		assert.Equal(t, 200, s.status("GET /task/c/small", ""))
		assert.Equal(t, 200, s.status("GET /api/schedules/small", ""))
		assert.Equal(t, 404, s.status("GET /task/c/none", ""))

		close(release)
		wg.Wait()
		for _, route := range largeReads {
			for range 8 { // more than would fit if one kept its memory
				assert.Equal(t, 200, s.status(route, ""), route)
			}
		}
	})
}

func TestANameInUseKeepsNoRequestInMemory(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := newMeteredServer(t)
		r := localRequest("POST /api/enqueue?queue=mail&note="+strings.Repeat("x", 60_000), strings.NewReader(`{}`))
		query := weak.Make(unsafe.StringData(r.URL.RawQuery))
		require.Equal(t, 200, s.serve(r))
		synctest.Wait()
		runtime.GC()
		assert.Nil(t, query.Value())
		runtime.KeepAlive(s)
	})
}
