// Command timers shows in-process timers: a heartbeat, a retry, a debounce, and
// idle time-outs in a Group.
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
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

type sayFunc func(what ...any)

func run(ctx context.Context, out io.Writer) error {
	printer := log.New(out, "", 0) // safe from any goroutine
	for _, scene := range []struct {
		title string
		play  func(context.Context, sayFunc) error
	}{
		{"A heartbeat, until it is cancelled", heartbeat},
		{"A one-shot that is retried", retry},
		{"A debounce", debounce},
		{"Idle time-outs in a Group", idleTimeouts},
	} {
		printer.Println(scene.title)
		began := time.Now()
		say := func(what ...any) {
			printer.Printf("  %4d ms  %s", time.Since(began).Milliseconds(), fmt.Sprintln(what...))
		}
		if err := scene.play(ctx, say); err != nil {
			return err
		}
	}
	return nil
}

func heartbeat(ctx context.Context, say sayFunc) error {
	t, err := timer.Every(ctx, 100*time.Millisecond, func(context.Context) error {
		say("beat")
		return nil
	}, timer.Immediate(), timer.OnCancel(func(why timer.Reason) { say("cancelled:", why) }))
	if err != nil {
		return err
	}
	time.Sleep(250 * time.Millisecond)
	t.Cancel()
	<-t.Done()
	return nil
}

func retry(ctx context.Context, say sayFunc) error {
	t, err := timer.New(ctx, 0, func(ctx context.Context) error {
		if timer.RunFrom(ctx).Attempt < 3 {
			return errors.New("the mail server is busy")
		}
		say("sent")
		return nil
	}, timer.Retry(5, 50*time.Millisecond), timer.OnError(func(err error) { say(err) }))
	if err != nil {
		return err
	}
	<-t.Done()
	return nil
}

func debounce(ctx context.Context, say sayFunc) error {
	const quiet = 100 * time.Millisecond
	save, err := timer.New(ctx, quiet, func(context.Context) error {
		say("saved")
		return nil
	}, timer.Reusable())
	if err != nil {
		return err
	}
	for _, pause := range []time.Duration{quiet / 2, quiet / 2, 2 * quiet, 2 * quiet} {
		say("typed")
		save.Reset(quiet)
		time.Sleep(pause)
	}
	save.Cancel()
	<-save.Done()
	return nil
}

func idleTimeouts(ctx context.Context, say sayFunc) error {
	const connections, limit = 10_000, 300 * time.Millisecond
	group, closed := timer.NewGroup(), make(chan int, connections)
	idle := make([]*timer.Timer, connections)
	for conn := range idle {
		var err error
		idle[conn], err = timer.New(ctx, limit, func(context.Context) error {
			closed <- conn
			return nil
		}, timer.InGroup(group))
		if err != nil {
			return err
		}
	}
	say(connections, "connections are open, and every tenth keeps talking")
	for range 5 {
		time.Sleep(limit / 3)
		for conn := 0; conn < connections; conn += 10 {
			idle[conn].Reset(limit)
		}
	}
	say(len(closed), "were closed, and", len(group.Timers()), "are still open")
	return group.Shutdown(ctx)
}
