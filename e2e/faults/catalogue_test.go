//go:build unix

package faults

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/timer/timer/e2e/internal/history"
	"github.com/timer/timer/e2e/internal/network"
	"github.com/timer/timer/e2e/internal/workload"
	"github.com/timer/timer/internal/testrig/redistest"
)

// A target is what a fault harms. Faults that are mixed have different ones.
type target int

const (
	processes target = iota
	links
	store
	hosts
)

type fault struct {
	name   string
	target target
	only   []topology // nil is all
	cause  func(*blow) error
}

// catalogue lists the faults.
func catalogue() []fault {
	alone, replicated := []topology{single}, []topology{sentinel, cluster}
	faults := []fault{
		{"drop-replies", links, nil, (*blow).dropReplies},
		{"freeze-holder", processes, nil, func(b *blow) error { return b.freeze(b.holder(workload.Long)) }},
		{"restart-with-aof", store, alone, (*blow).restartWithAOF},
		{"freeze-worker", processes, nil, func(b *blow) error { return b.freeze(b.holder(workload.LongTask)) }},
		{"slow-onerror", hosts, nil, (*blow).holdReports},
		{"freeze-cron", processes, nil, func(b *blow) error { return b.freeze(b.holder(b.cron)) }},
		{"restart-empty", store, alone, (*blow).restartEmpty},
		{"step-redis-clock", store, alone, (*blow).stepRedisClock},
		{"kill-holder", processes, nil, func(b *blow) error { return b.crash(b.someHolder()) }},
		{"silence-replies", links, nil, disturb(network.SilenceReplies)},
		{"maxmemory", store, nil, (*blow).fillMemory},
		{"rolling-restart", processes, nil, (*blow).rollingRestart},
		{"lossy-failover", store, replicated, (*blow).cutOffReplicaAndKillMaster},
		{"lagging-replica", store, replicated, (*blow).holdReplica},
		{"step-host-clocks", hosts, nil, (*blow).stepHostClocks},
		{"freeze-leader", processes, nil, func(b *blow) error { return b.freeze(b.holder(workload.Leader)) }},
		{"delay-replies", links, nil, disturb(network.DelayReplies)},
		{"kill-timerd", processes, nil, func(b *blow) error { return b.crash(pick(b.rng, b.daemons)) }},
		{"script-flush", store, nil, (*blow).flushScripts},
		{"move-slots", store, []topology{cluster}, (*blow).moveSlots},
		{"failover", store, replicated, (*blow).killMaster},
		{"silence", links, nil, disturb(network.Silence)},
		{"kill-cron", processes, nil, func(b *blow) error { return b.crash(b.holder(b.cron)) }},
		{"deny-pubsub", store, nil, (*blow).denyPubSub},
		{"cut", links, nil, disturb(network.Cut)},
		{"freeze-timerd", processes, nil, func(b *blow) error { return b.freeze(pick(b.rng, b.daemons)) }},
		{"freeze-redis", store, alone, (*blow).freezeRedis},
		{"frozen-master-failover", store, replicated, (*blow).freezeMaster},
		{"strand-connections", links, nil, (*blow).strand},
		{"lagging-failover", store, replicated, (*blow).killMasterAheadOfReplica},
		{"silence-new-holder", links, nil, (*blow).silenceNewHolder},
	}
	// Only Linux has the means to set Redis's clock.
	return slices.DeleteFunc(faults, func(f fault) bool { return f.name == "step-redis-clock" && runtime.GOOS != "linux" })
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

// holder returns the process that is in the middle of a long job.
func (b *blow) holder(job workload.Job) *process {
	name, all := b.lastRun(job).Process, b.everyProcess()
	return all[slices.IndexFunc(all, func(p *process) bool { return p.name == name })]
}

func (b *blow) someLongJob() workload.Job {
	return pick(b.rng, []workload.Job{workload.Long, workload.LongTask, workload.Leader})
}

// someHolder returns a node that is in the middle of a long job.
func (b *blow) someHolder() *process { return b.holder(b.someLongJob()) }

// someVictim returns a process that has work to lose.
func (b *blow) someVictim() *process {
	return pick(b.rng, []*process{b.someHolder(), b.someHolder(), pick(b.rng, b.daemons), b.holder(b.cron)})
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
		since := history.Now()
		p.terminate()
		if slices.Contains(b.cronHosts, p) { // its commands outlast its grace
			b.log.Add(history.Event{Op: history.Fault, Name: "stop-cron", Effect: history.Interrupts, Process: p.name, Since: since})
		}
		if err := p.start(); err != nil {
			return err
		}
		time.Sleep(500 * time.Millisecond)
	}
	return nil
}

