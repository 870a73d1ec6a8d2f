// Package testrig is what the tests of several packages share. Package redistest, below it, gives
// them their servers.
package testrig

import (
	"flag"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"time"
)

// Patience is how long a test waits for what must happen. Only a failing test waits that long, so
// it is more than any busy machine needs.
const Patience = time.Minute

// LeaseTTL is the shortest lease for a test in real time. It outlasts a machine that stops for three
// seconds just before a renewal.
const LeaseTTL = 5 * time.Second

// Main runs more tests at once than there are cores, since those on a real server mostly wait.
// Those in simulated time compute instead. Each gets a thread, or they would keep the others from
// the network.
func Main(m *testing.M) {
	runtime.GOMAXPROCS(16)
	debug.SetGCPercent(400)             // the embedded store makes much garbage: this halves its cost
	_ = flag.Set("test.parallel", "12") // the flag exists, and the command line still wins
	m.Run()
}

// Until waits for condition to hold, and fails the test after Patience. It calls condition on the
// test's goroutine, and works in a synctest bubble. It asks every 5 ms at first, and then up to
// twenty times less often, since asking is what a long wait costs.
func Until(t testing.TB, what string, condition func() bool) {
	t.Helper()
	began := time.Now()
	for !condition() {
		waited := time.Since(began)
		if waited > Patience {
			t.Fatalf("still waiting for %s", what)
		}
		time.Sleep(min(max(waited/20, 5*time.Millisecond), 100*time.Millisecond))
	}
}

// Output collects what goroutines or a process write, and can be read meanwhile.
type Output struct {
	mu   sync.Mutex
	text strings.Builder
}

// Write adds p to the output.
func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

// String returns all that has been written.
func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// Count returns how often text has been written.
func (o *Output) Count(text string) int { return strings.Count(o.String(), text) }
