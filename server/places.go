package server

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/timer/timer/internal/delivery"
	"github.com/timer/timer/internal/worker"
)

const (
	// placePatience is how long a delivery holds a worker while it waits for a place, if
	// workers are scarce. A quick host clears a burst in that time.
	placePatience = 100 * time.Millisecond

	// Nothing waits for a place where none has changed hands for stalledAfter.
	stalledAfter = time.Second

	// The longest snoozes of a lane: for a host that is stalled, and for its turn to come back.
	maxStallSnooze, maxTurnSnooze = 5 * time.Second, 30 * time.Second
)

// places bounds what this process has under way: to each endpoint and host, in all, and
// in memory. The queue's limit lets a lane claim more than it has places, so that the next
// delivery is at hand when one ends. Those that get no place soon go back to Redis at no
// cost in attempts, and their lane is snoozed.
type places struct {
	perHost, overall int
	memory           *share

	mu           sync.Mutex
	busy         int
	waiting      int
	hosts        map[string]*hostPlaces // that have deliveries under way or waiting
	returnPace   pace                   // of the lanes that had no memory
	answeredLast map[string]bool        // endpoints' lanes whose last delivery had an answer
}

type hostPlaces struct {
	name         string
	busy         int
	changed      time.Time // when a place was last taken or left
	lanes        map[string]*lanePlaces
	waitingLanes []*lanePlaces // those with waiters, in turn
	returnPace   pace
}

// lanePlaces is one lane's deliveries to one host.
type lanePlaces struct {
	host     *hostPlaces
	name     string
	path     []string // of its endpoint, if the lane is that endpoint's own
	busy     int
	changed  time.Time
	answered bool         // one of its deliveries has had an answer
	waiters  []chan error // each gets nil with a place, or else its handler's result

	// commonLane, if it is set, is for this lane and many like it, which differ by an id.
	commonLane string
}

// A place is one delivery's.
type place struct {
	lane  *lanePlaces
	bytes int64
}

// enter takes a place for a delivery of so many bytes, or returns the handler's result
// that sends it back. The endpoint's Path is nil unless the lane is the endpoint's own.
func (p *places) enter(ctx context.Context, lane string, to delivery.Endpoint, bytes int64) (place, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.laneAt(lane, to)
	defer p.forgetIfIdle(l)

	// As with places, a quarter of the memory is kept from large deliveries of busy lanes.
	keepFree := bytes
	if l.busy > 0 {
		keepFree = max(bytes, min(16*bytes, p.memory.size/4))
	}
	if !p.memory.tryTake(bytes, keepFree) {
		l.commonLane = p.findCommonLane(l)
		return place{}, l.sendBack(&p.returnPace, claimCost(bytes))
	}
	if l.busy == 0 && !isRoomy(l.host.busy, p.perHost) {
		l.commonLane = p.findCommonLane(l)
	}
	if p.admits(l) {
		p.addBusy(l, +1)
		return place{l, bytes}, nil
	}
	if err := p.await(ctx, l, bytes); err != nil {
		p.memory.giveBack(bytes)
		return place{}, err
	}
	return place{l, bytes}, nil
}

// leave gives a place up, and passes on what is free. If the endpoint has asked for a
// pause, the lane's waiters go back for so long.
func (p *places) leave(held place, answered bool, pause time.Duration) {
	p.memory.giveBack(held.bytes)
	p.mu.Lock()
	defer p.mu.Unlock()
	l, h := held.lane, held.lane.host
	l.answered = answered
	p.noteAnswer(l)
	p.addBusy(l, -1)
	if pause > 0 {
		l.dismissWaiters(worker.YieldLane(pause))
	}
	for i := slices.IndexFunc(h.waitingLanes, p.admits); i >= 0; i = slices.IndexFunc(h.waitingLanes, p.admits) {
		next := h.waitingLanes[i]
		p.addBusy(next, +1)
		next.waiters[0] <- nil
		next.waiters = next.waiters[1:]
		h.waitingLanes = slices.Delete(h.waitingLanes, i, i+1)
		if len(next.waiters) > 0 {
			h.waitingLanes = append(h.waitingLanes, next)
		}
	}
	p.forgetIfIdle(l)
}

