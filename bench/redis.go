package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/testrig/redistest"
)

// poolSize gives every goroutine of a scenario a connection, so that a peer
// that needs one per call never queues for it.
const poolSize = 128

// client returns a new client of the scenario's server, closed at clean-up.
func (b *bench) client() *redis.Client { return b.clientAt(b.server.Addr()) }

// clientAt returns a new client of addr, closed at clean-up.
func (b *bench) clientAt(addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr, PoolSize: poolSize})
	b.cleanup(func() { _ = client.Close() })
	return client
}

// distant returns an address at which the scenario's server is a network away.
// The proxy runs in this process until clean-up.
func (b *bench) distant(delay time.Duration) (string, error) {
	proxy, err := redistest.NewProxy(b.server.Addr())
	if err != nil {
		return "", err
	}
	b.cleanup(func() { proxy.Close() })
	proxy.Delay(delay)
	return proxy.Addr(), nil
}

// emptyAt empties the scenario's server, and returns a client of it that is
// distance away, or right beside it if that is 0.
func (b *bench) emptyAt(distance time.Duration) (*redis.Client, error) {
	addr, err := b.server.Addr(), b.flush()
	if err == nil && distance > 0 {
		addr, err = b.distant(distance)
	}
	if err != nil {
		return nil, err
	}
	return b.clientAt(addr), nil
}

// flush empties the scenario's server, and waits until its replicas have done the same.
// Or the next side would wait while they free the data of the last.
func (b *bench) flush() error {
	conn := b.admin.Conn()
	defer conn.Close()
	if err := conn.FlushAll(b.ctx).Err(); err != nil {
		return err
	}
	confirmed, err := conn.Wait(b.ctx, b.replicas, time.Minute).Result()
	if err == nil && int(confirmed) < b.replicas {
		return errors.New("the replica did not catch up")
	}
	return err
}

// usage is a reading of a server's counters.
type usage struct {
	cpu      time.Duration
	commands float64 // those inside scripts too
	bytes    float64
}

// redisUsage reads a server's counters. The reading itself is one command.
func redisUsage(ctx context.Context, client *redis.Client) (usage, error) {
	info, err := client.Info(ctx).Result()
	if err != nil {
		return usage{}, fmt.Errorf("reading the server's counters: %w", err)
	}
	numbers := map[string]float64{}
	for text := range strings.FieldsSeq(info) {
		name, value, _ := strings.Cut(text, ":")
		numbers[name], _ = strconv.ParseFloat(value, 64) // the words among them are not needed
	}
	return usage{
		cpu:      time.Duration((numbers["used_cpu_sys"] + numbers["used_cpu_user"]) * float64(time.Second)),
		commands: numbers["total_commands_processed"],
		bytes:    numbers["used_memory"],
	}, nil
}

// redisCost returns what the scenario's server spent, and how it grew, during work.
func (b *bench) redisCost(work func() error) (usage, error) {
	before, err := redisUsage(b.ctx, b.admin)
	if err != nil {
		return usage{}, err
	}
	if err := work(); err != nil {
		return usage{}, err
	}
	after, err := redisUsage(b.ctx, b.admin)
	return usage{
		cpu:      after.cpu - before.cpu,
		commands: after.commands - before.commands - 1,
		bytes:    after.bytes - before.bytes,
	}, err
}

// callsOf returns how often the scenario's server has run these commands.
func (b *bench) callsOf(commands ...string) (calls float64, err error) {
	info, err := b.admin.InfoMap(b.ctx, "commandstats").Result()
	for _, command := range commands {
		text, _, _ := strings.Cut(strings.TrimPrefix(info["Commandstats"]["cmdstat_"+command], "calls="), ",")
		n, _ := strconv.ParseFloat(text, 64) // a command that was never called is not listed
		calls += n
	}
	return calls, err
}
