package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/memredis"
	innerrun "github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/store"
	"github.com/timer/timer/internal/turn"
)

// A samplePast gives the samples a history, so that the demo's charts are full
// from the start. It winds the embedded server's clock back and takes each job
// through its slots, so nothing else may be using the server.
type samplePast struct {
	server       *memredis.Server
	store        *timer.Store
	present, now time.Time
}

func makeSamplePast(ctx context.Context, server *memredis.Server) error {
	client := redis.NewClient(server.Options())
	defer client.Close()
	s, err := timer.NewStore(client)
	if err != nil {
		return err
	}
	p := &samplePast{server: server, store: s, present: time.Now()}
	defer p.goTo(time.Time{})
	for _, j := range sampleJobs() {
		if err := p.replay(ctx, j); err != nil {
			return fmt.Errorf("sample job %s: %w", j.name, err)
		}
	}
	return nil
}

func (p *samplePast) goTo(t time.Time) {
	p.now = t
	p.server.StopClock(t)
}

func (p *samplePast) replay(ctx context.Context, j sampleJob) error {
	const runs = 21 // the first visit only starts the clock
	schedule, err := j.schedule()
	if err != nil {
		return err
	}
	end := p.present.Add(-j.stopped)
	next := schedule.Next(end)
	start := end.Add(-runs * min(schedule.Next(next).Sub(next), 24*time.Hour))

	for slot := schedule.Next(start); slot.Before(end); slot = schedule.Next(slot) {
		p.goTo(slot)
		if err := p.visit(ctx, j, schedule); err != nil {
			return err
		}
	}
	if j.paused {
		return p.store.Job(j.kind, j.name).Pause(ctx)
	}
	return nil
}

// visit does what a process with the job would do at this time.
func (p *samplePast) visit(ctx context.Context, j sampleJob, schedule timer.Schedule) error {
	work := func(ctx context.Context) error {
		age := p.present.Sub(p.now)
		took, err := j.draw(age)
		p.goTo(p.now.Add(min(took, age)))
		// A run's end is reckoned by the local clock, unless its record has been written meanwhile.
		return errors.Join(err, p.store.Job(j.kind, j.name).Resume(ctx))
	}
	if j.kind != timer.KindTimer {
		return j.call(ctx, p.store, schedule, work)
	}

	// A timer sleeps by the local clock, which cannot be wound back.
	plan := turn.Plan{Interval: j.every, Attempts: 1}
	if j.cron != "" {
		plan.Schedule = schedule
	}
	slots := (*store.Store)(p.store).Turns().Turn(innerrun.Timer, j.name).Slots(plan)
	advice, err := slots.Claim(ctx, turn.Local{})
	if advice.Grant == nil {
		return err
	}
	if err := advice.Grant.Hold(ctx, nil); err != nil {
		return err
	}
	_, err = slots.Finish(ctx, advice.Grant, turn.Result{Outcome: innerrun.Failed, Err: work(ctx)}, turn.Local{})
	return err
}
