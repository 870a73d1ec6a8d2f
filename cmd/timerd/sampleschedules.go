package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/tasks"
)

type sampleReport struct {
	To string `json:"to"`
}

// runSampleSchedules keeps a queue going in which each customer has picked when their report is sent.
func runSampleSchedules(ctx context.Context, store *timer.Store) error {
	q, err := tasks.New[sampleReport](store, "customer-reports")
	if err != nil {
		return err
	}
	repeats := []tasks.Repeat{
		{Cron: "0 8 * * mon", Zone: "Europe/Berlin"},
		{Every: 45 * time.Second},
		{Cron: "30 17 * * mon-fri", Zone: "America/New_York"},
		{Cron: "*/10 * * * *", Jitter: time.Minute},
		{Cron: "0 9 1 * *", Zone: "Asia/Tokyo"},
	}
	specs := make([]tasks.Spec[sampleReport], 15)
	for i := range specs {
		customer := fmt.Sprint("customer-", 101+i)
		specs[i] = tasks.Spec[sampleReport]{ID: customer, Payload: sampleReport{customer + "@example.com"}, Repeat: repeats[i%len(repeats)]}
	}
	const bounces, paused = "customer-108", "customer-105"
	if err := errors.Join(q.Put(ctx, specs...), q.PauseTask(ctx, paused)); err != nil {
		return err
	}
	for _, id := range []string{"customer-101", "customer-103", bounces} {
		if _, err := q.Reset(ctx, id, 0); err != nil {
			return err
		}
	}
	work := func(ctx context.Context, t tasks.Task[sampleReport]) error {
		if t.ID == bounces {
			return tasks.Permanent(errors.New("550 5.2.2 the mailbox is full"))
		}
		return pretendToWork(ctx, time.Second)
	}
	return q.Work(ctx, work, tasks.Grace(0), tasks.OnError(func(error) {}))
}
