//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/child"
	"github.com/timer/timer/internal/testrig/redistest"
)

// TestKillLosesNoAcceptedTask kills the real program while it takes, delivers
// and hands out tasks, and holds a backlog for a host at its cap.
func TestKillLosesNoAcceptedTask(t *testing.T) {
	t.Parallel()
	node, program := redistest.Start(t), filepath.Join(t.TempDir(), "timerd")
	built, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, ".").CombinedOutput()
	require.NoError(t, err, "%s", built)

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
		cmd, out := exec.Command(program, "serve"), &serveOutput{}
		cmd.Stderr = out
		cmd.Env = append(os.Environ(), "REDIS_URL=redis://"+node.Addr(), "TIMERD_LEASE_TTL=1s", "TIMERD_PER_HOST=16",
			"CONF_FILE="+scratchFile(t, `{"listen-port":0,"cb-retry-times":10}`), "HTTP_PROXY="+proxy.URL, "NO_PROXY=", "no_proxy=")
		process, err := child.Start(cmd)
		require.NoError(t, err)
		t.Cleanup(process.Kill)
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
			_, text := httpCall("GET", *base.Load()+"/api/dequeue", "", "X-Delay-Lease", "1")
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
		require.Eventually(t, func() bool { return count.Load() >= target }, servePatience, time.Millisecond)
		process.Kill()
		process = start()
	}
	enough.Store(true)
	producers.Wait()
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		var lost []any
		for n := range accepted.Range {
			if _, ok := arrived.Load(n); !ok {
				lost = append(lost, n)
			}
		}
		assert.Empty(t, lost)
	}, 2*servePatience, 50*time.Millisecond)

	// The poller is in a poll of ten seconds, and the grace is as long.
	finished.Store(true)
	process.Terminate()
	select {
	case <-process.Done():
		assert.NoError(t, process.Wait())
	case <-time.After(8 * time.Second):
		assert.Fail(t, "SIGTERM does not end an open poll")
	}
}
