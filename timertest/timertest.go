// Package timertest gives tests and examples a [timer.Store] on an embedded
// Redis. It opens no port and runs the same scripts as a real server, and inside
// [testing/synctest] its clock is the bubble's, so a test of a nightly job need not
// wait for the night.
//
// Make a server inside the bubble that uses it. It keeps nothing on disk, and
// slows down beyond about 10,000 tasks in a queue.
package timertest

import (
	"context"
	"errors"
	"net"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/memredis"
	"github.com/timer/timer/internal/store"
)

// NewStore returns a store on a server of its own, which is closed when the
// test ends. A bad option fails the test.
func NewStore(t testing.TB, opts ...timer.StoreOption) *timer.Store {
	t.Helper()
	server := NewServer()
	t.Cleanup(server.Close)
	s, err := server.newStore(opts)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// A Server is an embedded Redis that several stores share, as the processes of
// a service would.
type Server struct {
	redis *memredis.Server

	mu       sync.Mutex
	replicas map[*timer.Store]*replica
}

// NewServer starts a server. The caller must close it.
func NewServer() *Server {
	return &Server{redis: memredis.New(), replicas: make(map[*timer.Store]*replica)}
}

// Store returns one more store on the server, with connections of its own. It
// panics on a bad option.
func (s *Server) Store(opts ...timer.StoreOption) *timer.Store {
	st, err := s.newStore(opts)
	if err != nil {
		panic(err)
	}
	return st
}

func (s *Server) newStore(opts []timer.StoreOption) (*timer.Store, error) {
	r := &replica{server: s.redis}
	options := s.redis.Options()
	options.Dialer, options.Limiter = r.dial, r
	r.client = redis.NewClient(options)
	st, err := timer.NewStore(r.client, opts...)
	if err != nil {
		return nil, errors.Join(err, r.client.Close())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replicas[st] = r
	return st, nil
}

// Disconnect cuts a store off, as a network fault would: its connections break,
// and new ones are refused. The server's other stores carry on.
func (s *Server) Disconnect(st *timer.Store) { s.replica(st).setCut(true) }

// Reconnect undoes [Server.Disconnect].
func (s *Server) Reconnect(st *timer.Store) { s.replica(st).setCut(false) }

func (s *Server) replica(st *timer.Store) *replica {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.replicas[st]
	if r == nil {
		panic("timertest: the store is not one of this server's")
	}
	return r
}

// Close stops the timers and workers that still run on the server's stores,
// waits for their callbacks to return, and stops the server.
func (s *Server) Close() {
	var wg sync.WaitGroup
	s.mu.Lock()
	for st, r := range s.replicas {
		wg.Go(func() {
			(*store.Store)(st).Backend().Stop()
			_ = r.client.Close() // it fails only if it was closed already
		})
	}
	s.mu.Unlock()
	wg.Wait()
	s.redis.Close()
}

// A replica is one store's link to the server.
type replica struct {
	server *memredis.Server
	client *redis.Client

	mu    sync.Mutex
	cut   bool
	conns []net.Conn
}

var errCut = &net.OpError{Op: "dial", Net: "pipe", Err: errors.New("timertest: the store is disconnected")}

// Allow implements redis.Limiter, to refuse a command before it dials. go-redis
// logs each failed dial, and after enough of them starts a goroutine that would
// outlive the bubble.
func (r *replica) Allow() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cut {
		return errCut
	}
	return nil
}

// ReportResult implements redis.Limiter.
func (*replica) ReportResult(error) {}

func (r *replica) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cut {
		return nil, errCut
	}
	conn, err := r.server.Dial(ctx, network, addr)
	if err == nil {
		r.conns = append(r.conns, conn)
	}
	return conn, err
}

func (r *replica) setCut(cut bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut = cut
	if cut {
		for _, conn := range r.conns {
			_ = conn.Close()
		}
		r.conns = nil
	}
}
