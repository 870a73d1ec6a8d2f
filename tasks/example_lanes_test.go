package tasks_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/timer/timer/tasks"
	"github.com/timer/timer/timertest"
)

func Example_lanes() {
	server := timertest.NewServer()
	defer server.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	exports, _ := tasks.New[string](server.Store(), "exports")

	for _, id := range []string{"acme-1", "acme-2", "acme-3"} {
		_ = exports.Put(ctx, tasks.Spec[string]{ID: id, Lane: "acme"})
	}
	_ = exports.Put(ctx, tasks.Spec[string]{ID: "zeta-1", Lane: "zeta"})

	_ = exports.Work(ctx, func(_ context.Context, task tasks.Task[string]) error {
		fmt.Println(task.ID)
		if task.ID == "acme-3" {
			stop()
		}
		return nil
	}, tasks.Concurrency(1))
	// Output:
	// acme-1
	// zeta-1
	// acme-2
	// acme-3
}

func ExampleQueue_SetLimits() {
	server := timertest.NewServer()
	defer server.Close()
	ctx := context.Background()
	calls, _ := tasks.New[string](server.Store(), "partner-calls")

	total := tasks.Limit{Running: 5, Starts: 100, Per: time.Minute}
	perLane := tasks.Limit{Running: 2}
	if err := calls.SetLimits(ctx, total, perLane); err != nil {
		log.Fatal(err)
	}
	if err := calls.Put(ctx, tasks.Spec[string]{ID: "sync-17", Lane: "acme"}); err != nil {
		log.Fatal(err)
	}

	for lane, err := range calls.Lanes(ctx) {
		fmt.Println(lane.Name, "has", lane.Due, "due, and may run", lane.Limit.Running, err)
	}
	// Output: acme has 1 due, and may run 2 <nil>
}

func ExampleQueue_SetLaneLimit() {
	server := timertest.NewServer()
	defer server.Close()
	ctx := context.Background()
	calls, _ := tasks.New[string](server.Store(), "partner-calls")

	_ = calls.SetLaneLimit(ctx, "trial", tasks.Limit{Starts: 10, Per: time.Hour})
	for lane, err := range calls.Lanes(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s: %+v\n", lane.Name, lane.Limit)
	}
	// Output: trial: {Running:0 Starts:10 Per:1h0m0s}
}

func ExampleSnoozeLane() {
	server := timertest.NewServer()
	defer server.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	calls, _ := tasks.New[string](server.Store(), "partner-calls")
	_ = calls.Put(ctx, tasks.Spec[string]{ID: "sync-17", Lane: "acme"})

	_ = calls.Work(ctx, func(context.Context, tasks.Task[string]) error {
		defer stop()
		return tasks.SnoozeLane(time.Hour) // the partner said 429; SnoozeQueue holds back every lane
	})

	task, _ := calls.Get(context.Background(), "sync-17")
	fmt.Println(task.State, "with", task.Attempt, "attempts spent")
	for lane, err := range calls.Lanes(context.Background()) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(lane.Name, "starts nothing for", time.Until(lane.SnoozedUntil).Round(time.Hour))
	}
	// Output:
	// waiting with 0 attempts spent
	// acme starts nothing for 1h0m0s
}

func ExampleQueue_PauseLane() {
	server := timertest.NewServer()
	defer server.Close()
	ctx := context.Background()
	exports, _ := tasks.New[string](server.Store(), "exports")
	_ = exports.Put(ctx, tasks.Spec[string]{ID: "1", Lane: "acme"}, tasks.Spec[string]{ID: "2", Lane: "acme"})

	_ = exports.PauseLane(ctx, "acme") // while their account is in question
	for lane, err := range exports.Lanes(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(lane.Name, "is paused:", lane.Paused)
	}
	n, _ := exports.CancelLane(ctx, "acme")
	_ = exports.ResumeLane(ctx, "acme")
	fmt.Println(n, "cancelled")
	// Output:
	// acme is paused: true
	// 2 cancelled
}

func ExampleSpec_maxWait() {
	server := timertest.NewServer()
	defer server.Close()
	ctx := context.Background()
	reindex, _ := tasks.New[string](server.Store(), "reindex")

	// Each edit puts the work off, but not beyond an hour after the first.
	for _, quiet := range []time.Duration{10 * time.Minute, 3 * time.Hour} {
		_ = reindex.Put(ctx, tasks.Spec[string]{ID: "doc-7", After: quiet, MaxWait: time.Hour})
		task, _ := reindex.Get(ctx, "doc-7")
		fmt.Println("due in", time.Until(task.Due).Round(time.Minute))
	}
	// Output:
	// due in 10m0s
	// due in 1h0m0s
}

func ExampleKeepDone() {
	server := timertest.NewServer()
	defer server.Close()
	ctx := context.Background()
	charges, _ := tasks.New[int](server.Store(), "charges")
	charge := tasks.Spec[int]{ID: "order-17", Payload: 1200}
	_, _ = charges.Add(ctx, charge)

	working, stop := context.WithCancel(ctx)
	defer stop()
	_ = charges.Work(working, func(context.Context, tasks.Task[int]) error {
		stop()
		return nil
	}, tasks.KeepDone(24*time.Hour))

	added, _ := charges.Add(ctx, charge) // the request is repeated
	task, _ := charges.Get(ctx, charge.ID)
	fmt.Println(added, task.State)
	// Output: false done
}

func ExampleAttemptError() {
	server := timertest.NewServer()
	defer server.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	mail, _ := tasks.New[string](server.Store(), "mail")
	_ = mail.After(ctx, "receipt-17", 0, "nobody@example.com")

	_ = mail.Work(ctx, func(context.Context, tasks.Task[string]) error {
		return tasks.Permanent(errors.New("no such mailbox"))
	}, tasks.OnError(func(err error) {
		if failed, ok := errors.AsType[*tasks.AttemptError](err); ok && failed.Dead {
			fmt.Println("gave up", failed.ID, "at attempt", failed.Attempt, "because:", failed.Err)
		}
		stop()
	}))
	// Output: gave up receipt-17 at attempt 1 because: no such mailbox
}

func ExampleQueues() {
	server := timertest.NewServer()
	defer server.Close()
	ctx, store := context.Background(), server.Store()
	for name, delay := range map[string]time.Duration{"mail": time.Hour, "exports": -time.Hour} {
		queue, _ := tasks.New[string](store, name)
		_ = queue.After(ctx, "first", delay, "")
	}

	for name, err := range tasks.Queues(ctx, store) {
		if err != nil {
			log.Fatal(err)
		}
		queue, _ := tasks.New[[]byte](store, name)
		stats, _ := queue.Stats(ctx)
		fmt.Println(name, stats.Health(), stats.Health().NeedsAttention())
	}
	// Output:
	// exports late true
	// mail ok false
}
