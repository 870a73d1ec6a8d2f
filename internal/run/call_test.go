package run_test

import (
	"context"
	"errors"
	"io/fs"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/timer/timer/internal/run"
)

func call(ctx *run.Context, fn func(context.Context) error) (outcome run.Outcome, err error) {
	ended := make(chan struct{})
	go ctx.Call(run.Spec{Timeout: time.Minute}, fn, func(o run.Outcome, e error) {
		outcome, err = o, e
		close(ended)
	})
	<-ended
	return outcome, err
}

func explode(context.Context) error { panic("boom") }

func vanish(context.Context) error {
	runtime.Goexit()
	return nil
}

func TestAStackStartsAtTheLineAtFault(t *testing.T) {
	for name, fn := range map[string]func(context.Context) error{"explode": explode, "vanish": vanish} {
		outcome, err := call(run.New(t.Context(), run.Info{}), fn)
		assert.Equal(t, run.Panicked, outcome)
		assert.Contains(t, strings.Split(err.Error(), "\n")[2], "run_test."+name)
	}
}

func TestTheOutcomeSaysWhyARunEnded(t *testing.T) {
	wait := func(ctx context.Context) error {
		<-ctx.Done()
		return context.Cause(ctx)
	}
	for want, c := range map[run.Outcome]struct {
		cause error
		fn    func(context.Context) error
	}{
		run.Succeeded: {context.Canceled, func(context.Context) error { return nil }},
		run.Failed:    {nil, func(context.Context) error { return errors.New("no") }},
		run.TimedOut:  {nil, wait},
		run.Cancelled: {context.Canceled, wait},
		run.Lost:      {run.ErrLeaseLost, wait},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx := run.New(t.Context(), run.Info{})
			if c.cause != nil {
				ctx.Cancel(c.cause)
			}
			outcome, _ := call(ctx, c.fn)
			assert.Equal(t, want, outcome)
			assert.Error(t, ctx.Err(), "a run's context ends with it")
		})
	}
}

func TestAnErrorThatPanicsWhenUnwrappedIsAPanic(t *testing.T) {
	for _, cause := range []error{nil, run.ErrLeaseLost} {
		ctx := run.New(t.Context(), run.Info{})
		if cause != nil {
			ctx.Cancel(cause)
		}
		outcome, err := call(ctx, func(context.Context) error { return (*fs.PathError)(nil) })
		assert.Equal(t, run.Panicked, outcome)
		assert.ErrorContains(t, err, "PathError")
	}
}

func TestAPanicAtAnObserversEndChangesNoResult(t *testing.T) {
	var told []run.Outcome
	observer := func(ctx context.Context, _ run.Kind, _ time.Duration) (context.Context, func(run.Outcome, error)) {
		return ctx, func(outcome run.Outcome, _ error) {
			told = append(told, outcome)
			panic("boom")
		}
	}
	run.New(t.Context(), run.Info{}).Call(run.Spec{Observer: run.Join(observer, observer)},
		func(context.Context) error { return nil },
		func(outcome run.Outcome, _ error) { told = append(told, outcome) })
	assert.Equal(t, []run.Outcome{run.Succeeded, run.Succeeded, run.Succeeded}, told)
}
