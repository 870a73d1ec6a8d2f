//go:build unix

package faults

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/timer/timer/e2e/internal/history"
	"github.com/timer/timer/e2e/internal/workload"
	"github.com/timer/timer/internal/redistest"
)

// A target is what a fault harms. Faults that are mixed have different ones.
type target int

const (
	processes target = iota
	network
	store
)

type fault struct {
	name   string
	target target
	only   []topology // nil is all
	cause  func(*blow) error
}

// catalogue lists the faults. Skewed clocks are not among them, because they never end.
func catalogue() []fault {
	alone, replicated := []topology{single}, []topology{sentinel, cluster}
	return []fault{
		{"drop-replies", network, nil, (*blow).dropReplies},
		{"freeze-holder", processes, nil, func(b *blow) error { return b.freeze(b.holder()) }},
		{"restart-with-aof", store, alone, (*blow).restartWithAOF},
		{"lossy-failover", store, replicated, (*blow).cutOffReplicaAndKillMaster},
		{"move-slots", store, []topology{cluster}, (*blow).moveSlots},
		{"kill-holder", processes, nil, func(b *blow) error { return b.crash(b.holder()) }},
		{"silence-replies", network, nil, disturb(workload.SilenceReplies)},
		{"maxmemory", store, nil, (*blow).fillMemory},
		{"rolling-restart", processes, nil, (*blow).rollingRestart},
		{"restart-empty", store, alone, (*blow).restartEmpty},
		{"failover", store, replicated, (*blow).killMaster},
		{"delay-replies", network, nil, disturb(workload.DelayReplies)},
		{"kill-timerd", processes, nil, func(b *blow) error { return b.crash(pick(b.rng, b.daemons)) }},
		{"script-flush", store, nil, (*blow).flushScripts},
		{"silence", network, nil, disturb(workload.Silence)},
		{"deny-pubsub", store, nil, (*blow).denyPubSub},
		{"cut", network, nil, disturb(workload.Cut)},
		{"freeze-timerd", processes, nil, func(b *blow) error { return b.freeze(pick(b.rng, b.daemons)) }},
		{"freeze-redis", store, alone, (*blow).freezeRedis},
		{"frozen-master-failover", store, replicated, (*blow).freezeMaster},
		{"strand-connections", network, nil, (*blow).strand},
		{"lagging-failover", store, replicated, (*blow).killMasterAheadOfReplica},
	}
}

// A blow is one occurrence of a fault.
type blow struct {
	*rig
	name string
	rng  *rand.Rand
}

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }

// record notes a fault that has lasted since the given time. An empty process means all.
func (b *blow) record(effect history.Effect, process string, since time.Time) {
	b.log.Add(history.Event{Op: history.Fault, Name: b.name, Effect: effect, Process: process, Since: since})
}

// linger waits for between half a lease and two, so that some faults cost a lease and some do not.
func (b *blow) linger() {
	time.Sleep(workload.Lease/2 + time.Duration(b.rng.Int64N(int64(workload.Lease*3/2))))
}

// holder returns the node that is in the middle of the long job.
func (b *blow) holder() *process {
	name := b.lastRun(workload.Long).Process
	for _, n := range b.nodes {
		if n.name == name {
			return n
		}
	}
	panic("no node is called " + name)
}

func (b *blow) kill(p *process) {
	defer b.record(history.Kills, p.name, history.Now())
	p.kill()
}

func (b *blow) crash(p *process) error {
	b.kill(p)
	b.linger()
	return p.start()
}

// freeze lasts until a successor is at work, so that the thawed process can get in its way.
func (b *blow) freeze(p *process) error {
	defer b.record(history.Interrupts, p.name, history.Now())
	p.current().Freeze()
	time.Sleep(workload.Lease * 3 / 2)
	p.current().Thaw()
	return nil
}

func (b *blow) rollingRestart() error {
	defer b.record(history.Harmless, "", history.Now())
	b.deploys++
	for _, p := range b.everyProcess() {
		p.terminate()
		if err := p.start(); err != nil {
			return err
		}
		time.Sleep(500 * time.Millisecond)
	}
	return nil
}

