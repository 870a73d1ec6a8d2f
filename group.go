package timer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/timer/timer/internal/alarm"
)

// ErrGroupShutDown is the error for a timer that is started in a [Group] after
// [Group.Shutdown].
var ErrGroupShutDown = errors.New("timer: the Group has been shut down")

// A Group makes many timers cheap, and ends them together. Its timers share one
// alarm, which wakes at most once a millisecond, and share goroutines, yet a
// callback that blocks delays no other. While nothing is due it has no goroutine.
//
// Make one with [NewGroup], and start timers with [InGroup].
type Group struct {
	clock *alarm.Clock[Timer]
	limit int
	err   error // from a bad option

	mu      sync.Mutex
	lasting scope // of the timers whose context cannot end
	scopes  map[<-chan struct{}]*scope
	size    int
	drained chan struct{} // made by Shutdown, and closed when size is 0
}

// A GroupOption is a setting for [NewGroup]. A bad one is an error for each
// timer that is started in the group.
type GroupOption interface{ configureGroup(*Group) }

type maxConcurrent int

func (n maxConcurrent) configureGroup(g *Group) { g.limit = int(n) }

// MaxConcurrent lets at most n of a group's timers run at once; the others wait
// in the order in which they came due. The default, 0, is no limit. Cancel
// callbacks and the pauses between retries do not count.
func MaxConcurrent(n int) GroupOption { return maxConcurrent(n) }

// NewGroup returns an empty Group.
func NewGroup(opts ...GroupOption) *Group {
	g := &Group{scopes: make(map[<-chan struct{}]*scope)}
	for _, opt := range opts {
		if opt == nil {
			g.err = errors.New("timer: a GroupOption is nil")
		} else {
			opt.configureGroup(g)
		}
	}
	if g.limit < 0 {
		g.err = fmt.Errorf("timer: MaxConcurrent must not be negative, but is %d", g.limit)
	}
	g.clock, g.lasting.group = alarm.Shared(g.limit, (*Timer).ring), g
	return g
}

// Shutdown ends the group's timers with [ReasonShutdown], refuses new ones with
// [ErrGroupShutDown], and waits until all their callbacks have returned. If ctx
// ends first, it cancels the runs in progress and returns ctx.Err() without
// waiting for them. It may be called again, to wait some more.
//
// Called from one of the group's own callbacks, it waits until ctx ends.
func (g *Group) Shutdown(ctx context.Context) error {
	g.mu.Lock()
	if g.drained == nil {
		if g.drained = make(chan struct{}); g.size == 0 {
			close(g.drained)
		}
	}
	g.mu.Unlock()

	for _, t := range g.members() {
		t.shutdown(nil)
	}
	select {
	case <-g.drained:
	case <-ctx.Done():
	}
	left := g.members()
	if len(left) == 0 {
		return nil
	}
	for _, t := range left {
		t.shutdown(context.Cause(ctx))
	}
	return ctx.Err()
}

// A Member describes one timer of a [Group] at one moment.
type Member struct {
	Name            string
	Next            time.Time // as from [Timer.Next]
	Running, Paused bool

	// Runs counts the attempts that have ended, and Failures those of them whose
	// error or panic was reported.
	Runs, Failures int64

	// LastDuration is how long the latest of them took, and TotalDuration all.
	LastDuration, TotalDuration time.Duration
}

// Timers describes the group's timers that are not yet done, in order of name.
func (g *Group) Timers() []Member {
	members := g.members()
	statuses := make([]Member, 0, len(members))
	g.clock.Sync()
	for _, t := range members {
		t.mu.Lock()
		if next := t.next(); t.phase != closed {
			statuses = append(statuses, Member{
				Name: t.name, Next: next, Running: t.running != nil, Paused: t.paused,
				Runs: t.runs, Failures: t.failures, LastDuration: t.last, TotalDuration: t.total,
			})
		}
		t.mu.Unlock()
	}
	slices.SortFunc(statuses, func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	return statuses
}

func (g *Group) members() []*Timer {
	g.mu.Lock()
	defer g.mu.Unlock()
	members := g.lasting.appendTo(make([]*Timer, 0, g.size))
	for _, s := range g.scopes {
		members = s.appendTo(members)
	}
	return members
}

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
		if t.scope = g.scopes[done]; t.scope == nil {
			t.scope = g.watch(t.ctx)
		}
	}
	if t.older = t.scope.newest; t.older != nil {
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
	t.older, t.newer = nil, nil
	if s.newest == nil && s != &g.lasting {
		s.unwatch()
		delete(g.scopes, s.done)
	}
	if g.size--; g.size == 0 && g.drained != nil {
		close(g.drained)
	}
}
