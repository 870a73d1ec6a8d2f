package server

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/delivery"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/webhook"
	"github.com/timer/timer/internal/worker"
)

const (
	// patience is how long a delivery holds a worker while it waits for its lane.
	// A quick endpoint clears a burst in that time, and nothing is parked.
	patience = 100 * time.Millisecond

	feedEvery  = 50 * time.Millisecond // besides whenever a place comes free
	sweepEvery = 5 * time.Second

	// settleTime is how long a lane stays watched after it last parked a task, so
	// that one that is often full does not keep entering and leaving the set.
	settleTime = 2 * time.Second
)

// lanes caps the deliveries to each host and path. Those that a full lane turns
// away are parked in Redis under its name, where they hold no worker and spend
// no attempt, and feed lets them back as places come free. A set in Redis names
// the lanes with parked tasks, so that any server can feed one.
type lanes struct {
	backend *backend.Backend
	queue   *queue.Queue
	key     string // of the set
	perHost int
	crowd   int // so many deliveries leave room for one in each idle lane only
	nudges  chan struct{}

	mu      sync.Mutex
	busy    int              // places taken in hosts' lanes
	all     map[string]*lane // those in use, or watched
	watched map[string]*lane // those that may have parked tasks
}

type lane struct {
	name    string
	isHost  bool
	busy    int
	waiters []chan struct{} // closed to pass on a place

	backlog  bool      // it is known to have parked tasks
	parkedAt time.Time // when it last turned one away
	newest   time.Time // the latest due time among those
	expected int       // tasks that feed has let back, and have yet to arrive
	listed   bool      // in the set
}

// laneNames hashes the path, which may be a secret.
func laneNames(t webhook.Target) (path, host string) {
	host = t.Host()
	return host + "/" + strconv.FormatUint(backend.Hash(t.Path()), 36), host
}

func newLanes(b *backend.Backend, q *queue.Queue, config Config) *lanes {
	return &lanes{
		backend: b, queue: q, key: delivery.SharedKey(b, "backlogs"),
		perHost: config.PerHost, crowd: config.Concurrency - config.Concurrency/4,
		nudges: make(chan struct{}, 1), all: map[string]*lane{}, watched: map[string]*lane{},
	}
}

// lane needs the lock.
func (ls *lanes) lane(name string) *lane {
	l := ls.all[name]
	if l == nil {
		l = &lane{name: name, isHost: !strings.Contains(name, "/")}
		ls.all[name] = l
	}
	return l
}

// room returns how many places a lane has free. It needs the lock.
func (ls *lanes) room(l *lane) int {
	switch {
	case ls.busy >= ls.crowd:
		return 1 - l.busy
	case l.isHost:
		return ls.perHost - l.busy
	}
	return (ls.perHost+1)/2 - l.busy
}

// take needs the lock.
func (ls *lanes) take(l *lane, places int) {
	if l.busy += places; l.isHost {
		ls.busy += places
	}
}

// enter takes a place in a lane, or returns the result that parks the task.
func (ls *lanes) enter(name string, due time.Time) (*lane, error) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.lane(name)
	overtakes := l.backlog && !l.newest.IsZero() && due.After(l.newest)
	if !overtakes {
		l.expected = max(l.expected-1, 0)
	}
	switch {
	case overtakes:
	case ls.room(l) > 0:
		ls.take(l, 1)
		return l, nil
	case !l.backlog && ls.wait(l):
		return l, nil
	}
	if due.After(l.newest) {
		l.newest = due
	}
	ls.watch(l)
	if !l.listed {
		return nil, worker.Park(name, sweepEvery) // no other server would know to free it
	}
	return nil, park(name)
}

// parked watches a lane again once Redis has the task that it turned away. If
// that took long, feed has found the lane empty meanwhile.
func (ls *lanes) parked(name string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.watch(ls.lane(name))
}

// watch needs the lock.
func (ls *lanes) watch(l *lane) {
	if ls.watched[l.name] == nil || ls.room(l) > 0 {
		ls.nudge()
	}
	l.backlog, l.parkedAt, ls.watched[l.name] = true, time.Now(), l
}

