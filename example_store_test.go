package timer_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer"
	"github.com/timer/timer/timertest"
)

func ExampleNewStore() {
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	defer client.Close()

	store, err := timer.NewStore(client, timer.Prefix("shop"), timer.LeaseTTL(30*time.Second))
	fmt.Println(store != nil, err)
	// Output: true <nil>
}

func ExampleRateLimit_OnceEvery() {
	server := timertest.NewServer()
	defer server.Close()
	ctx, store := context.Background(), server.Store()
	mailErrors := []error{errors.New("mail server is down"), nil}
	sendDigest := func(context.Context) (err error) {
		err, mailErrors = mailErrors[0], mailErrors[1:]
		return err
	}

	for range 3 {
		ran, err := store.RateLimit("digest:user-42").OnceEvery(ctx, 24*time.Hour, sendDigest)
		fmt.Println(ran, err)
	}
	// Output:
	// true mail server is down
	// true <nil>
	// false <nil>
}

func ExampleRateLimit_Allow() {
	server := timertest.NewServer()
	defer server.Close()
	ctx, store := context.Background(), server.Store()

	logins := store.RateLimit("login:user-42").Burst(2)
	for range 3 {
		ok, retryAfter, err := logins.Allow(ctx, time.Hour)
		fmt.Println(ok, retryAfter.Round(time.Minute), err)
	}
	// Output:
	// true 0s <nil>
	// true 0s <nil>
	// false 1h0m0s <nil>
}

func ExampleScheduled_DailyAt() {
	server := timertest.NewServer()
	defer server.Close()
	ctx, store := context.Background(), server.Store()
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		log.Fatal(err)
	}
	sendReport := func(context.Context) error { return nil }

	// Call this as often as you like. The first call only starts the clock.
	ran, err := store.Scheduled("report").In(berlin).DailyAt(ctx, "9:30am", sendReport, time.Monday, time.Thursday)
	fmt.Println(ran, err)
	// Output: false <nil>
}

func ExampleSlidingWindow_Advance() {
	server := timertest.NewServer()
	defer server.Close()
	ctx, store := context.Background(), server.Store()
	launch := time.Date(2024, time.May, 1, 12, 0, 0, 0, time.UTC)

	orders := store.SlidingWindow("export-orders").From(launch).Lag(time.Minute).MaxWindows(3)
	n, err := orders.Advance(ctx, 5*time.Minute, func(_ context.Context, start, end time.Time) error {
		fmt.Println("export", start.Format(time.Kitchen), "to", end.Format(time.Kitchen))
		return nil
	})
	fmt.Println(n, err)
	// Output:
	// export 12:00PM to 12:05PM
	// export 12:05PM to 12:10PM
	// export 12:10PM to 12:15PM
	// 3 <nil>
}

// A database that remembers the highest token it has seen turns away a holder
// that froze and woke up after its successor.
func ExampleRun_fencing() {
	server := timertest.NewServer()
	defer server.Close()
	var highest int64
	// In SQL: UPDATE reports SET body = $1, token = $2 WHERE id = $3 AND token <= $2
	write := func(token int64) error {
		if token < highest {
			return errors.New("a later run has written already")
		}
		highest = token
		return nil
	}

	var former int64
	_, _ = server.Store().RateLimit("report").OnceEvery(context.Background(), time.Hour, func(ctx context.Context) error {
		former = timer.RunFrom(ctx).Token
		return timer.ErrLeaseLost
	})
	_, err := server.Store().RateLimit("report").OnceEvery(context.Background(), time.Hour, func(ctx context.Context) error {
		return write(timer.RunFrom(ctx).Token)
	})
	fmt.Println("successor:", err)
	fmt.Println("former holder:", write(former))
	// Output:
	// successor: <nil>
	// former holder: a later run has written already
}
