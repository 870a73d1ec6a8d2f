package queue

import (
	"context"
	"math"
	"strconv"
	"strings"

	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/script"
)

// Pause stops all claims, in every process. Runs that have begun go on.
func (q *Queue) Pause(ctx context.Context) error {
	_, err := q.control(ctx, q.controls, 0, "pause")
	return err
}

// Resume undoes Pause, and ends a snooze of the queue or of its tasks without a lane.
func (q *Queue) Resume(ctx context.Context) error {
	_, err := q.control(ctx, q.controls, 0, "resume")
	return err
}

// RetryDead makes the dead tasks due now, with no attempts spent, and returns
// how many. It stops at the number that were dead when it began, so tasks that
// die again do not keep it going.
func (q *Queue) RetryDead(ctx context.Context) (revived int, err error) {
	return q.workThrough(ctx, q.controls, "reviveDead")
}

// CancelDead is like [Queue.RetryDead], but deletes them.
func (q *Queue) CancelDead(ctx context.Context) (deleted int, err error) {
	return q.workThrough(ctx, q.controls, "cancelDead")
}

// DeleteDamaged deletes a task whose record cannot be read, and leaves any other alone.
func (q *Queue) DeleteDamaged(ctx context.Context, id string) (deleted bool, err error) {
	if err := q.check(Spec{ID: id}); err != nil {
		return false, err
	}
	c, err := q.control(ctx, q.controls, 1, "deleteDamaged", id)
	return err == nil && c.numbers[0] == 1, err
}

// workThrough repeats a verb of control.lua that works through tasks, until it has
// looked at as many as there were. It returns how many it changed.
func (q *Queue) workThrough(ctx context.Context, batcher *batch.Batcher[*control], verb string, args ...string) (changed int, err error) {
	most, skipped := int64(math.MaxInt32), int64(0)
	for most > 0 {
		progress := []string{verb, strconv.FormatInt(most, 10), strconv.FormatInt(skipped, 10)}
		c, err := q.control(ctx, batcher, 3, append(progress, args...)...)
		if err != nil {
			return changed, err
		}
		there, lookedAt, done := c.numbers[0], c.numbers[1], c.numbers[2]
		most = min(most, there) - lookedAt
		skipped += lookedAt - done
		changed += int(done)
	}
	return changed, nil
}

// A control is a call of control.lua or survey.lua.
type control struct {
	args []string

	numbers    []int64
	list       []string
	notIndexed bool
}

// control runs a verb that answers with so many numbers.
func (q *Queue) control(ctx context.Context, batcher *batch.Batcher[*control], numbers int, args ...string) (control, error) {
	c := &control{args: args}
	if err := send(ctx, q, batcher, c); err != nil {
		return control{}, q.Wrap("", err)
	}
	if len(c.numbers) != numbers {
		return control{}, q.Wrap("", errReply)
	}
	if c.notIndexed && batcher != q.surveys {
		q.enterInIndex(ctx)
	}
	return *c, nil
}

func (q *Queue) controlProtocol(s script.Script) batch.Protocol[*control] {
	return batch.Protocol[*control]{
		Script: s,
		Encode: func(r *script.Request, alone []*control) {
			q.addKeys(r, true)
			for _, arg := range alone[0].args {
				r.Text(arg)
			}
		},
		Decode: func(r script.Reply, alone []*control) error {
			c := alone[0]
			text, notIndexed, err := q.readStatus(r)
			if err != nil {
				return err
			}
			c.list, c.notIndexed = r.Extra, notIndexed
			c.numbers, err = parseNumbers(text)
			return err
		},
		Size: batch.Unshared[*control],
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
