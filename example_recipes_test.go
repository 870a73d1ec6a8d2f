package timer_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/timertest"
)

// Start this in every replica, and each slot runs in one of them.
func Example() {
	server := timertest.NewServer() // in production, timer.NewStore with your Redis client
	defer server.Close()
	store := server.Store()

	t, err := timer.Every(context.Background(), 100*time.Millisecond, func(context.Context) error {
		fmt.Println("only one replica runs this slot")
		return timer.ErrStop
	}, timer.NodeWide(store, "sync-invoices")) // without this option, it runs in every process
	if err != nil {
		log.Fatal(err)
	}
	<-t.Done()
	// Output: only one replica runs this slot
}

// Every day is billed once, in order, however long nothing was running.
func Example_nightlyBilling() {
	server := timertest.NewServer()
	defer server.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	store := server.Store()
	berlin, _ := time.LoadLocation("Europe/Berlin")
	launch := time.Date(1999, time.March, 27, 0, 0, 0, 0, berlin)
	billed := make(chan string)
	bill := func(ctx context.Context, start, end time.Time) error {
		select {
		case billed <- fmt.Sprint(start.In(berlin).Format(time.DateOnly), " ", end.Sub(start)):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}

	midnights, err := timer.Daily("midnight", berlin)
	if err != nil {
		log.Fatal(err)
	}
	days := store.SlidingWindow("billing").From(launch).Lag(2 * time.Hour)
	billing, err := timer.Every(ctx, time.Minute, func(ctx context.Context) error {
		_, err := days.AdvanceBy(ctx, midnights, bill)
		return err
	}, timer.Immediate())
	if err != nil {
		log.Fatal(err)
	}

	fmt.Println(<-billed)
	fmt.Println(<-billed)
	stop()
	<-billing.Done()
	// Output:
	// 1999-03-27 24h0m0s
	// 1999-03-28 23h0m0s
}

// Many changes in a row cause one save.
func Example_debounce() {
	ctx, saved := context.Background(), make(chan struct{})
	changes := []string{"h", "he", "hello"}
	save := func(context.Context) error {
		fmt.Println("saved")
		close(saved)
		return nil
	}

	const quiet = 200 * time.Millisecond
	saver, err := timer.New(ctx, quiet, save, timer.Reusable())
	if err != nil {
		log.Fatal(err)
	}
	defer saver.Cancel()
	for range changes {
		saver.Reset(quiet)
	}
	<-saved
	// Output: saved
}

// Each connection is closed once it has been silent for a while.
func Example_idleTimeouts() {
	const limit = 200 * time.Millisecond

	group := timer.NewGroup()
	serve := func(ctx context.Context, conn net.Conn) error {
		idle, err := timer.New(ctx, limit, func(context.Context) error { return conn.Close() }, timer.InGroup(group))
		if err != nil {
			return err
		}
		defer idle.Cancel()
		for buf := make([]byte, 4096); ; idle.Reset(limit) {
			if _, err := conn.Read(buf); err != nil {
				return err
			}
		}
	}

	client, conn := net.Pipe()
	go io.WriteString(client, "hello") //nolint:errcheck // The server's error is the one to see.
	fmt.Println(serve(context.Background(), conn))
	// Output: io: read/write on closed pipe
}
