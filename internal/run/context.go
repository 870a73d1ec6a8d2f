// Package run calls a user's callback: it builds the context, tells the
// observer, and catches a panic or runtime.Goexit. Timers, helpers and tasks
// all run their callbacks through it.
package run

import (
	"context"
	"sync"
	"time"
)

// Info describes one run. It converts to timer.Run.
type Info struct {
	Name              string
	Planned, Previous time.Time
	Attempt           int
	Token             int64
}

type infoKey struct{}

// From returns the run that ctx belongs to, or the zero Info.
func From(ctx context.Context) Info {
	if c, ok := ctx.Value(infoKey{}).(*Context); ok {
		return c.info
	}
	return Info{}
}

// Context is the cancellable context of one run. Most callbacks never wait on
// their context, so it links itself to its parent only when one asks.
type Context struct {
	parent context.Context
	info   Info

	mu     sync.Mutex
	cause  error
	linked *link
}

type link struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// New returns the context for one call of [Context.Call].
func New(parent context.Context, info Info) *Context {
	return &Context{parent: parent, info: info}
}

// Cancel ends the context. The first cause stands; it must not be nil.
func (c *Context) Cancel(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cause != nil {
		return
	}
	c.cause = cause
	if c.linked != nil {
		c.linked.cancel(cause)
	}
}

// Cause returns what was first given to Cancel, or nil.
func (c *Context) Cause() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cause
}

func (c *Context) link() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.linked == nil {
		ctx, cancel := context.WithCancelCause(c.parent)
		c.linked = &link{ctx, cancel}
		if c.cause != nil {
			cancel(c.cause)
		}
	}
	return c.linked.ctx
}

// Deadline implements context.Context.
func (c *Context) Deadline() (time.Time, bool) { return c.parent.Deadline() }

// Done implements context.Context.
func (c *Context) Done() <-chan struct{} { return c.link().Done() }

// Err implements context.Context.
func (c *Context) Err() error { return c.link().Err() }

// Value implements context.Context.
func (c *Context) Value(key any) any {
	if key == (infoKey{}) {
		return c
	}
	return c.link().Value(key)
}
