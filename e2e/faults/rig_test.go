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

// A rig is one run: Redis, three nodes, two instances of timerd serve and their client, two of timerd cron, and the history.
type rig struct {
	t         *testing.T
	dir       string
	log       *history.Log
	redis     *servers
	nodes     []*process
	daemons   []*process
	cronHosts []*process
	cron      workload.Job // what those run
	web       *web
	terms     check.Terms
	deploys   int
	extras    bool // the nodes run workload.Extras too
	policies  bool // and workload.Policies
}

// skews are how far off the hosts' clocks are at first.
var skews = []time.Duration{0, 3 * time.Minute, -5 * time.Minute}

// withEverything adds all that the released version cannot do. The variant chooses
// the clients' time-outs, and whether the crontab has --rerun.
func withEverything(variant int) func(*rig) {
	return func(r *rig) {
		timeouts := []workload.Timeouts{workload.ShortTimeouts, workload.DefaultTimeouts, workload.NoTimeouts}[variant%3]
		r.redis.node.Timeouts, r.terms.Resume = timeouts, timeouts.Resume()
		r.policies = true
		r.terms.Jobs = append(r.terms.Jobs, workload.Policies()...)
		r.addCronHosts([]workload.Job{workload.CronRerun, workload.Cron}[variant%2])
		r.t.Logf("%s time-outs, %s", timeouts, r.cron.Name)
	}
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
	r := &rig{t: t, dir: dir, terms: check.Terms{Jobs: workload.Recurring(), Resume: workload.ShortTimeouts.Resume()}}
	r.log, err = history.Open(r.historyFile(), "")
	require.NoError(t, err)
	t.Cleanup(func() { _ = r.log.Close() })
	r.redis, err = launchServers(topology, filepath.Join(dir, "redis"))
	require.NoError(t, err)
	t.Cleanup(r.redis.close)
	r.redis.node.Timeouts = workload.ShortTimeouts
	var watchers sync.WaitGroup
	t.Cleanup(watchers.Wait)
	for _, server := range r.redis.servers {
		watchers.Go(func() { r.redis.watch(server, r.log, t.Context().Done()) })
	}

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

func (r *rig) historyFile() string { return filepath.Join(r.dir, "history.jsonl") }

func (r *rig) newProcess(name, instance, program string, skew time.Duration) *process {
	p := &process{name: name, log: r.log, dir: filepath.Join(r.dir, instance), output: filepath.Join(r.dir, instance+".log"), program: program, skew: skew}
	p.env = []string{"HISTORY=" + r.historyFile(), "ZONEINFO=" + r.dir}
	require.NoError(r.t, os.Mkdir(p.dir, 0o750))
	require.NoError(r.t, setClock(p.clock(), skew))
	return p
}

func (r *rig) newNode(name string, seed uint64, skew time.Duration) *process {
	p := r.newProcess(name, name, currentNode, skew)
	p.args = func() []string {
		n := r.redis.node
		n.Name, n.History, n.Seed, n.Deploy = name, r.historyFile(), seed, r.deploys
		n.Extras, n.Policies = r.extras, r.policies
		config, err := json.Marshal(n)
		assert.NoError(r.t, err)
		return []string{string(config)}
	}
	return p
}

func (r *rig) timerdFlags() []string {
	return []string{"--redis", r.redis.url(), "--lease-ttl", fmt.Sprint(workload.Lease)}
}

func (r *rig) newDaemon(instance string, skew time.Duration) *process {
	p := r.newProcess(workload.Timerd, instance, "timerd", skew)
	p.args = func() []string { return append(r.timerdFlags(), "serve", "--listen", "127.0.0.1:0") }
	return p
}

func (r *rig) everyProcess() []*process { return slices.Concat(r.nodes, r.daemons, r.cronHosts) }

func tell(processes []*process, order workload.Order) {
	for _, p := range processes {
		p.tell(order)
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

// stallMayHaveCostALease is for a lease that was held at some time in [from, to].
func (r *rig) stallMayHaveCostALease(from, to time.Time) bool {
	return check.Stalled(r.find(0, history.Stall, ""), from.Add(-workload.Lease), to) >= workload.Lease/2
}

// await waits until nothing is outstanding, or else fails the test and returns false. It counts
// its pauses and not the time, so that a stalled machine gets longer.
func (r *rig) await(what string, outstanding func() []string) bool {
	const pause = 150 * time.Millisecond
	var left []string
	for range patience / pause {
		left = outstanding()
		if len(left) == 0 {
			return true
		}
		time.Sleep(pause)
	}
	r.t.Errorf("waited %v for %s: %q", patience, what, left)
	return false
}

// awaitResumption waits until every job has run again and every node is at work.
func (r *rig) awaitResumption() bool {
	from := len(r.events())
	return r.await("work to go on", func() []string {
		_, missing := r.terms.Resumed(r.events()[from:])
		return missing
	})
}
