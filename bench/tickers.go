package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/robfig/cron/v3"

	"github.com/timer/timer"
)

func benchGroup(b *bench) timer.Option {
	g := timer.NewGroup()
	b.cleanup(func() { _ = g.Shutdown(context.Background()) })
	return timer.InGroup(g)
}

// inPhase starts each job's timer, and gives it the job's phase.
func inPhase(jobs []tickJob, start func(*tickJob) (*timer.Timer, error)) error {
	for i := range jobs {
		t, err := start(&jobs[i])
		if err != nil {
			return err
		}
		t.Reset(jobs[i].untilDue())
	}
	return nil
}

func groupTickers(ctx context.Context, b *bench, jobs []tickJob) error {
	group := benchGroup(b)
	return inPhase(jobs, func(j *tickJob) (*timer.Timer, error) { return timer.Every(ctx, j.interval, j.fn, group) })
}

func attachedTickers(ctx context.Context, b *bench, jobs []tickJob) error {
	// Each owner is an object of its own, as a connection or a cache would be.
	type owner struct{ *tickJob }
	group, owners := benchGroup(b), make([]*owner, 0, len(jobs))
	b.cleanup(func() { clear(owners) })
	return inPhase(jobs, func(j *tickJob) (*timer.Timer, error) {
		owners = append(owners, &owner{j})
		return timer.Attach(ctx, owners[len(owners)-1], j.interval, (*owner).run, timer.Recurring(), group)
	})
}

func loneTickers(ctx context.Context, b *bench, jobs []tickJob) error {
	timers := make([]*timer.Timer, 0, len(jobs))
	b.cleanup(func() {
		for _, t := range timers {
			t.Cancel()
		}
	})
	return inPhase(jobs, func(j *tickJob) (*timer.Timer, error) {
		t, err := timer.Every(ctx, j.interval, j.fn)
		if err == nil {
			timers = append(timers, t)
		}
		return t, err
	})
}

func sameSpec(int) string { return "* * * * * *" }

// ownSpec spells every second in a different way for each job.
func ownSpec(job int) string {
	return fmt.Sprintf("*,%d *,%d *,%d * *,%d *", job%60, job/60%60, job/3600%24, job/86400%12+1)
}

func cronTickers(specOf func(job int) string) tickStarter {
	return func(ctx context.Context, b *bench, jobs []tickJob) error {
		group := benchGroup(b)
		for i := range jobs {
			schedule, err := timer.Cron(specOf(i), nil)
			if err != nil {
				return err
			}
			if _, err := timer.At(ctx, schedule, jobs[i].fn, group); err != nil {
				return err
			}
		}
		return nil
	}
}

// afterFuncTickers is the least that a fixed rate takes: each callback sets its
// timer again.
func afterFuncTickers(_ context.Context, b *bench, jobs []tickJob) error {
	var stopped atomic.Bool
	timers, origin := make([]*time.Timer, len(jobs)), time.Now()
	b.cleanup(func() {
		stopped.Store(true)
		for _, t := range timers {
			t.Stop()
		}
	})
	for i := range jobs {
		fn, interval, phase := jobs[i].plain, jobs[i].interval, origin.Sub(jobs[i].first)
		var t *time.Timer
		t = time.AfterFunc(time.Hour, func() {
			fn()
			if !stopped.Load() {
				t.Reset(interval - (time.Since(origin)+phase)%interval)
			}
		})
		t.Reset(jobs[i].untilDue())
		timers[i] = t
	}
	return nil
}

func robfigTickers(_ context.Context, b *bench, jobs []tickJob) error {
	c := cron.New(cron.WithLocation(time.UTC))
	for i := range jobs {
		c.Schedule(&jobs[i], cron.FuncJob(jobs[i].plain))
	}
	c.Start()
	b.cleanup(func() { <-c.Stop().Done() })
	return nil
}

func robfigCronTickers(specOf func(job int) string) tickStarter {
	return func(_ context.Context, b *bench, jobs []tickJob) error {
		c := cron.New(cron.WithLocation(time.UTC), cron.WithSeconds())
		for i := range jobs {
			if _, err := c.AddFunc(specOf(i), jobs[i].plain); err != nil {
				return err
			}
		}
		c.Start()
		b.cleanup(func() { <-c.Stop().Done() })
		return nil
	}
}

func gocronTickers(_ context.Context, b *bench, jobs []tickJob) error {
	s, err := gocron.NewScheduler()
	if err != nil {
		return err
	}
	b.cleanup(func() { _ = s.Shutdown() })
	for i := range jobs {
		j := &jobs[i]
		first := gocron.WithStartAt(gocron.WithStartDateTimePast(j.first))
		if _, err := s.NewJob(gocron.DurationJob(j.interval), gocron.NewTask(j.plain), first); err != nil {
			return err
		}
	}
	s.Start()
	return nil
}
