package backend

import (
	"context"
	"sync/atomic"
	"time"
)

// A SharedDeadline gives calls that begin close together one context. That spares
// each a timer of its own, which would wake a thread.
type SharedDeadline struct {
	Timeout   time.Duration // of a new context
	SharedFor time.Duration // so a call has at least Timeout less this

	current atomic.Pointer[deadline]
}

type deadline struct {
	ctx    context.Context
	cancel context.CancelFunc // never called, since calls share ctx
	made   time.Time
}

// Context returns the context for a call that begins now.
func (s *SharedDeadline) Context() context.Context {
	d := s.current.Load()
	if d == nil || time.Since(d.made) > s.SharedFor {
		d = &deadline{made: time.Now()}
		d.ctx, d.cancel = context.WithTimeout(context.Background(), s.Timeout)
		s.current.Store(d)
	}
	return d.ctx
}
