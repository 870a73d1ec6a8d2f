package timer_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer"
	"github.com/timer/timer/timertest"
)

// Start this in every replica, and each minute's run happens in one of them.
func Example() { //nolint:testableexamples // It needs a Redis; examples/nodewide is the same and needs none.
	ctx := context.Background()

	store, err := timer.NewStore(redis.NewClient(&redis.Options{Addr: "localhost:6379"}))
	if err != nil {
		log.Fatal(err)
	}
	t, err := timer.Every(ctx, time.Minute, func(ctx context.Context) error {
		fmt.Println("only one replica runs", timer.RunFrom(ctx).Planned)
		return nil
	}, timer.NodeWide(store, "sync-invoices")) // without this option, it runs in every process
	if err != nil {
		log.Fatal(err)
	}
	<-t.Done()
}

// A nightly job that survives deploys and SIGTERM.
func Example_nightlyJob() {
	server := timertest.NewServer()
	defer server.Close()
	store := server.Store()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	backUp := func(ctx context.Context) error {
		stop() // as SIGTERM would, in the middle of the run
		fmt.Println("backed up:", ctx.Err() == nil)
		return nil
	}

	nightly, err := timer.Cron("CRON_TZ=Europe/Berlin 30 2 * * *", nil)
	if err != nil {
		log.Fatal(err)
	}
	job, err := timer.At(ctx, nightly, backUp,
		timer.NodeWide(store, "backup"),
		timer.Retry(3, time.Minute),
		timer.Timeout(time.Hour),
		timer.Grace(20*time.Second),
	)
	if err != nil {
		log.Fatal(err)
	}
	job.RunNow()
	<-job.Done()
	// Output: backed up: true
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
