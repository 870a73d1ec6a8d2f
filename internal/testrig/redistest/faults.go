package redistest

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/timer/timer/internal/memredis"
)

// DialFunc is the type of redis.Options.Dialer.
type DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

var errCut = errors.New("connection refused: the network is cut")

// Faults is a network between clients and Redis that fails on request. Faults add up until Heal.
// It works inside a synctest bubble if the server does.
type Faults struct {
	dial   DialFunc
	relays sync.WaitGroup

	mu      sync.Mutex
	links   map[*link]struct{}
	closed  bool
	dropped int
	active  conditions
}

// conditions is what is wrong with the network. The zero value is a healthy one.
type conditions struct {
	cut          bool
	loseRequests bool
	loseReplies  bool
	delay        time.Duration
	dropNext     int
	dropRand     *rand.Rand
	dropChance   float64
}

// NewFaults returns a healthy network that reaches servers with dial, or over TCP if that is nil.
func NewFaults(dial DialFunc) *Faults {
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	return &Faults{dial: dial, links: map[*link]struct{}{}}
}

// Dial connects through the network. It fits redis.Options.Dialer.
func (f *Faults) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	near, far := memredis.Pipe()
	if err := f.connect(ctx, far, network, addr); err != nil {
		return nil, err
	}
	return near, nil
}

// connect relays between client and a new connection to the server.
func (f *Faults) connect(ctx context.Context, client net.Conn, network, addr string) error {
	server, err := f.dial(ctx, network, addr)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.active.cut || f.closed {
		_ = server.Close()
		return &net.OpError{Op: "dial", Net: network, Err: errCut}
	}
	l := &link{faults: f, client: client, server: server, closed: make(chan struct{})}
	f.links[l] = struct{}{}
	f.relays.Go(l.relayRequests)
	f.relays.Go(l.relayReplies)
	return nil
}

func (f *Faults) locked(fn func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	fn()
}

// DropReplies loses the replies to the next n script calls, after the server has run them, by
// closing the connection. The rest of a pipeline goes with it and is not counted. Other commands,
// and refusals such as NOSCRIPT, pass.
func (f *Faults) DropReplies(n int) { f.locked(func() { f.active.dropNext = n }) }

// DropEvery loses each script reply, as DropReplies does, with probability p. It takes over rng.
func (f *Faults) DropEvery(rng *rand.Rand, p float64) {
	f.locked(func() { f.active.dropRand, f.active.dropChance = rng, p })
}

// Dropped returns how many replies DropReplies and DropEvery have lost so far.
func (f *Faults) Dropped() (n int) {
	f.locked(func() { n = f.dropped })
	return n
}

// Silence makes the network a black hole: connections open and stay open, but nothing arrives at either end.
func (f *Faults) Silence() {
	f.locked(func() { f.active.loseRequests, f.active.loseReplies = true, true })
}

// SilenceReplies is Silence in one direction: the server still runs what it is sent.
func (f *Faults) SilenceReplies() { f.locked(func() { f.active.loseReplies = true }) }

// Strand silences the connections that are open now, for good, as a firewall that has forgotten
// them does. New ones work. Heal does not undo it.
func (f *Faults) Strand() {
	f.locked(func() {
		for l := range f.links {
			l.stranded = true
		}
	})
}

// Delay holds back every reply and published message for d.
func (f *Faults) Delay(d time.Duration) { f.locked(func() { f.active.delay = d }) }

// Cut closes every connection and refuses new ones.
func (f *Faults) Cut() {
	f.locked(func() {
		f.active.cut = true
		for l := range f.links {
			l.closeLocked()
		}
	})
}

// Heal ends the faults. It closes the connections that lost something in a silence.
func (f *Faults) Heal() {
	f.locked(func() {
		f.active = conditions{}
		for l := range f.links {
			if l.damaged && !l.stranded {
				l.closeLocked()
			}
		}
	})
}

// Close cuts the network for good and waits for its goroutines.
func (f *Faults) Close() {
	f.locked(func() { f.closed = true })
	f.Cut()
	f.relays.Wait()
}

// dropsLocked decides the fate of one script reply.
func (f *Faults) dropsLocked() bool {
	switch c := &f.active; {
	case c.dropNext > 0:
		c.dropNext--
	case c.dropRand == nil || c.dropRand.Float64() >= c.dropChance:
		return false
	}
	f.dropped++
	return true
}

// Proxy is a loopback TCP port in front of a server, for clients in other processes.
type Proxy struct {
	*Faults
	listener net.Listener
}

// NewProxy starts a proxy to the address target.
func NewProxy(target string) (*Proxy, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{Faults: NewFaults(nil), listener: l}
	p.relays.Go(func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			if p.connect(context.Background(), client, "tcp", target) != nil {
				_ = client.Close()
			}
		}
	})
	return p, nil
}

// Addr returns the proxy's host and port.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Close stops the proxy and ends its connections.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Faults.Close()
}
