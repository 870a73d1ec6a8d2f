package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"time"

	"github.com/timer/timer"
)

// timerCalls measures starting, cancelling and moving timers among many others.
func timerCalls() scenario {
	return scenario{
		name:  "timers/calls",
		about: "calls on a Group whose timers are due in 1 to 60 minutes",
		run: func(b *bench) error {
			for _, n := range size(b, []int{100_000, 1_000_000}, []int{10_000}) {
				got, err := b.alternate(
					side{us, func() (figures, error) { return timeCalls(b, n, groupCalls(b)) }},
					side{afterFuncName, func() (figures, error) { return timeCalls(b, n, afterFuncCalls()) }})
				if err != nil {
					return err
				}
				for _, call := range []string{"create and cancel", "the same under a context", "replace any", "Reset any", "Reset any to later"} {
					goal := times(0.8)
					if strings.HasPrefix(call, "Reset") {
						goal = times(1)
					}
					b.report(row{
						work: fmt.Sprintf("%d pending: %s", n, call), unit: nanoseconds,
						ours: got[us][call], peer: afterFuncName, theirs: got[afterFuncName][call], target: goal,
					})
				}
			}
			return nil
		},
	}
}

// timerAPI is one side's calls, on timers of type T.
type timerAPI[T any] struct {
	create func(context.Context, time.Duration) T
	cancel func(T) bool
	reset  func(T, time.Duration) bool
}

func groupCalls(b *bench) timerAPI[*timer.Timer] {
	group := benchGroup(b)
	create := func(ctx context.Context, d time.Duration) *timer.Timer {
		t, err := timer.New(ctx, d, noWork, group)
		if err != nil {
			panic(err) // the arguments are constants
		}
		return t
	}
	return timerAPI[*timer.Timer]{create, (*timer.Timer).Cancel, (*timer.Timer).Reset}
}

func afterFuncCalls() timerAPI[*time.Timer] {
	create := func(_ context.Context, d time.Duration) *time.Timer { return time.AfterFunc(d, func() {}) }
	return timerAPI[*time.Timer]{create, (*time.Timer).Stop, (*time.Timer).Reset}
}

// timeCalls returns the CPU time of each kind of call, with n timers pending.
// That includes the collector's, and what the runtime puts off until it next
// looks at its timers, which a program that also waits for things does all the time.
func timeCalls[T any](b *bench, n int, api timerAPI[T]) (figures, error) {
	rng, background := rand.New(rand.NewPCG(1, 2)), context.Background() //nolint:gosec // A repeatable load.
	delay := func() time.Duration { return time.Minute + time.Duration(rng.Int64N(int64(59*time.Minute))) }
	pending := make([]T, n)
	for i := range pending {
		pending[i] = api.create(background, delay())
	}
	defer api.cancel(api.create(b.ctx, delay())) // the context is in use, as a server's would be
	defer func() {
		for _, t := range pending {
			api.cancel(t)
		}
	}()

	got, calls := figures{}, max(2*n, size(b, 1_000_000, 0))
	measure := func(name string, call func()) {
		runtime.GC()
		before := processCPU()
		for i := range calls {
			call()
			if i%10_000 == 0 {
				runtime.Gosched()
			}
		}
		got[name] = float64(processCPU()-before) / float64(calls)
	}
	measure("create and cancel", func() { api.cancel(api.create(background, delay())) })
	measure("the same under a context", func() { api.cancel(api.create(b.ctx, delay())) })
	measure("replace any", func() {
		t := &pending[rng.IntN(n)]
		api.cancel(*t)
		*t = api.create(background, delay())
	})
	measure("Reset any", func() { api.reset(pending[rng.IntN(n)], delay()) })
	measure("Reset any to later", func() { api.reset(pending[rng.IntN(n)], time.Hour) })
	return got, b.ctx.Err()
}
