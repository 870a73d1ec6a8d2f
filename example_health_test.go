package timer_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/timertest"
)

func ExampleStatus_Health() {
	server := timertest.NewServer()
	defer server.Close()
	ctx, store := context.Background(), server.Store()
	_, _ = store.Scheduled("report").DailyAt(ctx, "9am", func(context.Context) error { return nil })
	_, _ = store.SlidingWindow("export").Advance(ctx, time.Hour, func(context.Context, time.Time, time.Time) error {
		return errors.New("disk full")
	})

	for status, err := range store.Jobs(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		if health := status.Health(); health.NeedsAttention() {
			fmt.Println(status.Kind, status.Name, "is", health, status.LastError)
		}
	}
	// Output: window export is failing disk full
}

func ExampleJob_RunSlot() {
	server := timertest.NewServer()
	defer server.Close()
	ctx, store := context.Background(), server.Store()
	poll := func() { // what the application does, in some other process
		_, _ = store.Scheduled("report").DailyAt(ctx, "9am", func(ctx context.Context) error {
			fmt.Println("report for", timer.RunFrom(ctx).Planned.Format(time.DateOnly))
			return nil
		})
	}
	poll()

	job := store.Job(timer.KindSchedule, "report")
	for day := 1; day <= 2; day++ {
		if err := job.RunSlot(ctx, time.Date(2026, time.March, day, 9, 0, 0, 0, time.UTC)); err != nil {
			log.Fatal(err)
		}
	}
	poll()
	poll()
	// Output:
	// report for 2026-03-01
	// report for 2026-03-02
}

func ExampleJob_Interrupt() {
	server := timertest.NewServer()
	defer server.Close()
	ctx, store := context.Background(), server.Store()
	started := make(chan struct{})
	t, err := timer.New(ctx, 0, func(ctx context.Context) error {
		close(started)
		<-ctx.Done()
		return ctx.Err()
	}, timer.NodeWide(store, "migrate"), timer.OnError(func(err error) { fmt.Println(err) }))
	if err != nil {
		log.Fatal(err)
	}
	<-started

	job := server.Store().Job(timer.KindTimer, "migrate") // in some other process
	if err := job.Interrupt(ctx); err != nil {
		log.Fatal(err)
	}
	<-t.Done()
	status, _ := job.Status(ctx)
	fmt.Println(status.Health())
	// Output:
	// timer: timer "migrate": the run was interrupted by an operator
	// failing
}

func ExampleScheduled_MaxLateness() {
	server := timertest.NewServer()
	defer server.Close()
	ctx, store := context.Background(), server.Store(timer.Logger(slog.New(slog.DiscardHandler)))
	everySecond, _ := timer.Cron("* * * * * *", nil)
	wake := func(context.Context) error { return nil }

	wakeUpCall := store.Scheduled("wake-up call").MaxLateness(time.Microsecond)
	_, _ = wakeUpCall.At(ctx, everySecond, wake)
	time.Sleep(time.Until(everySecond.Next(time.Now())) + 10*time.Millisecond) // it comes by too late
	ran, _ := wakeUpCall.At(ctx, everySecond, wake)

	status, _ := store.Job(timer.KindSchedule, "wake-up call").Status(ctx)
	fmt.Println(ran, status.Health())
	// Output: false late
}
