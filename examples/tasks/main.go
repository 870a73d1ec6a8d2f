// Command tasks shows orders that expire unless they are paid. One is paid, one
// is given more time, and the worker is killed in the middle of a task, which
// its replacement then runs again.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/timer/timer"
	"github.com/timer/timer/tasks"
	"github.com/timer/timer/timertest"
)

// Order is the payload of an expiry. It is stored as JSON.
type Order struct {
	Customer string
	Cents    int
}

func main() {
	logging.Disable() // go-redis would print each dial of the killed worker
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	printer := log.New(out, "", 0) // safe from any goroutine

	// In production, each process calls timer.NewStore with its Redis client.
	server := timertest.NewServer()
	defer server.Close()
	if err := takeOrders(ctx, printer, server.Store()); err != nil {
		return err
	}

	// The first worker dies as it starts a task: Redis never hears from it
	// again. A short lease keeps the wait for its replacement short.
	doomed := server.Store(timer.LeaseTTL(time.Second))
	life, kill := context.WithCancel(ctx)
	defer kill()
	if err := work(life, doomed, func(ctx context.Context, task tasks.Task[Order]) error {
		printer.Printf("worker 1 starts on %s, and is killed", task.ID)
		server.Disconnect(doomed)
		kill()
		<-ctx.Done()
		return ctx.Err()
	}); err != nil {
		return err
	}

	var unpaid sync.WaitGroup
	unpaid.Add(2)
	shift, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		unpaid.Wait()
		stop()
	}()
	return work(shift, server.Store(), func(_ context.Context, task tasks.Task[Order]) error {
		defer unpaid.Done()
		printer.Printf("worker 2 expires %s (%s, %d cents) at attempt %d", task.ID, task.Payload.Customer, task.Payload.Cents, task.Attempt)
		return nil
	})
}

// takeOrders is the shop's web process. It runs no tasks itself.
func takeOrders(ctx context.Context, printer *log.Logger, store *timer.Store) error {
	expiries, err := tasks.New[Order](store, "order-expiry")
	if err != nil {
		return err
	}
	for i, order := range []Order{{"Ada", 1200}, {"Bo", 450}, {"Cy", 9900}} {
		id := fmt.Sprint("order-", i+1)
		if err := expiries.After(ctx, id, time.Second, order); err != nil {
			return err
		}
		printer.Printf("%s places %s, which expires in 1s", order.Customer, id)
	}

	if _, err := expiries.Cancel(ctx, "order-2"); err != nil {
		return err
	}
	printer.Println("Bo pays, so order-2 will not expire")

	if _, err := expiries.Reset(ctx, "order-3", 3*time.Second); err != nil {
		return err
	}
	printer.Println("Cy asks for more time, so order-3 expires in 3s")
	return nil
}

// work is a worker process.
func work(ctx context.Context, store *timer.Store, expire func(context.Context, tasks.Task[Order]) error) error {
	expiries, err := tasks.New[Order](store, "order-expiry")
	if err != nil {
		return err
	}
	// A killed process would report nothing.
	return expiries.Work(ctx, expire, tasks.OnError(func(error) {}))
}
