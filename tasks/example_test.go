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

func Example() {
	server := timertest.NewServer() // in production, timer.NewStore(redisClient)
	defer server.Close()
	store := server.Store()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	type Order struct{ Customer string }

	expiries, err := tasks.New[Order](store, "order-expiry")
	if err != nil {
		log.Fatal(err)
	}
	if err := expiries.After(ctx, "order-17", 50*time.Millisecond, Order{"Ada"}); err != nil {
		log.Fatal(err)
	}

	// In this process or any other. Work returns once ctx has ended.
	err = expiries.Work(ctx, func(_ context.Context, task tasks.Task[Order]) error {
		fmt.Println("expiring", task.ID, "of", task.Payload.Customer)
		stop()
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: expiring order-17 of Ada
}

func ExampleQueue_Add() {
	server := timertest.NewServer()
	defer server.Close()
	ctx := context.Background()
	digests, _ := tasks.New[string](server.Store(), "digests")

	// The first event starts the clock, and later ones leave it alone.
	for _, event := range []string{"comment", "like"} {
		added, err := digests.Add(ctx, tasks.Spec[string]{ID: "ada", Payload: event, After: time.Hour})
		fmt.Println(event, added, err)
	}
	// Output:
	// comment true <nil>
	// like false <nil>
}

func ExampleQueue_Reset() {
	server := timertest.NewServer()
	defer server.Close()
	ctx := context.Background()
	logouts, _ := tasks.New[string](server.Store(), "logouts")
	if err := logouts.After(ctx, "ada", time.Minute, "idle"); err != nil {
		log.Fatal(err)
	}

	was, err := logouts.Reset(ctx, "ada", time.Hour)
	fmt.Println(was, err)
	task, err := logouts.Get(ctx, "ada")
	fmt.Println(task.Payload, time.Until(task.Due).Round(time.Minute), err)
	// Output:
	// waiting <nil>
	// idle 1h0m0s <nil>
}

func ExampleQueue_Cancel() {
	server := timertest.NewServer()
	defer server.Close()
	ctx := context.Background()
	expiries, _ := tasks.New[int](server.Store(), "order-expiry")
	if err := expiries.At(ctx, "order-17", time.Now().Add(time.Hour), 1200); err != nil {
		log.Fatal(err)
	}

	for range 2 {
		switch was, err := expiries.Cancel(ctx, "order-17"); {
		case errors.Is(err, tasks.ErrNotFound):
			fmt.Println("it has already run, or been cancelled")
		case err != nil:
			log.Fatal(err)
		case was == tasks.Running:
			fmt.Println("it may be too late")
		default:
			fmt.Println("it will not run")
		}
	}
	// Output:
	// it will not run
	// it has already run, or been cancelled
}

func ExampleQueue_List() {
	server := timertest.NewServer()
	defer server.Close()
	ctx := context.Background()
	reminders, _ := tasks.New[string](server.Store(), "reminders")

	err := reminders.Put(ctx,
		tasks.Spec[string]{ID: "ada", Payload: "trial ends", After: 24 * time.Hour},
		tasks.Spec[string]{ID: "bo", Payload: "welcome"}, // due now
	)
	if err != nil {
		log.Fatal(err)
	}
	for task, err := range reminders.List(ctx, tasks.Waiting) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(task.ID, task.Payload)
	}
	// Unordered output:
	// ada trial ends
	// bo welcome
}

func ExampleQueue_Work() {
	server := timertest.NewServer()
	defer server.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	mail, _ := tasks.New[string](server.Store(), "mail")
	if err := mail.After(ctx, "welcome", 0, "ada@example.com"); err != nil {
		log.Fatal(err)
	}

	results := []error{
		errors.New("connection refused"),
		tasks.Snooze(time.Millisecond),
		tasks.RetryAfter(errors.New("too many requests"), time.Millisecond),
		tasks.Permanent(errors.New("no such mailbox")),
	}
	send := func(context.Context, tasks.Task[string]) (err error) {
		if err, results = results[0], results[1:]; len(results) == 0 {
			stop()
		}
		return err
	}
	err := mail.Work(ctx, send,
		tasks.Concurrency(1),
		tasks.MaxAttempts(5),
		tasks.Backoff(func(attempt int) time.Duration { return time.Duration(attempt) * time.Millisecond }),
		tasks.Timeout(time.Minute),
		tasks.Grace(30*time.Second),
		tasks.MaxLateness(24*time.Hour),
		tasks.KeepDead(7*24*time.Hour),
		tasks.OnError(func(err error) { fmt.Println(err) }),
	)
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// tasks: queue "mail": task "welcome": attempt 1 failed: connection refused
	// tasks: queue "mail": task "welcome": attempt 2 failed: too many requests
	// tasks: queue "mail": task "welcome": dead after attempt 3: no such mailbox
}

func ExampleQueue_RetryDead() {
	server := timertest.NewServer()
	defer server.Close()
	ctx := context.Background()
	mail, _ := tasks.New[string](server.Store(), "mail")
	if err := mail.After(ctx, "welcome", 0, "ada@example.com"); err != nil {
		log.Fatal(err)
	}
	working, stop := context.WithCancel(ctx)
	defer stop()
	refuse := func(context.Context, tasks.Task[string]) error { return errors.New("wrong password") }
	if err := mail.Work(working, refuse, tasks.MaxAttempts(1), tasks.OnError(func(error) { stop() })); err != nil {
		log.Fatal(err)
	}

	fmt.Println(mail.RetryDead(ctx))
	// Output: 1 <nil>
}

func ExampleQueue_Pause() {
	server := timertest.NewServer()
	defer server.Close()
	ctx := context.Background()
	mail, _ := tasks.New[string](server.Store(), "mail")
	show := func(err error) {
		stats, statsErr := mail.Stats(ctx)
		fmt.Println("due:", stats.Due, "paused:", stats.Paused, errors.Join(err, statsErr))
	}

	show(mail.Pause(ctx))
	show(mail.After(ctx, "welcome", 0, "ada@example.com"))
	show(mail.Resume(ctx))
	// Output:
	// due: 0 paused: true <nil>
	// due: 1 paused: true <nil>
	// due: 1 paused: false <nil>
}
