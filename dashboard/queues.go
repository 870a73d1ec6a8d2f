package dashboard

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/tasks"
)

// A queueView is a queue as the list and its own page show it.
type queueView struct {
	display.Queue
	At        address
	Histogram barChart
	Buttons   []button
}

func (d *dashboard) queueAt(at address) *queue.Queue {
	return queue.Open(d.inside(), queue.Ref{Space: queue.Space(at.Kind), Name: at.Name})
}

func newQueueView(q display.Queue) queueView {
	return queueView{Queue: q, At: address{View: viewQueue, Kind: string(q.Space), Name: q.Name}}
}

// completeQueue adds what only a queue that is on the page needs: in a row, or for 0 on its own.
func (d *dashboard) completeQueue(ctx context.Context, f *frame, row int, v queueView) (queueView, error) {
	if v.Problem != "" {
		return v, nil
	}
	// Paused tasks count as due after any edge, and are left out.
	counts, err := d.queueAt(v.At).Histogram(ctx, append(dueEdges(), math.MaxInt64))
	if err != nil {
		return v, err
	}
	v.Histogram = dueChart(counts[:len(counts)-1])
	verbs := pauseVerbs(v.Paused, row == 0 && !v.SnoozedUntil.IsZero())
	if v.Dead > 0 {
		verbs = slices.Insert(verbs, 0, retryAll)
	}
	v.Buttons = f.buttons(row, v.At, verbs...)
	return v, nil
}

// pauseVerbs returns what holds a queue or a lane back, or lets it go.
func pauseVerbs(paused, snoozed bool) []verb {
	if snoozed && !paused {
		return []verb{endSnooze, pause}
	}
	return []verb{pauseOrResumeVerb(paused)}
}

// Late reports whether due tasks are waiting too long, whatever else is wrong.
func (v queueView) Late() bool {
	return tasks.Stats{OldestDue: v.OldestDue}.Health() == timer.HealthLate
}

// Owner says whose queue it is.
func (v queueView) Owner() string {
	if v.Space == queue.HTTP {
		return "HTTP server"
	}
	return "Go tasks"
}

// Badge says of a queue that is failing why it is.
func (v queueView) Badge() badge {
	b := healthBadge(v.Health())
	switch {
	case v.Health() != timer.HealthFailing:
		return b
	case v.Stuck > 0:
		return badge{"Stuck", bad}
	case v.Dead > 0:
		return badge{"Dead tasks", bad}
	}
	return b
}

type queuesPage struct {
	frame
	Empty  bool // the store has no queues at all
	Tiles  []tile
	Axis   []tick
	Queues []queueView
	Pager  pager
}

// queueParts are the parts that the list of queues can be narrowed to.
func queueParts() []part[queueView] {
	return []part[queueView]{
		{"", "All queues", plain, func(*queueView) bool { return true }},
		{"failing", "Failing", bad, func(v *queueView) bool { return v.Problem != "" || v.Health() == timer.HealthFailing }},
		{"dead", "With dead tasks", bad, func(v *queueView) bool { return v.Dead > 0 }},
		{"late", "Late", warn, (*queueView).Late},
		{"paused", "Paused", idle, func(v *queueView) bool { return v.Paused }},
	}
}

func (d *dashboard) queuesPage(ctx context.Context, f frame) (page, error) {
	p := &queuesPage{frame: f.named("queues", "Queues"), Empty: true, Axis: dueAxis()}
	matches := matcher(f.At.Search)
	wanted := func(ref queue.Ref) bool {
		p.Empty = p.Empty && matches(ref.Name) // unless it turns out to have gone
		return matches(ref.Name)
	}
	var queues []queueView
	for q, err := range display.Queues(ctx, d.store, wanted) {
		if err != nil {
			return nil, err
		}
		p.Empty = false
		queues = append(queues, newQueueView(q))
	}
	slices.SortStableFunc(queues, func(a, b queueView) int {
		return cmp.Compare(display.HealthRank(a.Health()), display.HealthRank(b.Health()))
	})
	queues, p.Tiles, p.Pager = pageOfList(&p.frame, queues, queueParts(), func(v queueView) address { return v.At })
	var err error
	p.Queues, err = fetchEach(queues, func(row int, v queueView) (queueView, error) { return d.completeQueue(ctx, &p.frame, row, v) })
	return p, err
}
