// Command ratelimit shows three replicas of a service that share two limits: an
// alert that must not be repeated, and a user's login attempts.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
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
	// In production, each process calls timer.NewStore with its Redis client.
	server := timertest.NewServer()
	defer server.Close()
	replicas := []*timer.Store{server.Store(), server.Store(), server.Store()}

	alertOnce(ctx, out, replicas)
	return limitLogins(ctx, out, replicas)
}

// alertOnce has every replica notice the same full disk. Only a success spends
// the turn, so the second sends the alert that the first could not.
func alertOnce(ctx context.Context, out io.Writer, replicas []*timer.Store) {
	fmt.Fprintln(out, "OnceEvery: one alert an hour")
	for i, store := range replicas {
		ran, err := store.RateLimit("alert:disk-full").OnceEvery(ctx, time.Hour, func(context.Context) error {
			if i == 0 {
				return errors.New("the pager is unreachable")
			}
			return nil
		})
		switch {
		case err != nil:
			fmt.Fprintf(out, "  replica %d failed: %v\n", i+1, err)
		case ran:
			fmt.Fprintf(out, "  replica %d sent the alert\n", i+1)
		default:
			fmt.Fprintf(out, "  replica %d stayed quiet\n", i+1)
		}
	}
}

// limitLogins spreads a user's attempts over the replicas, and waits when told to.
func limitLogins(ctx context.Context, out io.Writer, replicas []*timer.Store) error {
	fmt.Fprintln(out, "Allow: three logins at once, then one a second")
	for i := range 5 {
		store := replicas[i%len(replicas)]
		ok, retryAfter, err := store.RateLimit("login:ada").Burst(3).Allow(ctx, time.Second)
		switch {
		case err != nil:
			return err
		case ok:
			fmt.Fprintf(out, "  attempt %d allowed\n", i+1)
		default:
			fmt.Fprintf(out, "  attempt %d refused; retry in %v\n", i+1, retryAfter.Round(10*time.Millisecond))
			time.Sleep(retryAfter)
		}
	}
	return nil
}
