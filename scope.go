package timer

import (
	"context"

	"github.com/timer/timer/internal/alarm"
	"github.com/timer/timer/internal/semaphore"
)

// A scope is the timers that one context ends. Watching a context costs more
// than a timer does, so a Group watches each only once.
type scope struct {
	group   *Group // nil for a timer that is alone
	done    <-chan struct{}
	unwatch func() bool
	newest  *Timer
}

// membership is a timer's place in a scope. The group's lock guards the links.
type membership struct {
	scope        *scope // nil for a timer that is alone, if its context cannot end
	older, newer *Timer
}

func (s *scope) appendTo(timers []*Timer) []*Timer {
	for t := s.newest; t != nil; t = t.older {
		timers = append(timers, t)
	}
	return timers
}

// join gives a new timer its clock, and has its context watched. It is called
// without the timer's lock.
func (t *Timer) join() error {
	if t.scope != nil {
		return t.scope.group.add(t)
	}
	t.alarm.Init(alarm.Alone(t, (*Timer).ring), t)
	if t.ctx.Done() != nil {
		t.scope = &scope{unwatch: context.AfterFunc(t.ctx, t.contextEnded)}
	}
	return nil
}

// leasePlaces returns what bounds the leases of a new timer's group, or nil.
func (t *Timer) leasePlaces() *semaphore.Semaphore {
	if t.scope == nil {
		return nil
	}
	return t.scope.group.leases
}

// leave undoes join.
func (t *Timer) leave() {
	switch s := t.scope; {
	case s == nil:
	case s.group == nil:
		s.unwatch()
	default:
		s.group.remove(t)
	}
}

func (g *Group) add(t *Timer) error {
	t.alarm.Init(g.clock, t)
	done := t.ctx.Done()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.drained != nil {
		return ErrGroupShutDown
	}
	if done != nil {
		t.scope = g.scopes[done]
		if t.scope == nil {
			t.scope = g.watch(t.ctx)
		}
	}
	t.older = t.scope.newest
	if t.older != nil {
		t.older.newer = t
	}
	t.scope.newest = t
	g.size++
	return nil
}

// watch returns a new scope. A timer that joins it after ctx has ended sees that
// for itself, before its first run.
func (g *Group) watch(ctx context.Context) *scope {
	s := &scope{group: g, done: ctx.Done()}
	g.scopes[s.done] = s
	s.unwatch = context.AfterFunc(ctx, func() {
		g.mu.Lock()
		timers := s.appendTo(nil)
		g.mu.Unlock()
		for _, t := range timers {
			t.contextEnded()
		}
	})
	return s
}

func (g *Group) remove(t *Timer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := t.scope
	if t.older != nil {
		t.older.newer = t.newer
	}
	if t.newer != nil {
		t.newer.older = t.older
	} else {
		s.newest = t.older
	}
	t.older = nil
	t.newer = nil
	if s.newest == nil && s != &g.uncancellable {
		s.unwatch()
		delete(g.scopes, s.done)
	}
	g.size--
	if g.drained != nil {
		delete(g.callers, t)
		g.noteDrained()
	}
}
