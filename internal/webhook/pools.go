package webhook

import (
	"net/http"
	"sync"

	"github.com/timer/timer/internal/backend"
)

// pools keeps a host's endpoints on connections apart. On HTTP/2, bodies that one endpoint
// does not read hold up all others on their connection. Endpoints share a pool only while
// more of a host's are in use than there are pools.
type pools struct {
	transports [32]*http.Transport

	mu    sync.Mutex
	users map[hostPool]poolUser
}

type hostPool struct {
	host  string
	index int
}

type poolUser struct {
	endpoint string
	requests int
}

// choose returns the pool for a request, and the function to call when that has ended.
func (p *pools) choose(to Target, endpoint string) (pool *http.Transport, done func()) {
	if to.url.Scheme != "https" { // and so no HTTP/2
		return p.transports[0], func() {}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	chosen := hostPool{to.Host(), -1}
	for i := range p.transports {
		user := p.users[hostPool{chosen.host, i}]
		if user.requests > 0 && user.endpoint == endpoint || user.requests == 0 && chosen.index < 0 {
			chosen.index = i
		}
	}
	if chosen.index < 0 {
		return p.transports[backend.Hash(endpoint)%uint64(len(p.transports))], func() {}
	}
	p.users[chosen] = poolUser{endpoint, p.users[chosen].requests + 1}
	return p.transports[chosen.index], func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.users[chosen] = poolUser{endpoint, p.users[chosen].requests - 1}
		if p.users[chosen].requests == 0 {
			delete(p.users, chosen)
		}
	}
}
