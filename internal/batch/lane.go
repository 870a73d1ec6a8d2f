package batch

import (
	"crypto/rand"
	"sync"
	"time"

	"github.com/timer/timer/internal/backend"
)

// laneTTL is how long Redis keeps a lane's last reply. It is far longer than
// resendFor, so that a resend that is slow to arrive still finds it.
const laneTTL = time.Minute

// A lane carries one flight at a time and numbers them. Redis keeps the reply
// to the last one that wrote, which is how a resend is told from a new call.
type lane struct {
	id     string
	number int64
}

// Lanes are the idle lanes of a store. All its batchers share them, so Redis
// holds only as many as there have lately been flights at once.
type Lanes struct {
	backend *backend.Backend

	mu   sync.Mutex
	idle []*lane
}

// NewLanes returns the lanes for a store.
func NewLanes(b *backend.Backend) *Lanes { return &Lanes{backend: b} }

func (ls *Lanes) take() *lane {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	n := len(ls.idle)
	if n == 0 {
		return &lane{id: rand.Text()[:16], number: 1}
	}
	l := ls.idle[n-1]
	ls.idle = ls.idle[:n-1]
	l.number++
	return l
}

func (ls *Lanes) put(l *lane) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.idle = append(ls.idle, l)
}
