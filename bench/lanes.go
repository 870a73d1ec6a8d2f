package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/timer/timer/tasks"
)

// roomyLimit is applied to every task, and holds none back.
var roomyLimit = tasks.Limit{Running: 64, Starts: 1_000_000, Per: time.Minute}

func laneName(i int) string { return "tenant-" + strconv.Itoa(i) }

func lanesSpeed() scenario {
	return scenario{name: "lanes/speed", about: "tasks over many lanes with a limit on each, beside peers with no lanes", run: func(b *bench) error {
		for _, lanes := range []int{1_000, size(b, 100_000, 10_000)} {
			for _, t := range []trial{scheduling, draining} {
				l := usualLoad(size(b, 100_000, 20_000))
				l.lanes = lanes
				got, err := b.try(t, l, libraries())
				if err != nil {
					return err
				}
				b.reportPeers(fmt.Sprintf("%s, %d lanes", t.mode, lanes), perSecond, got, "rate", map[string]target{peerAsynq: times(2), peerBullMQ: times(2)})
			}
		}
		return nil
	}}
}

// fillLanes empties the server, and puts n due tasks in so many lanes.
func (b *bench) fillLanes(n, lanes int, perLane tasks.Limit) (*tasks.Queue[[]byte], error) {
	if err := b.flush(); err != nil {
		return nil, err
	}
	q, err := openOurs(b.client(), usualLoad(n), make([]byte, 64))
	if err != nil {
		return nil, err
	}
	if err := q.SetLimits(b.ctx, tasks.Limit{}, perLane); err != nil {
		return nil, err
	}
	const chunk = 10_000
	_, err = throughput(b.ctx, 2, (n+chunk-1)/chunk, func(c int) error {
		var specs []tasks.Spec[[]byte]
		for i := c * chunk; i < min(n, (c+1)*chunk); i++ {
			specs = append(specs, tasks.Spec[[]byte]{ID: q.id(i), Payload: q.payload, Lane: laneName(i % lanes)})
		}
		return q.Put(b.ctx, specs...)
	})
	return q.Queue, err
}

// whileWorking calls fn while a worker runs 64 tasks at a time.
func whileWorking(ctx context.Context, q *tasks.Queue[[]byte], handle func(tasks.Task[[]byte]), fn func() error) error {
	working, stop := context.WithCancel(ctx)
	ended := make(chan error)
	go func() {
		ended <- q.Work(working, func(_ context.Context, task tasks.Task[[]byte]) error {
			handle(task)
			return nil
		}, tasks.Concurrency(64))
	}()
	err := fn()
	stop()
	return cmp.Or(err, <-ended)
}