// The rest need the lock.

// isRoomy reports whether more than the last quarter of some places is free.
func isRoomy(busy, size int) bool { return size-busy > size/4 }

// admits lets a lane have half its host's places. It keeps the last quarter of those, and of
// all, from endpoints that may hang: a lane gets one if it has none, and more once it answers.
func (p *places) admits(l *lanePlaces) bool {
	fits := func(busy, size int) bool {
		free := size - busy
		return isRoomy(busy, size) || l.commonLane == "" && l.busy < free && (l.busy == 0 || l.answered)
	}
	return 2*l.busy < p.perHost && fits(l.host.busy, p.perHost) && fits(p.busy, p.overall)
}

func (p *places) addBusy(l *lanePlaces, change int) {
	p.busy += change
	l.host.busy += change
	l.busy += change
	l.changed = time.Now()
	l.host.changed = l.changed
}

// await returns nil once the lane has been given a place. It lets go of the lock meanwhile.
func (p *places) await(ctx context.Context, l *lanePlaces, bytes int64) error {
	h, result := l.host, make(chan error, 1)
	if len(l.waiters) == 0 {
		h.waitingLanes = append(h.waitingLanes, l)
	}
	l.waiters = append(l.waiters, result)
	p.waiting++
	for patient := true; patient && len(result) == 0 && (l.stalledFor() < stalledAfter || l.commonLane != ""); {
		p.mu.Unlock()
		select {
		case err := <-result:
			result <- err
		case <-time.After(placePatience):
		case <-ctx.Done():
		}
		p.mu.Lock()
		patient = ctx.Err() == nil && l.commonLane == "" && p.waiting <= p.overall/4
	}
	p.waiting--
	if len(result) == 0 {
		l.dismissWaiters(l.sendBack(&h.returnPace, time.Duration(len(l.waiters))*claimCost(bytes)))
	}
	return <-result
}

// dismissWaiters gives them all one result, so that the lane is snoozed once.
func (l *lanePlaces) dismissWaiters(result error) {
	for _, waiter := range l.waiters {
		waiter <- result
	}
	l.waiters = nil
	l.host.waitingLanes = slices.DeleteFunc(l.host.waitingLanes, func(other *lanePlaces) bool { return other == l })
}

// stalledFor is how long it is since a place that the lane could have had changed hands.
func (l *lanePlaces) stalledFor() time.Duration {
	if l.busy > 0 {
		return time.Since(l.changed)
	}
	return time.Since(l.host.changed)
}

// sendBack returns the result for deliveries whose next claim takes so long of a pace.
func (l *lanePlaces) sendBack(returnPace *pace, cost time.Duration) error {
	if l.commonLane != "" {
		return worker.Move(l.commonLane)
	}
	return worker.YieldLane(max(returnPace.next(cost), min(l.stalledFor()/4, maxStallSnooze)))
}

func (p *places) laneAt(name string, to delivery.Endpoint) *lanePlaces {
	h := p.hosts[to.Host]
	if h == nil {
		h = &hostPlaces{name: to.Host, changed: time.Now(), lanes: map[string]*lanePlaces{}}
		p.hosts[h.name] = h
	}
	l := h.lanes[name]
	if l == nil {
		l = &lanePlaces{host: h, name: name, path: to.Path}
		h.lanes[name] = l
	}
	return l
}

func (p *places) forgetIfIdle(l *lanePlaces) {
	h := l.host
	if l.busy > 0 || len(l.waiters) > 0 || h.lanes[l.name] != l {
		return
	}
	delete(h.lanes, l.name)
	if len(h.lanes) == 0 {
		delete(p.hosts, h.name)
	}
}

// claimCost is how much of a pace it takes to claim a delivery of so many bytes again.
func claimCost(bytes int64) time.Duration { return time.Millisecond + time.Duration(bytes/copies)*8 }

// A pace spreads the return of lanes over time, so that turning them away costs Redis little.
type pace struct{ last time.Time }

// next returns how long the next lane should stay away.
func (p *pace) next(cost time.Duration) time.Duration {
	wait := min(max(time.Until(p.last), placePatience)+cost, maxTurnSnooze)
	p.last = time.Now().Add(wait)
	return wait
}
