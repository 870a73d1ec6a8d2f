package dashboard

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/delivery"
	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
)

// shownBytes is how much text of a payload its page has. A browser takes long over more.
const shownBytes = 16 << 10

type taskPage struct {
	frame
	Task      taskView
	Waits     []string    // why it has not started
	Coming    []time.Time // of a schedule
	Unplanned string      // why those are not known
	Payload   string
	Clipped   bool
}

// taskAt returns a task with why it cannot be read, if that is so.
func (d *dashboard) taskAt(ctx context.Context, at address) (t queue.Task, damage, err error) {
	t, err = d.queueAt(at).Get(ctx, at.ID)
	if t.ID != "" && errors.Is(err, backend.ErrDamaged) {
		return t, err, nil
	}
	return t, nil, err
}

func (d *dashboard) taskPage(ctx context.Context, f frame) (page, error) {
	t, damage, err := d.taskAt(ctx, f.At)
	if err != nil {
		return nil, err
	}
	q := d.queueAt(f.At)
	stats, err := q.Stats(ctx)
	if err != nil {
		return nil, err
	}
	views := []taskView{f.newTaskView(0, t, damage)}
	if err := d.completeTasks(ctx, &f, q, stats, views); err != nil {
		return nil, err
	}
	p := &taskPage{frame: f.named("task", f.At.Label()), Task: views[0]}
	p.Payload, p.Clipped = showPayload(t.Payload)
	const comingRuns = 5
	if coming, err := t.ComingRuns(f.Now, comingRuns); err != nil {
		p.Unplanned = err.Error()
	} else {
		p.Coming = coming
	}
	if t.State == queue.Waiting {
		p.Waits, err = p.whyItWaits(ctx, q, stats)
	}
	return p, err
}

func (p *taskPage) whyItWaits(ctx context.Context, q *queue.Queue, stats queue.Stats) ([]string, error) {
	t := p.Task
	if t.Paused {
		return append([]string{"It is paused."}, t.Held...), nil
	}
	if t.Due.After(p.Now) {
		what := "It is due "
		if t.Attempt > 0 && t.LastError != "" {
			what = "Attempt " + strconv.Itoa(t.Attempt) + " failed, and the next is due "
		}
		return append([]string{what + p.When(t.Due).Relative + "."}, t.Held...), nil
	}
	reasons := t.Held
	if len(reasons) == 0 {
		reasons = append(reasons, waitsForWorker(q.Ref, stats))
	}
	ahead, err := q.Ahead(ctx, t.Task)
	if ahead > 0 {
		where := " in its lane."
		if t.Lane == "" {
			where = "."
		}
		reasons = append(reasons, "It is behind "+display.Plural(ahead, "task")+where)
	}
	return reasons, err
}

// waitsForWorker says why a due task that nothing holds back has not started.
func waitsForWorker(ref queue.Ref, stats queue.Stats) string {
	switch {
	case ref.Space == queue.HTTP && ref != delivery.Queue():
		return "It is due, and waits for a client to poll for it."
	case stats.Running > stats.Lapsed:
		return "It is due, and waits for a free worker. The queue has " + display.Plural(stats.Running, "task") + " running."
	}
	return "It is due, and no worker has taken it. Check that one is up and can reach Redis."
}

// showPayload returns a payload as printable lines, or their start.
func showPayload(payload string) (text string, clipped bool) {
	if len(payload) > shownBytes && !json.Valid([]byte(payload)) {
		payload = payload[:shownBytes]
		clipped = true
	}
	text = display.Payload([]byte(payload))
	if len(text) > shownBytes {
		return strings.ToValidUTF8(text[:shownBytes], ""), true
	}
	return text, clipped
}

// servePayload sends a task's payload as a file, unless it returns an error.
func (d *dashboard) servePayload(ctx context.Context, w http.ResponseWriter, at address) error {
	if err := at.check(); err != nil {
		return err
	}
	t, _, err := d.taskAt(ctx, at)
	if err != nil {
		return err
	}
	name := "payload.bin"
	if json.Valid([]byte(t.Payload)) {
		name = "payload.json"
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", `attachment; filename="`+name+`"`)
	_, _ = io.WriteString(w, t.Payload) // it fails only if the visitor has left
	return nil
}