func (b *blow) dropReplies() error {
	defer b.record(history.Harmless, "", history.Now())
	b.tellAll(workload.DropReplies)
	time.Sleep(2 * workload.Lease)
	b.tellAll(workload.Heal)
	return nil
}

// disturb harms the network of the holder or, one time in three, of every node.
func disturb(order workload.Order) func(*blow) error {
	return func(b *blow) error {
		tell, who := b.tellAll, ""
		if b.rng.IntN(3) > 0 {
			holder := b.holder()
			tell, who = holder.tell, holder.name
		}
		defer b.record(history.Interrupts, who, history.Now())
		tell(order)
		b.linger()
		tell(workload.Heal)
		return nil
	}
}

// strand lasts until the subscription has had to notice its silence. Then it closes the stranded
// connections that still lie unused in the pool.
func (b *blow) strand() error {
	holder := b.holder()
	defer b.record(history.Interrupts, holder.name, history.Now())
	holder.tell(workload.Strand)
	time.Sleep(8 * time.Second)
	holder.tell(workload.Cut)
	holder.tell(workload.Heal)
	return nil
}

func (b *blow) flushScripts() (err error) {
	defer b.record(history.Harmless, "", history.Now())
	for range 20 {
		err = errors.Join(err, b.redis.everywhere("SCRIPT", "FLUSH"))
		time.Sleep(100 * time.Millisecond)
	}
	return err
}

func (b *blow) fillMemory() error {
	defer b.record(history.Harmless, "", history.Now())
	err := b.redis.everywhere("CONFIG", "SET", "maxmemory", 1)
	time.Sleep(workload.Lease * 3 / 2)
	return errors.Join(err, b.redis.everywhere("CONFIG", "SET", "maxmemory", 0))
}

func (b *blow) denyPubSub() error {
	defer b.record(history.Harmless, "", history.Now())
	err := b.redis.everywhere("ACL", "SETUSER", workload.User, "resetchannels", "-@pubsub")
	time.Sleep(workload.Lease * 3 / 2)
	return errors.Join(err, b.redis.everywhere("ACL", "SETUSER", workload.User, "&timer:*", "&__sentinel__:hello", "+@pubsub"),
		b.redis.everywhere("ACL", "LOG", "RESET"))
}

func (b *blow) freezeRedis() error {
	defer b.record(history.Interrupts, "", history.Now())
	b.redis.servers[0].Freeze()
	b.linger()
	b.redis.servers[0].Thaw()
	return nil
}

func (b *blow) restartWithAOF() error {
	defer b.record(history.Interrupts, "", history.Now())
	b.redis.servers[0].Kill()
	b.linger()
	return b.redis.servers[0].Restart()
}

func (b *blow) restartEmpty() error {
	defer b.record(history.Forgets, "", history.Now()) // with no Start: all is lost
	b.redis.servers[0].Kill()
	b.linger()
	files, err := filepath.Glob(filepath.Join(b.redis.dir, "appendonly*"))
	for _, file := range files {
		err = errors.Join(err, os.RemoveAll(file))
	}
	return errors.Join(err, b.redis.servers[0].Restart())
}

// someJob is the queue half the time, since it has the most to lose.
func (b *blow) someJob() workload.Job {
	if b.rng.IntN(2) == 0 {
		return workload.Tasks
	}
	return pick(b.rng, []workload.Job{workload.EverySlot, workload.Long, workload.Scheduled, workload.Window, workload.Limit})
}

// moveSlots moves no slot twice: two quick moves in a row would be one long outage for its names.
func (b *blow) moveSlots() error {
	cluster, moved := b.redis.cluster, map[int]bool{}
	for range 6 {
		slot := b.redis.slotOf(b.someJob())
		if moved[slot] {
			continue
		}
		moved[slot] = true
		var to *redistest.Server
		for from := cluster.Owner(slot); to == nil || to == from; {
			to = pick(b.rng, cluster.Masters())
		}
		since := history.Now()
		err := cluster.MoveSlot(slot, to, 20*time.Millisecond)
		// Scripts wait while their keys are on two servers, so a slow move is an outage.
		effect := history.Harmless
		if time.Since(since) > workload.Lease/2 {
			effect = history.Interrupts
		}
		b.record(effect, "", since)
		if err := errors.Join(err, cluster.Settle()); err != nil {
			return err
		}
	}
	return nil
}
