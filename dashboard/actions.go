package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"
)

// actionTimeout is how long someone who has pressed a button waits for an answer.
const actionTimeout = 5 * time.Second

// A verb names an action in an address.
type verb string

const (
	pause     verb = "pause"
	resume    verb = "resume"
	endSnooze verb = "end-snooze"
	runNow    verb = "run"
	backfill  verb = "backfill"
	interrupt verb = "interrupt"
	forget    verb = "forget"
	retry     verb = "retry"
	retryAll  verb = "retry-dead"
	cancel    verb = "cancel"
	discard   verb = "delete"
)

// An action is what a button does to the job, queue, lane or task at an address.
type action struct {
	on    view
	verb  verb
	Label string

	// ask, if set, returns what to ask first. run returns the notice.
	ask func(context.Context, *dashboard, order) (question, error)
	run func(context.Context, *dashboard, order) (string, error)

	Destroys  bool          // its subject is gone afterwards
	mayVanish bool          // its subject may be gone at any moment afterwards
	timeLimit time.Duration // at most, if it may go on after actionTimeout
}

var actions = slices.Concat(jobActions(), queueActions(), laneActions(), taskActions())

func findAction(on view, v verb) (action, bool) {
	i := slices.IndexFunc(actions, func(a action) bool { return a.on == on && a.verb == v })
	if i < 0 {
		return action{}, false
	}
	return actions[i], true
}

// An order is what an action is given.
type order struct {
	At   address // of its subject
	Name string  // the subject's, in quotes
	Slot string  // of a backfill
	Seen string  // as in its question, or empty if a program has skipped that
}

// A question is asked before an action that cannot be undone.
type question struct {
	Heading, Consequence string
	Seen                 string // what was true of the subject, if the action depends on that
}

type confirmPage struct {
	frame
	Button   button
	Question question
}

func (d *dashboard) serveAction(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	from, _ := url.ParseQuery(query.Get("back")) // what cannot be read leads to the first page
	f := d.frame(parseAddress(from))
	if err := d.act(w, r, f); err != nil {
		d.fail(w, f, explain(err))
	}
}

// act answers a press on the page f, unless it returns an error.
func (d *dashboard) act(w http.ResponseWriter, r *http.Request, f frame) error {
	subject := parseAddress(r.URL.Query())
	a, ok := findAction(subject.View, verb(r.URL.Query().Get("do")))
	if !ok {
		return badRequest("there is no such action")
	}
	if err := subject.check(); err != nil {
		return err
	}
	o := order{At: subject, Name: quoted(subject.Label()), Slot: r.FormValue("slot"), Seen: r.PostFormValue("seen")}
	b := f.button(f.At, subject, a)

	if a.ask != nil && r.PostFormValue("sure") != "yes" {
		ctx, cancel := context.WithTimeout(r.Context(), pageTimeout)
		defer cancel()
		q, err := a.ask(ctx, d, o)
		if err == nil {
			d.render(w, http.StatusOK, &confirmPage{f.named("confirm", q.Heading), b, q})
		}
		return err
	}

	// A browser drops the first request of a double click, which must not cut the action short.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), cmp.Or(a.timeLimit, actionTimeout))
	defer cancel()
	p := pressOf(r)
	if err := d.once(ctx, p, func() (string, error) { return a.run(ctx, d, o) }); err != nil {
		if failure := explain(err); failure.Outage {
			return inDoubt(failure.Heading, failure.Detail)
		}
		return err
	}
	redirect(w, b.afterwards("done", string(p)))
	return nil
}

func quoted(label string) string { return "“" + label + "”" }

// pauseOrResume carries out an order to pause or to resume, and says whether that was a change.
func pauseOrResume(ctx context.Context, o order, was, paused bool, set func(context.Context) error) (string, error) {
	switch {
	case was && paused:
		return o.Name + " was already paused.", nil
	case was:
		return "Resumed " + o.Name + ".", set(ctx)
	case paused:
		return "Paused " + o.Name + ".", set(ctx)
	}
	return o.Name + " was not paused.", nil
}

// pauseOrResumeVerb returns the verb that pauses, or undoes that.
func pauseOrResumeVerb(paused bool) verb {
	if paused {
		return resume
	}
	return pause
}
