package access

import (
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"
)

const (
	// A client may send so many wrong tokens at once, and then one in each guessEvery.
	guessBurst = 10
	guessEvery = time.Second

	maxClients = 10_000 // that are remembered
)

// A throttle limits how fast each client can try tokens. One that is held back has
// even the right token refused, or else it could go on guessing. A client that has
// shown the token has nothing to guess, so others at its address cannot lock it out.
type throttle struct {
	mu      sync.RWMutex
	trusted map[netip.Addr]bool
	clearAt map[netip.Addr]time.Time // when a client has all its guesses back
}

func newThrottle() *throttle {
	return &throttle{trusted: map[netip.Addr]bool{}, clearAt: map[netip.Addr]time.Time{}}
}

// allow notes a try, and reports whether its client may learn how it went.
func (t *throttle) allow(r *http.Request, isRight bool) bool {
	client, isTrusted := t.identify(r)
	if isRight && isTrusted {
		return true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	owed := max(t.clearAt[client].Sub(now), 0) + guessEvery
	switch {
	case owed > guessBurst*guessEvery:
		return false
	case isRight:
		remember(t.trusted, client, true)
	default:
		remember(t.clearAt, client, now.Add(owed))
	}
	return true
}

// identify returns the client of a request. A peer that has shown the token may be a
// proxy, and is believed about whom it speaks for.
func (t *throttle) identify(r *http.Request) (client netip.Addr, isTrusted bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	client = clientAddress(r.RemoteAddr)
	if hops := r.Header["X-Forwarded-For"]; len(hops) > 0 && t.trusted[client] {
		last := hops[len(hops)-1]
		client = clientAddress(strings.TrimSpace(last[strings.LastIndex(last, ",")+1:]))
	}
	return client, t.trusted[client]
}

// clientAddress returns the address in text, without its port. Of IPv6 it keeps the first
// half, since one machine has the whole of the second. What is no address is the zero one.
func clientAddress(text string) netip.Addr {
	withPort, err := netip.ParseAddrPort(text)
	addr := withPort.Addr()
	if err != nil {
		addr, _ = netip.ParseAddr(text)
	}
	addr = addr.Unmap()
	if addr.Is6() {
		return netip.PrefixFrom(addr, 64).Masked().Addr()
	}
	return addr
}

// remember stores a value, and forgets some other client if there are too many.
func remember[V any](clients map[netip.Addr]V, client netip.Addr, value V) {
	for other := range clients {
		if len(clients) < maxClients {
			break
		}
		delete(clients, other)
	}
	clients[client] = value
}
