package dashboard

import (
	"context"
	"slices"

	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
)

// The tabs of a queue that are not states.
const (
	schedulesTab = "schedules"
	lanesTab     = "lanes"
)

type queuePage struct {
	frame
	Queue          queueView
	Total, PerLane queue.Limit
	Held           string // what keeps the whole queue from starting tasks
	SetAside       string // the id of a task that cannot be read

	Tab   string
	Tabs  []tile
	Tasks taskList
	Lanes laneList
}

func (d *dashboard) queuePage(ctx context.Context, f frame) (page, error) {
	q := d.queueAt(f.At)
	p := &queuePage{frame: f.named("queue", f.At.Label())}
	surveyed, err := display.Survey(ctx, q)
	p.Queue = newQueueView(surveyed)
	if err != nil || p.Queue.Problem != "" {
		return p, err
	}
	if p.Queue.Counts == (queue.Counts{}) {
		if err := d.checkListed(ctx, q.Ref); err != nil {
			return nil, err
		}
	}
	p.Queue, err = d.completeQueue(ctx, &p.frame, 0, p.Queue)
	if err != nil {
		return nil, err
	}
	inspection, err := q.Inspect(ctx)
	if err != nil {
		return nil, err
	}
	p.Total = inspection.Queue.Limit
	p.PerLane = inspection.PerLane
	p.Held = f.describeHold("the queue", inspection.Queue)
	if p.Queue.Damaged {
		p.SetAside = inspection.SetAside
	}

	total := p.chooseTab(inspection.Lanes)
	switch {
	case p.Tab == lanesTab:
		p.Lanes, err = d.listLanes(ctx, &p.frame, q, surveyed.Stats)
	case f.At.Search != "":
		p.Tasks, err = d.findTask(ctx, &p.frame, q, surveyed.Stats)
	default:
		page := paginate(f.At, total)
		tasks := q.Page(ctx, queue.State(p.Tab), page.Offset, pageSize, listedBytes(q))
		if p.Tab == schedulesTab {
			tasks = q.PageRepeating(ctx, page.Offset, pageSize, listedBytes(q))
		}
		p.Tasks, err = d.listTasks(ctx, &p.frame, q, surveyed.Stats, tasks)
		p.Tasks.Tab = p.Tab
		p.Tasks.Pager = page
	}
	return p, err
}

// chooseTab sets the tabs and the current one, and returns how many entries that has.
func (p *queuePage) chooseTab(lanes int) (total int) {
	type tab struct {
		name   string
		count  int
		always bool
	}
	tabs := []tab{
		{string(queue.Waiting), p.Queue.Waiting, true},
		{string(queue.Running), p.Queue.Running, true},
		{string(queue.Dead), p.Queue.Dead, true},
		{string(queue.Done), p.Queue.Done, false},
		{schedulesTab, p.Queue.Repeating, false},
		{lanesTab, lanes, false},
	}
	current := tabs[max(slices.IndexFunc(tabs, func(t tab) bool { return t.name == p.At.Show }), 0)]
	p.Tab = current.name
	for _, t := range tabs {
		if t.always || t.count > 0 || t == current {
			p.Tabs = append(p.Tabs, tile{
				Label: capital(t.name), Count: t.count, URL: p.At.Unsearched().Showing(t.name).ListURL(),
				Current: t == current && (p.At.Search == "" || t.name == lanesTab),
			})
		}
	}
	return current.count
}

// Limited reports whether the queue has a limit, for itself or for all its lanes.
func (p *queuePage) Limited() bool { return p.Total != queue.Limit{} || p.PerLane != queue.Limit{} }

// checkListed tells an empty queue from a mistyped name.
func (d *dashboard) checkListed(ctx context.Context, ref queue.Ref) error {
	refs, err := queue.All(ctx, d.inside())
	if err == nil && !slices.Contains(refs, ref) {
		return notFound("queue", "A queue appears once it has held a task, and goes when it has been empty for a day.")
	}
	return err
}
