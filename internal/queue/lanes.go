package queue

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/timer/timer/internal/backend"
)

// The range of a limit's Per.
const (
	minPer = time.Millisecond
	maxPer = 10 * 366 * 24 * time.Hour
)

var errLane = fmt.Errorf("%w: its entry among the lanes is damaged", backend.ErrDamaged)

// A Limit converts to tasks.Limit, which describes it.
type Limit struct {
	Running int
	Starts  int
	Per     time.Duration
}

// LaneStats is a lane at one moment. Package tasks describes its fields.
type LaneStats struct {
	Name                  string
	Waiting, Due, Running int
	OldestDue             time.Duration
	Limit                 Limit
	Paused                bool
	SnoozedUntil          time.Time
}

// spell returns the limit as limits.lua reads it, which is nothing for no limit.
func (l Limit) spell() (string, error) {
	switch {
	case l.Running < 0 || l.Starts < 0 || l.Per < 0:
		return "", fmt.Errorf("%+v has a negative field; 0 is no limit", l)
	case l.Starts > 0 && l.Per == 0:
		return "", fmt.Errorf("it has %d Starts and no Per; say in what span, such as a minute", l.Starts)
	case l.Starts == 0 && l.Per > 0:
		return "", fmt.Errorf("it has a Per of %v and no Starts; set both or neither, or pause to start nothing", l.Per)
	case l.Per > 0 && (l.Per < minPer || l.Per > maxPer):
		return "", fmt.Errorf("its Per is %v; that must be between a millisecond and ten years", l.Per)
	case l == Limit{}:
		return "", nil
	}
	const most = 1 << 53 // that Lua can count to
	return fmt.Sprintf("%d/%d/%d", min(int64(l.Running), most), min(int64(l.Starts), most), micros(l.Per)), nil
}

func limitOf(numbers []int64) Limit {
	return Limit{Running: int(numbers[0]), Starts: int(numbers[1]), Per: duration(numbers[2])}
}

// SetLimits sets the limit of the whole queue, and that of each lane with none of its
// own. It leaves as it is one that is nil.
func (q *Queue) SetLimits(ctx context.Context, total, perLane *Limit) error {
	args := []string{"limit", "=", "="}
	for i, limit := range []*Limit{total, perLane} {
		if limit == nil {
			continue
		}
		text, err := limit.spell()
		if err != nil {
			return q.Invalidf("", "the %s limit: %v", [...]string{"total", "per-lane"}[i], err)
		}
		args[i+1] = text
	}
	_, err := q.control(ctx, q.controls, 0, args...)
	return err
}

// Limits returns what [Queue.SetLimits] has set.
func (q *Queue) Limits(ctx context.Context) (total, perLane Limit, err error) {
	c, err := q.control(ctx, q.surveys, 0, "limits")
	if err != nil {
		return Limit{}, Limit{}, err
	}
	var limits [2]Limit
	for i, text := range c.list[:min(len(c.list), len(limits))] {
		if numbers, _ := parseNumbers(strings.ReplaceAll(text, "/", " ")); len(numbers) == 3 {
			limits[i] = limitOf(numbers)
		}
	}
	return limits[0], limits[1], nil
}

// SetLaneLimit gives a lane a limit of its own. The zero Limit takes that away.
func (q *Queue) SetLaneLimit(ctx context.Context, lane string, l Limit) error {
	text, err := l.spell()
	if err != nil {
		return q.Invalidf("", "the limit of lane %.64q: %v", lane, err)
	}
	return q.changeLane(ctx, "limitLane", lane, text)
}

// PauseLane stops the claims of a lane's tasks. Runs that have begun go on.
func (q *Queue) PauseLane(ctx context.Context, lane string) error {
	return q.changeLane(ctx, "pauseLane", lane)
}

// ResumeLane ends a lane's pause and its snooze.
func (q *Queue) ResumeLane(ctx context.Context, lane string) error {
	return q.changeLane(ctx, "resumeLane", lane)
}