func lanesFlood() scenario {
	return scenario{name: "lanes/flood", about: "a task in a new lane, behind a flood in another; no free peer has lanes", run: func(b *bench) error {
		flood := size(b, 1_000_000, 100_000)
		q, err := b.fillLanes(flood, 1, tasks.Limit{})
		if err != nil {
			return err
		}
		var waits []time.Duration
		started := make(chan time.Time, 1)
		handle := func(task tasks.Task[[]byte]) {
			if task.Lane != laneName(0) {
				started <- time.Now()
			}
		}
		err = whileWorking(b.ctx, q, handle, func() error {
			for i := range size(b, 200, 50) {
				began := time.Now()
				if err := q.Put(b.ctx, tasks.Spec[[]byte]{ID: laneName(i + 1), Lane: laneName(i + 1)}); err != nil {
					return err
				}
				select {
				case at := <-started:
					waits = append(waits, at.Sub(began))
				case <-b.ctx.Done():
					return b.ctx.Err()
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		if stats, err := q.Stats(b.ctx); err != nil || stats.Due < flood/2 {
			return cmp.Or(err, fmt.Errorf("the flood had fallen to %d tasks", stats.Due))
		}
		work := fmt.Sprintf("from its put to its start, behind %d, ", flood)
		b.report(
			row{work: work + "p50", unit: nanoseconds, ours: float64(percentile(waits, 50))},
			row{work: work + "p99", unit: nanoseconds, ours: float64(percentile(waits, 99)), target: atMost(float64(20 * time.Millisecond))},
		)
		return nil
	}}
}

func lanesBacklog() scenario {
	return scenario{name: "lanes/backlog", about: "a backlog behind a limit, with three workers; no free peer has lanes", run: func(b *bench) error {
		backlog, spans := size(b, 100_000, 10_000), size(b, 20, 5)
		for _, limit := range []tasks.Limit{{Starts: 100, Per: time.Second, Running: 5}, {Starts: 5, Per: 500 * time.Millisecond}} {
			if _, err := b.fillLanes(backlog, 1, limit); err != nil {
				return err
			}
			before, err := b.callsOf("eval", "evalsha")
			if err != nil {
				return err
			}
			starts, err := b.workFor(3, time.Duration(spans)*limit.Per)
			if err != nil {
				return err
			}
			after, err := b.callsOf("eval", "evalsha")
			if err != nil {
				return err
			}
			work := fmt.Sprintf("%d behind %d per %v: ", backlog, limit.Starts, limit.Per)
			b.report(
				row{work: work + "scripts a start", unit: count, ours: (after - before) / starts, target: atMost(3)},
				row{work: work + "unused of the limit", unit: percent, ours: 100 - 100*starts/float64(spans*limit.Starts), target: atMost(7)},
			)
		}
		return nil
	}}
}

// workFor runs workers, each with a store of its own and handlers that take 10 ms,
// and returns how many tasks they start in a length of time.
func (b *bench) workFor(workers int, d time.Duration) (starts float64, err error) {
	queues := make([]ourQueue[[]byte], workers)
	for i := range queues {
		queues[i], err = openOurs(b.client(), usualLoad(0), []byte(nil))
		if err != nil {
			return 0, err
		}
	}
	var started atomic.Int64
	end := time.Now().Add(d)
	handle := func(tasks.Task[[]byte]) {
		if time.Now().Before(end) {
			started.Add(1)
		}
		time.Sleep(10 * time.Millisecond)
	}
	_, err = throughput(b.ctx, workers, workers, func(i int) error {
		return whileWorking(b.ctx, queues[i].Queue, handle, func() error { return sleep(b.ctx, time.Until(end)) })
	})
	return float64(started.Load()), err
}

func lanesMillion() scenario {
	return scenario{name: "lanes/million", about: "the slowest script and a worker's memory, with a lane for each task", run: func(b *bench) error {
		lanes := size(b, 1_000_000, 50_000)
		for name, value := range map[string]string{"slowlog-log-slower-than": "1000", "slowlog-max-len": "100000"} {
			if err := b.admin.ConfigSet(b.ctx, name, value).Err(); err != nil {
				return err
			}
		}
		q, err := b.fillLanes(lanes, lanes, roomyLimit)
		if err != nil {
			return err
		}
		if err := b.reportSlowest(fmt.Sprintf("putting into %d lanes", lanes)); err != nil {
			return err
		}
		for _, err := range q.Lanes(b.ctx) {
			if err != nil {
				return err
			}
		}
		if err := b.reportSlowest("listing them"); err != nil {
			return err
		}

		var handled atomic.Int64
		var heaps []float64
		err = whileWorking(b.ctx, q, func(tasks.Task[[]byte]) { handled.Add(1) }, func() error {
			changed := roomyLimit
			changed.Running++
			if err := q.SetLimits(b.ctx, tasks.Limit{}, changed); err != nil {
				return err
			}
			for _, after := range []int{lanes / 100, lanes} {
				for handled.Load() < int64(after) && sleep(b.ctx, time.Millisecond) == nil { //nolint:revive // It only waits.
				}
				heaps = append(heaps, liveBytes())
			}
			return b.ctx.Err()
		})
		if err != nil {
			return err
		}
		b.report(row{work: "growth of the worker's memory, from 1% of them to all", unit: inBytes, ours: max(heaps[1]-heaps[0], 0), target: atMost(1e6)})
		return b.reportSlowest("changing their limit, and draining them")
	}}
}

// reportSlowest reports the slowest script since it was last called, or a millisecond.
func (b *bench) reportSlowest(work string) error {
	entries, err := b.admin.SlowLogGet(b.ctx, -1).Result()
	if err != nil {
		return err
	}
	slowest := time.Millisecond
	for _, e := range entries {
		if strings.HasPrefix(strings.ToLower(e.Args[0]), "eval") {
			slowest = max(slowest, e.Duration)
		}
	}
	b.report(row{work: "slowest script, " + work, unit: nanoseconds, ours: float64(slowest), target: atMost(float64(20 * time.Millisecond))})
	return b.admin.Do(b.ctx, "slowlog", "reset").Err()
}
