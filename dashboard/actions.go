package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
)

// An action is what a button does to the job, queue or task at a place.
type action struct {
	on   view
	verb string

	Label string
	done  string // the notice, with %s for the subject
	run   func(ctx context.Context, d *dashboard, at place) error

	// An action with a question asks it first.
	question, Consequence string
	Destroys              bool // its subject is gone afterwards
}

// The verbs.
const (
	pause     = "pause"
	resume    = "resume"
	runNow    = "run"
	interrupt = "interrupt"
	forget    = "forget"
	retry     = "retry"
	retryAll  = "retry-dead"
	cancel    = "cancel"
)

// onJob runs fn on the job at a place. If that fails although the job can be
// read, the fault is not an outage, but what was asked for.
func onJob(fn func(timer.Job, context.Context) error) func(context.Context, *dashboard, place) error {
	return func(ctx context.Context, d *dashboard, at place) error {
		err := fn(d.jobAt(at), ctx)
		if err == nil {
			return nil
		}
		if _, unread := d.jobAt(at).Status(ctx); unread != nil {
			return err
		}
		return conflict(display.Text(cmp.Or(errors.Unwrap(err), err).Error()))
	}
}

func jobActions() []action {
	return []action{
		{on: viewJob, verb: pause, Label: "Pause", done: "Paused %s.", run: onJob(timer.Job.Pause)},
		{on: viewJob, verb: resume, Label: "Resume", done: "Resumed %s.", run: onJob(timer.Job.Resume)},
		{on: viewJob, verb: runNow, Label: "Run now", done: "Asked for a run of %s.", run: onJob(timer.Job.RunNow)},
		{
			on: viewJob, verb: interrupt, Label: "Interrupt", done: "Any run of %s has been interrupted.", run: onJob(timer.Job.Interrupt),
			question: "Interrupt the run of %s?",
			Consequence: "Whatever run is going on is cancelled and counts as failed. If its callback does not return, " +
				"its lease lapses, and the job goes on in another process beside it.",
		},
		{
			on: viewJob, verb: forget, Label: "Forget", done: "Forgot %s.", run: onJob(timer.Job.Forget),
			question: "Forget %s?", Destroys: true,
			Consequence: "Its record and history are deleted for good. A process that still has the job starts it again as a new one, " +
				"so a one-shot runs again and a window loses its position.",
		},
	}
}

func queueActions() []action {
	return []action{
		{
			on: viewQueue, verb: pause, Label: "Pause", done: "Paused %s.",
			run: func(ctx context.Context, d *dashboard, at place) error { return d.queueAt(at).Pause(ctx) },
		},
		{
			on: viewQueue, verb: resume, Label: "Resume", done: "Resumed %s.",
			run: func(ctx context.Context, d *dashboard, at place) error { return d.queueAt(at).Resume(ctx) },
		},
		{
			on: viewQueue, verb: retryAll, Label: "Retry all dead", done: "The dead tasks of %s are due again.",
			question:    "Retry all dead tasks of %s?",
			Consequence: "They all become due at once, with their attempts counted afresh.",
			run: func(ctx context.Context, d *dashboard, at place) error {
				_, err := d.queueAt(at).RetryDead(ctx)
				return err
			},
		},
		{on: viewTask, verb: retry, Label: "Retry", done: "%s is due again.", run: retryTask},
		{
			on: viewTask, verb: cancel, Label: "Cancel", done: "Cancelled %s.",
			question: "Cancel the task %s?", Destroys: true,
			Consequence: "It is deleted for good, with its payload. If it is running, its context is cancelled.",
			run: func(ctx context.Context, d *dashboard, at place) error {
				_, err := d.queueAt(at).Cancel(ctx, at.ID)
				return err
			},
		},
	}
}

// retryTask leaves a task alone that is no longer dead: on a page that is out
// of date, the button must not make it run twice or early.
func retryTask(ctx context.Context, d *dashboard, at place) error {
	was, err := d.queueAt(at).Revive(ctx, at.ID)
	if err == nil && was != queue.Dead {
		return conflict("the task is no longer dead, but " + string(was))
	}
	return err
}

// toggle returns the verb that pauses, or undoes that.
func toggle(paused bool) string {
	if paused {
		return resume
	}
	return pause
}

func (d *dashboard) action(on view, verb string) (action, bool) {
	for _, a := range d.known {
		if a.on == on && a.verb == verb {
			return a, true
		}
	}
	return action{}, false
}

// A button is an action on one subject.
type button struct {
	action
	Subject string
	Target  string // where its form goes
	Leaves  bool   // it leads to the list, since the subject's page may be gone
}

// buttons returns the buttons for a subject, which lead back to the page at from.
func (d *dashboard) buttons(from, subject place, verbs ...string) []button {
	buttons := make([]button, len(verbs))
	for i, verb := range verbs {
		a, _ := d.action(subject.View, verb)
		buttons[i] = button{
			action: a, Subject: subject.Label(),
			Target: subject.URL("do", verb, "back", strings.TrimPrefix(from.URL(), "?")),
			Leaves: from.View == subject.View && (a.Destroys || verb == retry),
		}
	}
	return buttons
}

type confirmPage struct {
	frame
	button
}

func (d *dashboard) serveAction(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	from, _ := url.ParseQuery(query.Get("back")) // what cannot be read leads to the first page
	subject, back := parsePlace(query), parsePlace(from)

	a, ok := d.action(subject.View, query.Get("do"))
	if !ok {
		d.fail(w, back, badRequest("there is no such action"))
		return
	}
	if err := subject.check(); err != nil {
		d.fail(w, back, err)
		return
	}
	b := d.buttons(back, subject, a.verb)[0]
	if a.question != "" && r.PostFormValue("sure") != "yes" {
		f := d.frame(back).as("confirm", fmt.Sprintf(a.question, quoted(subject.Label())))
		d.render(w, http.StatusOK, &confirmPage{f, b})
		return
	}
	if err := a.run(r.Context(), d, subject); err != nil {
		d.fail(w, back, err)
		return
	}
	if b.Leaves {
		back = back.Parent()
	}
	redirect(w, back.URL("done", string(a.on)+"."+a.verb, "of", shortName(subject.Label())))
}

// notice says what the action did that redirected to this query, if one did.
func (d *dashboard) notice(query url.Values) string {
	on, verb, _ := strings.Cut(query.Get("done"), ".")
	a, ok := d.action(view(on), verb)
	if !ok {
		return ""
	}
	return fmt.Sprintf(a.done, quoted(query.Get("of")))
}

func quoted(name string) string { return "“" + shortName(name) + "”" }

func shortName(name string) string { return display.Clip(name, 60) }
