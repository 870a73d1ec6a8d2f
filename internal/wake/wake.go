// Package wake shares one pub/sub subscription among all that sleep on a store.
//
// A message is a hint to look at Redis again, never the news itself: messages
// get lost, and may come from another database of the same server. Whenever
// some may have been missed, every listener is woken.
package wake

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/timer/timer/internal/backend"
)

// A Hub holds a subscription while anyone listens.
type Hub struct {
	backend    *backend.Backend
	deniedOnce sync.Once

	mu       sync.Mutex
	channels map[string]subjects
	changed  chan struct{} // tells the subscriber that channels has changed
	stop     context.CancelFunc
}

type (
	subjects  map[string]listeners
	listeners map[*func(message string)]struct{}
)

// NewHub returns a Hub with no listeners.
func NewHub(b *backend.Backend) *Hub {
	return &Hub{backend: b, channels: make(map[string]subjects)}
}

// Listen calls fn for each message on channel that equals subject, or for
// every message if subject is empty. It calls fn with an empty message when
// messages may have been missed: once the subscription stands, after each gap
// in it, and about every second while there is none. Look at Redis after
// calling Listen, not before.
//
// Listen does not wait for Redis. fn must not block, and may be called once
// more after stop, which must be called exactly once.
func (h *Hub) Listen(channel, subject string, fn func(message string)) (stop func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.channels) == 0 {
		ctx, cancel := context.WithCancel(context.Background())
		changed := make(chan struct{}, 1)
		h.stop = cancel
		h.changed = changed
		h.backend.Go(func() { h.subscribe(ctx, changed) })
	}
	if h.channels[channel] == nil {
		h.channels[channel] = make(subjects)
		signal(h.changed)
	}
	if h.channels[channel][subject] == nil {
		h.channels[channel][subject] = make(listeners)
	}
	h.channels[channel][subject][&fn] = struct{}{}
	return func() { h.remove(channel, subject, &fn) }
}

func (h *Hub) remove(channel, subject string, fn *func(string)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	subjects := h.channels[channel]
	delete(subjects[subject], fn)
	if len(subjects[subject]) == 0 {
		delete(subjects, subject)
	}
	if len(subjects) == 0 {
		delete(h.channels, channel)
		signal(h.changed)
	}
	if len(h.channels) == 0 {
		h.stop()
	}
}

// signal fills a channel of size one, unless it is full.
func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

func (h *Hub) wanted() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Keys(h.channels))
}

// deliver passes a message to its listeners, or an empty one to all on channel.
func (h *Hub) deliver(channel, message string) {
	var fns []*func(string)
	h.mu.Lock()
	if subjects := h.channels[channel]; message == "" {
		for _, listeners := range subjects {
			fns = slices.AppendSeq(fns, maps.Keys(listeners))
		}
	} else {
		fns = slices.AppendSeq(fns, maps.Keys(subjects[""]))
		fns = slices.AppendSeq(fns, maps.Keys(subjects[message]))
	}
	h.mu.Unlock()
	for _, fn := range fns {
		(*fn)(message)
	}
}
