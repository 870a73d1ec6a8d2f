package memredis

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// Pipe is net.Pipe with writes that are queued and never block. Without that, a long pipeline
// deadlocks against its own replies, and a subscriber that stops reading freezes the server.
// As on a socket, what was written before a Close can still be read at the other end.
func Pipe() (net.Conn, net.Conn) {
	a, b := newStream(), newStream()
	return &pipeEnd{in: a, out: b}, &pipeEnd{in: b, out: a}
}

// stream is one direction of a pipe.
type stream struct {
	mu       sync.Mutex
	changed  sync.Cond
	queued   bytes.Buffer
	ended    error // what a read returns once the queue is empty
	deadline time.Time
}

func newStream() *stream {
	s := &stream{}
	s.changed.L = &s.mu
	return s
}

// update applies a change and wakes the reader.
func (s *stream) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.changed.Broadcast()
}

// wait sleeps, with mu held, until something changes or the deadline comes.
func (s *stream) wait() {
	if !s.deadline.IsZero() {
		defer time.AfterFunc(time.Until(s.deadline), func() { s.update(func() {}) }).Stop()
	}
	s.changed.Wait()
}

type pipeEnd struct{ in, out *stream }

func (p *pipeEnd) Read(b []byte) (int, error) {
	s := p.in
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.queued.Len() == 0 {
		if s.ended != nil {
			return 0, s.ended
		}
		if !s.deadline.IsZero() && time.Until(s.deadline) <= 0 {
			return 0, &net.OpError{Op: "read", Net: "pipe", Err: os.ErrDeadlineExceeded}
		}
		s.wait()
	}
	return s.queued.Read(b)
}

// Write discards b if the other end has closed: as on a socket, it is the next read that fails.
func (p *pipeEnd) Write(b []byte) (n int, err error) {
	p.out.update(func() {
		switch {
		case p.out.ended == nil:
			n, err = p.out.queued.Write(b)
		case errors.Is(p.out.ended, io.EOF):
			err = net.ErrClosed
		default:
			n = len(b)
		}
	})
	return n, err
}

func (p *pipeEnd) Close() error {
	p.in.update(func() {
		p.in.ended = net.ErrClosed
		p.in.queued = bytes.Buffer{}
	})
	p.out.update(func() {
		if p.out.ended == nil {
			p.out.ended = io.EOF
		}
	})
	return nil
}

func (p *pipeEnd) SetReadDeadline(t time.Time) error {
	p.in.update(func() { p.in.deadline = t })
	return nil
}

func (p *pipeEnd) SetDeadline(t time.Time) error  { return p.SetReadDeadline(t) }
func (*pipeEnd) SetWriteDeadline(time.Time) error { return nil }
func (*pipeEnd) LocalAddr() net.Addr              { return &net.UnixAddr{Net: "pipe", Name: "pipe"} }
func (p *pipeEnd) RemoteAddr() net.Addr           { return p.LocalAddr() }
