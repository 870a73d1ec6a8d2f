package timer

import (
	"context"
	"log/slog"

	"github.com/timer/timer/internal/run"
)

// report gives err to OnError, or else to the log. It is called on a busy
// timer, without the lock.
func (t *Timer) report(err error) {
	if t.onError == nil {
		t.log().Error("timer: run failed", "name", t.name, "error", err)
	} else if failure := shielded(func() { t.onError(err) }); failure != nil {
		t.log().Error("timer: OnError failed", "name", t.name, "error", err, "failure", failure)
	}
}

func (t *Timer) log() *slog.Logger {
	if node, ok := t.source.(*nodeWide); ok {
		return node.store.Backend().Log()
	}
	return slog.Default()
}

// shielded calls a user's function and returns its panic, if any. It uses
// another goroutine, so that the caller's survives runtime.Goexit too.
func shielded(fn func()) error {
	ended := make(chan error)
	go run.New(context.Background(), run.Info{}).Call(run.Spec{},
		func(context.Context) error { fn(); return nil },
		func(_ run.Outcome, err error) { ended <- err })
	return <-ended
}
