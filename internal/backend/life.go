package backend

import "sync"

// life counts the work that is running on a store, so that a test's store can
// be stopped before its client is closed. Nothing else stops a store.
type life struct {
	mu      sync.Mutex
	running int
	stopped bool
	stops   map[*func()]struct{}
	idle    chan struct{} // set while Stop waits
}

// Join counts long-lived work until it calls leave. Stop calls stop, which
// must not block; so does Join, if the store has already been stopped.
func (b *Backend) Join(stop func()) (leave func()) {
	l := &b.life
	l.mu.Lock()
	l.running++
	if l.stops == nil {
		l.stops = make(map[*func()]struct{})
	}
	l.stops[&stop] = struct{}{}
	stopped := l.stopped
	l.mu.Unlock()
	if stopped {
		stop()
	}
	return func() { l.leave(&stop) }
}

// Go runs fn, which ends by itself, on a goroutine that Stop waits for.
func (b *Backend) Go(fn func()) {
	l := &b.life
	l.mu.Lock()
	l.running++
	l.mu.Unlock()
	go func() {
		defer l.leave(nil)
		fn()
	}()
}

func (l *life) leave(stop *func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.stops, stop)
	l.running--
	if l.running == 0 && l.idle != nil {
		close(l.idle)
		l.idle = nil
	}
}

// Stopped reports whether Stop has been called.
func (b *Backend) Stopped() bool {
	b.life.mu.Lock()
	defer b.life.mu.Unlock()
	return b.life.stopped
}

// Stop tells all joined work to stop, and waits until it has.
func (b *Backend) Stop() {
	l := &b.life
	l.mu.Lock()
	l.stopped = true
	if l.running == 0 {
		l.mu.Unlock()
		return
	}
	if l.idle == nil {
		l.idle = make(chan struct{})
	}
	idle := l.idle
	stops := make([]func(), 0, len(l.stops))
	for stop := range l.stops {
		stops = append(stops, *stop)
	}
	l.mu.Unlock()
	for _, stop := range stops {
		stop()
	}
	<-idle
}
