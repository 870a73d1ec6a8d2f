// Command nodewide starts three processes that share one timer, and prints who
// runs each slot. It kills one in the middle of a run, and another takes over.
//
// It uses an embedded Redis, unless REDIS_URL names a server. What an
// application needs is in worker.go; this file only stages the show.
package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/memredis"
)

const (
	nameVariable = "NODEWIDE_EXAMPLE_TIMER" // set in the workers
	leaseTTL     = 5 * time.Second          // short, for a quick takeover; the default is 15 s
	calmSlots    = 3                        // before the kill, and again after it
)

func main() {
	log.SetFlags(0)
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	url, where := os.Getenv("REDIS_URL"), "Redis"
	if url == "" {
		embedded := memredis.New()
		defer embedded.Close()
		addr, err := embedded.Listen()
		if err != nil {
			return err
		}
		url, where = "redis://"+addr, "an embedded Redis"
	}
	options, err := redis.ParseURL(url)
	if err != nil { // whose text may hold the password
		return errors.New("REDIS_URL is not a URL like redis://localhost:6379")
	}
	client := redis.NewClient(options)
	defer client.Close()
	if err := client.Ping(ctx).Err(); err != nil {
		return fmt.Errorf("cannot use Redis at %s: %w", options.Addr, err)
	}
	store, err := timer.NewStore(client, timer.Prefix("timer-example"), timer.LeaseTTL(leaseTTL))
	if err != nil {
		return err
	}
	if name := os.Getenv(nameVariable); name != "" {
		return work(ctx, store, name)
	}

	fmt.Fprintf(out, "Three processes share a one-second timer through %s at %s.\n\n", where, options.Addr)
	name := "report-" + rand.Text()
	if err := stage(ctx, out, "REDIS_URL="+url, nameVariable+"="+name); err != nil {
		return err
	}
	return store.Job(timer.KindTimer, name).Forget(ctx)
}

type worker struct {
	name  string
	cmd   *exec.Cmd
	stdin io.Closer
}

type news struct {
	from *worker
	event
}

// stage runs the workers until the show is over, and waits for them to end.
func stage(ctx context.Context, out io.Writer, env ...string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, errors.New("the workers have stalled"))
	defer cancel()
	heard := make(chan news)
	for _, name := range []string{"A", "B", "C"} {
		w, err := start(ctx, name, env, heard)
		if err != nil {
			return err
		}
		defer w.stop()
	}
	return narrate(ctx, out, heard)
}

func start(ctx context.Context, name string, env []string, heard chan<- news) (*worker, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	w := &worker{name: name, cmd: exec.CommandContext(ctx, self)} //nolint:gosec // It starts itself.
	w.cmd.Env, w.cmd.Stderr = append(os.Environ(), env...), os.Stderr
	w.stdin, err = w.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := w.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := w.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		for events, n := json.NewDecoder(stdout), (news{from: w}); events.Decode(&n.event) == nil; {
			select {
			case heard <- n:
			case <-ctx.Done():
				return
			}
		}
	}()
	return w, nil
}

func (w *worker) stop() {
	_ = w.stdin.Close()
	_ = w.cmd.Wait() // it fails for the one that was killed
}

// narrate prints each run, and kills workers until one has died in mid-run.
func narrate(ctx context.Context, out io.Writer, heard <-chan news) error {
	var (
		first  time.Time
		victim *worker // news from different workers can arrive out of order
	)
	for finished, takenOver := 0, false; finished < 2*calmSlots+1 || !takenOver; {
		var n news
		select {
		case n = <-heard:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if first.IsZero() {
			first = n.Run.Planned
		}
		say := func(what string) {
			fmt.Fprintf(out, "slot %d  attempt %d  process %s (pid %d)  %s\n",
				1+n.Run.Planned.Sub(first)/time.Second, n.Run.Attempt, n.from.name, n.from.cmd.Process.Pid, what)
		}
		switch {
		case n.Finished && n.Run.Attempt > 1:
			say("took it over and finished it")
			finished++
			takenOver = true
		case n.Finished:
			say("ran it")
			finished++
			if n.from == victim {
				victim = nil // the kill came too late
			}
		case finished >= calmSlots && victim == nil && n.Run.Attempt == 1:
			if err := n.from.cmd.Process.Kill(); err != nil {
				return err
			}
			victim = n.from
			say("was KILLED in the middle of the run")
		}
	}
	fmt.Fprintln(out, "\nThe timer lost a process, and no slot.")
	return nil
}
