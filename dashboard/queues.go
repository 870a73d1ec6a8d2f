package dashboard

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
)

// queueSlack is how long a due task may wait while all is well.
const queueSlack = time.Minute

// A queueView is a queue as the list and its own page show it.
type queueView struct {
	display.Queue
	At        place
	Histogram barChart
	Buttons   []button
}

func (d *dashboard) queueAt(at place) *queue.Queue {
	return queue.Open(d.inside(), queue.Ref{Space: queue.Space(at.Kind), Name: at.Name})
}

func (d *dashboard) countQueue(ctx context.Context, ref queue.Ref) (queueView, error) {
	at := place{View: viewQueue, Kind: string(ref.Space), Name: ref.Name}
	counts, err := display.Survey(ctx, d.queueAt(at))
	return queueView{Queue: counts, At: at}, err
}

// completeQueue adds what only a queue that is on the page needs.
func (d *dashboard) completeQueue(ctx context.Context, f *frame, v queueView) (queueView, error) {
	if v.Problem != "" {
		return v, nil
	}
	counts, err := d.queueAt(v.At).Histogram(ctx, dueEdges())
	if err != nil {
		return v, err
	}
	v.Histogram = dueChart(counts)
	if v.Dead > 0 {
		v.Buttons = d.buttons(f.At, v.At, retryAll)
	}
	v.Buttons = append(v.Buttons, d.buttons(f.At, v.At, toggle(v.Paused))...)
	return v, nil
}

// Late reports whether the workers have fallen behind, or there are none.
func (v queueView) Late() bool { return !v.Paused && v.OldestDue > queueSlack }

// Owner says whose queue it is.
func (v queueView) Owner() string {
	if v.Space == queue.HTTP {
		return "HTTP server"
	}
	return "Go tasks"
}

func (v queueView) Badge() badge {
	b, _ := v.condition()
	return b
}

// condition returns the queue's badge, and a rank that is lowest for the worst.
func (v queueView) condition() (b badge, rank int) {
	switch {
	case v.Problem != "":
		return badge{"Unreadable", bad}, 0
	case v.Paused:
		return badge{"Paused", idle}, 3
	case v.Late():
		return badge{"Late", warn}, 2
	case v.Dead > 0:
		return badge{"Dead tasks", bad}, 1
	}
	return badge{"OK", good}, 4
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
		{"dead", "With dead tasks", bad, func(v *queueView) bool { return v.Dead > 0 }},
		{"late", "Late", warn, (*queueView).Late},
		{"paused", "Paused", idle, func(v *queueView) bool { return v.Paused }},
	}
}

func (d *dashboard) queuesPage(ctx context.Context, f frame) (page, error) {
	refs, err := queue.All(ctx, d.inside())
	if err != nil {
		return nil, err
	}
	p := &queuesPage{frame: f.as("queues", "Queues"), Empty: len(refs) == 0, Axis: dueAxis()}
	matches := matcher(f.At.Search)
	refs = slices.DeleteFunc(refs, func(ref queue.Ref) bool { return !matches(ref.Name) })
	queues, err := gather(refs, func(ref queue.Ref) (queueView, error) { return d.countQueue(ctx, ref) })
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(queues, func(a, b queueView) int {
		_, first := a.condition()
		_, second := b.condition()
		return cmp.Compare(first, second)
	})
	queues, p.Tiles = narrow(f.At, queues, queueParts())
	p.Pager = paginate(f.At, len(queues))
	p.Queues, err = gather(queues[p.Pager.Offset:p.Pager.End], func(v queueView) (queueView, error) {
		return d.completeQueue(ctx, &p.frame, v)
	})
	return p, err
}
