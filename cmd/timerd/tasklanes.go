package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
)

// laneFlag narrows a command to one lane.
type laneFlag struct {
	Lane *text `placeholder:"LANE" help:"Only this lane of the queue."`
}

// findLane returns the lane that was typed. One that does not exist has only a Name.
func (f laneFlag) findLane(ctx context.Context, q *queue.Queue) (lane queue.LaneStats, exists bool, err error) {
	names, err := spellings("the lane", *f.Lane)
	if err != nil {
		return lane, false, err
	}
	for _, name := range names {
		lane, exists, err = q.Lane(ctx, name)
		if exists || err != nil {
			return lane, exists, err
		}
	}
	return queue.LaneStats{Name: names[0]}, false, nil
}

// existingLane is findLane for a command that needs the lane to exist.
func (f laneFlag) existingLane(ctx context.Context, q *queue.Queue) (queue.LaneStats, error) {
	lane, exists, err := f.findLane(ctx, q)
	if err == nil && !exists {
		err = notFoundf("queue %q has no lane %q; a lane exists while it has tasks, a pause or a limit; see timerd tasks lanes QUEUE", q.Name, *f.Lane)
	}
	return lane, err
}

// A laneOutcome is what a command has done to a lane.
type laneOutcome struct {
	outcome
	Lane text `json:"lane"`
}

func (f format) doneToLane(c *console, o outcome, lane, sentences string) error {
	if f.JSON {
		return printObject(c, laneOutcome{o, text(lane)})
	}
	return f.done(c, o, sentences)
}

type tasksLanes struct {
	oneQueue
	Limit int `short:"n" placeholder:"N" help:"Stop after this many."`
}

// A listedLane is a lane, or its name and why it cannot be read.
type listedLane struct {
	queue.LaneStats
	problem string
}

func (cmd *tasksLanes) Run(ctx context.Context, c *console, redis *redisFlags) error {
	if cmd.Limit < 0 {
		return usageErrorf("--limit is %d; leave it out for no limit", cmd.Limit)
	}
	return cmd.with(ctx, redis, cmd.Queue, func(conn connection, q *queue.Queue) error {
		lanes := func(yield func(listedLane, error) bool) {
			for stats, err := range q.Lanes(ctx) {
				lane := listedLane{LaneStats: stats}
				if err != nil && lane.Name != "" {
					lane.problem, err = err.Error(), nil
				}
				if !yield(lane, err) {
					return
				}
			}
		}
		n, err := laneListing(conn.now).print(c, cmd.format, first(cmd.Limit, lanes))
		if n == 0 && err == nil {
			cmd.remark(c, fmt.Sprintf("queue %q has no lanes", q.Name))
		}
		return err
	})
}

type limitObject struct {
	Running    int     `json:"running"`
	Starts     int     `json:"starts"`
	PerSeconds float64 `json:"per_seconds"`
}

func newLimitObject(l queue.Limit) limitObject {
	return limitObject{l.Running, l.Starts, l.Per.Seconds()}
}

type laneObject struct {
	Name             text        `json:"name"`
	Waiting          int         `json:"waiting"`
	Due              int         `json:"due"`
	Running          int         `json:"running"`
	OldestDueSeconds float64     `json:"oldest_due_seconds"`
	Limit            limitObject `json:"limit"`
	Paused           bool        `json:"paused"`
	SnoozedUntil     *time.Time  `json:"snoozed_until"`
	Error            text        `json:"error,omitzero"`
}

func laneListing(now time.Time) listing[listedLane, laneObject] {
	return listing[listedLane, laneObject]{
		header: []string{"LANE", "WAITING", "DUE", "RUNNING", "OLDEST DUE", "LIMIT", "NOTE"},
		object: func(l listedLane) laneObject {
			return laneObject{
				text(l.Name), l.Waiting, l.Due, l.Running, l.OldestDue.Seconds(),
				newLimitObject(l.Limit), l.Paused, instant(l.SnoozedUntil), text(l.problem),
			}
		},
		row: func(l listedLane) []cell {
			remark := note(l.problem)
			if l.Paused {
				remark = tinted(yellow, "paused")
			} else if !l.SnoozedUntil.IsZero() {
				remark = tinted(yellow, "snoozed for "+display.Duration(l.SnoozedUntil.Sub(now)))
			}
			return []cell{word(l.Name), number(l.Waiting), number(l.Due), number(l.Running), ageCell(l.OldestDue), word(limitInWords(l.Limit)), remark}
		},
	}
}