// wait reports whether it was passed a place. It lets go of the lock meanwhile.
func (ls *lanes) wait(l *lane) bool {
	place, alarm := make(chan struct{}), time.NewTimer(patience)
	defer alarm.Stop()
	l.waiters = append(l.waiters, place)
	ls.mu.Unlock()
	select {
	case <-place:
		ls.mu.Lock()
		return true
	case <-alarm.C:
		ls.mu.Lock()
	}
	i := slices.Index(l.waiters, place)
	if i >= 0 {
		l.waiters = slices.Delete(l.waiters, i, i+1)
	}
	return i < 0
}

func (ls *lanes) leave(l *lane) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if len(l.waiters) > 0 {
		close(l.waiters[0])
		l.waiters = l.waiters[1:]
		return
	}
	if ls.take(l, -1); l.backlog {
		ls.nudge()
	}
	ls.tidy(l)
}

// tidy needs the lock.
func (ls *lanes) tidy(l *lane) {
	if l.busy == 0 && ls.watched[l.name] == nil {
		delete(ls.all, l.name)
	}
}

func (ls *lanes) nudge() {
	select {
	case ls.nudges <- struct{}{}:
	default:
	}
}

// feed lets parked tasks back into the queue until ctx ends.
func (ls *lanes) feed(ctx context.Context) {
	var swept, ticked time.Time
	for ctx.Err() == nil {
		var err error
		if time.Since(swept) >= sweepEvery {
			swept, err = time.Now(), ls.sweep(ctx)
		}
		tick := time.Since(ticked) >= feedEvery
		if tick {
			ticked = time.Now()
		}
		ls.mu.Lock()
		watched := slices.Collect(maps.Values(ls.watched))
		ls.mu.Unlock()
		for _, l := range watched {
			if err == nil {
				err = ls.feedLane(ctx, l, tick)
			}
		}

		pause, nudges := time.Until(swept.Add(sweepEvery)), ls.nudges
		if err != nil && ctx.Err() == nil {
			ls.backend.LogOutage(err)
			pause, nudges = time.Second, nil
		} else if len(watched) > 0 {
			pause = time.Until(ticked.Add(feedEvery))
		}
		select {
		case <-nudges:
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// sweep watches the lanes that any server has listed.
func (ls *lanes) sweep(ctx context.Context) error {
	names, err := backend.Ask(ctx, ls.backend, func(ctx context.Context, c redis.Cmdable) backend.Command[[]string] {
		return c.SMembers(ctx, ls.key)
	})
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, l := range ls.watched {
		l.listed = false // unless it is among the names: another server may have struck it
	}
	for _, name := range names {
		l := ls.lane(name)
		l.listed, ls.watched[name] = true, l
	}
	return err
}

// feedLane frees as many tasks as the lane has room for. On a tick it gives up
// on those expected, which may have been cancelled or gone to another server.
func (ls *lanes) feedLane(ctx context.Context, l *lane, tick bool) error {
	ls.mu.Lock()
	if tick {
		l.expected = 0
	}
	room, list := ls.room(l)-l.expected, tick && !l.listed
	if !tick && !l.backlog {
		room = 0
	}
	l.expected += max(room, 0)
	ls.mu.Unlock()

	// A full Redis refuses this, and must still be drained.
	if list && ls.changeList(ctx, redis.Cmdable.SAdd, l.name) == nil {
		ls.mu.Lock()
		l.listed = true
		ls.mu.Unlock()
	}
	if room <= 0 {
		return nil
	}
	freed, err := ls.queue.Unpark(ctx, l.name, room)
	if err != nil {
		return err
	}

	ls.mu.Lock()
	l.backlog, l.expected = freed == room, max(l.expected-(room-freed), 0)
	drained := !l.backlog && time.Since(l.parkedAt) > settleTime
	if drained {
		l.listed = false
		delete(ls.watched, l.name)
		ls.tidy(l)
	}
	ls.mu.Unlock()
	if drained {
		return ls.changeList(ctx, redis.Cmdable.SRem, l.name)
	}
	return nil
}

// changeList adds a lane to those that are listed, or removes it.
func (ls *lanes) changeList(ctx context.Context, change func(redis.Cmdable, context.Context, string, ...any) *redis.IntCmd, name string) error {
	_, err := backend.Ask(ctx, ls.backend, func(ctx context.Context, c redis.Cmdable) backend.Command[int64] {
		return change(c, ctx, ls.key, name)
	})
	return err
}
