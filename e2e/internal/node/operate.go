package main

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/e2e/internal/history"
	"github.com/timer/timer/e2e/internal/workload"
	"github.com/timer/timer/tasks"
)

func (n *node) startExtras(ctx context.Context) error {
	retrying := []timer.Option{timer.Recurring(), timer.CatchUpAll(), timer.Retry(workload.Attempts, workload.FirstPause)}
	return errors.Join(
		n.startTimer(ctx, workload.Retried, 1, retrying...),
		n.startTimer(ctx, workload.Doomed, math.MaxInt, retrying...),
		n.startTimer(ctx, workload.Operated, 0, timer.Recurring()))
}

// operate does what an operator would.
func (n *node) operate(ctx context.Context, order workload.Order) {
	job := n.store.Job(timer.KindTimer, workload.Operated.Name)
	err := errors.New("unknown order")
	switch order {
	case workload.PauseJob:
		err = job.Pause(ctx)
	case workload.ResumeJob:
		err = job.Resume(ctx)
	case workload.RunJob:
		err = job.RunNow(ctx)
	case workload.Survey:
		err = n.survey(ctx)
	case workload.Probe:
		err = n.probe(ctx)
	}
	if err != nil {
		n.log.Add(history.Event{Op: history.Flaw, Error: string(order) + ": " + err.Error()})
	}
	n.log.Add(history.Event{Op: history.Obeyed, Name: string(order)})
}

func (n *node) survey(ctx context.Context) error {
	var errs []error
	for status, err := range n.store.Jobs(ctx) {
		if err == nil {
			_, err = n.store.Job(status.Kind, status.Name).Runs(ctx)
		}
		errs = append(errs, err)
	}
	_, err := n.queue.Stats(ctx)
	return errors.Join(append(errs, err, list(ctx, n.queue, tasks.Waiting), list(ctx, n.queue, tasks.Running))...)
}

func list(ctx context.Context, queue *tasks.Queue[errand], state tasks.State) error {
	for _, err := range queue.List(ctx, state) {
		if err != nil {
			return err
		}
	}
	return nil
}

// probe records the outcome of every kind of call on a queue.
func (n *node) probe(ctx context.Context) error {
	q, err := tasks.New[errand](n.store, workload.Probed)
	if err != nil {
		return err
	}
	const id = workload.ProbedTask
	for call, err := range map[string]error{
		"Get":       errorOf(q.Get(ctx, id)),
		"Stats":     errorOf(q.Stats(ctx)),
		"List":      list(ctx, q, tasks.Waiting),
		"Add":       errorOf(q.Add(ctx, tasks.Spec[errand]{ID: "new"})),
		"After":     q.After(ctx, id, time.Hour, errand{}),
		"Reset":     errorOf(q.Reset(ctx, id, 0)),
		"Cancel":    errorOf(q.Cancel(ctx, id)),
		"Pause":     q.Pause(ctx),
		"Resume":    q.Resume(ctx),
		"RetryDead": errorOf(q.RetryDead(ctx)),
		"Work":      workOnce(ctx, q),
	} {
		e := history.Event{Op: history.Called, Name: workload.Probed, ID: call}
		if err != nil {
			e.Error = err.Error()
		}
		n.log.Add(e)
	}
	return nil
}

func errorOf[T any](_ T, err error) error { return err }

// workOnce returns the first error that a worker reports, or nil if it gets a task first.
func workOnce(ctx context.Context, q *tasks.Queue[errand]) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	err := q.Work(ctx, func(context.Context, tasks.Task[errand]) error {
		stop(nil)
		return nil
	}, tasks.OnError(stop))
	if reported := context.Cause(ctx); !errors.Is(reported, context.Canceled) {
		return errors.Join(err, reported)
	}
	return err
}
