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
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/semaphore"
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
	clock  *alarm.Clock[Timer]
	limit  int
	leases *semaphore.Semaphore // bounds those of its node-wide timers; nil without a limit
	err    error                // from a bad option

	mu            sync.Mutex
	uncancellable scope // of the timers whose context cannot end
	scopes        map[<-chan struct{}]*scope
	size          int
	drained       chan struct{} // made by Shutdown, and closed when size is 0

	callers       map[*Timer]struct{} // those whose callbacks have called Shutdown
	othersDrained chan struct{}       // made with callers, and closed when only they are left
}

// A GroupOption is a setting for [NewGroup]. A bad one is an error for each
// timer that is started in the group.
type GroupOption interface{ configureGroup(*Group) }

type maxConcurrent int

func (n maxConcurrent) configureGroup(g *Group) { g.limit = int(n) }

// MaxConcurrent lets at most n of a group's timers run at once; the others wait
// in the order in which they came due. The default, 0, is no limit. Cancel
// callbacks, the pauses between retries and waiting for Redis do not count. The
// group's node-wide timers claim no more than n runs at a time, and leave the rest
// to other processes.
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
	if g.limit > 0 {
		g.leases = semaphore.New(g.limit)
	}
	g.clock = alarm.Shared(g.limit, (*Timer).ring)
	g.uncancellable.group = g
	return g
}

// Shutdown ends the group's timers with [ReasonShutdown], refuses new ones with
// [ErrGroupShutDown], and waits until all their callbacks have returned. If ctx
// ends first, it cancels the runs in progress and returns ctx.Err() without
// waiting for them. It may be called again, to wait some more.
//
// One of the group's own callbacks may call it with its context, or one derived from
// that. It then waits for all callbacks but those that have done so.
func (g *Group) Shutdown(ctx context.Context) error {
	g.mu.Lock()
	if g.drained == nil {
		g.drained = make(chan struct{})
		g.noteDrained()
	}
	drained := g.drained
	g.mu.Unlock()

	var caller *Timer
	runs := run.Enclosing(ctx)
	for _, t := range g.members() {
		t.shutdown(nil)
		if len(runs) > 0 && t.isRunning(runs) {
			caller = t
		}
	}
	if caller != nil {
		drained = g.addCaller(caller)
	}
	select {
	case <-drained:
		return nil
	case <-ctx.Done():
	}
	left := slices.DeleteFunc(g.members(), func(t *Timer) bool { return t == caller })
	if len(left) == 0 {
		return nil
	}
	for _, t := range left {
		t.shutdown(context.Cause(ctx))
	}
	return ctx.Err()
}

// isRunning reports whether one of the runs is this timer's. It takes the lock.
func (t *Timer) isRunning(runs []*run.Context) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Contains(runs, t.running)
}

// addCaller returns the channel that a timer's callback waits on in Shutdown.
func (g *Group) addCaller(t *Timer) chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.callers == nil {
		g.callers = make(map[*Timer]struct{})
		g.othersDrained = make(chan struct{})
	}
	g.callers[t] = struct{}{}
	g.noteDrained()
	return g.othersDrained
}

// noteDrained releases the calls of Shutdown that have nothing left to wait for. It
// expects the lock to be held.
func (g *Group) noteDrained() {
	if g.drained != nil && g.size == 0 {
		closeOnce(g.drained)
	}
	if g.callers != nil && g.size <= len(g.callers) {
		closeOnce(g.othersDrained)
	}
}

func closeOnce(ch chan struct{}) {
	select {
	case <-ch:
	default:
		close(ch)
	}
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
		t.lock()
		if next := t.next(); t.phase != closed {
			statuses = append(statuses, Member{
				Name: t.name, Next: next, Running: t.running != nil, Paused: t.paused,
				Runs: t.runs, Failures: int64(t.failures), LastDuration: t.last, TotalDuration: t.total,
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
	members := g.uncancellable.appendTo(make([]*Timer, 0, g.size))
	for _, s := range g.scopes {
		members = s.appendTo(members)
	}
	return members
}
