package dashboard

import (
	"context"
	"errors"
	"slices"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/tasks"
)

// listedLanes is about how many lanes a queue's page looks at.
const listedLanes = 500

// A laneView is a lane as the list and its own page show it.
type laneView struct {
	queue.LaneStats
	At      address
	Badge   badge
	Trouble string // with one of its runs
	Target  target
	Held    []string // why it starts nothing
	Buttons []button
}

type laneList struct {
	Rows     []laneView
	Pager    pager
	SureFrom int // if these are not all, they include every lane with so many waiting tasks
}

// newLaneView takes a lane in a row of the list, or for 0 on its own page.
func (d *dashboard) newLaneView(ctx context.Context, f *frame, row int, name string, stats queue.Stats, found queue.Inspection) (laneView, error) {
	lane, exists, err := d.queueAt(f.At).Lane(ctx, name)
	if err != nil && !errors.Is(err, backend.ErrDamaged) {
		return laneView{}, err
	}
	if row == 0 && err == nil && !exists {
		return laneView{}, notFound("lane", "A lane exists while it has tasks, a pause, a limit of its own, a snooze or recent starts.")
	}
	hold := found.ByLane[name]
	v := laneView{LaneStats: lane, At: f.At.InLane(name)}
	v.Target, err = d.targetOfLane(ctx, v.At)
	v.Held = f.heldBy(stats, found, name, "it", v.Target)
	v.Badge = laneBadge(hold, tasks.Stats{Running: lane.Running, OldestDue: lane.OldestDue, Paused: stats.Paused})
	switch {
	case v.Target.LacksHandler() && !lane.Paused:
		v.Badge = badge{"No handler", warn}
		v.Buttons = f.buttons(row, v.At, pause)
	case hold.Reason != queue.HeldByDamage:
		v.Buttons = f.buttons(row, v.At, pauseVerbs(lane.Paused, !lane.SnoozedUntil.IsZero())...)
	}
	return v, err
}

func (v *laneView) noteTrouble(troubles queue.Troubles) {
	if trouble := troubles.ByLane[v.Name]; trouble != "" {
		v.Badge, v.Trouble = describeTrouble(trouble)
	}
}

func (d *dashboard) listLanes(ctx context.Context, f *frame, q *queue.Queue, stats queue.Stats) (laneList, error) {
	names, sureFrom, err := q.BusiestLanes(ctx, listedLanes)
	if err == nil && f.At.Search != "" {
		names, err = searchLanes(ctx, q, names, f.At.Search)
	}
	if err != nil {
		return laneList{}, err
	}
	list := laneList{Pager: paginate(f.At, len(names)), SureFrom: sureFrom}
	names = names[list.Pager.Offset:list.Pager.End]
	found, err := q.Inspect(ctx, names...)
	if err != nil {
		return laneList{}, err
	}
	list.Rows, err = fetchEach(names, func(row int, name string) (laneView, error) { return d.newLaneView(ctx, f, row, name, stats, found) })
	if err != nil {
		return laneList{}, err
	}
	troubles, err := q.Troubles(ctx, stats.Counts)
	for i := range list.Rows {
		list.Rows[i].noteTrouble(troubles)
	}
	return list, err
}

// searchLanes returns the lane whose whole name was typed, and those of the names that match.
func searchLanes(ctx context.Context, q *queue.Queue, names []string, typed string) ([]string, error) {
	matches := matcher(typed)
	names = slices.DeleteFunc(names, func(name string) bool { return !matches(name) })
	for _, whole := range display.Readings(typed) {
		_, exists, err := q.Lane(ctx, whole)
		switch {
		case exists || errors.Is(err, backend.ErrDamaged):
			return slices.Insert(slices.DeleteFunc(names, func(name string) bool { return name == whole }), 0, whole), nil
		case err != nil && !errors.Is(err, backend.ErrInvalid):
			return nil, err
		}
	}
	return names, nil
}

type lanePage struct {
	frame
	Lane  laneView
	Tasks taskList
}

func (d *dashboard) lanePage(ctx context.Context, f frame) (page, error) {
	q, name := d.queueAt(f.At), f.At.Lane
	stats, err := q.Stats(ctx)
	if err != nil {
		return nil, err
	}
	found, err := q.Inspect(ctx, name)
	if err != nil {
		return nil, err
	}
	p := &lanePage{frame: f.named("lane", f.At.Label())}
	p.Lane, err = d.newLaneView(ctx, &p.frame, 0, name, stats, found)
	if err != nil {
		return nil, err
	}
	troubles, err := q.Troubles(ctx, stats.Counts)
	if err != nil {
		return nil, err
	}
	p.Lane.noteTrouble(troubles)
	page := paginate(f.At, p.Lane.Waiting)
	p.Tasks, err = d.listTasks(ctx, &p.frame, q, stats, q.PageLane(ctx, name, page.Offset, pageSize, listedBytes(q)))
	p.Tasks.Tab = string(queue.Waiting)
	p.Tasks.Pager = page
	return p, err
}
