package memredis

import (
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/alicebob/miniredis/v2"
)

// pausePerKey spaces the sweeps, each of which visits every key, so that they take a fixed share
// of the time however many keys there are.
const pausePerKey = time.Millisecond

// expiry makes TTLs run. Miniredis keeps them as durations that only FastForward lowers, so a sweep
// lowers them all when a request arrives and the pause has passed. A key never expires early, and
// at most one pause late. No timer is involved, so an idle server lets a bubble end.
type expiry struct {
	redis *miniredis.Miniredis
	start time.Time
	swept atomic.Int64 // how much of the time since start has been taken off the TTLs

	mu   sync.Mutex
	next time.Duration // since start
}

func newExpiry(m *miniredis.Miniredis) *expiry {
	return &expiry{redis: m, start: time.Now()}
}

func (e *expiry) sweep() {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Since(e.start)
	if now < e.next {
		return
	}
	e.redis.FastForward(now - time.Duration(e.swept.Load()))
	e.swept.Store(int64(now))
	e.next = now + time.Duration(len(e.redis.Keys())+1)*pausePerKey
}

// pad lengthens a new TTL by the time since the last sweep, which the next one will take off it.
func (e *expiry) pad(command string, args []string) {
	i, unit := ttlArgument(command, args)
	if i >= len(args) {
		return
	}
	if ttl, err := strconv.ParseInt(args[i], 10, 64); err == nil && ttl > 0 {
		unswept := time.Since(e.start) - time.Duration(e.swept.Load())
		args[i] = strconv.FormatInt(ttl+int64((unswept+unit-1)/unit), 10)
	}
}

// ttlArgument finds the argument that sets a key's expiry. The index is len(args) if none does.
func ttlArgument(command string, args []string) (index int, unit time.Duration) {
	switch command {
	case "PEXPIRE", "PEXPIREAT", "PSETEX":
		return 1, time.Millisecond
	case "EXPIRE", "EXPIREAT", "SETEX":
		return 1, time.Second
	case "SET":
		for i := 2; i < len(args); i++ {
			switch strings.ToUpper(args[i]) {
			case "PX", "PXAT":
				return i + 1, time.Millisecond
			case "EX", "EXAT":
				return i + 1, time.Second
			}
		}
	}
	return len(args), 0
}

// sweepingConn is the server's end of a connection. It sweeps before it hands a request over.
type sweepingConn struct {
	net.Conn
	expiry *expiry
}

func (c sweepingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.expiry.sweep()
	}
	return n, err
}
