package webhook

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"
)

// idleFor is how long an unused connection is kept.
const idleFor = 30 * time.Second

// errStale says that a connection was closed by its other end before any answer.
var errStale = errors.New("the connection was closed without an answer")

// A conn makes HTTP/1.1 exchanges on its caller's goroutine. An http.Transport
// passes each through two more, which costs as much as all of a task's work in
// Redis.
type conn struct {
	net.Conn
	limit  io.LimitedReader // of one whole reply
	reader *bufio.Reader
	writer *bufio.Writer
	expiry *time.Timer // runs while it is idle
}

// exchange returns a reply whose body has been read or cut off, and whether the
// connection can be used again.
func (c *conn) exchange(ctx context.Context, r *http.Request, deadline time.Time) (reply *http.Response, reusable bool, err error) {
	stop := context.AfterFunc(ctx, func() { _ = c.Close() })
	defer func() { reusable = stop() && reusable }()
	_ = c.SetDeadline(deadline)
	c.limit.N = maxReplyBytes

	// After a failed write there may still be an early answer to read.
	sent := r.Write(c.writer) == nil && c.writer.Flush() == nil
	if _, err := c.reader.Peek(1); errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, false, err
	} else if err != nil {
		return nil, false, fmt.Errorf("%w: %w", errStale, err)
	}
	for reply == nil || reply.StatusCode < http.StatusOK && reply.StatusCode != http.StatusSwitchingProtocols {
		if reply, err = http.ReadResponse(c.reader, r); err != nil {
			return nil, false, err
		}
	}
	// Closing the body would read on. If it is cut off, the connection is closed.
	if reply.Body != http.NoBody {
		_ = c.SetDeadline(time.Now().Add(maxReplyTime))
		_, err = io.Copy(io.Discard, reply.Body)
	}
	return reply, sent && err == nil && !reply.Close && reply.StatusCode >= http.StatusOK && c.reader.Buffered() == 0, nil
}

// conns makes connections and keeps the idle ones.
type conns struct {
	Config

	mu    sync.Mutex
	idle  map[origin][]*conn
	count int
}

type origin struct{ scheme, host string }

func (t Target) origin() origin { return origin{t.url.Scheme, t.url.Host} }

func (p *conns) dial(ctx context.Context, to Target, deadline time.Time) (*conn, error) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	link, err := p.Guard.dial(ctx, to.url.Hostname(), to.port)
	if err != nil {
		return nil, err
	}
	if to.url.Scheme == "https" {
		config := &tls.Config{}
		if p.TLS != nil {
			config = p.TLS.Clone()
		}
		if config.NextProtos = nil; config.ServerName == "" {
			config.ServerName = to.url.Hostname()
		}
		secure := tls.Client(link, config)
		if err := secure.HandshakeContext(ctx); err != nil {
			_ = link.Close()
			return nil, err
		}
		link = secure
	}
	c := &conn{Conn: link, limit: io.LimitedReader{R: link}, writer: bufio.NewWriter(link)}
	c.reader = bufio.NewReader(&c.limit)
	return c, nil
}

// take returns the connection that was used last, or nil.
func (p *conns) take(o origin) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle[o]) - 1
	if last < 0 {
		return nil
	}
	c := p.idle[o][last]
	p.remove(o, last)
	c.expiry.Stop()
	return c
}

// remove needs the lock.
func (p *conns) remove(o origin, i int) {
	p.count--
	if p.idle[o] = slices.Delete(p.idle[o], i, i+1); len(p.idle[o]) == 0 {
		delete(p.idle, o)
	}
}

// keep reports whether there was room.
func (p *conns) keep(o origin, c *conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.count >= p.Overall {
		return false
	}
	p.idle[o], p.count = append(p.idle[o], c), p.count+1
	if c.expiry == nil {
		c.expiry = time.AfterFunc(idleFor, func() { p.expire(o, c) })
	} else {
		c.expiry.Reset(idleFor)
	}
	return true
}

// expire closes c, unless it has been taken.
func (p *conns) expire(o origin, c *conn) {
	p.mu.Lock()
	i := slices.Index(p.idle[o], c)
	if i >= 0 {
		p.remove(o, i)
	}
	p.mu.Unlock()
	if i >= 0 {
		_ = c.Close()
	}
}

// Close closes the idle connections.
func (p *conns) Close() {
	p.mu.Lock()
	idle := p.idle
	p.idle, p.count = map[origin][]*conn{}, 0
	p.mu.Unlock()
	for _, list := range idle {
		for _, c := range list {
			c.expiry.Stop()
			_ = c.Close()
		}
	}
}
