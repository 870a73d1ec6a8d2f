package main

import (
	"context"
	"errors"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/tasks"
)

// runSampleLanes keeps a queue going that has a lane for each of the shop's partners, and
// a different reason to hold back each of the first few.
func runSampleLanes(ctx context.Context, store *timer.Store) error {
	orders := sampleQueue{noun: "order"}
	q, err := tasks.New[sampleOrder](store, "partner-webhooks")
	if err != nil {
		return err
	}
	put := func(ctx context.Context, lane string, n int, spread time.Duration) error {
		specs := orders.newTasks(n, time.Now(), spread)
		for i := range specs {
			specs[i].Lane = lane
		}
		return q.Put(ctx, specs...)
	}
	err = errors.Join(
		q.SetLimits(ctx, tasks.Limit{Running: 8}, tasks.Limit{Running: 2}),
		q.SetLaneLimit(ctx, "bazaar.example", tasks.Limit{Starts: 5, Per: time.Minute}),
		q.PauseLane(ctx, "corner-shop.example"),
		put(ctx, "megastore.example", 70, 0),
		put(ctx, "bazaar.example", 30, 0),
		put(ctx, "corner-shop.example", 12, 0),
		put(ctx, "overloaded.example", 8, 0),
		put(ctx, "tea-room.example", 4, time.Minute),
		put(ctx, "village-market.example", 2, 5*time.Minute),
	)
	if err != nil {
		return err
	}
	work := func(ctx context.Context, t tasks.Task[sampleOrder]) error {
		if t.Lane == "overloaded.example" {
			return tasks.SnoozeLane(10 * time.Minute) // as after a 429
		}
		if err := pretendToWork(ctx, 3*time.Second); err != nil {
			return err
		}
		return put(ctx, t.Lane, 1, 20*time.Second)
	}
	return q.Work(ctx, work, tasks.KeepDone(time.Minute), tasks.Grace(0), tasks.OnError(func(error) {}))
}
