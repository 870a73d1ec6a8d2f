package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/e2e/internal/history"
	"github.com/timer/timer/e2e/internal/workload"
)

var errPlanned = errors.New("planned failure")

// grid is a calendar with a slot at every multiple of a duration.
type grid time.Duration

func (g grid) Next(after time.Time) time.Time {
	return after.Truncate(time.Duration(g)).Add(time.Duration(g))
}

// deployed returns a job's period, which every other deploy makes half as long again.
func (n *node) deployed(job workload.Job) time.Duration {
	return job.Period + job.Period/2*time.Duration(n.Deploy%2)
}

// perform is the body of every callback. It completes e, works until the job's time is up or ctx
// ends, and returns result.
func (n *node) perform(ctx context.Context, job workload.Job, e history.Event, result error) error {
	run := timer.RunFrom(ctx)
	e.Op, e.Name, e.Slot, e.Token, e.Attempt = history.Begin, job.Name, run.Planned.UTC(), run.Token, run.Attempt
	n.log.Add(e)
	select {
	case <-time.After(job.Work):
	case <-ctx.Done():
		result = context.Cause(ctx)
	}
	end := history.Event{Op: history.End, Name: job.Name, ID: e.ID, Token: run.Token}
	if result != nil {
		end.Error = result.Error()
	}
	if errors.Is(result, timer.ErrLeaseLost) {
		end.Error = workload.LeaseLost
	}
	n.log.Add(end)
	return result
}

func (n *node) report(job workload.Job, err error) {
	if err != nil && !errors.Is(err, errPlanned) {
		n.log.Add(history.Event{Op: history.Report, Name: job.Name, Error: err.Error()})
	}
}

// onError returns a job's OnError, which is as slow as the orders say.
func (n *node) onError(job workload.Job) func(error) {
	return func(err error) {
		n.report(job, err)
		for n.reportsHeld.Load() {
			time.Sleep(50 * time.Millisecond)
		}
	}
}

func (n *node) startTimers(ctx context.Context) error {
	for job, opts := range map[workload.Job][]timer.Option{
		workload.EverySlot: {timer.Recurring(), timer.CatchUpAll()},
		workload.Latest:    {timer.Recurring()},
		workload.Long:      {timer.Recurring(), timer.Immediate()},
		workload.Careful:   {timer.Recurring(), timer.AtMostOnce()},
		workload.Edited:    nil,
		workload.OneShot:   nil,
	} {
		if err := n.startTimer(ctx, job, 0, opts...); err != nil {
			return err
		}
	}
	return nil
}

// startTimer starts a node-wide timer, so many of whose attempts at each slot fail.
func (n *node) startTimer(ctx context.Context, job workload.Job, failures int, opts ...timer.Option) (err error) {
	opts = append(opts, timer.NodeWide(n.store, job.Name), timer.OnError(n.onError(job)))
	fn := func(ctx context.Context) error {
		if timer.RunFrom(ctx).Attempt <= failures {
			return n.perform(ctx, job, history.Event{}, errPlanned)
		}
		return n.perform(ctx, job, history.Event{}, nil)
	}
	var t *timer.Timer
	if job == workload.Edited {
		t, err = timer.At(ctx, grid(n.deployed(job)), fn, opts...)
	} else {
		t, err = timer.New(ctx, job.Period, fn, opts...)
	}
	if err == nil {
		n.working.Go(func() { <-t.Done() })
	}
	return err
}

// repeat makes a call about every pause until ctx ends.
func (n *node) repeat(ctx context.Context, job workload.Job, pause time.Duration, call func(*rand.Rand) error) {
	rng := n.random(job.Name)
	n.working.Go(func() {
		for ctx.Err() == nil {
			n.report(job, call(rng))
			select {
			case <-time.After(pause/2 + time.Duration(rng.Int64N(int64(pause)))):
			case <-ctx.Done():
			}
		}
	})
}

// A helperCall calls a helper that calls fn, and returns how many runs the helper says it recorded.
type helperCall func(fn func(context.Context, history.Event) error) (recorded int, err error)

// startHelper keeps calling a helper with a callback that fails one time in six.
func (n *node) startHelper(ctx context.Context, job workload.Job, call helperCall) {
	n.repeat(ctx, job, job.Period/2, func(rng *rand.Rand) error {
		var tokens []int64
		recorded, err := call(func(ctx context.Context, e history.Event) error {
			tokens = append(tokens, timer.RunFrom(ctx).Token)
			if rng.IntN(6) == 0 {
				return n.perform(ctx, job, e, errPlanned)
			}
			return n.perform(ctx, job, e, nil)
		})
		for _, token := range tokens[:recorded] {
			n.log.Add(history.Event{Op: history.Confirm, Name: job.Name, Token: token})
		}
		return err
	})
}

// single makes a helperCall of a helper that runs its callback at most once.
func single(helper func(timer.Func) (ran bool, err error)) helperCall {
	return func(fn func(context.Context, history.Event) error) (int, error) {
		ran, err := helper(func(ctx context.Context) error { return fn(ctx, history.Event{}) })
		if ran && err == nil {
			return 1, nil
		}
		return 0, err
	}
}

func (n *node) startHelpers(ctx context.Context) {
	once, scheduled, window, limit := workload.OnceEvery, workload.Scheduled, workload.Window, workload.Limit
	n.startHelper(ctx, once, single(func(fn timer.Func) (bool, error) {
		return n.store.RateLimit(once.Name).OnceEvery(ctx, once.Period, fn)
	}))
	n.startHelper(ctx, scheduled, single(func(fn timer.Func) (bool, error) {
		return n.store.Scheduled(scheduled.Name).At(ctx, grid(scheduled.Period), fn)
	}))
	n.startHelper(ctx, window, func(fn func(context.Context, history.Event) error) (int, error) {
		return n.store.SlidingWindow(window.Name).Advance(ctx, n.deployed(window), func(ctx context.Context, start, _ time.Time) error {
			return fn(ctx, history.Event{Start: start.UTC()})
		})
	})
	n.repeat(ctx, limit, limit.Period/2, func(*rand.Rand) error {
		since := history.Now()
		ok, _, err := n.store.RateLimit(limit.Name).Burst(workload.Burst).Allow(ctx, limit.Period)
		if ok {
			n.log.Add(history.Event{Op: history.Allow, Name: limit.Name, Since: since})
		}
		return err
	})
}