func (q *Queue) changeLane(ctx context.Context, verb, lane string, args ...string) error {
	if err := q.checkLane(lane); err != nil {
		return err
	}
	c, err := q.control(ctx, q.controls, 1, append([]string{verb, escape(lane)}, args...)...)
	if err == nil && c.numbers[0] == 1 {
		return q.laneError(lane)
	}
	return err
}

func (q *Queue) laneError(lane string) error {
	return q.Wrap("", fmt.Errorf("lane %q: %w", lane, errLane))
}

func (q *Queue) checkLane(lane string) error {
	if err := backend.CheckName("the lane", lane); err != nil {
		return q.Invalidf("", "%v", err)
	}
	return nil
}

// CancelLane cancels a lane's waiting and running tasks, and returns how many, also
// after an error. Tasks that are put meanwhile do not keep it going.
func (q *Queue) CancelLane(ctx context.Context, lane string) (cancelled int, err error) {
	if err := q.checkLane(lane); err != nil {
		return 0, err
	}
	// Tasks pass between waiting and running meanwhile, so it looks again.
	const rounds = 4
	for range rounds {
		waiting, err := q.workThrough(ctx, q.controls, "cancelWaiting", escape(lane))
		cancelled += waiting
		if err != nil {
			return cancelled, err
		}
		running, someWait, err := q.cancelRunning(ctx, lane)
		cancelled += running
		if err != nil || !someWait && running == 0 {
			return cancelled, err
		}
	}
	return cancelled, nil
}

// cancelRunning also reports whether the lane has tasks waiting afterwards.
func (q *Queue) cancelRunning(ctx context.Context, lane string) (cancelled int, someWait bool, err error) {
	for cursor := int64(0); ; {
		c, err := q.control(ctx, q.controls, 3, "cancelRunning", strconv.FormatInt(cursor, 10), escape(lane))
		if err != nil {
			return cancelled, false, err
		}
		cursor = c.numbers[0]
		cancelled += int(c.numbers[1])
		if cursor == 0 {
			return cancelled, c.numbers[2] > 0, nil
		}
	}
}

// Lanes streams the lanes, in no set order. A damaged one comes as its Name with an
// error, and the list goes on; an error with no Name ends it.
func (q *Queue) Lanes(ctx context.Context) iter.Seq2[LaneStats, error] { return q.lanes(ctx) }

// Lane returns one lane, and whether it exists.
func (q *Queue) Lane(ctx context.Context, name string) (lane LaneStats, exists bool, err error) {
	if err := q.checkLane(name); err != nil {
		return LaneStats{}, false, err
	}
	for lane, err := range q.lanes(ctx, escape(name)) {
		return lane, err == nil, err
	}
	return LaneStats{Name: name}, false, nil
}

func (q *Queue) lanes(ctx context.Context, only ...string) iter.Seq2[LaneStats, error] {
	return func(yield func(LaneStats, error) bool) {
		var seen recentNames
		for page, err := range q.pages(ctx, "lanes", only...) {
			if err != nil {
				yield(LaneStats{}, err)
				return
			}
			for pair := range slices.Chunk(page, 2) {
				if !seen.repeats(pair[0]) && !yield(q.readLane(unescape(pair[0]), pair[len(pair)-1])) {
					return
				}
			}
		}
	}
}

func (q *Queue) readLane(name, text string) (LaneStats, error) {
	n, err := parseNumbers(text)
	if err != nil || len(n) != 9 {
		return LaneStats{Name: name}, q.laneError(name)
	}
	lane := LaneStats{
		Name: name, Waiting: int(n[0]), Due: int(n[1]), Running: int(n[2]), OldestDue: duration(n[3]),
		Limit: limitOf(n[4:7]), Paused: n[7] == 1,
	}
	if n[8] != 0 {
		lane.SnoozedUntil = time.UnixMicro(n[8])
	}
	return lane, nil
}
