//go:build !released

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/e2e/internal/history"
	"github.com/timer/timer/e2e/internal/workload"
	"github.com/timer/timer/tasks"
)

var errSnoozed = errors.New(workload.Snoozed)

// startPolicies starts the work that the released library cannot do.
func (n *node) startPolicies(ctx context.Context) error {
	n.startQuotas(ctx)
	n.working.Go(func() { n.lead(ctx) })
	return errors.Join(n.startLanes(ctx), n.startRepeating(ctx))
}

// startLanes adds bursts of tasks to a queue with limits, and lone tasks without a lane.
func (n *node) startLanes(ctx context.Context) error {
	job := workload.Lanes
	queue, err := tasks.New[errand](n.store, job.Name)
	if err != nil {
		return err
	}
	var runs atomic.Int64
	n.work(ctx, job, queue, func(ctx context.Context, task tasks.Task[errand]) error {
		var result error
		switch {
		case task.Payload.FailFirst && task.Attempt == 1:
			result = errPlanned
		case task.Lane != "" && runs.Add(1)%15 == 0:
			result = errSnoozed
		}
		err := n.perform(ctx, workload.Job{Name: job.Name, Work: task.Payload.Work}, history.Event{ID: task.ID, Lane: task.Lane}, result)
		if errors.Is(err, errSnoozed) {
			go n.awaitPutback(queue, task.ID, timer.RunFrom(ctx).Token)
			return tasks.SnoozeLane(workload.Snooze)
		}
		return err
	})
	n.repeat(ctx, job, job.Period, func(rng *rand.Rand) error {
		if n.draining.Load() {
			return nil
		}
		// The limits must not turn a slow machine into a backlog without end.
		if stats, err := queue.Stats(ctx); err != nil || stats.Waiting > 3*workload.LaneBurst {
			return err
		}
		// Redis may have lost the limits.
		since := history.Now()
		if err := queue.SetLimits(ctx, tasks.Limit(workload.Total), tasks.Limit(workload.PerLane)); err != nil {
			return err
		}
		n.log.Add(history.Event{Op: history.Limited, Name: job.Name, Since: since})

		specs := make([]tasks.Spec[errand], workload.LaneBurst)
		lane, work := fmt.Sprint("lane", rng.IntN(3)), job.Work*time.Duration(rng.IntN(2))
		for i := range specs {
			specs[i] = tasks.Spec[errand]{ID: n.newID(), Lane: lane, Payload: errand{Work: work, FailFirst: rng.IntN(8) == 0}}
		}
		return errors.Join(n.put(ctx, queue, specs...), n.put(ctx, queue, tasks.Spec[errand]{ID: n.newID()}))
	})
	return nil
}

// awaitPutback records when a task that has snoozed its lane is no longer running, if that is during the snooze.
func (n *node) awaitPutback(queue *tasks.Queue[errand], id string, token int64) {
	ctx, cancel := context.WithTimeout(context.Background(), workload.Snooze)
	defer cancel()
	for ctx.Err() == nil {
		time.Sleep(workload.Snooze / 20)
		if task, err := queue.Get(ctx, id); err == nil && task.State != tasks.Running {
			n.log.Add(history.Event{Op: history.Putback, Name: workload.Lanes.Name, ID: id, Token: token})
			return
		}
	}
}

func (n *node) put(ctx context.Context, queue *tasks.Queue[errand], specs ...tasks.Spec[errand]) error {
	since := history.Now()
	if err := queue.Put(ctx, specs...); err != nil {
		return err
	}
	for _, spec := range specs {
		n.log.Add(history.Event{Op: history.Accept, Name: workload.Lanes.Name, ID: spec.ID, Lane: spec.Lane, Since: since})
	}
	return nil
}

// startRepeating puts the repeating tasks again and again, as processes do when they start. Each
// has the name of its job for an id.
func (n *node) startRepeating(ctx context.Context) error {
	job := workload.Job{Name: workload.Repeating}
	queue, err := tasks.New[errand](n.store, job.Name)
	if err != nil {
		return err
	}
	n.work(ctx, job, queue, func(ctx context.Context, task tasks.Task[errand]) (result error) {
		if task.Payload.FailFirst && task.Attempt == 1 {
			result = errPlanned
		}
		previous := timer.RunFrom(ctx).Previous.UTC()
		return n.perform(ctx, workload.Job{Name: task.ID, Work: task.Payload.Work}, history.Event{Start: previous}, result)
	})
	every, flaky, long := workload.EverySlotTask, workload.FlakyTask, workload.LongTask
	n.repeat(ctx, job, time.Second, func(*rand.Rand) error {
		return queue.Put(ctx,
			tasks.Spec[errand]{ID: every.Name, Payload: errand{Work: every.Work}, Repeat: tasks.Repeat{Every: every.Period, CatchUpAll: true}},
			tasks.Spec[errand]{ID: flaky.Name, Payload: errand{Work: flaky.Work, FailFirst: true}, Repeat: tasks.Repeat{Cron: "* * * * * *"}},
			tasks.Spec[errand]{ID: long.Name, Payload: errand{Work: long.Work}, Repeat: tasks.Repeat{Every: long.Period}})
	})
	return nil
}

func (n *node) startQuotas(ctx context.Context) {
	job := workload.Quota
	shared := n.store.Quota(job.Name, workload.QuotaSize, job.Period)
	n.repeat(ctx, job, job.Period/4, func(rng *rand.Rand) error {
		since, cost := history.Now(), 1+rng.IntN(3)
		decision, err := shared.Allow(ctx, cost)
		if decision.OK {
			n.log.Add(history.Event{Op: history.Allow, Name: job.Name, Since: since, Count: cost})
		}
		return err
	})
	// A quota that nobody else knows gives a wrong answer if one call spends twice.
	n.repeat(ctx, job, job.Period/2, func(*rand.Rand) error {
		since, name := history.Now(), n.newID()
		decision, err := n.store.Quota(name, 5, time.Minute).Allow(ctx, 2)
		if err == nil && (!decision.OK || decision.Remaining != 3) {
			n.log.Add(history.Event{Op: history.Wrong, Name: job.Name, ID: name, Since: since, Error: fmt.Sprintf("2 of a new quota of 5: %+v", decision)})
		}
		return err
	})
}

// lead campaigns until ctx ends. After each whole term it resigns and rests, so that another has to follow.
func (n *node) lead(ctx context.Context) {
	for ctx.Err() == nil {
		terms := 0
		err := n.store.Lead(ctx, workload.Leader.Name, func(ctx context.Context) error {
			terms++
			// After a second failure, Lead's own pause would grow beyond the rest.
			if err := n.perform(ctx, workload.Leader, history.Event{}, nil); err != nil && terms == 1 {
				return err
			}
			return timer.ErrStop
		})
		if err != nil {
			n.log.Add(history.Event{Op: history.Flaw, Error: "Lead returned " + err.Error()})
			return
		}
		select {
		case <-time.After(workload.Lease):
		case <-ctx.Done():
		}
	}
}
