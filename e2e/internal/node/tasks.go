package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/timer/timer/e2e/internal/history"
	"github.com/timer/timer/e2e/internal/workload"
	"github.com/timer/timer/tasks"
)

// An errand is the payload of a task.
type errand struct {
	Work      time.Duration
	FailFirst bool
}

func (n *node) startTasks(ctx context.Context) (err error) {
	job := workload.Tasks
	n.queue, err = tasks.New[errand](n.store, job.Name)
	if err != nil {
		return err
	}
	n.work(ctx, job, n.queue, func(ctx context.Context, task tasks.Task[errand]) (result error) {
		if task.Payload.FailFirst && task.Attempt == 1 {
			result = errPlanned
		}
		return n.perform(ctx, workload.Job{Name: job.Name, Work: task.Payload.Work}, history.Event{ID: task.ID}, result)
	})
	n.repeat(ctx, job, job.Period, func(rng *rand.Rand) error {
		if n.draining.Load() {
			return nil
		}
		p := newPlan(rng)
		p.cancel = rng.IntN(8) == 0
		return n.addTask(ctx, p)
	})
	return nil
}

// work starts a worker.
func (n *node) work(ctx context.Context, job workload.Job, queue *tasks.Queue[errand], handle func(context.Context, tasks.Task[errand]) error) {
	n.working.Go(func() {
		err := queue.Work(ctx, handle, tasks.Grace(100*time.Millisecond),
			tasks.Backoff(func(int) time.Duration { return 100 * time.Millisecond }), tasks.OnError(n.onError(job)))
		if err != nil {
			n.log.Add(history.Event{Op: history.Flaw, Error: "Work returned " + err.Error()})
		}
	})
}

// rush keeps puts and cancels on their way at every moment, so that a crash meets some of each.
func (n *node) rush(ctx context.Context) {
	const pause = 10 * time.Millisecond
	rng := n.random("rush")
	for i := range workload.RushFor / pause {
		p := newPlan(rng)
		p.errand.Work = 0
		p.cancel, p.cancelAfter = i%2 == 0, workload.RushFor/4
		go func() { n.report(workload.Tasks, n.addTask(ctx, p)) }()
		time.Sleep(pause)
	}
}

// A plan is what a node does about one task.
type plan struct {
	errand      errand
	delay       time.Duration
	cancel      bool
	cancelAfter time.Duration
}

func newPlan(rng *rand.Rand) plan {
	p := plan{delay: time.Duration(rng.IntN(1500)) * time.Millisecond}
	p.errand = errand{Work: workload.Tasks.Work, FailFirst: rng.IntN(6) == 0}
	if rng.IntN(12) == 0 {
		p.errand.Work = workload.Long.Work
	}
	return p
}

// addTask adds a task with a new id, and may cancel it. Either call would give a wrong answer if it
// took effect twice.
func (n *node) addTask(ctx context.Context, p plan) error {
	id := n.newID()
	spec := tasks.Spec[errand]{ID: id, Payload: p.errand, After: p.delay}
	e := history.Event{Op: history.Accept, Name: workload.Tasks.Name, ID: id, Since: history.Now()}
	e.Slot = e.Since.Add(spec.After)
	added, err := n.queue.Add(ctx, spec)
	if err != nil {
		return err
	}
	if !added {
		e.Op, e.Error = history.Wrong, "Add refused a new id"
	}
	if !p.cancel || !added {
		n.log.Add(e)
		return nil
	}

	// No Accept is recorded, since a Cancel that fails or is cut short may have taken effect.
	time.Sleep(p.cancelAfter)
	was, err := n.queue.Cancel(ctx, id)
	switch {
	case err == nil && was == tasks.Waiting:
		e.Op = history.Cancel
	case (err == nil || errors.Is(err, tasks.ErrNotFound)) && history.Now().Before(e.Slot):
		e.Op, e.Error = history.Wrong, fmt.Sprintf("Cancel of a waiting task returned %v, %v", was, err)
	default:
		return err
	}
	n.log.Add(e)
	return nil
}
