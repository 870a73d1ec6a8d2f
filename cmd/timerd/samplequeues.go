package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/tasks"
)

// A sampleQueue is a task queue of the demo's shop.
type sampleQueue struct {
	name, noun string
	waiting    int           // how many tasks it keeps
	spread     time.Duration // the mean of their delays
	behind     time.Duration // it has had no worker for this long
	paused     bool

	faults []string // why tasks fail
	dead   int      // how many have done so for good at the start
}

func sampleQueues() []sampleQueue {
	return []sampleQueue{
		{name: "emails", noun: "receipt", waiting: 340, spread: 8 * time.Minute, dead: 4,
			faults: []string{"550 5.1.1 the mailbox does not exist", "451 4.3.0 the mail server is busy"}},
		{name: "payments", noun: "capture", waiting: 120, spread: 3 * time.Hour, dead: 2,
			faults: []string{"the card was declined: insufficient funds"}},
		{name: "invoices", noun: "invoice", waiting: 90, spread: 25 * time.Minute, behind: 20 * time.Minute},
		{name: "review-requests", noun: "review", waiting: 210, spread: 4 * 24 * time.Hour, paused: true},
		{name: "stock-holds", noun: "hold", waiting: 60, spread: 40 * time.Second},
	}
}

type sampleOrder struct {
	Order    int      `json:"order"`
	Customer string   `json:"customer"`
	Items    []string `json:"items"`
	Cents    int      `json:"total_cents"`
}

// newTasks makes n tasks, due around spread after from.
func (s sampleQueue) newTasks(n int, from time.Time, spread time.Duration) []tasks.Spec[sampleOrder] {
	items := []string{"kettle", "teapot", "green tea", "mug", "strainer", "tray"}
	specs := make([]tasks.Spec[sampleOrder], n)
	for i := range specs {
		order, first := 100_000+rand.IntN(900_000), rand.IntN(len(items)-1)
		specs[i] = tasks.Spec[sampleOrder]{
			ID: fmt.Sprintf("%s-%d", s.noun, order),
			At: from.Add(time.Duration(rand.ExpFloat64() * float64(spread))),
			Payload: sampleOrder{
				order, fmt.Sprintf("customer-%d@example.com", rand.IntN(5000)), items[first:][:1+rand.IntN(2)], 450 + 50*rand.IntN(200),
			},
		}
	}
	return specs
}

// run fills the queue, and then keeps it going until ctx ends.
func (s sampleQueue) run(ctx context.Context, store *timer.Store) error {
	q, err := tasks.New[sampleOrder](store, s.name)
	if err != nil {
		return err
	}
	// These fail when the worker first meets them, so that a retry succeeds.
	doomed := s.newTasks(s.dead, time.Now().Add(-3*time.Hour), 10*time.Minute)
	if err := q.Put(ctx, append(doomed, s.newTasks(s.waiting, time.Now().Add(-s.behind), s.spread)...)...); err != nil || s.behind > 0 {
		return err
	}
	if s.paused {
		if err := q.Pause(ctx); err != nil {
			return err
		}
	}
	work := func(ctx context.Context, t tasks.Task[sampleOrder]) error {
		if len(s.faults) > 0 && time.Since(t.Due) > time.Hour && t.Attempt == 1 {
			return tasks.Permanent(errors.New(s.faults[0]))
		}
		if err := pretendToWork(ctx, time.Second+rand.N(2*time.Second)); err != nil {
			return err
		}
		if len(s.faults) > 1 && rand.IntN(8) == 0 {
			return tasks.RetryAfter(errors.New(s.faults[1]), 30*time.Second)
		}
		return q.Put(ctx, s.newTasks(1, time.Now(), s.spread)...) // another order comes in
	}
	return q.Work(ctx, work, tasks.Grace(0), tasks.OnError(func(error) {}))
}
