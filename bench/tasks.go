package main

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"
)

// A trial is one way to measure a load. Its mode names it in bullmq.js.
type trial struct {
	mode string
	run  func(ctx context.Context, q goQueue, l load) (figures, error)
}

var (
	scheduling = trial{"schedule", func(ctx context.Context, q goQueue, l load) (figures, error) {
		rate, err := throughput(ctx, l.Concurrency, l.Tasks, func(i int) error { return q.put(ctx, i, inAnHour(i)) })
		return figures{"rate": rate}, err
	}}

	// As from a request handler, each put has a context of its own.
	schedulingByDeadline = trial{"schedule", func(ctx context.Context, q goQueue, l load) (figures, error) {
		rate, err := throughput(ctx, l.Concurrency, l.Tasks, func(i int) error {
			return byDeadline(ctx, func(ctx context.Context) error { return q.put(ctx, i, inAnHour(i)) })
		})
		return figures{"rate": rate}, err
	}}

	bulkScheduling = trial{"bulk", func(ctx context.Context, q goQueue, l load) (figures, error) {
		began := time.Now()
		err := q.putAll(ctx, inAnHour)
		return figures{"rate": float64(l.Tasks) / time.Since(began).Seconds()}, err
	}}

	draining = trial{"drain", func(ctx context.Context, q goQueue, l load) (figures, error) {
		if err := q.putAll(ctx, func(int) time.Time { return time.Now() }); err != nil {
			return nil, err
		}
		took, err := workAll(ctx, q, l, func(string) { time.Sleep(l.blocks) })
		return figures{"rate": float64(l.Tasks) / took.Seconds()}, err
	}}

	punctuality = trial{"lateness", measureLateness}
)

// measureLateness schedules a task every millisecond, each a second ahead. It
// keeps scheduling to the end, since a quiet Redis is slow to end the blocking
// command that BullMQ sleeps in.
func measureLateness(ctx context.Context, q goQueue, l load) (figures, error) {
	first, late := time.Now().Add(time.Second).Truncate(time.Millisecond), make([]float64, l.Tasks)
	due := func(i int) time.Time { return first.Add(time.Duration(i) * time.Millisecond) }
	running, stop := context.WithCancel(ctx)
	defer stop()
	produced := make(chan error, 1)
	go func() {
		defer stop()
		var err error
		for i := 0; err == nil && sleep(running, time.Until(due(i))-time.Second) == nil; i++ {
			if i < l.Tasks {
				err = q.put(ctx, i, due(i))
			} else {
				err = q.put(ctx, i, inAnHour(i))
			}
		}
		produced <- err
	}()
	_, err := workAll(running, q, l, func(id string) { late[indexOf(id)] = float64(time.Since(due(indexOf(id)))) })
	stop()
	if err := cmp.Or(<-produced, err); err != nil {
		return nil, err
	}
	got := figures{"p50": percentile(late, 50), "p99": percentile(late, 99)}
	early, _ := slices.BinarySearch(late, 0)
	got["early"] = float64(early)
	return got, nil
}

func inAnHour(int) time.Time { return time.Now().Add(time.Hour) }

// workAll returns how long it took until every task had been handled.
func workAll(ctx context.Context, q goQueue, l load, handle func(id string)) (took time.Duration, err error) {
	working, stop := context.WithCancel(ctx)
	defer stop()
	var handled atomic.Int64
	began := time.Now()
	if err := q.work(working, func(id string) {
		if handle(id); handled.Add(1) == int64(l.Tasks) {
			took = time.Since(began)
			stop()
		}
	}); err != nil {
		return 0, err
	}
	return took, ctx.Err()
}

// try runs a trial with each library on an empty Redis. It adds how much Redis
// grew, in bytes for each task.
func (b *bench) try(t trial, l load, libraries []string) (map[string]figures, error) {
	var sides []side
	for _, library := range libraries {
		sides = append(sides, side{library, func() (got figures, err error) {
			if err := b.flush(); err != nil {
				return nil, err
			}
			cost, err := b.redisCost(func() (err error) {
				defer b.unwind(len(b.cleanups)) // so that connections do not count
				got, err = b.tryOnce(t, l, library)
				return err
			})
			if err == nil {
				got["bytes"] = cost.bytes / float64(l.Tasks)
			}
			return got, err
		}})
	}
	return b.interleave(max(l.runs, 1), sides...)
}

func (b *bench) tryOnce(t trial, l load, library string) (_ figures, err error) {
	addr := b.server.Addr()
	if l.distance > 0 {
		addr, err = b.distant(l.distance)
		if err != nil {
			return nil, err
		}
	}
	if library == peerBullMQ {
		node, err := b.startBullMQ(t.mode, addr, l)
		if err != nil {
			return nil, err
		}
		return node.wait()
	}
	q, err := openQueue(library, b.clientAt(addr), l)
	if err != nil {
		return nil, err
	}
	return t.run(b.ctx, q, l)
}

