package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/testrig/redistest"
)

func clusterLimits() scenario {
	return scenario{name: "cluster", about: "rate limits on three masters: batching, spread, and one master frozen", run: func(b *bench) error {
		servers, err := redistest.LaunchCluster(b.dir, 0)
		if err != nil {
			return err
		}
		b.cleanup(servers.Close)
		c := cluster{b: b, servers: servers}
		for _, master := range servers.Masters() {
			c.masters = append(c.masters, b.clientAt(master.Addr()))
		}
		if err := c.compareRates(); err != nil {
			return err
		}
		return c.compareStalls()
	}}
}

type cluster struct {
	b       *bench
	servers *redistest.Cluster
	masters []*redis.Client
}

// side measures a racer on the emptied cluster.
func (c cluster) side(who racer, measure func(call) (figures, error)) side {
	return side{who.name, func() (figures, error) {
		for _, master := range c.masters {
			if err := master.FlushAll(c.b.ctx).Err(); err != nil {
				return nil, err
			}
		}
		options := c.servers.Options()
		options.PoolSize = poolSize
		client := redis.NewClusterClient(options)
		c.b.cleanup(func() { _ = client.Close() })
		do, err := who.prepare(client)
		if err != nil {
			return nil, err
		}
		return measure(do)
	}}
}

func (c cluster) compareRates() error {
	b := c.b
	for _, r := range []race{
		{work: "Allow, 1 goroutine", ours: allow(b, true), peer: redisRate(b, true), goroutines: 1, target: times(0.9)},
		{work: "Allow, 64 goroutines", ours: allow(b, true), peer: redisRate(b, true), goroutines: 64},
		{work: "Allow, 640 goroutines", ours: allow(b, true), peer: redisRate(b, true), goroutines: 640},
		{work: "OnceEvery that runs, 64 goroutines", ours: onceEvery(b, true), peer: lockAround(b, nil), goroutines: 64},
	} {
		measure := func(do call) (figures, error) { return c.rateAndShares(r, do) }
		got, err := b.interleave(r.slices(b), c.side(r.ours, measure), c.side(r.peer, measure))
		if err != nil {
			return fmt.Errorf("%s: %w", r.work, err)
		}
		ours, theirs := got[us], got[r.peer.name]
		b.report(row{work: r.work, unit: perSecond, ours: ours["rate"], peer: r.peer.name, theirs: theirs["rate"], target: r.target})
		if r.goroutines < 640 {
			continue
		}
		for i := range c.masters {
			work := fmt.Sprintf("  master %d's share of the commands", i+1)
			b.report(row{work: work, unit: percent, ours: ours[fmt.Sprint("share ", i)], target: atMost(37)})
		}
	}
	return nil
}

func (c cluster) rateAndShares(r race, do call) (figures, error) {
	before, err := c.commands()
	if err != nil {
		return nil, err
	}
	rate, err := r.time(c.b, do)
	if err != nil {
		return nil, err
	}
	after, err := c.commands()
	if err != nil {
		return nil, err
	}
	got, total := figures{"rate": rate}, 0.0
	for i := range after {
		total += after[i] - before[i]
	}
	for i := range after {
		got[fmt.Sprint("share ", i)] = 100 * (after[i] - before[i]) / total
	}
	return got, nil
}

// commands returns how many each master has run.
func (c cluster) commands() ([]float64, error) {
	counts := make([]float64, len(c.masters))
	for i, master := range c.masters {
		u, err := redisUsage(c.b.ctx, master)
		if err != nil {
			return nil, err
		}
		counts[i] = u.commands
	}
	return counts, nil
}

func (c cluster) compareStalls() error {
	peer := redisRate(c.b, true)
	got, err := c.b.alternate(c.side(allow(c.b, true), c.latencies), c.side(peer, c.latencies))
	if err != nil {
		return fmt.Errorf("with a master frozen: %w", err)
	}
	latency := func(work, figure string, t target) row {
		return row{work: work, unit: nanoseconds, ours: got[us][figure], peer: peer.name, theirs: got[peer.name][figure], target: t}
	}
	c.b.report(
		latency("Allow on two masters, all well: p99", "well p99", nil),
		latency("  the third frozen with 64 calls waiting: p99", "frozen p99", nil),
		latency("  the slowest call", "frozen max", atMost(float64(100*time.Millisecond))),
	)
	return nil
}

// latencies times calls for names on the other masters, before and while the
// first is frozen with calls of the same client waiting for it.
func (c cluster) latencies(do call) (figures, error) {
	stuck, healthy, err := c.sortNames(do, size(c.b, 15_000, 3_000))
	if err != nil {
		return nil, err
	}
	well, err := c.timeEach(do, healthy[:len(healthy)/2])
	if err != nil {
		return nil, err
	}

	frozen := c.servers.Masters()[0]
	frozen.Freeze()
	var waiting sync.WaitGroup
	defer waiting.Wait()
	defer frozen.Thaw()
	for _, name := range stuck[:64] {
		waiting.Go(func() { _ = do(name) }) // it may time out, which is not what is measured
	}
	if err := sleep(c.b.ctx, 50*time.Millisecond); err != nil {
		return nil, err
	}
	stalled, err := c.timeEach(do, healthy[len(healthy)/2:])
	return figures{
		"well p99": percentile(well, 99), "frozen p99": percentile(stalled, 99), "frozen max": percentile(stalled, 100),
	}, err
}

// sortNames finds out which of n names the first master holds, by using them
// and reading its keys. It leaves them unused again.
func (c cluster) sortNames(do call, n int) (first, others []string, err error) {
	ctx := c.b.ctx
	if _, err := throughput(ctx, 64, n, func(i int) error { return do(nameOf(i, 0)) }); err != nil {
		return nil, nil, err
	}
	for i, master := range c.masters {
		names, err := takeNames(ctx, master)
		if err != nil {
			return nil, nil, err
		}
		if i == 0 {
			first = names
		} else {
			others = append(others, names...)
		}
	}
	if len(first) < 64 || len(first)+len(others) != n {
		return nil, nil, errors.New("the names were not found among the masters' keys")
	}
	slices.Sort(others) // which mixes the masters
	return first, others, nil
}

// takeNames empties a master, and returns the names that its keys end in.
func takeNames(ctx context.Context, master *redis.Client) ([]string, error) {
	keys, err := master.Keys(ctx, "*user:*").Result()
	if err != nil {
		return nil, err
	}
	for i, key := range keys {
		_, number, _ := strings.Cut(key, "user:")
		keys[i] = "user:" + number
	}
	return keys, master.FlushAll(ctx).Err()
}

// timeEach returns the nanoseconds that each call took, eight at a time.
func (c cluster) timeEach(do call, names []string) ([]float64, error) {
	took := make([]float64, len(names))
	_, err := throughput(c.b.ctx, 8, len(names), func(i int) error {
		began := time.Now()
		err := do(names[i])
		took[i] = float64(time.Since(began))
		return err
	})
	return took, err
}
