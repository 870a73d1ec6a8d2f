// Package run calls a user's callback: it builds the context, tells the
// observer, and catches a panic or runtime.Goexit. Timers, helpers and tasks
// all run their callbacks through it.
package run

import (
	"context"
	"sync/atomic"
	"time"
)

// Info describes one run. It converts to timer.Run.
type Info struct {
	Name              string
	Planned, Previous time.Time
	Attempt           int
	Token             int64
	TaskID            string
}

type infoKey struct{}

// From returns the run that ctx belongs to, or the zero Info.
func From(ctx context.Context) Info {
	if c, ok := ctx.Value(infoKey{}).(*Context); ok {
		return c.info
	}
	return Info{}
}

// Enclosing returns the runs that ctx derives from, from the innermost outwards.
func Enclosing(ctx context.Context) (runs []*Context) {
	for {
		c, ok := ctx.Value(infoKey{}).(*Context)
		if !ok {
			return runs
		}
		runs = append(runs, c)
		ctx = c.parent
	}
}

// Context is the cancellable context of one run. Most callbacks never wait on
// their context, so it links itself to its parent only when one asks.
type Context struct {
	parent context.Context
	state  atomic.Pointer[state] // nil until it is cancelled, linked or counted down
	watch  atomic.Pointer[Watch]
	info   Info
}

// A state is replaced, never changed.
type state struct {
	cause  error
	linked context.Context
	cancel context.CancelCauseFunc

	countdown *countdown
	returned  bool // the callback has
}

// plainlyReturned is the state of a run that returned without being cancelled or linked.
var plainlyReturned = state{cause: context.Canceled, returned: true}

// New returns the context for one call of [Context.Call].
func New(parent context.Context, info Info) *Context {
	return &Context{parent: parent, info: info}
}

// Blank is New for a caller that fills in the Info itself, before the call. That
// keeps copies of it off a stack that would otherwise have to grow for each run.
func Blank(parent context.Context) (*Context, *Info) {
	c := &Context{parent: parent}
	return c, &c.info
}

func (c *Context) load() (current *state, value state) {
	current = c.state.Load()
	if current != nil {
		value = *current
	}
	return current, value
}

// Cancel ends the context. The first cause stands; it must not be nil.
func (c *Context) Cancel(cause error) {
	c.cancel(cause, false)
	c.countDown(0)
}

// cancel ends the context, notes if the callback has returned, and gives the
// countdown if there is one.
func (c *Context) cancel(cause error, returned bool) *countdown {
	if c.parent.Err() != nil {
		c.link() // the parent's cause was first
	}
	s := c.noteEnd(cause, returned)
	if s.linked != nil {
		s.cancel(s.cause)
	}
	return s.countdown
}

// noteEnd stores the cause, unless there is one, and returns the state that results.
func (c *Context) noteEnd(cause error, returned bool) state {
	for {
		current, s := c.load()
		if s.cause != nil && !returned {
			return s
		}
		if s.cause == nil {
			s.cause = cause
		}
		s.returned = returned
		if c.state.CompareAndSwap(current, new(s)) {
			return s
		}
	}
}

// end is Cancel for a run that has returned. It usually allocates nothing.
func (c *Context) end() {
	if c.state.CompareAndSwap(nil, &plainlyReturned) {
		return
	}
	if d := c.cancel(context.Canceled, true); d != nil {
		d.stop()
	}
}

// Cause returns what was first given to Cancel, or nil.
func (c *Context) Cause() error {
	_, s := c.load()
	return s.cause
}

// link returns the standard context that this one stands for, and makes it if need be.
func (c *Context) link() context.Context {
	for {
		current, s := c.load()
		if s.linked != nil {
			return s.linked
		}
		if s.cause == nil {
			s.linked, s.cancel = context.WithCancelCause(c.parent)
		} else {
			// The parent may have ended since, with a cause that came too late.
			s.linked, s.cancel = context.WithCancelCause(context.WithoutCancel(c.parent))
			s.cancel(s.cause)
		}
		if !c.state.CompareAndSwap(current, new(s)) {
			s.cancel(nil)
		}
	}
}

// Deadline implements context.Context.
func (c *Context) Deadline() (time.Time, bool) { return c.parent.Deadline() }

// Done implements context.Context.
func (c *Context) Done() <-chan struct{} { return c.link().Done() }

// Err implements context.Context.
func (c *Context) Err() error {
	if c.state.Load() == nil && c.parent.Err() == nil {
		return nil
	}
	return c.link().Err()
}

// Value implements context.Context.
func (c *Context) Value(key any) any {
	if key == (infoKey{}) {
		return c
	}
	return c.link().Value(key)
}