// limitInWords is "5 at once, 100 starts per 1m".
func limitInWords(l queue.Limit) string {
	var parts []string
	if l.Running > 0 {
		parts = append(parts, display.Count(l.Running)+" at once")
	}
	if l.Starts > 0 {
		parts = append(parts, display.Plural(l.Starts, "start")+" per "+display.Duration(l.Per))
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

type tasksLimit struct {
	oneQueue
	laneFlag
	PerLane bool           `help:"The limit of every lane that has none of its own, not that of the whole queue."`
	Running *int           `placeholder:"N" help:"How many tasks may run at once, over all workers; 0 is no limit."`
	Starts  *int           `placeholder:"N" help:"How many may start in any span of --per; 0 is no limit."`
	Per     *time.Duration `placeholder:"SPAN" help:"The span for --starts, such as 1s, 1m or 24h."`
	Clear   bool           `help:"Remove the limit. A lane then has that of --per-lane."`
}

func (cmd *tasksLimit) sets() bool { return cmd.Running != nil || cmd.Starts != nil || cmd.Per != nil }

func (cmd *tasksLimit) Run(ctx context.Context, c *console, redis *redisFlags) error {
	switch {
	case cmd.Lane != nil && cmd.PerLane:
		return usageErrorf("give --lane for one lane, or --per-lane for all, not both")
	case cmd.Clear && cmd.sets():
		return usageErrorf("--clear removes the whole limit; to remove a part, set it to 0")
	}
	cmd.creates = cmd.sets()
	return cmd.with(ctx, redis, cmd.Queue, func(_ connection, q *queue.Queue) error {
		run := cmd.limitQueue
		if cmd.Lane != nil {
			run = cmd.limitLane
		}
		err := run(ctx, c, q)
		if errors.Is(err, timer.ErrInvalid) {
			return usageErrorf("%w", err)
		}
		return err
	})
}

// edited returns a limit with the parts that were given.
func (cmd *tasksLimit) edited(l queue.Limit) *queue.Limit {
	if cmd.Clear {
		return &queue.Limit{}
	}
	if cmd.Running != nil {
		l.Running = *cmd.Running
	}
	if cmd.Starts != nil {
		l.Starts = *cmd.Starts
	}
	if cmd.Per != nil {
		l.Per = *cmd.Per
	} else if l.Starts == 0 {
		l.Per = 0
	}
	return &l
}

func (cmd *tasksLimit) limitQueue(ctx context.Context, c *console, q *queue.Queue) error {
	total, perLane, err := q.Limits(ctx)
	switch {
	case err != nil, !cmd.sets() && !cmd.Clear:
	case cmd.PerLane:
		perLane = *cmd.edited(perLane)
		err = q.SetLimits(ctx, nil, &perLane)
	default:
		total = *cmd.edited(total)
		err = q.SetLimits(ctx, &total, nil)
	}
	if err != nil {
		return err
	}
	if cmd.JSON {
		return printObject(c, struct {
			Name    text        `json:"name"`
			Total   limitObject `json:"total"`
			PerLane limitObject `json:"per_lane"`
		}{text(q.Name), newLimitObject(total), newLimitObject(perLane)})
	}
	return cmd.done(c, outcome{}, fmt.Sprintf("The limit of queue %q: %s. Of each lane: %s.", q.Name, limitInWords(total), limitInWords(perLane)))
}

func (cmd *tasksLimit) limitLane(ctx context.Context, c *console, q *queue.Queue) error {
	inForce := func() (queue.LaneStats, error) {
		lane, exists, err := cmd.findLane(ctx, q)
		if err == nil && !exists {
			_, lane.Limit, err = q.Limits(ctx)
		}
		return lane, err
	}
	lane, err := inForce()
	if err == nil && (cmd.sets() || cmd.Clear) {
		err = q.SetLaneLimit(ctx, lane.Name, *cmd.edited(lane.Limit))
		if err == nil {
			lane, err = inForce()
		}
	}
	if err != nil {
		return err
	}
	if cmd.JSON {
		return printObject(c, laneListing(time.Time{}).object(listedLane{LaneStats: lane}))
	}
	sentence := fmt.Sprintf("The limit of lane %q of queue %q: %s.", lane.Name, q.Name, limitInWords(lane.Limit))
	if cmd.sets() && *cmd.edited(lane.Limit) != lane.Limit {
		sentence += " A lane with no limit of its own has that of --per-lane; to lift that, give it a high one."
	}
	return cmd.done(c, outcome{}, sentence)
}
