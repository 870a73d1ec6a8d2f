//go:build unix

package faults

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/timer/timer/e2e/internal/history"
	"github.com/timer/timer/e2e/internal/workload"
	"github.com/timer/timer/internal/testrig/redistest"
)

// A harm puts a master out of action. It may change the record of the fault, which says that the
// replica kept up.
type harm func(master, replica *redistest.Server, record *history.Event) error

// failover harms the master of a job and waits for its replica to take over. The old master
// stays away until work has resumed, so clients must find the new one by themselves.
func (b *blow) failover(job workload.Job, harm harm) error {
	if err := b.redis.replicated.Settle(); err != nil {
		return err
	}
	master := b.redis.masterOf(job)
	replica := b.redis.replicaOf(master)
	if replica == nil {
		return errors.New("there is no master with a replica")
	}
	// Whatever was written before now is on the replica, and must survive.
	now, written := history.Now(), b.redis.offset(master)
	b.await("the replica", func() []string {
		if b.redis.offset(replica) < written {
			return []string{replica.Addr()}
		}
		return nil
	})
	record := history.Event{Op: history.Fault, Name: b.name, Effect: history.Deposes, Start: now, Since: now}
	b.redis.deposed.Store(master)
	err := errors.Join(harm(master, replica, &record), b.redis.allowFailover(replica), b.redis.replicated.AwaitSuccessor(master))
	b.log.Add(record)
	return err
}

func (b *blow) killMaster() error {
	return b.failover(b.someJob(), func(master, _ *redistest.Server, _ *history.Event) error {
		master.Kill()
		return nil
	})
}

func (b *blow) freezeMaster() error {
	return b.failover(b.someJob(), func(master, _ *redistest.Server, _ *history.Event) error {
		master.Freeze()
		return nil
	})
}

// cutOffReplicaAndKillMaster lets the master take a second and a half of writes with it. That is
// long enough for stores to stop waiting.
func (b *blow) cutOffReplicaAndKillMaster() error {
	return b.failover(b.someJob(), func(master, replica *redistest.Server, record *history.Event) error {
		record.Effect = history.Forgets
		replica.Freeze()
		err := b.redis.clients[master].ClientKillByFilter(context.Background(), "TYPE", "replica").Err()
		time.Sleep(1500 * time.Millisecond)
		master.Kill()
		replica.Thaw()
		return err
	})
}

// killMasterAheadOfReplica kills the queue's master in a rush of puts and cancels, while its replica
// is connected and some tens of milliseconds behind. The replica never gets those writes.
func (b *blow) killMasterAheadOfReplica() error {
	// Stores that stopped waiting in an earlier episode get the time to start again.
	time.Sleep(3 * time.Second)
	return b.failover(workload.Tasks, func(master, replica *redistest.Server, record *history.Event) error {
		ctx, client := context.Background(), b.redis.clients[replica]
		tell(b.nodes, workload.Rush)
		time.Sleep(workload.RushFor / 2)
		// A frozen replica would find the writes in its socket later. A paused one drops them with the link.
		err := client.Do(ctx, "CLIENT", "PAUSE", patience.Milliseconds(), "WRITE").Err()
		time.Sleep(time.Duration(30+b.rng.IntN(50)) * time.Millisecond)
		b.await("a write that the replica lacks", func() []string {
			if b.redis.offset(replica) >= b.redis.offset(master) {
				return []string{master.Addr()}
			}
			return nil
		})
		written := b.redis.offset(master)
		master.Kill()
		err = errors.Join(err, client.ClientKillByFilter(ctx, "TYPE", "master").Err(), client.ClientUnpause(ctx).Err())
		record.Count = written - b.redis.offset(replica)
		return err
	})
}

// holdReplica keeps the queue's replica behind, with no failover, until every node has had a task
// accepted all the same. Afterwards each store that has stopped waiting must start again.
func (b *blow) holdReplica() error {
	since, from := history.Now(), len(b.events())
	defer b.record(history.Harmless, "", since)
	replica := b.redis.replicaOf(b.redis.masterOf(workload.Tasks))
	if replica == nil {
		return errors.New("there is no master with a replica")
	}
	ctx, client := context.Background(), b.redis.clients[replica]
	err := client.Do(ctx, "CLIENT", "PAUSE", (2 * patience).Milliseconds(), "WRITE").Err()
	held := history.Now()
	b.linger()
	b.await("puts to succeed without the replica", func() []string {
		nodes := workload.Nodes()
		for _, e := range b.find(from, history.Accept, workload.Tasks.Name) {
			nodes = slices.DeleteFunc(nodes, func(node string) bool { return node == e.Process && e.Since.After(held) })
		}
		return nodes
	})
	err = errors.Join(err, client.ClientUnpause(ctx).Err(), b.redis.replicated.Settle())
	b.await("the nodes to wait for the replica again", func() []string {
		stopped := map[string]bool{}
		for _, e := range b.events()[from:] {
			switch {
			case e.Op == history.StopsWaiting && slices.Contains(workload.Nodes(), e.Process):
				stopped[e.Process] = true
			case e.Op == history.Waits:
				delete(stopped, e.Process)
			}
		}
		return slices.Sorted(maps.Keys(stopped))
	})
	return err
}