// reportPeers reports one figure beside each peer that has it.
func (b *bench) reportPeers(work string, u unit, got map[string]figures, figure string, targets map[string]target) {
	for _, peer := range []string{peerAsynq, peerBullMQ} {
		if theirs, ok := got[peer][figure]; ok {
			b.report(row{work: work, unit: u, ours: got[us][figure], peer: peer, theirs: theirs, target: targets[peer]})
		}
	}
}

func tasksSchedule() scenario {
	return scenario{name: "tasks/schedule", about: "scheduling tasks with 64 B payloads, and the memory that they take", run: func(b *bench) error {
		l := usualLoad(size(b, 100_000, 20_000))
		got, err := b.try(scheduling, l, libraries())
		if err != nil {
			return err
		}
		b.reportPeers("64 goroutines", perSecond, got, "rate", map[string]target{peerAsynq: times(4)})
		b.reportPeers("Redis's memory per waiting task", inBytes, got, "bytes", map[string]target{peerAsynq: times(2)})

		got, err = b.try(bulkScheduling, l, libraries())
		if err != nil {
			return err
		}
		b.reportPeers("in bulk (asynq: 64 goroutines)", perSecond, got, "rate", map[string]target{peerAsynq: times(4)})

		l.Tasks, l.Concurrency, l.runs = 2000, 1, size(b, 5, 2)
		got, err = b.try(scheduling, l, libraries())
		if err != nil {
			return err
		}
		b.reportPeers("1 goroutine", perSecond, got, "rate", map[string]target{peerAsynq: times(0.9), peerBullMQ: times(0.9)})

		got, err = b.try(schedulingByDeadline, l, []string{us, peerAsynq})
		if err != nil {
			return err
		}
		b.reportPeers("1 goroutine, with a deadline", perSecond, got, "rate", map[string]target{peerAsynq: times(0.9)})
		return nil
	}}
}

func tasksDrain() scenario {
	return scenario{name: "tasks/drain", about: "running tasks that are all due", run: func(b *bench) error {
		l := usualLoad(size(b, 100_000, 10_000))
		got, err := b.try(draining, l, libraries())
		if err != nil {
			return err
		}
		b.reportPeers("64 at a time", perSecond, got, "rate", map[string]target{peerAsynq: times(5), peerBullMQ: times(5)})

		l.Tasks, l.Concurrency = l.Tasks/10, 1
		got, err = b.try(draining, l, libraries())
		if err != nil {
			return err
		}
		b.reportPeers("1 at a time", perSecond, got, "rate", map[string]target{peerAsynq: times(0.9), peerBullMQ: times(0.9)})
		return nil
	}}
}

func tasksLateness() scenario {
	return scenario{name: "tasks/lateness", about: "how late tasks start, at 1,000 a second", run: func(b *bench) error {
		got, err := b.try(punctuality, usualLoad(size(b, 10_000, 2_000)), libraries())
		if err != nil {
			return err
		}
		b.reportPeers("p50", nanoseconds, got, "p50", nil)
		b.reportPeers("p99", nanoseconds, got, "p99", map[string]target{peerBullMQ: times(1)})
		b.reportPeers("started early", count, got, "early", map[string]target{peerAsynq: exactly(0), peerBullMQ: exactly(0)})
		return nil
	}}
}

func tasksVaried() scenario {
	return scenario{name: "tasks/varied", about: "tasks with other payloads and ids, slow handlers and a distant Redis", run: func(b *bench) error {
		for _, variant := range []struct {
			name string
			edit func(*load)
		}{
			{"64 KiB payloads", func(l *load) { l.Tasks, l.PayloadBytes = l.Tasks/4, 64<<10 }},
			{"struct payloads", func(l *load) { l.structs = true }},
			{"500 B ids", func(l *load) { l.IDBytes = 500 }},
			{"Redis 1 ms away", func(l *load) { l.distance = time.Millisecond }},
			{"1,000 at a time, 5 ms handlers", func(l *load) { l.Concurrency, l.blocks = 1000, 5*time.Millisecond }},
		} {
			l := usualLoad(size(b, 20_000, 5_000))
			variant.edit(&l)
			for _, t := range []trial{scheduling, draining} {
				got, err := b.try(t, l, []string{us, peerAsynq})
				if err != nil {
					return err
				}
				b.reportPeers(t.mode+", "+variant.name, perSecond, got, "rate", nil)
			}
		}
		return nil
	}}
}
