package tasks_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/tasks"
	"github.com/timer/timer/timertest"
)

func ExampleRepeat() {
	server := timertest.NewServer()
	defer server.Close()
	ctx := context.Background()
	reports, _ := tasks.New[string](server.Store(), "reports")

	err := reports.Put(ctx, tasks.Spec[string]{
		ID:      "customer-17",
		Payload: "ada@example.com",
		Repeat:  tasks.Repeat{Cron: "30 8 * * MON", Zone: "Asia/Tokyo"},
	})
	if err != nil {
		log.Fatal(err)
	}

	task, _ := reports.Get(ctx, "customer-17")
	fmt.Println(task.Due.UTC().Format("Monday 15:04 MST"))
	// Output: Sunday 23:30 UTC
}

func ExampleRepeat_every() {
	server := timertest.NewServer()
	defer server.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	syncs, _ := tasks.New[string](server.Store(), "syncs")

	_ = syncs.Put(ctx, tasks.Spec[string]{ID: "acme", Repeat: tasks.Repeat{Every: 20 * time.Millisecond, CatchUpAll: true}})
	_ = syncs.Work(ctx, func(ctx context.Context, _ tasks.Task[string]) error {
		run := timer.RunFrom(ctx)
		if run.Previous.IsZero() {
			fmt.Println("copying everything")
			return nil
		}
		fmt.Println("copying the changes of", run.Planned.Sub(run.Previous))
		stop()
		return timer.ErrStop // ends the schedule
	})
	// Output:
	// copying everything
	// copying the changes of 20ms
}

func ExampleQueue_PauseTask() {
	server := timertest.NewServer()
	defer server.Close()
	ctx := context.Background()
	reports, _ := tasks.New[string](server.Store(), "reports")
	weekly := tasks.Spec[string]{ID: "customer-17", Repeat: tasks.Repeat{Cron: "@weekly"}}

	_ = reports.Put(ctx, weekly)
	_ = reports.PauseTask(ctx, weekly.ID)
	_ = reports.Put(ctx, weekly) // as at a start-up
	task, _ := reports.Get(ctx, weekly.ID)
	fmt.Println("paused:", task.Paused)

	_ = reports.ResumeTask(ctx, weekly.ID)
	task, _ = reports.Get(ctx, weekly.ID)
	fmt.Println("paused:", task.Paused)
	// Output:
	// paused: true
	// paused: false
}
