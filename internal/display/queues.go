package display

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/store"
)

// A Queue is a queue's name with its counts.
type Queue struct {
	queue.Ref
	queue.Stats
	// Problem is the error of a queue that is damaged, and so has no counts.
	Problem string
}

// Queues yields every queue of the store, the server's too, by name. It ends
// after an error.
func Queues(ctx context.Context, s *timer.Store) iter.Seq2[Queue, error] {
	const atOnce = 16
	return func(yield func(Queue, error) bool) {
		refs, err := queue.All(ctx, (*store.Store)(s))
		if err != nil {
			yield(Queue{}, err)
			return
		}
		for page := range slices.Chunk(refs, atOnce) {
			var (
				wg     sync.WaitGroup
				queues [atOnce]Queue
				errs   [atOnce]error
			)
			for i, ref := range page {
				wg.Go(func() { queues[i], errs[i] = Survey(ctx, queue.Open((*store.Store)(s), ref)) })
			}
			wg.Wait()
			for i := range page {
				if !yield(queues[i], errs[i]) || errs[i] != nil {
					return
				}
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
