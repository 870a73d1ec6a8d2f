package main

import (
	"cmp"
	"errors"
	"net"
	"path/filepath"

	"github.com/timer/timer/internal/testrig/redistest"
)

func tasksReplica() scenario {
	return scenario{name: "tasks/replica", about: "scheduling tasks on a server with a replica, which confirms our puts; asynq does not wait for it", run: func(b *bench) error {
		if err := b.attachReplica(); err != nil {
			return err
		}
		l := usualLoad(size(b, 100_000, 20_000))
		l.runs = size(b, 3, 1)
		got, err := b.try(scheduling, l, []string{us, peerAsynq})
		if err != nil {
			return err
		}
		if waits, err := b.callsOf("wait"); err != nil || int(waits) < l.Tasks/l.Concurrency {
			return cmp.Or(err, errors.New("the puts did not wait for the replica"))
		}
		b.reportPeers("64 goroutines", perSecond, got, "rate", map[string]target{peerAsynq: times(2)})
		return nil
	}}
}

// attachReplica returns once the replica confirms writes. It lasts until clean-up.
func (b *bench) attachReplica() error {
	if err := b.admin.ConfigSet(b.ctx, "repl-diskless-sync", "no").Err(); err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(b.server.Addr())
	replica, err := redistest.Launch(filepath.Join(b.dir, "replica"), "--replicaof", host, port)
	if err != nil {
		return err
	}
	b.cleanup(replica.Close)
	b.replicas++
	b.cleanup(func() { b.replicas-- })
	return b.flush()
}
