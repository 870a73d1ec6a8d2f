// Command scheduled shows a report that is due every second, standing in for a
// nightly one. Two replicas ask often whether it is due, and each slot gets one
// success, through a failure and a deploy that takes both of them down.
package main

import (
	"context"
	"errors"
	"io"
	"log"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/timertest"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	printer := log.New(out, "", 0) // safe from any goroutine

	// In production, each process calls timer.NewStore with its Redis client.
	server := timertest.NewServer()
	defer server.Close()

	// A nightly job would use timer.Daily("02:30", loc), or Scheduled.DailyAt.
	schedule, err := timer.Cron("* * * * * *", nil)
	if err != nil {
		return err
	}

	var mailIsDown atomic.Bool
	mailIsDown.Store(true)
	report := func(ctx context.Context) error {
		slot := timer.RunFrom(ctx).Planned.Format(time.TimeOnly)
		if mailIsDown.Swap(false) {
			return errors.New("the mail server refused the report for " + slot)
		}
		printer.Println("  sent the report for", slot)
		return nil
	}

	serveFor := func(d time.Duration) {
		ctx, stop := context.WithTimeout(ctx, d)
		defer stop()
		var replicas sync.WaitGroup
		for i := range 2 {
			time.Sleep(time.Duration(i) * 50 * time.Millisecond) // replicas do not start together
			replicas.Go(func() { poll(ctx, printer, server.Store(), schedule, report) })
		}
		replicas.Wait()
	}

	printer.Println("two replicas start")
	serveFor(2420 * time.Millisecond)
	printer.Println("both are down for two seconds")
	time.Sleep(2 * time.Second)
	printer.Println("two new replicas start, and catch up with the latest slot only")
	serveFor(time.Second)
	return nil
}

// poll is a replica's main loop.
func poll(ctx context.Context, printer *log.Logger, store *timer.Store, schedule timer.Schedule, report timer.Func) {
	for ctx.Err() == nil {
		if _, err := store.Scheduled("report").At(ctx, schedule, report); err != nil && ctx.Err() == nil {
			printer.Println("  will try again:", err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}
