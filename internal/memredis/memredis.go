// Package memredis embeds a Redis server, miniredis, in the process. It needs no port and works
// both inside and outside a testing/synctest bubble, where its TIME follows the fake clock.
package memredis

import (
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// poolSize is more connections than a client ever has in use. When a pool runs out, go-redis waits
// on a timer from a global free list, and a timer that crosses bubbles is a fatal error.
const poolSize = 4096

// Server is an embedded Redis. One that is made in a bubble must be used and closed in it.
type Server struct {
	redis  *miniredis.Miniredis
	expiry *expiry
	tcp    sync.WaitGroup

	mu        sync.Mutex
	closed    bool
	listeners []net.Listener
}

// New starts an empty server.
func New() *Server {
	m := miniredis.NewMiniRedis()
	// Dialing is the only way to start miniredis without a port. It cannot fail on a new server.
	if conn, err := m.Dial(); err == nil {
		_ = conn.Close()
	}
	s := &Server{redis: m, expiry: newExpiry(m)}
	m.Server().SetPreHook(s.intercept)
	return s
}

// intercept sees each command before miniredis, which cannot say that it has no replicas.
func (s *Server) intercept(peer *server.Peer, command string, args ...string) (answered bool) {
	if command == "INFO" && slices.Equal(args, []string{"replication"}) {
		peer.WriteBulk("# Replication\r\nrole:master\r\nconnected_slaves:0\r\n")
		return true
	}
	s.expiry.pad(command, args)
	return false
}

// Dial connects to the server, whatever the network and address. It fits redis.Options.Dialer.
func (s *Server) Dial(context.Context, string, string) (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, &net.OpError{Op: "dial", Net: "pipe", Err: net.ErrClosed}
	}
	near, far := Pipe()
	s.redis.Server().ServeConn(sweepingConn{far, s.expiry})
	return near, nil
}

// StopClock makes TIME say t, until the next call. The zero time lets it run again.
func (s *Server) StopClock(t time.Time) { s.redis.SetTime(t) }

// Options returns new options for a client of this server.
func (s *Server) Options() *redis.Options {
	return &redis.Options{
		Addr:                     "127.0.0.1:0", // never dialed, but a host name would be resolved
		Dialer:                   s.Dial,
		DialerRetries:            1,
		PoolSize:                 poolSize,
		PipelinePoolSize:         poolSize,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
}

// Listen also serves on a free loopback port, for other processes. It does not work in a bubble.
func (s *Server) Listen() (addr string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return "", fmt.Errorf("embedded Redis: %w", net.ErrClosed)
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("embedded Redis: %w", err)
	}
	s.listeners = append(s.listeners, l)
	s.tcp.Go(func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			s.tcp.Go(func() { s.bridge(conn) })
		}
	})
	return l.Addr().String(), nil
}

// bridge serves a socket through a pipe, so that a process that stops reading blocks no other.
func (s *Server) bridge(socket net.Conn) {
	defer socket.Close()
	pipe, err := s.Dial(context.Background(), "", "")
	if err != nil {
		return
	}
	defer context.AfterFunc(s.redis.Ctx, func() { _ = socket.Close() })()
	s.tcp.Go(func() {
		defer pipe.Close()
		_, _ = io.Copy(pipe, socket)
	})
	_, _ = io.Copy(socket, pipe)
}

// Close ends every connection and waits for the commands in progress. It may be called again.
func (s *Server) Close() {
	s.mu.Lock()
	s.closed = true
	for _, l := range s.listeners {
		_ = l.Close()
	}
	s.mu.Unlock()

	// Miniredis.Close would take the command table away from a script that is about to run.
	s.redis.CtxCancel()
	s.redis.Server().Close()
	s.tcp.Wait()
}
