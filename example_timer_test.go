package timer_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"runtime"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/timertest"
)

func ExampleNew() {
	ctx := context.Background()
	t, err := timer.New(ctx, 10*time.Millisecond, func(context.Context) error {
		fmt.Println("time is up")
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	<-t.Done()
	// Output: time is up
}

func ExampleEvery() {
	ctx := context.Background()
	polls := 0
	t, err := timer.Every(ctx, 10*time.Millisecond, func(ctx context.Context) error {
		polls++
		fmt.Println(timer.RunFrom(ctx).Name, polls)
		if polls == 3 {
			return timer.ErrStop
		}
		return nil
	}, timer.Name("poll"), timer.Immediate(), timer.Jitter(5*time.Millisecond))
	if err != nil {
		log.Fatal(err)
	}
	<-t.Done()
	// Output:
	// poll 1
	// poll 2
	// poll 3
}

func ExampleAt() {
	ctx := context.Background()
	nightly, err := timer.Daily("2:30", time.UTC)
	if err != nil {
		log.Fatal(err)
	}
	t, err := timer.At(ctx, nightly, func(context.Context) error {
		return nil // make the backup
	}, timer.MaxLateness(time.Hour))
	if err != nil {
		log.Fatal(err)
	}
	defer t.Cancel()
	fmt.Println("next run at", t.Next().Format("15:04 MST"))
	// Output: next run at 02:30 UTC
}

type Cache struct{ entries map[string]time.Time }

func (c *Cache) Sweep(context.Context) error {
	clear(c.entries)
	return nil
}

func ExampleAttach() {
	ctx := context.Background()
	cache := &Cache{}
	t, err := timer.Attach(ctx, cache, 10*time.Millisecond, (*Cache).Sweep,
		timer.Recurring(),
		timer.OnCancel(func(why timer.Reason) { fmt.Println("ended:", why) }))
	if err != nil {
		log.Fatal(err)
	}
	// Nothing uses the cache from here on.
	for !t.Next().IsZero() {
		runtime.GC()
	}
	<-t.Done()
	// Output: ended: collected
}

func ExampleReusable() {
	ctx := context.Background()
	saved := make(chan string)
	save, err := timer.New(ctx, time.Hour, func(context.Context) error {
		saved <- "saved once"
		return nil
	}, timer.Reusable())
	if err != nil {
		log.Fatal(err)
	}
	defer save.Cancel()
	for range 3 { // keystrokes
		save.Reset(50 * time.Millisecond)
	}
	fmt.Println(<-saved)
	// Output: saved once
}

func ExampleRetry() {
	ctx := context.Background()
	t, err := timer.New(ctx, 0, func(ctx context.Context) error {
		if attempt := timer.RunFrom(ctx).Attempt; attempt < 3 {
			return fmt.Errorf("attempt %d: mail server is busy", attempt)
		}
		fmt.Println("sent")
		return nil
	},
		timer.Retry(5, time.Millisecond),
		timer.Timeout(time.Minute),
		timer.OnError(func(err error) { fmt.Println(err) }))
	if err != nil {
		log.Fatal(err)
	}
	<-t.Done()
	// Output:
	// attempt 1: mail server is busy
	// attempt 2: mail server is busy
	// sent
}

func ExampleGrace() {
	ctx, sigterm := context.WithCancel(context.Background())
	defer sigterm()
	t, err := timer.Every(ctx, time.Millisecond, func(ctx context.Context) error {
		sigterm()
		fmt.Println("may finish:", ctx.Err() == nil)
		return nil
	}, timer.Grace(20*time.Second), timer.OnCancel(func(why timer.Reason) { fmt.Println("ended:", why) }))
	if err != nil {
		log.Fatal(err)
	}
	<-t.Done()
	// Output:
	// may finish: true
	// ended: shutdown
}

func ExampleCatchUpAll() {
	t, err := timer.Every(context.Background(), 10*time.Millisecond, func(ctx context.Context) error {
		run := timer.RunFrom(ctx)
		if run.Previous.IsZero() {
			time.Sleep(35 * time.Millisecond) // three slots come meanwhile
			return nil
		}
		fmt.Println("since the last slot:", run.Planned.Sub(run.Previous))
		return timer.ErrStop
	}, timer.CatchUpAll())
	if err != nil {
		log.Fatal(err)
	}
	<-t.Done()
	// Output: since the last slot: 10ms
}

func ExampleFixedDelay() {
	var ended time.Time
	t, err := timer.Every(context.Background(), 10*time.Millisecond, func(context.Context) error {
		if ended.IsZero() {
			time.Sleep(20 * time.Millisecond)
			ended = time.Now()
			return nil
		}
		fmt.Println("rested:", time.Since(ended) >= 10*time.Millisecond)
		return timer.ErrStop
	}, timer.FixedDelay())
	if err != nil {
		log.Fatal(err)
	}
	<-t.Done()
	// Output: rested: true
}

func ExampleTimer_RunNow() {
	refreshed := make(chan string)
	t, err := timer.Every(context.Background(), time.Hour, func(context.Context) error {
		refreshed <- "refreshed"
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	t.Pause()
	t.RunNow()
	fmt.Println(<-refreshed)
	t.Resume()
	fmt.Println(t.Cancel(), t.Cancel())
	// Output:
	// refreshed
	// true false
}

func ExampleGroup() {
	ctx := context.Background()
	group := timer.NewGroup(timer.MaxConcurrent(100))
	for _, conn := range []string{"conn-1", "conn-2"} {
		_, err := timer.New(ctx, 5*time.Minute, func(context.Context) error {
			return errors.New(conn + " has been idle for too long")
		}, timer.InGroup(group), timer.Name(conn))
		if err != nil {
			log.Fatal(err)
		}
	}
	for _, t := range group.Timers() {
		fmt.Println(t.Name, "has run", t.Runs, "times")
	}

	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	fmt.Println(group.Shutdown(ctx))
	// Output:
	// conn-1 has run 0 times
	// conn-2 has run 0 times
	// <nil>
}

func ExampleNodeWide() {
	ctx := context.Background()
	server := timertest.NewServer()
	defer server.Close()

	var timers []*timer.Timer
	for range 3 { // as three processes would
		store := server.Store()
		t, err := timer.New(ctx, 10*time.Millisecond, func(ctx context.Context) error {
			fmt.Println("migrating, attempt", timer.RunFrom(ctx).Attempt)
			return nil
		}, timer.NodeWide(store, "migration-7"))
		if err != nil {
			log.Fatal(err)
		}
		timers = append(timers, t)
	}
	for _, t := range timers {
		<-t.Done()
	}
	// Output: migrating, attempt 1
}

func ExampleAtMostOnce() {
	server := timertest.NewServer()
	defer server.Close()

	for range 2 { // a process that is stopped during the run, and its successor
		ctx, sigterm := context.WithCancel(context.Background())
		t, err := timer.New(ctx, 0, func(ctx context.Context) error {
			fmt.Println("sending the newsletter")
			sigterm()
			return ctx.Err()
		}, timer.NodeWide(server.Store(), "newsletter"), timer.AtMostOnce(), timer.SubInterval(10*time.Second))
		if err != nil {
			log.Fatal(err)
		}
		<-t.Done()
		sigterm()
	}
	// Output: sending the newsletter
}
