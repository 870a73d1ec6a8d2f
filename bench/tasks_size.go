package main

import (
	"context"
	"fmt"
	"time"

	"github.com/timer/timer/tasks"
)

// A timing is work on a queue, and how many times a second it can be done.
type timing struct {
	work string
	rate func(q ourQueue[[]byte]) (float64, error)
}

// atTwoSizes times work beside few waiting tasks and beside many. Work must
// leave those in place, and no others.
func (b *bench) atTwoSizes(few, many int, timings ...timing) error {
	sizes := []int{few, many}
	rates := make([]map[string]figures, len(sizes))
	for i, n := range sizes {
		client, err := b.emptyAt(0)
		if err != nil {
			return err
		}
		backlog := usualLoad(n)
		backlog.IDBytes++ // apart from the ids of the work
		q, err := openOurs(client, backlog, make([]byte, backlog.PayloadBytes))
		if err != nil {
			return err
		}
		// These are due on both sides of the tasks that the work schedules.
		began := time.Now().Add(30 * time.Minute)
		if err := q.putAll(b.ctx, func(i int) time.Time { return began.Add(time.Hour / time.Duration(n) * time.Duration(i)) }); err != nil {
			return err
		}
		q.load = usualLoad(size(b, 20_000, 5_000))
		rates[i], err = b.alternate(side{us, func() (got figures, err error) {
			got = figures{}
			for _, t := range timings {
				got[t.work], err = t.rate(q)
				if err != nil {
					return nil, fmt.Errorf("%s: %w", t.work, err)
				}
			}
			return got, nil
		}})
		if err != nil {
			return err
		}
	}
	for _, t := range timings {
		b.report(row{
			work: fmt.Sprintf("%s, %d waiting", t.work, many), unit: perSecond, ours: rates[1][us][t.work],
			peer: fmt.Sprintf("%d waiting", few), theirs: rates[0][us][t.work],
		})
	}
	return nil
}

func (b *bench) timeTrial(work string, t trial) timing {
	return timing{work, func(q ourQueue[[]byte]) (float64, error) {
		got, err := t.run(b.ctx, q, q.load)
		return got["rate"], err
	}}
}

func (b *bench) timeCall(work string, call func(ctx context.Context, q ourQueue[[]byte], id string) error) timing {
	return timing{work, func(q ourQueue[[]byte]) (float64, error) {
		return throughput(b.ctx, q.Concurrency, q.Tasks, func(i int) error { return call(b.ctx, q, q.id(i)) })
	}}
}

func tasksBacklog() scenario {
	return scenario{name: "tasks/backlog", about: "scheduling and running tasks while a million others wait", run: func(b *bench) error {
		// Draining replaces the tasks that were scheduled, and so removes them.
		return b.atTwoSizes(1000, size(b, 1_000_000, 100_000), b.timeTrial("schedule", scheduling), b.timeTrial("drain", draining))
	}}
}

func tasksCalls() scenario {
	return scenario{name: "tasks/calls", about: "the other calls on a queue, from 64 goroutines, at two sizes", run: func(b *bench) error {
		cancel := func(ctx context.Context, q ourQueue[[]byte], id string) error {
			_, err := q.Cancel(ctx, id)
			return err
		}
		return b.atTwoSizes(10_000, size(b, 1_000_000, 100_000),
			b.timeCall("Add", func(ctx context.Context, q ourQueue[[]byte], id string) error {
				added, err := q.Add(ctx, tasks.Spec[[]byte]{ID: id, Payload: q.payload, After: time.Hour})
				return expect(true, added, err)
			}),
			b.timeCall("Get", func(ctx context.Context, q ourQueue[[]byte], id string) error {
				_, err := q.Get(ctx, id)
				return err
			}),
			b.timeCall("Reset", func(ctx context.Context, q ourQueue[[]byte], id string) error {
				_, err := q.Reset(ctx, id, time.Hour)
				return err
			}),
			b.timeCall("Stats", func(ctx context.Context, q ourQueue[[]byte], _ string) error {
				_, err := q.Stats(ctx)
				return err
			}),
			b.timeTrial("bulk Put that replaces", bulkScheduling),
			timing{"tasks from List", func(q ourQueue[[]byte]) (float64, error) { return listRate(b.ctx, q) }},
			b.timeCall("Cancel", cancel),
		)
	}}
}

func listRate(ctx context.Context, q ourQueue[[]byte]) (float64, error) {
	listed, began := 0, time.Now()
	for _, err := range q.List(ctx, tasks.Waiting) {
		if err != nil {
			return 0, err
		}
		listed++
		if listed == 100_000 {
			break
		}
	}
	return float64(listed) / time.Since(began).Seconds(), nil
}
