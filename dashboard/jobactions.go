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
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/turn"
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
	job    timer.Job
	record turn.Turn // for the actions that must hit only what their question showed
	was    timer.Status
}

func onJob[R any](fn func(context.Context, jobOrder) (R, error)) func(context.Context, *dashboard, order) (R, error) {
	return func(ctx context.Context, d *dashboard, o order) (none R, err error) {
		job := d.jobAt(o.At)
		status, err := job.Status(ctx)
		if err != nil {
			return none, err
		}
		record := d.inside().Turns().Turn(run.Kind(o.At.Kind), o.At.Name)
		return fn(ctx, jobOrder{order: o, job: job, record: record, was: status})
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

func askInterrupt(ctx context.Context, o jobOrder) (question, error) {
	status, err := o.record.Status(ctx)
	if err != nil {
		return question{}, o.record.Wrap(err)
	}
	if !status.Running {
		return question{}, conflict(o.Name + " is no longer running")
	}
	effect := "The run"
	if status.Holder != "" {
		effect += " that began at " + exactTime(status.RunningSince) + " on " + display.Text(status.Holder)
	}
	effect += " is cancelled and counts as failed. "
	if o.was.Kind == timer.KindLeader {
		effect += "The processes then choose a leader anew. "
	}
	return question{
		Heading: "Interrupt the run of " + o.Name + "?", Seen: strconv.FormatInt(status.RunToken, 10),
		Consequence: effect + "If its callback does not return, its lease lapses, and the job goes on in another process beside it.",
	}, nil
}

func interruptJob(ctx context.Context, o jobOrder) (string, error) {
	notice := "Interrupted the run of " + o.Name + "."
	ended := "the run of " + o.Name + " had ended by itself"
	switch {
	case !o.was.Running:
		return "", conflict(ended)
	case o.Seen == "":
		return notice, o.job.Interrupt(ctx)
	}
	token, err := strconv.ParseInt(o.Seen, 10, 64)
	if err != nil {
		return "", badRequest("the form names no run")
	}
	err = o.record.InterruptRun(ctx, token)
	if !errors.Is(err, turn.ErrRunEnded) {
		return notice, o.record.Wrap(err)
	}
	if is, _ := o.job.Status(ctx); is.Running { // after an error it says only what is sure
		ended += ", and another has begun"
	}
	return "", conflict(ended)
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
	forget := o.record.Forget
	if o.Seen == "false" { // the question did not warn of a pause
		forget = o.record.ForgetUnlessPaused
	}
	err := forget(ctx)
	if errors.Is(err, turn.ErrPaused) {
		return "", conflict(o.Name + " has been paused meanwhile, and forgetting it would end the pause")
	}
	return "Forgot " + o.Name + ".", o.record.Wrap(err)
}
