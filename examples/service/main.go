// Command service is a whole service: a nightly job, a worker, an HTTP server with the
// dashboard, and a shutdown that lets each finish. It needs a Redis.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer"
	"github.com/timer/timer/dashboard"
	"github.com/timer/timer/tasks"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	client := redis.NewClient(&redis.Options{Addr: cmp.Or(os.Getenv("REDIS_ADDR"), "localhost:6379")})
	defer client.Close() // last, since results are recorded during the shutdown
	listener, err := net.Listen("tcp", "localhost:8080")
	if err != nil {
		log.Fatal(err)
	}
	if err := run(ctx, client, listener); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, client *redis.Client, listener net.Listener) error {
	const grace = 20 * time.Second // less than your platform allows after SIGTERM
	store, err := timer.NewStore(client)
	if err != nil {
		return err
	}
	expiries, err := tasks.New[Order](store, "order-expiry")
	if err != nil {
		return err
	}
	nightly, err := timer.Cron("CRON_TZ=Europe/Berlin 30 2 * * *", nil)
	if err != nil {
		return err
	}

	ctx, fail := context.WithCancel(ctx) // a part that fails ends the others
	defer fail()
	backups, err := timer.At(ctx, nightly, backUp,
		timer.NodeWide(store, "backup"), timer.Retry(3, time.Minute), timer.Timeout(time.Hour), timer.Grace(grace))
	if err != nil {
		return err
	}

	mux := http.NewServeMux()
	mux.Handle("/jobs/", dashboard.New(store))
	mux.HandleFunc("POST /orders/{id}", func(w http.ResponseWriter, r *http.Request) {
		if err := expiries.After(r.Context(), r.PathValue("id"), 30*time.Minute, Order{r.FormValue("customer")}); err != nil {
			http.Error(w, "try again", http.StatusServiceUnavailable)
		}
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}

	var parts sync.WaitGroup
	var workErr, serveErr error
	parts.Go(func() {
		defer fail()
		workErr = expiries.Work(ctx, expire, tasks.Grace(grace))
	})
	parts.Go(func() {
		defer fail()
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			serveErr = err
		}
	})

	<-ctx.Done()
	closing, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	closeErr := server.Shutdown(closing)
	parts.Wait()
	<-backups.Done()
	return errors.Join(workErr, serveErr, closeErr)
}

// An Order is the payload of an expiry.
type Order struct{ Customer string }

func expire(_ context.Context, task tasks.Task[Order]) error {
	fmt.Println("expiring", task.ID, "of", task.Payload.Customer)
	return nil
}

func backUp(ctx context.Context) error {
	fmt.Println("backing up for", timer.RunFrom(ctx).Planned)
	return nil
}
