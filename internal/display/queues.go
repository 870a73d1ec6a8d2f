package display

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"strings"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/store"
	"github.com/timer/timer/tasks"
)

// A Queue is a queue's name with its counts.
type Queue struct {
	queue.Ref
	queue.Stats
	// Problem is the error of a queue that is damaged, and so has no counts.
	Problem string
}

// Health is what [tasks.Stats.Health] says of a queue that can be read.
func (q Queue) Health() timer.Health {
	if q.Problem != "" {
		return timer.HealthUnreadable
	}
	return tasks.Stats(q.Counts).Health()
}

// RemarkWithoutFailing is Remark, for a page that shows the failing repeating tasks by themselves.
func (q Queue) RemarkWithoutFailing() string {
	q.Failing = 0
	return q.Remark()
}

// Remark is what the counts of tasks by state do not show, or empty.
func (q Queue) Remark() string {
	var remarks []string
	if q.Failing > 0 {
		remarks = append(remarks, Plural(q.Failing, "repeating task")+" failing")
	}
	if q.WaitsForClock {
		remarks = append(remarks, "repeating tasks wait for a clock that has stepped back")
	}
	if q.Stuck > 0 {
		remarks = append(remarks, Plural(q.Stuck, "handler")+" stuck")
	}
	if q.Lapsed > 0 {
		remarks = append(remarks, Plural(q.Lapsed, "lease")+" lapsed with no worker to take over")
	}
	if q.Damaged {
		remarks = append(remarks, "a task cannot be read")
	}
	if !q.SnoozedUntil.IsZero() {
		remarks = append(remarks, "snoozed for "+Duration(q.SnoozedUntil.Sub(q.Now)))
	}
	return strings.Join(remarks, "; ")
}

// Queues yields the store's queues that are wanted, by name; for nil all, the
// server's too. It ends after an error.
func Queues(ctx context.Context, s *timer.Store, wanted func(queue.Ref) bool) iter.Seq2[Queue, error] {
	return func(yield func(Queue, error) bool) {
		for found, err := range queue.Survey(ctx, (*store.Store)(s), wanted) {
			q := Queue{Ref: found.Ref, Stats: found.Stats}
			if found.Damage != nil {
				q.Problem = found.Damage.Error()
			}
			if !yield(q, err) {
				return
			}
		}
	}
}

// Survey counts the tasks of one queue. Damage is a Problem, not an error.
func Survey(ctx context.Context, q *queue.Queue) (Queue, error) {
	stats, err := q.Stats(ctx)
	if errors.Is(err, backend.ErrDamaged) {
		return Queue{Ref: q.Ref, Problem: err.Error()}, nil
	}
	return Queue{Ref: q.Ref, Stats: stats}, err
}

// Limit writes a limit as "5 at once, 100 starts per 1m".
func Limit(l queue.Limit) string {
	var parts []string
	if l.Running > 0 {
		parts = append(parts, Count(l.Running)+" at once")
	}
	if l.Starts > 0 {
		parts = append(parts, Plural(l.Starts, "start")+" per "+Duration(l.Per))
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}
