package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	memoryBudget = 256 << 20 // timerd's default
	mebibyte     = 1 << 20
)

// A memoryLoad presses on a timerd, so many times as hard, and returns how many jobs were lost.
type memoryLoad struct {
	name string // with a verb for the count
	base int
	run  func(b *bench, site webSite, n int) (lost int, err error)
}

func httpMemory() scenario {
	return scenario{
		name:  "http/memory",
		about: "the peak resident memory of a timerd process with its default budget, on Linux",
		run: func(b *bench) error {
			program, err := b.buildTimerd()
			if err != nil {
				return err
			}
			for _, load := range []memoryLoad{
				{"%d pollers that stop reading", 300, stalledPollers},
				{"%d deliveries of 1 MiB that hang", 768, hangingDeliveries},
				{"%d uploads of 1 MiB while Redis is paused", 500, uploadsInAPause},
			} {
				for _, n := range size(b, []int{load.base, 10 * load.base}, []int{load.base}) {
					got, err := b.runSide(side{us, func() (figures, error) { return measureLoad(b, program, load, n) }})
					if err != nil {
						return err
					}
					work := fmt.Sprintf(load.name, n)
					b.report(
						row{work: work, unit: inBytes, ours: got["peak"], target: atMost(2 * memoryBudget)},
						row{work: work + ": jobs lost", unit: count, ours: got["lost"], target: exactly(0)},
					)
				}
			}
			return nil
		},
	}
}

func measureLoad(b *bench, program string, load memoryLoad, n int) (figures, error) {
	cmd := exec.CommandContext(b.ctx, program, "serve", "--redis", b.server.Addr(), "--listen", "127.0.0.1:0")
	log, err := cmd.StderrPipe()
	if err := cmp.Or(err, b.flush(), cmd.Start()); err != nil {
		return nil, err
	}
	b.cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	greeting, _ := bufio.NewReader(log).ReadString('\n')
	addr := regexp.MustCompile(`addr=(\S+)`).FindStringSubmatch(greeting)
	if addr == nil {
		return nil, fmt.Errorf("timerd said %q", greeting)
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()

	transport := &http.Transport{}
	b.cleanup(transport.CloseIdleConnections)
	lost, err := load.run(b, webSite{"http://" + addr[1], &http.Client{Transport: transport}}, n)
	if err != nil {
		return nil, err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	peak := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
	if peak == nil {
		return nil, fmt.Errorf("reading timerd's peak memory: %w", err)
	}
	kibibytes, err := strconv.ParseFloat(string(peak[1]), 64)
	return figures{"peak": kibibytes * 1024, "lost": float64(lost)}, err
}

// largeJob returns a job with 1 MiB of data, and the other fields.
func largeJob(fields string) string {
	return `{` + fields + `"data":"` + strings.Repeat("x", mebibyte-2) + `"}`
}

// pollAll takes jobs until it has so many or none comes, and returns how many are missing.
func pollAll(site webSite, want int) (missing int) {
	seen := map[string]bool{}
	for len(seen) < want {
		var jobs []struct{ UID string }
		text, err := site.do("GET /api/dequeue", "", "X-Delay-Timeout", "30")
		if err != nil || json.Unmarshal(text, &jobs) != nil {
			break
		}
		for _, job := range jobs {
			seen[job.UID] = true
		}
	}
	return want - len(seen)
}

func stalledPollers(b *bench, site webSite, n int) (lost int, err error) {
	jobs, job := 8*n/300, largeJob("")
	if _, err := throughput(b.ctx, 4, jobs, func(int) error { return site.send("POST /api/enqueue", job) }); err != nil {
		return 0, err
	}
	hangUp := len(b.cleanups)
	for range n {
		conn, err := new(net.Dialer).DialContext(b.ctx, "tcp", strings.TrimPrefix(site.url, "http://"))
		if err != nil {
			return 0, err
		}
		b.cleanup(func() { _ = conn.Close() })
		// Short leases offer each job to poller after poller.
		if _, err := io.WriteString(conn, "GET /api/dequeue HTTP/1.1\r\nHost: localhost\r\nX-Delay-Lease: 0.5\r\nX-Delay-Timeout: 60\r\n\r\n"); err != nil {
			return 0, err
		}
	}
	err = sleep(b.ctx, 5*time.Second)
	b.unwind(hangUp)
	return pollAll(site, jobs), err
}

func hangingDeliveries(b *bench, site webSite, n int) (lost int, err error) {
	var (
		arrived sync.Map
		total   atomic.Int64
		jobs    []string
	)
	release, done := make(chan struct{}), make(chan struct{})
	answer := sync.OnceFunc(func() { close(release) })
	defer answer()
	for range 24 {
		host := b.webSite(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			_, cutOff := io.Copy(io.Discard, r.Body)
			<-release
			if cutOff != nil || r.Context().Err() != nil {
				return
			}
			if _, again := arrived.LoadOrStore(r.Header.Get("Webhook-Id"), true); !again && total.Add(1) == int64(n) {
				close(done)
			}
		}))
		jobs = append(jobs, largeJob(`"webhook":"`+host.url+`",`))
	}
	if _, err := throughput(b.ctx, 4, n, func(i int) error { return site.send("POST /api/enqueue", jobs[i%len(jobs)]) }); err != nil {
		return 0, err
	}
	err = sleep(b.ctx, 3*time.Second)
	answer()
	select {
	case <-done:
	case <-time.After(5 * time.Minute):
	case <-b.ctx.Done():
	}
	return n - int(total.Load()), err
}

// uploadsInAPause counts as lost only a job that got a 200. One that got a 503 may arrive too.
func uploadsInAPause(b *bench, site webSite, n int) (lost int, err error) {
	job := largeJob("")
	if err := cmp.Or(site.send("POST /api/enqueue", "{}"), b.admin.ClientPause(b.ctx, 4*time.Second).Err()); err != nil {
		return 0, err
	}
	var (
		wg       sync.WaitGroup
		accepted atomic.Int64
	)
	unexpected := make(chan error, n)
	for range n {
		wg.Go(func() {
			switch err := site.send("POST /api/enqueue", job); {
			case err == nil:
				accepted.Add(1)
			case !strings.Contains(err.Error(), "503 Service Unavailable"):
				unexpected <- err
			}
		})
	}
	wg.Wait()
	close(unexpected)
	return max(pollAll(site, 1+int(accepted.Load())), 0), <-unexpected
}
