package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
)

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
	return cmd.withQueue(ctx, redis, cmd.Queue, func(_ connection, q *queue.Queue) error {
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
	return cmd.printChange(c, changeReport{}, fmt.Sprintf("The limit of queue %q: %s. Of each lane: %s.", q.Name, display.Limit(total), display.Limit(perLane)))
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
	sentence := fmt.Sprintf("The limit of lane %q of queue %q: %s.", lane.Name, q.Name, display.Limit(lane.Limit))
	if cmd.sets() && *cmd.edited(lane.Limit) != lane.Limit {
		sentence += " A lane with no limit of its own has that of --per-lane; to lift that, give it a high one."
	}
	return cmd.printChange(c, changeReport{}, sentence)
}
