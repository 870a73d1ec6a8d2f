// Command first is the README's program. Start it twice, and each slot is printed once.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer"
)

func main() {
	client := redis.NewClient(&redis.Options{Addr: cmp.Or(os.Getenv("REDIS_ADDR"), "localhost:6379")})
	store, err := timer.NewStore(client)
	if err != nil {
		log.Fatal(err)
	}
	t, err := timer.Every(context.Background(), 2*time.Second, func(ctx context.Context) error {
		fmt.Println("only one process runs", timer.RunFrom(ctx).Planned.Format(time.TimeOnly))
		return nil
	}, timer.NodeWide(store, "sync-invoices")) // without this option, it runs in every process
	if err != nil {
		log.Fatal(err)
	}
	<-t.Done()
}
