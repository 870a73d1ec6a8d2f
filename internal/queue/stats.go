package queue

import (
	"context"
	"slices"
	"strconv"
	"time"
)

// Counts converts to tasks.Stats, which describes them and judges their health.
type Counts struct {
	Waiting, Due, Running, Dead int
	Done                        int
	Repeating, Failing          int
	Stuck, Lapsed               int
	OldestDue                   time.Duration
	Paused, Damaged             bool
	WaitsForClock               bool
}

// Stats is a queue at one moment.
type Stats struct {
	Counts
	Behind       time.Duration // OldestDue, also while the whole queue is paused
	SnoozedUntil time.Time     // zero unless it is snoozed
	Now          time.Time     // by Redis's clock

	idle bool // nothing was written for a day, but for puts
}

// Stats counts the tasks, in time that does not grow with their number.
func (q *Queue) Stats(ctx context.Context) (Stats, error) {
	c, err := q.control(ctx, q.surveys, 16, "stats")
	if err != nil {
		return Stats{}, err
	}
	n := c.numbers
	s := Stats{
		Counts: Counts{
			Waiting: int(n[0]), Due: int(n[1]), Running: int(n[2]), Dead: int(n[3]), Done: int(n[4]),
			Stuck: int(n[5]), Lapsed: int(n[6]), Paused: n[8] == 1, Damaged: n[12] == 1,
			Repeating: int(n[13]), Failing: int(n[14]), WaitsForClock: n[15] == 1,
		},
		Behind: duration(n[7]), idle: n[10] == 1, Now: time.UnixMicro(n[11]),
	}
	for _, text := range c.list {
		s.Behind = max(s.Behind, behindItsRun(text, s.Now))
	}
	if !s.Paused {
		s.OldestDue = s.Behind
	}
	if n[9] > n[11] {
		s.SnoozedUntil = time.UnixMicro(n[9])
	}
	return s, nil
}

// behindItsRun returns how long the next slot of a repeating task that is running has been due.
func behindItsRun(record string, now time.Time) time.Duration {
	r, err := decodeRecord("", record)
	if err != nil || r.Schedule == nil {
		return 0
	}
	all, err := r.Schedule.series()
	if err != nil {
		return 0
	}
	next := all.Next(r.Schedule.Slot)
	if !r.Schedule.isDue(next, now) {
		return 0
	}
	return now.Sub(next) - r.Schedule.delay
}

// Histogram counts the waiting tasks by how long from now they are due. The
// edges rise, and there are at most 1,000. Count i is of those due after edge
// i-1 and by edge i; one more count is of those due after the last edge.
func (q *Queue) Histogram(ctx context.Context, edges []time.Duration) ([]int, error) {
	if len(edges) > 1000 || !slices.IsSorted(edges) {
		return nil, q.Invalidf("", "a histogram needs up to 1000 edges in rising order")
	}
	args := []string{"histogram"}
	for _, edge := range edges {
		args = append(args, strconv.FormatInt(micros(edge), 10))
	}
	c, err := q.control(ctx, q.surveys, len(edges)+1, args...)
	if err != nil {
		return nil, err
	}
	counts, before := make([]int, len(c.numbers)), int64(0)
	for i, n := range c.numbers {
		counts[i], before = int(n-before), n
	}
	return counts, nil
}
