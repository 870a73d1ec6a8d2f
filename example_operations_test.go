package timer_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	tracer "runtime/trace"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/timertest"
)

func ExampleStore_Jobs() {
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
		fmt.Printf("%s %s: %s %q\n", status.Kind, status.Name, status.Schedule, status.LastError)
	}
	// Output:
	// window export: every 1h "disk full"
	// schedule report: daily at 09:00 (UTC) ""
}

func ExampleJob() {
	server := timertest.NewServer()
	defer server.Close()
	ctx, store := context.Background(), server.Store()
	poll := func() { // what the application does, in some other process
		_, _ = store.Scheduled("report").DailyAt(ctx, "9am", func(context.Context) error { return nil })
	}
	poll()

	job := store.Job(timer.KindSchedule, "report")
	if err := job.Pause(ctx); err != nil {
		log.Fatal(err)
	}
	if err := job.RunNow(ctx); err != nil { // even while it is paused
		log.Fatal(err)
	}
	poll()

	status, _ := job.Status(ctx)
	runs, _ := job.Runs(ctx)
	fmt.Println(status.Schedule, "paused:", status.Paused, "last run:", runs[0].Outcome)

	_ = job.Forget(ctx)
	_, err := job.Status(ctx)
	fmt.Println(errors.Is(err, timer.ErrNoJob))
	// Output:
	// daily at 09:00 (UTC) paused: true last run: ok
	// true
}

// This wraps each run in a span of Go's execution tracer. An OpenTelemetry span
// starts and ends in the same two places.
func ExampleObserve_tracing() {
	tracing := timer.Observe(func(ctx context.Context, kind timer.Kind, late time.Duration) (context.Context, func(timer.Outcome, error)) {
		name := string(kind) + " " + timer.RunFrom(ctx).Name
		ctx, span := tracer.NewTask(ctx, name)
		tracer.Log(ctx, "late", late.String())
		return ctx, func(outcome timer.Outcome, err error) {
			span.End()
			fmt.Printf("%s: %s (%v)\n", name, outcome, err)
		}
	})

	t, err := timer.New(context.Background(), 0, func(context.Context) error { return nil }, timer.Name("warm-up"), tracing)
	if err != nil {
		log.Fatal(err)
	}
	<-t.Done()

	server := timertest.NewServer()
	defer server.Close()
	_, _ = server.Store(tracing).RateLimit("alert").OnceEvery(context.Background(), time.Hour, func(context.Context) error {
		return errors.New("no pager")
	})
	// Output:
	// timer warm-up: ok (<nil>)
	// ratelimit alert: error (no pager)
}
