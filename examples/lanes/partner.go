package main

import (
	"net/http"
	"sync"
	"time"
)

// A partner is a mock API. It takes so many calls in any second, and so many at once,
// and answers 429 to the rest. It also has one bad moment, which no limit foresees.
type partner struct {
	perSecond, atOnce int
	badMoment         int // the number of the call that meets it

	mu            sync.Mutex
	accepted      []time.Time
	calls, active int
	overLimit     int // calls
}

func (p *partner) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if !p.admit() {
		w.Header().Set("Retry-After", "2")
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	time.Sleep(50 * time.Millisecond)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.active--
}

func (p *partner) admit() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls++
	if p.calls == p.badMoment {
		return false
	}
	n := len(p.accepted)
	if p.active >= p.atOnce || n >= p.perSecond && time.Since(p.accepted[n-p.perSecond]) < time.Second {
		p.overLimit++
		return false
	}
	p.active++
	p.accepted = append(p.accepted, time.Now())
	return true
}
