//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/child"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
)

// TestKillLosesNoAcceptedTask kills the real program while it takes, delivers
// and hands out tasks, and holds a backlog for a host at its cap.
func TestKillLosesNoAcceptedTask(t *testing.T) {
	t.Parallel()
	node := redistest.Start(t)

	var accepted, arrived sync.Map
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var got struct{ N, Key int64 }
		if json.NewDecoder(r.Body).Decode(&got) == nil {
			select {
			case <-time.After(20 * time.Millisecond):
				arrived.Store(got.N+got.Key, true)
			case <-r.Context().Done(): // an interrupted delivery does not count
			}
		}
	}))
	defer hook.Close()
	proxy := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a proxy was used") }))
	defer proxy.Close()
	// Go would not send to 127.0.0.1 through a proxy in any case.
	hookURL := strings.Replace(hook.URL, "127.0.0.1", "0.0.0.0", 1)

	var base atomic.Pointer[string]
	start := func() *child.Process {
		process, out := startProcess(t, []string{
			"REDIS_URL=redis://" + node.Addr(), "TIMERD_LEASE_TTL=1s", "TIMERD_PER_HOST=16", "TIMERD_GRACE=1h",
			"CONF_FILE=" + scratchFile(t, `{"listen-port":0,"cb-retry-times":10}`), "HTTP_PROXY=" + proxy.URL, "NO_PROXY=", "no_proxy=",
		}, "serve")
		base.Store(new("http://" + out.addr(t)))
		return process
	}
	process := start()
	status, _ := httpCall("POST", *base.Load()+"/handler/c", `{"handler":"`+hookURL+`"}`)
	require.Equal(t, 200, status)

	var (
		producers, poller sync.WaitGroup
		enough, finished  atomic.Bool
		serial, count     atomic.Int64
	)
	defer poller.Wait()
	defer func() { process.Kill() }() // which ends the poll
	defer finished.Store(true)
	defer enough.Store(true)
	for _, kind := range [][2]string{
		{"/task/c", `{"key":%d,"delay":"%dms"}`},
		{"/api/enqueue", `{"data":{"n":%d},"delay":"%dms","webhook":"` + hookURL + `"}`},
		{"/api/enqueue", `{"data":%d,"delay":"%dms"}`},
	} {
		producers.Go(func() {
			for ; !enough.Load(); time.Sleep(time.Millisecond) {
				n := serial.Add(1)
				if status, _ := httpCall("POST", *base.Load()+kind[0], fmt.Sprintf(kind[1], n, n%200)); status == 200 {
					accepted.Store(n, true)
					count.Add(1)
				}
			}
		})
	}
	poller.Go(func() {
		for ; !finished.Load(); time.Sleep(time.Millisecond) {
			var jobs []struct {
				Data    int64
				Receipt string
			}
			_, text := httpCall("GET", *base.Load()+"/api/dequeue", "", "X-Delay-Lease", "1", "X-Delay-Timeout", "60")
			_ = json.Unmarshal([]byte(text), &jobs) // a failed poll has none
			for _, job := range jobs {
				arrived.Store(job.Data, true)
				httpCall("POST", *base.Load()+"/api/ack", `{"receipts":["`+job.Receipt+`"]}`)
			}
		}
	})

	rng := rand.New(rand.NewPCG(7, 8))
	for range 4 {
		target := count.Load() + 300 + rng.Int64N(300)
		testrig.Until(t, "more tasks", func() bool { return count.Load() >= target })
		process.Kill()
		base.Store(new("")) // some other test may get its port
		process = start()
	}
	enough.Store(true)
	producers.Wait()
	for n := range accepted.Range {
		testrig.Until(t, fmt.Sprint("task ", n), func() bool {
			_, ok := arrived.Load(n)
			return ok
		})
	}

	// The poller is in a poll of a minute, and the grace is longer.
	finished.Store(true)
	process.Terminate()
	select {
	case <-process.Done():
		assert.NoError(t, process.Wait())
	case <-time.After(30 * time.Second):
		assert.Fail(t, "SIGTERM does not end an open poll")
	}
}
