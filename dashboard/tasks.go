package dashboard

import (
	"context"
	"errors"
	"iter"
	"time"
	"unicode/utf8"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
)

// A list shows so many characters of a payload or an error, which take up to so many bytes.
const (
	previewLength = 160
	previewBytes  = (previewLength + 1) * utf8.UTFMax
)

// A taskView is a task as a list and its own page show it.
type taskView struct {
	queue.Task
	At      address
	Badge   badge
	Damaged bool
	Trouble string // with its run
	Target  target
	Held    []string  // why it would not start if it were due
	End     time.Time // when it died, or until when it is kept
	Buttons []button
}

// A taskList is the tasks on one page.
type taskList struct {
	Tab   string // empty for a search
	Rows  []taskView
	Pager pager
}

// newTaskView takes a task as a queue returns it, with the error if it is damaged. It
// is in a row of a list, or for 0 on its own page.
func (f *frame) newTaskView(row int, t queue.Task, damage error) taskView {
	v := taskView{Task: t, At: f.At.Task(t.ID).openedFrom(f.At, row), Damaged: damage != nil}
	v.Badge = taskBadge(t)
	verbs := taskVerbs(t, row == 0)
	if v.Damaged {
		v.Badge = badge{"Unreadable", bad}
		v.LastError = damage.Error()
		verbs = []verb{discard}
	}
	v.Buttons = f.buttons(row, v.At, verbs...)
	return v
}

func taskBadge(t queue.Task) badge {
	switch {
	case t.State == queue.Dead:
		return badge{"Dead", bad}
	case t.State == queue.Done:
		return badge{"Done", good}
	case t.State == queue.Running:
		return badge{"Running", busy}
	case t.Paused:
		return badge{"Paused", idle}
	case t.LastError != "" && t.Schedule != nil:
		return badge{"Failing", bad}
	case t.LastError != "":
		return badge{"Retrying", warn}
	}
	return badge{"Waiting", idle}
}

// taskVerbs returns what a task allows. Only a schedule can be paused here, since the first
// pause of another task would change its queue's format under workers that may be older.
func taskVerbs(t queue.Task, onItsPage bool) []verb {
	var verbs []verb
	switch {
	case t.State == queue.Done:
		return nil
	case t.State == queue.Dead:
		return []verb{retry, cancel}
	case t.Paused:
		verbs = []verb{resume}
	case t.Schedule != nil && t.State == queue.Waiting:
		verbs = []verb{runNow, pause}
	case t.Schedule != nil:
		verbs = []verb{pause}
	}
	if t.Schedule == nil || onItsPage {
		verbs = append(verbs, cancel)
	}
	return verbs
}

// OnHold reports whether the task's own pause keeps it from ever falling due.
func (v taskView) OnHold() bool { return v.Paused && v.State == queue.Waiting }

// Time is the one that a list shows, and TimeLabel says which that is.
func (v taskView) Time() time.Time {
	if v.End.IsZero() {
		return v.Due
	}
	return v.End
}

func (v taskView) TimeLabel() string {
	switch {
	case v.End.IsZero():
		return "Due"
	case v.State == queue.Done:
		return "Expires"
	}
	return "Died"
}

// Preview is the start of the payload, on one line.
func (v taskView) Preview() string { return display.Clip(v.Payload, previewLength) }

// ShortError is the start of the error, on one line.
func (v taskView) ShortError() string { return display.Clip(v.LastError, previewLength) }

// completeTasks adds to some tasks of a queue what their records do not hold. Of those
// that are dead or done, all are in one state.
func (d *dashboard) completeTasks(ctx context.Context, f *frame, q *queue.Queue, stats queue.Stats, views []taskView) error {
	var (
		lanes, ids []string
		ended      queue.State
	)
	for _, v := range views {
		lanes = append(lanes, v.Lane)
		ids = append(ids, v.ID)
		if v.State == queue.Dead || v.State == queue.Done {
			ended = v.State
		}
	}
	found, err := q.Inspect(ctx, lanes...)
	if err != nil {
		return err
	}
	ends, err := q.EndTimes(ctx, ended, ids...)
	if err != nil {
		return err
	}
	troubles, err := q.Troubles(ctx, stats.Counts)
	if err != nil {
		return err
	}
	targets, err := fetchEach(views, func(_ int, v taskView) (target, error) { return d.targetOfTask(ctx, v) })
	if err != nil {
		return err
	}
	for i := range views {
		v := &views[i]
		v.End = ends[i]
		v.Target = targets[i]
		if v.State == queue.Waiting {
			v.Held = f.heldBy(stats, found, v.Lane, "its lane", v.Target)
		}
		if trouble := troubles.ByID[v.ID]; trouble != "" && v.State == queue.Running {
			v.Badge, v.Trouble = describeTrouble(trouble)
		}
	}
	return nil
}

func (d *dashboard) listTasks(ctx context.Context, f *frame, q *queue.Queue, stats queue.Stats, tasks iter.Seq2[queue.Task, error]) (taskList, error) {
	var list taskList
	for t, err := range tasks {
		if err != nil && t.ID == "" {
			return list, err
		}
		list.Rows = append(list.Rows, f.newTaskView(len(list.Rows)+1, t, err))
	}
	return list, d.completeTasks(ctx, f, q, stats, list.Rows)
}

// findTask lists the task whose id was typed, if there is one.
func (d *dashboard) findTask(ctx context.Context, f *frame, q *queue.Queue, stats queue.Stats) (taskList, error) {
	for _, id := range display.Readings(f.At.Search) {
		t, err := q.Get(ctx, id)
		switch {
		case err == nil || errors.Is(err, backend.ErrDamaged):
			t.ID = id
			rows := []taskView{f.newTaskView(1, t, err)}
			return taskList{Rows: rows}, d.completeTasks(ctx, f, q, stats, rows)
		case !errors.Is(err, queue.ErrNotFound) && !errors.Is(err, backend.ErrInvalid):
			return taskList{}, err
		}
	}
	return taskList{}, nil
}
