// Command schedules lets customers in several zones choose when their report is sent.
// They create, edit and pause their schedules while the worker is restarted, and every
// slot is sent once. The schedules count in seconds, so that there is something to see.
package main

import (
	"context"
	"errors"
	"io"
	"log"
	"os"
	"time"
	_ "time/tzdata" // for a host without zone files

	"github.com/timer/timer"
	"github.com/timer/timer/tasks"
	"github.com/timer/timer/timertest"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// A report is what a customer gets.
type report struct{ Email string }

func openQueue(store *timer.Store) (*tasks.Queue[report], error) {
	return tasks.New[report](store, "reports")
}

// choose is what a settings page does. It creates the customer's schedule, or edits it.
func choose(ctx context.Context, reports *tasks.Queue[report], customer, cron, zone string) error {
	return reports.Put(ctx, tasks.Spec[report]{
		ID:      customer,
		Payload: report{Email: customer + "@example.com"},
		Repeat:  tasks.Repeat{Cron: cron, Zone: zone},
	})
}

// startWorker starts a worker, which knows of no schedule.
func startWorker(ctx context.Context, printer *log.Logger, store *timer.Store) (stop func() error) {
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan error)
	go func() {
		reports, err := openQueue(store)
		if err == nil {
			err = reports.Work(ctx, func(ctx context.Context, task tasks.Task[report]) error {
				printer.Printf("  %s gets the report of %s", task.Payload.Email, timer.RunFrom(ctx).Planned.Format("15:04:05 MST"))
				return nil
			}, tasks.Concurrency(1))
		}
		ended <- err
	}()
	return func() error {
		cancel()
		return <-ended
	}
}

func run(ctx context.Context, out io.Writer) (err error) {
	printer := log.New(out, "", 0) // safe from any goroutine

	// In production, each process calls timer.NewStore with its Redis client.
	server := timertest.NewServer()
	defer server.Close()
	reports, err := openQueue(server.Store())
	if err != nil {
		return err
	}
	stopWorker := startWorker(ctx, printer, server.Store())
	defer func() { err = errors.Join(err, stopWorker()) }()

	// One thing happens each second, between two slots.
	next := time.Now().Add(time.Second).Truncate(2 * time.Second).Add(3 * time.Second / 2)
	for _, event := range []struct {
		text string
		do   func() error
	}{
		{"ada in Berlin wants a report every two seconds", func() error {
			return choose(ctx, reports, "ada", "*/2 * * * * *", "Europe/Berlin")
		}},
		{"bo in Tokyo wants one every second", func() error {
			return choose(ctx, reports, "bo", "* * * * * *", "Asia/Tokyo")
		}},
		{"the worker stops", func() error {
			stop := stopWorker
			stopWorker = func() error { return nil }
			return stop()
		}},
		{"bo moves to New York, and a new worker sends what was due", func() error {
			defer func() { stopWorker = startWorker(ctx, printer, server.Store()) }()
			return choose(ctx, reports, "bo", "1/2 * * * * *", "America/New_York")
		}},
		{"ada pauses her report", func() error { return reports.PauseTask(ctx, "ada") }},
		{"bo cancels his", func() error {
			_, err := reports.Cancel(ctx, "bo")
			return err
		}},
		{"ada resumes hers", func() error { return reports.ResumeTask(ctx, "ada") }},
		{"ada would rather have it on Mondays at nine", func() error {
			return choose(ctx, reports, "ada", "0 9 * * MON", "Europe/Berlin")
		}},
	} {
		time.Sleep(time.Until(next))
		next = next.Add(time.Second)
		printer.Print(event.text)
		if err := event.do(); err != nil {
			return err
		}
	}

	task, err := reports.Get(ctx, "ada")
	printer.Printf("her next is due on %s", task.Due.UTC().Format("Monday, 2 January, at 15:04 MST"))
	return err
}
