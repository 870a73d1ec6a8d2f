package queue

import (
	"cmp"
	"context"
	_ "embed"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/script"
)

// Stats is a queue at one moment.
type Stats struct {
	Waiting, Running, Dead int
	Due, Parked            int // parts of Waiting
	OldestDue              time.Duration
	Paused                 bool
	Now                    time.Time // by Redis's clock
}

// Stats counts the tasks, in time that does not grow with their number.
func (q *Queue) Stats(ctx context.Context) (Stats, error) {
	c, err := q.control(ctx, q.surveys, 8, "stats")
	if err != nil {
		return Stats{}, err
	}
	n := c.numbers
	age := time.Duration(min(n[4], math.MaxInt64/1000)) * time.Microsecond
	return Stats{
		Waiting: int(n[0]), Due: int(n[1]), Running: int(n[2]), Dead: int(n[3]),
		OldestDue: age, Paused: n[5] == 1, Parked: int(n[6]), Now: time.UnixMicro(n[7]),
	}, nil
}

// Histogram counts the waiting tasks by how long from now they are due. The
// edges rise, and there are at most 1,000. Count i is of those due after edge
// i-1 and by edge i; one more count is of those due after the last edge.
func (q *Queue) Histogram(ctx context.Context, edges []time.Duration) ([]int, error) {
	if len(edges) > 1000 || !slices.IsSorted(edges) {
		return nil, q.invalid("", "a histogram needs up to 1000 edges in rising order")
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

// Pause stops all claims, in every process. Runs that have begun go on.
func (q *Queue) Pause(ctx context.Context) error {
	_, err := q.control(ctx, q.controls, 0, "pause")
	return err
}

// Resume undoes Pause.
func (q *Queue) Resume(ctx context.Context) error {
	_, err := q.control(ctx, q.controls, 0, "resume")
	return err
}

// RetryDead makes the dead tasks due now, with no attempts spent, and returns
// how many. It stops at the number that were dead when it began, so tasks that
// die again do not keep it going.
func (q *Queue) RetryDead(ctx context.Context) (revived int, err error) {
	for left := int64(math.MaxInt32); left > 0; {
		c, err := q.control(ctx, q.controls, 3, "revive", strconv.FormatInt(left, 10))
		if err != nil {
			return revived, err
		}
		left = min(left, c.numbers[0]) - c.numbers[1]
		revived += int(c.numbers[2])
	}
	return revived, nil
}

// Unpark makes the n oldest tasks that [Park] put in a group due again, and
// returns how many there were.
//
// An n of 0 frees them all. Call it so after removing the reason for parking: a
// run that saw that reason, and has yet to park its task, is then handed back.
func (q *Queue) Unpark(ctx context.Context, group string, n int) (freed int, err error) {
	if n < 0 {
		return 0, q.invalid("", "cannot unpark %d tasks", n)
	}
	for left := int64(cmp.Or(n, math.MaxInt32)); left > 0; {
		c, err := q.control(ctx, q.chores, 2, "unpark", groupNumber(group), strconv.Itoa(max(n-freed, 0)))
		if err != nil {
			return freed, err
		}
		left = min(left, c.numbers[0]) - c.numbers[1]
		freed += int(c.numbers[1])
	}
	return freed, nil
}

// groupNumber stands for a group in Redis: it is never 0, and has at most 15
// digits. Two groups with one number would only wake each other in vain.
func groupNumber(group string) string { return strconv.FormatUint(backend.Hash(group)>>15|1, 10) }

var (
	//go:embed control.lua
	controlLua string
	//go:embed survey.lua
	surveyLua string

	controlScript = script.Confirmed(queueLua, serveLua, changeLua, controlLua)
	choreScript   = script.Once(queueLua, serveLua, changeLua, controlLua)
	surveyScript  = script.Repeatable(queueLua, surveyLua)
)

// A control is a call of control.lua or survey.lua.
type control struct {
	args []string

	numbers  []int64
	list     []string
	unlisted bool
}

// control runs a verb that answers with so many numbers.
func (q *Queue) control(ctx context.Context, batcher *batch.Batcher[*control], numbers int, args ...string) (control, error) {
	c := &control{args: args}
	if err := batcher.Do(ctx, q.shard, c); err != nil {
		return control{}, q.Wrap("", q.explain(err))
	}
	if len(c.numbers) != numbers {
		return control{}, q.Wrap("", errReply)
	}
	if c.unlisted {
		q.enlist(ctx)
	}
	return *c, nil
}

func (q *Queue) controlProtocol(s script.Script) batch.Protocol[*control] {
	return batch.Protocol[*control]{
		Script: s,
		Encode: func(r *script.Request, alone []*control) {
			q.begin(r)
			for _, arg := range alone[0].args {
				r.Text(arg)
			}
		},
		Decode: func(r script.Reply, alone []*control) (err error) {
			c := alone[0]
			text, unlisted := body(r)
			c.list, c.unlisted = r.Extra, unlisted
			c.numbers, err = parseNumbers(text)
			return err
		},
		Size: batch.Alone[*control],
	}
}

func parseNumbers(text string) ([]int64, error) {
	numbers := make([]int64, 0, 3)
	for field := range strings.FieldsSeq(text) {
		n, err := strconv.ParseInt(field, 10, 64)
		if err != nil {
			return nil, errReply
		}
		numbers = append(numbers, n)
	}
	return numbers, nil
}
