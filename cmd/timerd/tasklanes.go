package main

import (
	"context"
	"fmt"
	"time"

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

// A laneChangeReport is what a command has done to a lane.
type laneChangeReport struct {
	changeReport
	Lane text `json:"lane"`
}

func (f format) printLaneChange(c *console, o changeReport, lane, sentences string) error {
	if f.JSON {
		return printObject(c, laneChangeReport{o, text(lane)})
	}
	return f.printChange(c, o, sentences)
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
	return cmd.withQueue(ctx, redis, cmd.Queue, func(conn connection, q *queue.Queue) error {
		lanes := func(yield func(listedLane, error) bool) {
			for stats, err := range q.Lanes(ctx) {
				lane := listedLane{LaneStats: stats}
				if err != nil && lane.Name != "" {
					lane.problem = err.Error()
					err = nil
				}
				if !yield(lane, err) {
					return
				}
			}
		}
		n, err := laneListing(conn.now).print(c, cmd.format, atMost(cmd.Limit, lanes))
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
				newLimitObject(l.Limit), l.Paused, jsonTime(l.SnoozedUntil), text(l.problem),
			}
		},
		row: func(l listedLane) []cell {
			remark := note(l.problem)
			if l.Paused {
				remark = tinted(yellow, "paused")
			} else if !l.SnoozedUntil.IsZero() {
				remark = tinted(yellow, "snoozed for "+display.Duration(l.SnoozedUntil.Sub(now)))
			}
			return []cell{word(l.Name), number(l.Waiting), number(l.Due), number(l.Running), ageCell(l.OldestDue), word(display.Limit(l.Limit)), remark}
		},
	}
}
