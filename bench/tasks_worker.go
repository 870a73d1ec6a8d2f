package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// hang is a worker with the default settings, whose tasks never end. Its
// arguments are the library, Redis's address, and how many tasks to put first.
func hang(ctx context.Context, args []string) (figures, error) {
	n, err := strconv.Atoi(args[2])
	if err != nil {
		return nil, err
	}
	q, err := openQueue(args[0], redis.NewClient(&redis.Options{Addr: args[1]}), load{Tasks: n})
	if err != nil {
		return nil, err
	}
	if err := q.putAll(ctx, func(int) time.Time { return time.Now() }); err != nil {
		return nil, err
	}
	return nil, q.work(ctx, func(string) {
		fmt.Println("started")
		<-ctx.Done()
	})
}

func (b *bench) startWorker(library string, tasks int) (*child, error) {
	if library == peerBullMQ {
		return b.startBullMQ("hang", b.server.Addr(), usualLoad(tasks))
	}
	return b.spawn("hang", library, b.server.Addr(), strconv.Itoa(tasks))
}

// watchWorkers measures each library once, since it takes long and varies
// little. With -quick it leaves out the peers.
func (b *bench) watchWorkers(work string, u unit, goal target, measure func(library string) (float64, error)) error {
	got := map[string]figures{}
	for _, library := range size(b, libraries(), []string{us}) {
		var err error
		if got[library], err = b.runSide(side{library, func() (figures, error) {
			if err := b.flush(); err != nil {
				return nil, err
			}
			value, err := measure(library)
			return figures{"value": value}, err
		}}); err != nil {
			return fmt.Errorf("%s: %w", library, err)
		}
	}
	if len(got) == 1 {
		b.report(row{work: work, unit: u, ours: got[us]["value"], target: goal})
	}
	b.reportPeers(work, u, got, "value", map[string]target{peerAsynq: goal, peerBullMQ: goal})
	return nil
}

func tasksIdle() scenario {
	return scenario{name: "tasks/idle", about: "what an idle worker asks of Redis", children: map[string]childFunc{"hang": hang}, run: func(b *bench) error {
		span := size(b, time.Minute, 15*time.Second)
		return b.watchWorkers("commands a second, with those in scripts", count, atMost(0.8), func(library string) (float64, error) {
			worker, err := b.startWorker(library, 0)
			if err != nil {
				return 0, err
			}
			if err := sleep(b.ctx, 3*time.Second); err != nil {
				return 0, err
			}
			cost, err := b.redisCost(func() error { return sleep(b.ctx, span) })
			if err == nil {
				_, err = worker.stop() // one that had crashed would look quiet too
			}
			return cost.commands / span.Seconds(), err
		})
	}}
}

func tasksCrash() scenario {
	return scenario{name: "tasks/crash", about: "recovery from kill -9, with default settings", children: map[string]childFunc{"hang": hang}, run: func(b *bench) error {
		return b.watchWorkers("from the kill to the next run", nanoseconds, atMost(float64(17*time.Second)), func(library string) (float64, error) {
			var killed time.Time
			for _, tasks := range []int{1, 0} {
				worker, err := b.startWorker(library, tasks)
				if err != nil {
					return 0, err
				}
				if _, err := worker.readLine(); err != nil {
					return 0, err
				}
				if killed.IsZero() {
					worker.kill()
					killed = time.Now()
				}
			}
			return float64(time.Since(killed)), nil
		})
	}}
}
