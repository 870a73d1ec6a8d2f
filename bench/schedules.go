package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/timer/timer/tasks"
)

// scheduleZones are a prime number of zones, so that each spec comes in all of them.
var scheduleZones = []string{
	"Africa/Cairo", "Africa/Lagos", "America/Chicago", "America/Denver", "America/Los_Angeles", "America/Mexico_City",
	"America/New_York", "America/Santiago", "America/Sao_Paulo", "America/St_Johns", "Asia/Dubai", "Asia/Jerusalem",
	"Asia/Kathmandu", "Asia/Kolkata", "Asia/Shanghai", "Asia/Tokyo", "Australia/Adelaide", "Australia/Sydney",
	"Europe/Berlin", "Europe/Istanbul", "Europe/London", "Pacific/Auckland", "Pacific/Honolulu",
}

// repeatOf returns a task's nth schedule. There are 132,480 different ones.
func repeatOf(i, nth int) tasks.Repeat {
	n := i + nth*7919
	days := [...]string{"*", "1-5", "1,3,5", "0,6"}[n/1440%4]
	return tasks.Repeat{Cron: fmt.Sprintf("%d %d * * %s", n%60, n/60%24, days), Zone: scheduleZones[n%len(scheduleZones)]}
}

func scheduleLoad(n int) load {
	l := usualLoad(n)
	l.Zones = scheduleZones
	return l
}

func (q ourQueue[T]) repeating(i, nth int) tasks.Spec[T] {
	return tasks.Spec[T]{ID: q.id(i), Payload: q.payload, Repeat: repeatOf(i, nth)}
}

// scheduleTrial is a trial that only we and BullMQ can take.
func scheduleTrial(mode string, run func(context.Context, ourQueue[[]byte]) (figures, error)) trial {
	return trial{mode, func(ctx context.Context, q goQueue, _ load) (figures, error) {
		ours, ok := q.(ourQueue[[]byte])
		if !ok {
			return nil, fmt.Errorf("%T has no schedules", q)
		}
		return run(ctx, ours)
	}}
}

func scheduleLibraries() []string {
	return slices.DeleteFunc(slices.Clone(libraries()), func(name string) bool { return name == peerAsynq })
}

// useSchedules creates schedules, edits them, and runs them all at once. Making them due
// is not timed.
func useSchedules(ctx context.Context, q ourQueue[[]byte]) (figures, error) {
	put := func(nth int) (float64, error) {
		return throughput(ctx, q.Concurrency, q.Tasks, func(i int) error { return q.Put(ctx, q.repeating(i, nth)) })
	}
	create, errCreate := put(0)
	edit, errEdit := put(1)
	_, errReset := throughput(ctx, q.Concurrency, q.Tasks, func(i int) error {
		_, err := q.Reset(ctx, q.id(i), 0)
		return err
	})
	if err := cmp.Or(errCreate, errEdit, errReset); err != nil {
		return nil, err
	}
	took, err := workAll(ctx, q, q.load, func(string) {})
	return figures{"create": create, "edit": edit, "run": float64(q.Tasks) / took.Seconds()}, err
}

func schedulesSpeed() scenario {
	return scenario{name: "schedules/speed", about: "repeating tasks, each with its own cron spec and zone, 64 at a time", run: func(b *bench) error {
		l := scheduleLoad(size(b, 100_000, 5_000))
		got, err := b.try(scheduleTrial("useSchedules", useSchedules), l, scheduleLibraries())
		if err != nil {
			return err
		}
		fiveTimes := map[string]target{peerBullMQ: times(5)}
		b.reportPeers("create", perSecond, got, "create", fiveTimes)
		b.reportPeers("edit", perSecond, got, "edit", fiveTimes)
		b.reportPeers(fmt.Sprintf("run %d that are all told to run now", l.Tasks), perSecond, got, "run", fiveTimes)
		b.reportPeers("Redis's memory for each, after a run", inBytes, got, "bytes", map[string]target{peerBullMQ: times(2)})
		return nil
	}}
}

func createSchedules(ctx context.Context, q ourQueue[[]byte]) (figures, error) {
	const atOnce = 1000
	_, err := throughput(ctx, 4, q.Tasks/atOnce, func(part int) error {
		specs := make([]tasks.Spec[[]byte], atOnce)
		for i := range specs {
			specs[i] = q.repeating(part*atOnce+i, 0)
			specs[i].After = time.Hour // so that they are at rest
		}
		return q.Put(ctx, specs...)
	})
	return figures{}, err
}

func schedulesAtRest() scenario {
	return scenario{name: "schedules/million", about: "the memory of repeating tasks that are not due, in Redis and in a worker", run: func(b *bench) error {
		creating := scheduleTrial("createSchedules", createSchedules)
		// BullMQ would take many minutes for a million.
		ourLoad, theirLoad := scheduleLoad(size(b, 1_000_000, 100_000)), scheduleLoad(size(b, 30_000, 5_000))
		theirs, err := b.try(creating, theirLoad, scheduleLibraries()[1:])
		if err != nil {
			return err
		}
		if err := b.flush(); err != nil {
			return err
		}
		q, err := openOurs(b.client(), ourLoad, make([]byte, ourLoad.PayloadBytes))
		if err != nil {
			return err
		}
		beside, err := idleWorkerBytes(b.ctx, q)
		if err != nil {
			return err
		}
		cost, err := b.redisCost(func() error {
			_, err := createSchedules(b.ctx, q)
			return err
		})
		if err != nil {
			return err
		}
		theirs[us] = figures{"bytes": cost.bytes / float64(ourLoad.Tasks)}
		work := fmt.Sprintf("Redis's memory for each of %d (BullMQ: of %d)", ourLoad.Tasks, theirLoad.Tasks)
		b.reportPeers(work, inBytes, theirs, "bytes", map[string]target{peerBullMQ: times(2)})

		held, err := idleWorkerBytes(b.ctx, q)
		b.report(row{work: "what all of them add to an idle worker", unit: inBytes, ours: max(held-beside, 0), target: atMost(100_000)})
		return err
	}}
}

// idleWorkerBytes returns the memory that a worker holds once it has looked at the queue.
func idleWorkerBytes(ctx context.Context, q ourQueue[[]byte]) (held float64, err error) {
	before := liveBytes()
	working, stop := context.WithCancel(ctx)
	go func() {
		defer stop()
		_ = sleep(working, time.Second)
		held = liveBytes() - before
	}()
	err = q.work(working, func(string) {})
	return held, cmp.Or(err, ctx.Err())
}
