//go:build unix

package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/e2e/internal/check"
	"github.com/timer/timer/e2e/internal/history"
	"github.com/timer/timer/e2e/internal/network"
	"github.com/timer/timer/e2e/internal/workload"
)

var (
	firstSeed = flag.Int("seed", 1, "the first seed")
	seeds     = flag.Int("seeds", 2, "how many seeds to run on each topology")
	soak      = flag.Duration("soak", 0, "keep each seed going for this long")
	onlyFault = flag.String("fault", "", "cause only the fault with this name")
)

const episodesPerSeed = 4

var topologies = []topology{single, sentinel, cluster}

func TestFaults(t *testing.T) {
	t.Parallel()
	for _, topology := range topologies {
		for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
			t.Run(fmt.Sprintf("%s/seed=%d", topology, seed), func(t *testing.T) {
				t.Parallel()
				runSeed(t, topology, seed)
			})
		}
	}
}

func runSeed(t *testing.T, topology topology, seed int) {
	deck := slices.DeleteFunc(catalogue(), func(f fault) bool {
		return f.only != nil && !slices.Contains(f.only, topology) || *onlyFault != "" && f.name != *onlyFault
	})
	require.NotEmpty(t, deck, "%s has no fault %q", topology, *onlyFault)
	place := slices.Index(topologies, topology)
	r := newRig(t, topology, seed, withEverything(seed+place))
	rng := rand.New(rand.NewPCG(uint64(seed), 0))

	// Seeds deal from the deck in turn, and each topology starts at another place, so that a few
	// cover it. About half of the episodes get a second fault.
	dealt := (seed - 1 + 2*place) * episodesPerSeed
	for i, began := 0, time.Now(); i < episodesPerSeed || time.Since(began) < *soak; i++ {
		episode := []fault{deck[(dealt+i)%len(deck)]}
		if second := deck[rng.IntN(len(deck))]; second.target != episode[0].target && rng.IntN(4) > 0 {
			episode = append(episode, second)
		}
		if !r.play(rng, episode...) {
			break
		}
		time.Sleep(time.Duration(rng.IntN(1000)) * time.Millisecond)
	}
	r.finish()
}

// play causes faults at once, and reports whether work has resumed after them.
func (r *rig) play(rng *rand.Rand, episode ...fault) (resumed bool) {
	var faults sync.WaitGroup
	for _, f := range episode {
		own := rand.New(rand.NewPCG(rng.Uint64(), 0))
		faults.Go(func() { assert.NoError(r.t, f.cause(&blow{r, f.name, own}), f.name) })
	}
	faults.Wait()
	require.False(r.t, r.t.Failed(), "the harness could not cause a fault")
	r.log.Add(history.Event{Op: history.Healed})
	resumed = r.awaitResumption()
	require.NoError(r.t, r.redis.rejoin())
	r.await("the harness to reconnect", r.redis.unreachable)
	require.NoError(r.t, r.redis.allowFailover(nil))
	return resumed
}

// finish lets the work run out, looks for what is left behind, and judges the history.
func (r *rig) finish() {
	tell(r.nodes, workload.Drain)
	r.web.stopProducing()
	r.await("the queues to empty", r.redis.leftoverKeys)
	r.web.close()
	for _, d := range slices.Concat(r.daemons, r.cronHosts) {
		d.terminate()
	}
	tell(r.nodes, workload.Stop)
	r.await("the nodes to stop", func() []string {
		busy := workload.Nodes()
		for _, e := range r.events() {
			if e.Op == history.Idle {
				busy = slices.DeleteFunc(busy, func(node string) bool { return node == e.Process })
			}
		}
		return busy
	})
	r.await("the subscriptions to end", r.redis.channels)
	assert.Empty(r.t, r.redis.denials())

	verdict := r.terms.Judge(slices.DeleteFunc(slices.Clone(r.events()), func(e history.Event) bool {
		return slices.ContainsFunc(workload.Extras(), func(job workload.Job) bool { return job.Name == e.Name })
	}))
	r.t.Logf("\n%v", verdict)
	shown := map[check.Rule]int{}
	for _, v := range verdict.Violations {
		shown[v.Rule]++
		if shown[v.Rule] <= 10 {
			r.t.Errorf("%s: %s", v.Rule, v.Detail)
		}
	}
}

func TestTheManualGivesTheACLThatIsTested(t *testing.T) {
	manual, err := os.ReadFile("../../docs/redis.md")
	require.NoError(t, err)
	assert.Contains(t, string(manual), " "+workload.ACL+"\n")
}

func TestAMasterThatDiesAheadOfItsReplicaCostsNoPutOrCancel(t *testing.T) {
	t.Parallel()
	for _, topology := range []topology{sentinel, cluster} {
		t.Run(string(topology), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, topology, *firstSeed)
			r.play(rand.New(rand.NewPCG(uint64(*firstSeed), 0)), fault{name: "lagging-failover", cause: (*blow).killMasterAheadOfReplica})
			r.finish()
			assert.True(t, slices.ContainsFunc(r.events(), func(e history.Event) bool { return e.Op == history.Fault && e.Count > 0 }),
				"the replica was not behind")
		})
	}
}

// No fault excuses anything here: each slot has exactly one run, unless a kill was mistimed or the machine stalled.
func TestKillsBetweenRunsWithLostRepliesCostNoSlot(t *testing.T) {
	t.Parallel()
	r, job := newRig(t, single, *firstSeed), workload.EverySlot
	b := &blow{r, "kill-between-runs", rand.New(rand.NewPCG(uint64(*firstSeed), 0))}
	mistimed := map[time.Time]bool{}
	for i := range 9 {
		tell(r.nodes, network.DropReplies)
		time.Sleep(3 * job.Period)
		victim := r.nodes[i%len(r.nodes)]
		r.await("another node to have the last run", func() []string {
			if r.lastRun(job).Process == victim.name {
				return []string{victim.name}
			}
			return nil
		})
		b.kill(victim)
		if last := r.lastRun(job); last.Process == victim.name {
			mistimed[last.Slot] = true
		}
		require.NoError(t, victim.start())
		require.True(t, r.awaitResumption())
	}
	tell(r.nodes, network.Heal)
	r.finish()

	var slots []time.Time
	var previous history.Event
	dropped := 0
	for _, e := range r.events() {
		dropped += e.Count
		if e.Op != history.Begin || e.Name != job.Name {
			continue
		}
		excused := e.Attempt > 1 && e.Slot.Equal(previous.Slot) && (mistimed[e.Slot] || r.stallMayHaveCostALease(previous.At, e.At))
		if !excused {
			slots = append(slots, e.Slot)
		}
		previous = e
	}
	assert.Positive(t, dropped)
	require.Greater(t, len(slots), 20)
	for i, slot := range slots {
		require.WithinDuration(t, slots[0].Add(time.Duration(i)*job.Period), slot, 0, "run %d", i)
	}
}
