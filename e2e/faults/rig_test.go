//go:build unix

package faults

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/e2e/internal/check"
	"github.com/timer/timer/e2e/internal/history"
	"github.com/timer/timer/e2e/internal/workload"
)

// patience bounds every wait. It is far more than any guarantee allows: the checker judges speed.
const patience = time.Minute

// A rig is one run: Redis, three nodes, two instances of timerd, their client, and the history.
type rig struct {
	t       *testing.T
	dir     string
	log     *history.Log
	redis   *servers
	nodes   []*process
	daemons []*process
	web     *web
	deploys int
	extras  bool // the nodes run workload.Extras too
}

// newRig starts everything, and waits until all the work is under way.
func newRig(t *testing.T, topology topology, seed int, edit ...func(*rig)) *rig {
	dir, err := os.MkdirTemp("", "timer-faults-") // it outlives a test that fails
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the history and logs are in %s", dir)
		} else {
			assert.NoError(t, os.RemoveAll(dir))
		}
	})
	r := &rig{t: t, dir: dir}
	r.log, err = history.Open(filepath.Join(dir, "history.jsonl"), "")
	require.NoError(t, err)
	t.Cleanup(func() { _ = r.log.Close() })
	r.redis, err = launchServers(topology, filepath.Join(dir, "redis"))
	require.NoError(t, err)
	t.Cleanup(r.redis.close)
	var watchers sync.WaitGroup
	t.Cleanup(watchers.Wait)
	for _, server := range r.redis.servers {
		watchers.Go(func() { r.redis.watch(server, r.log, t.Context().Done()) })
	}

	skews := []time.Duration{0, 3 * time.Minute, -5 * time.Minute}
	for i, name := range workload.Nodes() {
		r.nodes = append(r.nodes, r.newNode(name, uint64(seed*len(skews)+i), skews[i]))
	}
	r.daemons = []*process{r.newDaemon("timerd1", skews[1]), r.newDaemon("timerd2", skews[2])}
	for _, e := range edit {
		e(r)
	}
	for _, p := range r.everyProcess() {
		require.NoError(t, p.start())
		t.Cleanup(p.kill)
	}
	r.web = startWeb(r.log, r.daemons, uint64(seed))
	t.Cleanup(r.web.close)
	require.True(t, r.awaitResumption())
	return r
}

func (r *rig) newNode(name string, seed uint64, skew time.Duration) *process {
	return &process{name: name, log: r.log, output: filepath.Join(r.dir, name+".log"), skew: skew, program: currentNode, args: func() []string {
		n := r.redis.node
		n.Name, n.History, n.Seed, n.Deploy, n.Skew = name, filepath.Join(r.dir, "history.jsonl"), seed, r.deploys, skew
		n.Extras = r.extras
		config, err := json.Marshal(n)
		assert.NoError(r.t, err)
		return []string{string(config)}
	}}
}

func (r *rig) newDaemon(name string, skew time.Duration) *process {
	return &process{name: workload.Timerd, log: r.log, output: filepath.Join(r.dir, name+".log"), skew: skew, program: "timerd", args: func() []string {
		return []string{"serve", "--redis", r.redis.url(), "--listen", "127.0.0.1:0", "--lease-ttl", fmt.Sprint(workload.Lease)}
	}}
}

func (r *rig) everyProcess() []*process { return slices.Concat(r.nodes, r.daemons) }

func (r *rig) tellAll(order workload.Order) {
	for _, n := range r.nodes {
		n.tell(order)
	}
}

func (r *rig) events() []history.Event {
	events, err := r.log.Events()
	assert.NoError(r.t, err)
	return events
}

// lastRun returns the latest Begin of a job.
func (r *rig) lastRun(job workload.Job) history.Event {
	for _, e := range slices.Backward(r.events()) {
		if e.Op == history.Begin && e.Name == job.Name {
			return e
		}
	}
	return history.Event{}
}

// await waits until nothing is outstanding, or else fails the test and returns false.
func (r *rig) await(what string, outstanding func() []string) bool {
	for deadline := time.Now().Add(patience); ; time.Sleep(150 * time.Millisecond) {
		left := outstanding()
		if len(left) == 0 {
			return true
		}
		if time.Now().After(deadline) {
			r.t.Errorf("waited %v for %s: %q", patience, what, left)
			return false
		}
	}
}

// awaitResumption waits until every job has run again and every node is at work.
func (r *rig) awaitResumption() bool {
	from := len(r.events())
	return r.await("work to go on", func() []string {
		_, missing := check.Resumed(r.events()[from:])
		return missing
	})
}
