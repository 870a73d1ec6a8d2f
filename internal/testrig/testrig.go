// Package testrig is what the tests of several packages share. Package redistest, below it, gives
// them their servers.
package testrig

import (
	"strings"
	"sync"
	"testing"
	"time"
)

// Patience is how long a test waits for what must happen. Only a failing test waits that long, so
// it is more than any busy machine needs.
const Patience = time.Minute

// Until waits for condition to hold, and fails the test after Patience. It calls condition on the
// test's goroutine, and works in a synctest bubble.
func Until(t testing.TB, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for !condition() {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
		time.Sleep(5 * time.Millisecond)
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
