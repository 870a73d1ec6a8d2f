// Command lanes shows tenants who share a partner's API, which has a limit. One of
// them floods the queue, and the others' tasks still go out in their turn. When the
// partner answers 429 all the same, the queue waits for as long as it is told.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/tasks"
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
	calls, err := openQueue(server.Store())
	if err != nil {
		return err
	}

	// The partner counts calls as they arrive, so the limit leaves room for jitter.
	api := &partner{perSecond: 10, atOnce: 3, badMoment: 11}
	total := tasks.Limit{Running: 3, Starts: 10, Per: 1100 * time.Millisecond}
	if err := calls.SetLimits(ctx, total, tasks.Limit{Running: 1}); err != nil {
		return err
	}
	for _, tenant := range []struct {
		name  string
		tasks int
	}{{"flood", 500}, {"ada", 5}, {"bo", 8}} {
		specs := make([]tasks.Spec[int], tenant.tasks)
		for i := range specs {
			specs[i] = tasks.Spec[int]{ID: fmt.Sprintf("%s-%03d", tenant.name, i), Lane: tenant.name, Payload: tenant.tasks - 1 - i}
		}
		if err := calls.Put(ctx, specs...); err != nil {
			return err
		}
		printer.Printf("%s has %d calls to make", tenant.name, tenant.tasks)
	}

	// Two workers, as if in two processes, until the small tenants are served.
	working, stop := context.WithCancel(ctx)
	defer stop()
	served := make(chan string, 3)
	ended := make(chan error)
	for range 2 {
		go func() {
			err := work(working, printer, server.Store(), api, served)
			stop()
			ended <- err
		}()
	}
	for range 2 {
		select {
		case tenant := <-served:
			printer.Printf("%s is served", tenant)
		case <-working.Done():
		}
	}
	stop()
	if err := errors.Join(<-ended, <-ended); err != nil {
		return err
	}

	cancelled, err := calls.CancelLane(ctx, "flood")
	printer.Printf("flood still has over %d waiting, which are cancelled", cancelled/50*50)
	printer.Printf("%d calls were over the partner's limit", api.overLimit)
	return err
}

// openQueue returns the queue of calls. A payload is how many of its tenant's follow.
func openQueue(store *timer.Store) (*tasks.Queue[int], error) {
	return tasks.New[int](store, "partner-calls")
}

func work(ctx context.Context, printer *log.Logger, store *timer.Store, api http.Handler, served chan<- string) error {
	calls, err := openQueue(store)
	if err != nil {
		return err
	}
	return calls.Work(ctx, func(ctx context.Context, task tasks.Task[int]) error {
		reply := httptest.NewRecorder()
		api.ServeHTTP(reply, httptest.NewRequestWithContext(ctx, http.MethodPost, "/sync/"+task.ID, nil))
		if reply.Code == http.StatusTooManyRequests {
			seconds, _ := strconv.Atoi(reply.Header().Get("Retry-After")) // a snooze lasts at least one
			printer.Printf("the partner answers 429, so the queue waits %ds", seconds)
			return tasks.SnoozeQueue(time.Duration(seconds) * time.Second)
		}
		if task.Payload == 0 {
			served <- task.Lane
		}
		return nil
	})
}
