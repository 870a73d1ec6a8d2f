package dashboard

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
)

// previewLength is how many characters of a payload or an error a list shows.
const previewLength = 160

// A taskView is a task as a list and its own page show it.
type taskView struct {
	At      place
	Badge   badge
	Lane    string
	Due     time.Time
	Attempt int
	Error   string
	Preview string
	Buttons []button
}

// newTaskView takes a task as a queue returns it, with the error if it is damaged.
func (d *dashboard) newTaskView(f *frame, t queue.Task, damage error) taskView {
	v := taskView{
		At:   place{View: viewTask, Kind: f.At.Kind, Name: f.At.Name, ID: t.ID},
		Lane: t.Lane, Due: t.Due, Attempt: t.Attempt, Error: t.LastError, Preview: display.Clip(t.Payload, previewLength),
	}
	verbs := []string{cancel}
	switch {
	case damage != nil:
		v.Badge, v.Error, verbs = badge{"Unreadable", bad}, damage.Error(), nil
	case t.State == queue.Dead:
		v.Badge, verbs = badge{"Dead", bad}, []string{retry, cancel}
	case t.State == queue.Done:
		v.Badge, verbs = badge{"Done", good}, nil
	case t.State == queue.Running:
		v.Badge = badge{"Running", busy}
	case t.LastError != "":
		v.Badge = badge{"Retrying", warn}
	default:
		v.Badge = badge{"Waiting", idle}
	}
	v.Buttons = d.buttons(f.At, v.At, verbs...)
	return v
}

// ShortError is the start of the error, on one line.
func (v taskView) ShortError() string { return display.Clip(v.Error, previewLength) }

type queuePage struct {
	frame
	Queue queueView
	State queue.State // of the tasks that are listed, unless they were searched for
	Tabs  []tile
	Tasks []taskView
	Pager pager
}

func (d *dashboard) queuePage(ctx context.Context, f frame) (page, error) {
	q := d.queueAt(f.At)
	p := &queuePage{frame: f.as("queue", f.At.Label()), State: queue.Waiting}
	surveyed, err := display.Survey(ctx, q)
	p.Queue = newQueueView(surveyed)
	if err != nil || p.Queue.Problem != "" {
		return p, err
	}
	if p.Queue.Waiting+p.Queue.Running+p.Queue.Dead == 0 {
		if err := d.checkListed(ctx, q.Ref); err != nil {
			return nil, err
		}
	}
	if p.Queue, err = d.completeQueue(ctx, &p.frame, p.Queue); err != nil {
		return nil, err
	}

	counts := map[queue.State]int{queue.Waiting: p.Queue.Waiting, queue.Running: p.Queue.Running, queue.Dead: p.Queue.Dead}
	states := []queue.State{queue.Waiting, queue.Running, queue.Dead}
	if p.Queue.Done > 0 {
		counts[queue.Done] = p.Queue.Done
		states = append(states, queue.Done)
	}
	if _, known := counts[queue.State(f.At.Show)]; known {
		p.State = queue.State(f.At.Show)
	}
	for _, state := range states {
		p.Tabs = append(p.Tabs, tile{
			Label: capital(string(state)), Count: counts[state],
			URL: f.At.Unsearched().Showing(string(state)).URL(), Current: state == p.State && f.At.Search == "",
		})
	}
	if f.At.Search != "" {
		p.Tasks, err = d.findTask(ctx, &p.frame, q)
		return p, err
	}

	p.Pager = paginate(f.At, counts[p.State])
	for t, err := range q.Page(ctx, p.State, p.Pager.Offset, pageSize, (previewLength+1)*utf8.UTFMax) {
		if err != nil && t.ID == "" {
			return nil, err
		}
		p.Tasks = append(p.Tasks, d.newTaskView(&p.frame, t, err))
	}
	return p, nil
}

// checkListed tells an empty queue from a mistyped name.
func (d *dashboard) checkListed(ctx context.Context, ref queue.Ref) error {
	refs, err := queue.All(ctx, d.inside())
	if err == nil && !slices.Contains(refs, ref) {
		return &problem{http.StatusNotFound, "No such queue", "A queue appears once it has held a task."}
	}
	return err
}

// findTask looks for the id that was typed: as it is, as a page would show it,
// and without spaces around it.
func (d *dashboard) findTask(ctx context.Context, f *frame, q *queue.Queue) ([]taskView, error) {
	typed := f.At.Search
	for _, id := range slices.Compact([]string{typed, display.Unescape(typed), display.Unescape(strings.TrimSpace(typed))}) {
		switch t, err := q.Get(ctx, id); {
		case err == nil || errors.Is(err, backend.ErrDamaged):
			t.ID = id
			return []taskView{d.newTaskView(f, t, err)}, nil
		case !errors.Is(err, queue.ErrNotFound) && !errors.Is(err, backend.ErrInvalid):
			return nil, err
		}
	}
	return nil, nil
}

type taskPage struct {
	frame
	Task    taskView
	Payload string
	Size    string
}

func (d *dashboard) taskPage(ctx context.Context, f frame) (page, error) {
	t, err := d.queueAt(f.At).Get(ctx, f.At.ID)
	if err != nil {
		return nil, err
	}
	p := &taskPage{frame: f.as("task", f.At.Label()), Payload: display.Payload([]byte(t.Payload)), Size: display.Plural(len(t.Payload), "byte")}
	p.Task = d.newTaskView(&p.frame, t, nil)
	return p, nil
}
