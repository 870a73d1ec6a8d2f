package dashboard

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/display"
)

func jobActions() []action {
	return []action{
		{on: viewJob, verb: pause, Label: "Pause", run: onJob(pauseJob)},
		{on: viewJob, verb: resume, Label: "Resume", run: onJob(resumeJob)},
		{on: viewJob, verb: runNow, Label: "Run now", run: onJob(runJob)},
		{on: viewJob, verb: backfill, Label: "Run slot", run: onJob(runSlot)},
		{on: viewJob, verb: interrupt, Label: "Interrupt", ask: onJob(askInterrupt), run: onJob(interruptJob)},
		{on: viewJob, verb: forget, Label: "Forget", ask: onJob(askForget), run: onJob(forgetJob), Destroys: true},
	}
}

// A jobOrder is an order with its job, and the job's status just before.
type jobOrder struct {
	order
	job timer.Job
	was timer.Status
}

func onJob[R any](fn func(context.Context, jobOrder) (R, error)) func(context.Context, *dashboard, order) (R, error) {
	return func(ctx context.Context, d *dashboard, o order) (none R, err error) {
		job := d.jobAt(o.At)
		status, err := job.Status(ctx)
		if err != nil {
			return none, err
		}
		return fn(ctx, jobOrder{o, job, status})
	}
}

func pauseJob(ctx context.Context, o jobOrder) (string, error) {
	notice, err := pauseOrResume(ctx, o.order, o.was.Paused, true, o.job.Pause)
	if o.was.Running {
		notice += " The run that has begun goes on."
	}
	return notice, err
}

func resumeJob(ctx context.Context, o jobOrder) (string, error) {
	return pauseOrResume(ctx, o.order, o.was.Paused, false, o.job.Resume)
}

func runJob(ctx context.Context, o jobOrder) (string, error) {
	if err := o.job.RunNow(ctx); err != nil {
		return "", o.explainRefusal(err)
	}
	if is, err := o.job.Status(ctx); err == nil && len(is.Requested) > 0 && slices.EqualFunc(is.Requested, o.was.Requested, time.Time.Equal) {
		return "A run of " + o.Name + " had been asked for already, and is still waiting.", nil
	}
	return "Asked for a run of " + o.Name + "." + o.whenItStarts(), nil
}

func runSlot(ctx context.Context, o jobOrder) (string, error) {
	slot, err := parseSlot(o.Slot)
	if err != nil {
		return "", err
	}
	what := "a run of " + o.Name + " for " + exactTime(slot)
	if slices.ContainsFunc(o.was.Requested, slot.Equal) {
		return capital(what) + " had been asked for already, and is still waiting.", nil
	}
	if err := o.job.RunSlot(ctx, slot); err != nil {
		return "", o.explainRefusal(err)
	}
	notice := "Asked for " + what + "." + o.whenItStarts()
	if o.was.Paused && o.was.LastFailure.After(o.was.LastSuccess) {
		notice += " If the pause is holding a retry, it waits for that."
	}
	return notice, nil
}

// explainRefusal tells a job that takes no extra run from a Redis that is away.
func (o jobOrder) explainRefusal(err error) error {
	const mostRequests = 1000
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return err
	case len(o.was.Coming) == 0 && !o.was.Running && o.was.Kind == timer.KindTimer:
		return conflict(o.Name + " has ended. Forget it to let it start again")
	case len(o.was.Requested) >= mostRequests:
		return conflict(display.Count(len(o.was.Requested)) + " extra runs are waiting, which is the limit")
	}
	return err
}

func (o jobOrder) whenItStarts() string {
	switch {
	case o.was.Kind == timer.KindSchedule:
		return " It starts when the application next calls this schedule."
	case o.was.Running:
		return " It starts after the run that is going on."
	}
	return ""
}

// parseSlot reads a time as a browser's field or a person gives it. Without a zone it is in UTC.
func parseSlot(text string) (time.Time, error) {
	text = strings.Replace(strings.TrimSpace(text), " ", "T", 1)
	for _, layout := range []string{time.RFC3339Nano, "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if slot, err := time.Parse(layout, text); err == nil {
			return slot, nil
		}
	}
	return time.Time{}, badRequest("give the slot as a date and a time in UTC, such as 2027-03-27 02:30")
}

// runIdentity tells one run of a job from the next.
func runIdentity(s timer.Status) string { return strconv.FormatInt(s.RunningSince.UnixMicro(), 10) }

func askInterrupt(_ context.Context, o jobOrder) (question, error) {
	if !o.was.Running {
		return question{}, conflict(o.Name + " is no longer running")
	}
	run := "The run"
	if o.was.Holder != "" {
		run += " that began at " + exactTime(o.was.RunningSince) + " on " + display.Text(o.was.Holder)
	}
	run += " is cancelled and counts as failed. "
	if o.was.Kind == timer.KindLeader {
		run += "The processes then choose a leader anew. "
	}
	return question{
		Heading: "Interrupt the run of " + o.Name + "?", Seen: runIdentity(o.was),
		Consequence: run + "If its callback does not return, its lease lapses, and the job goes on in another process beside it.",
	}, nil
}

func interruptJob(ctx context.Context, o jobOrder) (string, error) {
	switch {
	case !o.was.Running:
		return "", conflict("the run of " + o.Name + " had ended by itself")
	case o.Seen != "" && o.Seen != runIdentity(o.was):
		return "", conflict("that run of " + o.Name + " had ended by itself, and another has begun")
	}
	return "Interrupted the run of " + o.Name + ".", o.job.Interrupt(ctx)
}

func askForget(_ context.Context, o jobOrder) (question, error) {
	q := question{
		Heading: "Forget " + o.Name + "?", Seen: strconv.FormatBool(o.was.Paused),
		Consequence: "Its record and history are deleted for good. A process that still has the job starts it again as a new one, " +
			"so a one-shot runs again and a window loses its position.",
	}
	if o.was.Paused {
		q.Consequence = "It is paused, and forgetting it ends the pause: it may run at once. " + q.Consequence
	}
	return q, nil
}

func forgetJob(ctx context.Context, o jobOrder) (string, error) {
	if o.was.Paused && o.Seen == "false" {
		return "", conflict(o.Name + " has been paused meanwhile, and forgetting it would end the pause")
	}
	return "Forgot " + o.Name + ".", o.job.Forget(ctx)
}