func (b *blow) dropReplies() error {
	defer b.record(history.Harmless, "", history.Now())
	tell(b.everyProcess(), network.DropReplies)
	time.Sleep(2 * workload.Lease)
	tell(b.everyProcess(), network.Heal)
	return nil
}

// holdReports blocks every OnError for two leases, in a rush of tasks of which some fail.
func (b *blow) holdReports() error {
	defer b.record(history.Harmless, "", history.Now())
	tell(b.nodes, workload.HoldReports)
	tell(b.nodes, workload.Rush)
	time.Sleep(2 * workload.Lease)
	tell(b.nodes, workload.ReleaseReports)
	return nil
}

// disturb harms the network of one process or, one time in three, of all.
func disturb(order workload.Order) func(*blow) error {
	return func(b *blow) error {
		victims, who := b.everyProcess(), ""
		if b.rng.IntN(3) > 0 {
			victim := b.someVictim()
			victims, who = []*process{victim}, victim.name
		}
		defer b.record(history.Interrupts, who, history.Now())
		tell(victims, order)
		b.linger()
		tell(victims, network.Heal)
		return nil
	}
}

// silenceNewHolder strikes before a lease is first renewed, so that its run would outlast it.
func (b *blow) silenceNewHolder() error {
	job := b.someLongJob()
	former := b.lastRun(job)
	b.await("a new run", func() []string {
		if b.lastRun(job).At.Equal(former.At) {
			return []string{job.Name}
		}
		return nil
	})
	victim := b.holder(job)
	defer b.record(history.Interrupts, victim.name, history.Now())
	victim.tell(network.Silence)
	time.Sleep(workload.Lease * 5 / 4)
	victim.tell(network.Heal)
	return nil
}

// strand lasts until the subscription has had to notice its silence. Then it closes the stranded
// connections that still lie unused in the pool.
func (b *blow) strand() error {
	victim := b.someVictim()
	defer b.record(history.Interrupts, victim.name, history.Now())
	victim.tell(network.Strand)
	time.Sleep(8 * time.Second)
	victim.tell(network.Cut)
	victim.tell(network.Heal)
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

// someJob is a queue half the time, since those have the most to lose.
func (b *blow) someJob() workload.Job {
	if b.rng.IntN(2) == 0 {
		return pick(b.rng, []workload.Job{workload.Tasks, workload.Lanes, {Name: workload.Repeating}})
	}
	return pick(b.rng, []workload.Job{
		workload.EverySlot, workload.Long, workload.Scheduled, workload.Window, workload.Limit, workload.Quota, workload.Leader,
	})
}

// moveSlots moves three slots, each twice in a row. Scripts wait while a slot's keys are on two
// servers, so that is an outage for its names. It excuses nothing unless it was measured to be long.
func (b *blow) moveSlots() error {
	defer b.record(history.Harmless, "", history.Now())
	cluster := b.redis.cluster
	var slot, moved int
	var outageBegan, outageEnded time.Time
	for i := range 6 {
		if i%2 == 0 {
			slot = b.redis.slotOf(b.someJob())
		}
		var to *redistest.Server
		for from := cluster.Owner(slot); to == nil || to == from; {
			to = pick(b.rng, cluster.Masters())
		}
		// A client that backs off can miss a short gap between two moves.
		if began := history.Now(); slot != moved || began.Sub(outageEnded) > workload.Lease/4 {
			outageBegan = began
		}
		err := cluster.MoveSlot(slot, to, 5*time.Millisecond)
		moved, outageEnded = slot, history.Now()
		if outageEnded.Sub(outageBegan) > workload.Lease/2 {
			b.log.Add(history.Event{Op: history.Fault, Name: "slow-slot-move", Effect: history.Interrupts, Since: outageBegan})
		}
		if err := errors.Join(err, cluster.Settle()); err != nil {
			return err
		}
	}
	return nil
}
