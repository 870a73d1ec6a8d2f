package main

import (
	"context"
	"fmt"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/display"
)

// change applies an action to the job, and tells what that means for it.
func (a *oneJob) change(ctx context.Context, c *console, redis *redisFlags, action string,
	apply func(timer.Job, context.Context) error, tell func(title string, before display.Job) string,
) error {
	return a.withJob(ctx, redis, func(_ connection, job timer.Job, j display.Job) error {
		if err := apply(job, ctx); err != nil {
			return err
		}
		return a.printChange(c, changeReport{Kind: j.Kind, Name: text(j.Name), Action: action}, tell(fmt.Sprintf("%s %q", j.Kind, j.Name), j))
	})
}

type jobsPause struct{ oneJob }

func (cmd *jobsPause) Run(ctx context.Context, c *console, redis *redisFlags) error {
	return cmd.change(ctx, c, redis, "pause", timer.Job.Pause, func(title string, before display.Job) string {
		switch {
		case before.Paused:
			return "The " + title + " was paused already."
		case before.Running && before.Kind == timer.KindLeader:
			return "Paused " + title + ". " + before.Holder + " goes on leading until you stop it with timerd jobs interrupt."
		case before.Running:
			return "Paused " + title + ". The run that has begun on " + before.Holder + " goes on."
		}
		return "Paused " + title + "."
	})
}

type jobsResume struct{ oneJob }

func (cmd *jobsResume) Run(ctx context.Context, c *console, redis *redisFlags) error {
	return cmd.change(ctx, c, redis, "resume", timer.Job.Resume, func(title string, before display.Job) string {
		if !before.Paused {
			return "The " + title + " was not paused."
		}
		return "Resumed " + title + "."
	})
}

type jobsRun struct {
	oneJob
	Slot *string `placeholder:"TIME" help:"Run for this past slot, as a backfill: '2027-03-27 02:30' in the local zone, or RFC 3339."`
}

func (cmd *jobsRun) Run(ctx context.Context, c *console, redis *redisFlags) error {
	ask, forSlot := timer.Job.RunNow, ""
	if cmd.Slot != nil {
		slot, err := parseTime("--slot", *cmd.Slot, time.Local)
		if err != nil {
			return err
		}
		ask = func(job timer.Job, ctx context.Context) error { return job.RunSlot(ctx, slot) }
		forSlot = ", for the slot of " + localTime(slot)
	}
	return cmd.change(ctx, c, redis, "run", ask, func(title string, before display.Job) string {
		asked := "Asked for a run of " + title + forSlot + ". "
		switch {
		case before.Running:
			return asked + "It follows the run that has begun on " + before.Holder + "."
		case before.Kind == timer.KindSchedule:
			return asked + "It starts when the application next calls the schedule."
		case before.Health.NeedsAttention() && before.Lag >= time.Second:
			return asked + "The timer is " + display.Duration(before.Lag) + " behind, so check that some process has it."
		}
		return asked + "See how it went with timerd jobs show."
	})
}

type jobsInterrupt struct{ oneJob }

func (cmd *jobsInterrupt) Run(ctx context.Context, c *console, redis *redisFlags) error {
	return cmd.change(ctx, c, redis, "interrupt", timer.Job.Interrupt, func(title string, before display.Job) string {
		switch {
		case before.Running && before.Holder != "":
			title += " on " + before.Holder
		case before.Running:
		case before.Kind == timer.KindTimer && before.Health == timer.HealthFailing:
			return "The " + title + " was not running. If it was waiting to retry, it has given that up."
		default:
			return "The " + title + " was not running."
		}
		return "Interrupted the run of " + title + ". Its lease ends when its callback returns, or else lapses."
	})
}

type jobsMove struct {
	oneJob
	To string `arg:"" placeholder:"TIME" help:"Where the next window starts: '2027-03-27 18:00' in the local zone, or RFC 3339."`
}

func (cmd *jobsMove) Run(ctx context.Context, c *console, redis *redisFlags) error {
	to, err := parseTime("the position", cmd.To, time.Local)
	if err != nil {
		return err
	}
	cmd.preferred = timer.KindWindow
	return cmd.withJob(ctx, redis, func(conn connection, _ timer.Job, j display.Job) error {
		if j.Kind != timer.KindWindow {
			return fmt.Errorf("%s %q has no position to move; only a window has one", j.Kind, j.Name)
		}
		if err := conn.store.SlidingWindow(j.Name).MoveTo(ctx, to); err != nil {
			return err
		}
		moved := fmt.Sprintf("Moved window %q from %s to %s.", j.Name, localTime(j.Position), localTime(to))
		if j.Running {
			moved += " The window that is running goes on, but is not recorded."
		}
		return cmd.printChange(c, changeReport{Kind: j.Kind, Name: text(j.Name), Action: "move"}, moved)
	})
}

type jobsForget struct{ oneJob }

func (cmd *jobsForget) Run(ctx context.Context, c *console, redis *redisFlags) error {
	return cmd.change(ctx, c, redis, "forget", timer.Job.Forget, func(title string, before display.Job) string {
		switch {
		case before.Kind == timer.KindRateLimit:
			return "Forgot " + title + "."
		case !before.Position.IsZero():
			return "Forgot " + title + ", which had reached " + localTime(before.Position) + "."
		}
		return "Forgot " + title + ". A process that still has it starts it anew."
	})
}
