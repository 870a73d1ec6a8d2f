// Package batch sends calls to a Lua script. Calls that wait at the same moment
// share one run of it, and a lone call goes out at once, on its caller's
// goroutine. However often the connection makes it resend, a call takes effect
// at most once and gets the answer that it earned.
package batch

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/backend"
)

// MaxItems and MaxBytes bound one flight. A larger call flies alone.
const (
	MaxItems = 256
	MaxBytes = 1 << 20
)

// With two flights at once, Redis works on one while Go reads the other.
const maxFlights = 2

// A Protocol says how calls of type C become one run of a script. A call is a
// pointer to its arguments and to room for its result.
type Protocol[C any] struct {
	Script Script

	// Encode adds the calls to the request. If it reorders them, Decode gets
	// them in that order.
	Encode func(r *Request, calls []C)

	// Decode stores each call's result in it. An error fails them all.
	Decode func(r Reply, calls []C) error

	// Size returns what a call counts towards MaxItems and MaxBytes. If it is
	// nil, each is one small item.
	Size func(C) (items, bytes int)

	// Abandoned, if set, gets each decoded call whose caller had already been
	// given an error, so that it can free what the call claimed. It must not
	// block.
	Abandoned func(C)
}

// A Batcher sends the calls of one Protocol. Batchers do not wait for each
// other, and on Cluster neither do calls for different masters.
type Batcher[C any] struct {
	Protocol[C]
	lanes   *Lanes
	backend *backend.Backend

	mu     sync.Mutex
	routes map[*redis.Client]*route[C] // by master; nil is the only server
	doubts []*load[C]
}

// A route is the traffic to one server.
type route[C any] struct {
	master  *redis.Client
	flights int
	waiting []*ticket[C]
}

// A ticket is a call and its caller.
type ticket[C any] struct {
	call  C
	shard backend.Shard
	done  chan struct{} // nil for a lone call
	over  atomic.Bool   // set by the first to come: the result, or the caller's leaving
	err   error
}

// finish gives the caller its answer, and reports whether it was still waiting.
func (t *ticket[C]) finish(err error) bool {
	if !t.over.CompareAndSwap(false, true) {
		return false
	}
	t.err = err
	if t.done != nil {
		close(t.done)
	}
	return true
}

// New returns a Batcher. It has goroutines only while calls wait.
func New[C any](lanes *Lanes, p Protocol[C]) *Batcher[C] {
	return &Batcher[C]{Protocol: p, lanes: lanes, backend: lanes.backend, routes: make(map[*redis.Client]*route[C])}
}

// Do sends a call whose keys lie in shard, and waits for its result. After an
// error the call may still take effect, and the caller must not touch it again.
func (b *Batcher[C]) Do(ctx context.Context, shard backend.Shard, call C) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	t := &ticket[C]{call: call}
	var master *redis.Client
	if cluster := b.backend.Cluster; cluster != nil {
		var err error
		if master, err = cluster.MasterForKey(ctx, b.backend.Key(shard, "", "")); err != nil {
			return err
		}
		t.shard = shard
	}

	b.mu.Lock()
	r := b.routes[master]
	if r == nil {
		r = &route[C]{master: master}
		b.routes[master] = r
	}
	if r.flights < maxFlights {
		r.flights++
		b.mu.Unlock()
		defer b.handOver(r)
		b.fly(ctx, r, []*ticket[C]{t})
		return t.err
	}
	t.done = make(chan struct{})
	r.waiting = append(r.waiting, t)
	b.mu.Unlock()

	select {
	case <-t.done:
	case <-ctx.Done():
		if t.over.CompareAndSwap(false, true) {
			return ctx.Err()
		}
		<-t.done
	}
	return t.err
}

// handOver ends a lone call's flight. If others wait, a goroutine takes its
// place and serves them, so that the caller can return.
func (b *Batcher[C]) handOver(r *route[C]) {
	tickets := b.board(r)
	if tickets == nil {
		return
	}
	b.backend.Go(func() {
		for ; tickets != nil; tickets = b.board(r) {
			b.fly(context.Background(), r, tickets)
			// Busy callers come straight back. Letting them makes flights full.
			runtime.Gosched()
		}
	})
}

// board takes the next flight's worth of waiting calls. If there are none, it
// gives up the flight's place and returns nil.
func (b *Batcher[C]) board(r *route[C]) []*ticket[C] {
	b.mu.Lock()
	defer b.mu.Unlock()
	var tickets []*ticket[C]
	items, bytes, taken := 0, 0, 0
	for _, t := range r.waiting {
		if !t.over.Load() {
			n, size := 1, 0
			if b.Size != nil {
				n, size = b.Size(t.call)
			}
			if items, bytes = items+n, bytes+size; tickets != nil && (items > MaxItems || bytes > MaxBytes) {
				break
			}
			if tickets == nil {
				tickets = make([]*ticket[C], 0, min(len(r.waiting), MaxItems))
			}
			tickets = append(tickets, t)
		}
		taken++
	}
	clear(r.waiting[:taken])
	if taken == len(r.waiting) {
		r.waiting = r.waiting[:0]
	} else {
		r.waiting = r.waiting[taken:]
	}
	if tickets == nil {
		if r.flights--; r.flights == 0 && r.master != nil {
			delete(b.routes, r.master)
		}
	}
	return tickets
}

// ground fails the calls that wait for a server that cannot be reached. Trying
// it again a flight at a time would keep the last of them for minutes.
func (b *Batcher[C]) ground(r *route[C], err error) {
	b.mu.Lock()
	waiting := r.waiting
	r.waiting = nil
	b.mu.Unlock()
	for _, t := range waiting {
		t.finish(err)
	}
}
