package main

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"time"

	"github.com/timer/timer"
)

// An event is what a worker tells the parent, on its standard output.
type event struct {
	Run      timer.Run
	Finished bool
}

// work is the whole life of a worker process. All three run the same code, and
// none knows of the others.
func work(ctx context.Context, store *timer.Store, name string) error {
	ctx, stop := context.WithCancel(ctx)
	go func() {
		defer stop()
		_, _ = io.Copy(io.Discard, os.Stdin) // until the parent closes it, or dies
	}()

	t, err := timer.Every(ctx, time.Second, report,
		timer.NodeWide(store, name),
		timer.Immediate(),
		timer.CatchUpAll(), // finish an interrupted slot even if the next has come
		timer.Grace(time.Second))
	if err != nil {
		return err
	}
	<-t.Done()
	return nil
}

// report is the job. It takes a while, so that there is time to kill it.
func report(ctx context.Context) error {
	parent, run := json.NewEncoder(os.Stdout), timer.RunFrom(ctx)
	if err := parent.Encode(event{Run: run}); err != nil {
		return err
	}
	select {
	case <-time.After(300 * time.Millisecond):
		return parent.Encode(event{Run: run, Finished: true})
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
