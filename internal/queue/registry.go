package queue

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/index"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/store"
)

// All returns the names in the index of queues, in order.
func All(ctx context.Context, s *store.Store) ([]Ref, error) {
	entries, err := entriesOf(ctx, s)
	refs := make([]Ref, len(entries))
	for i, e := range entries {
		refs[i] = refOf(e)
	}
	return refs, err
}

func entriesOf(ctx context.Context, s *store.Store) ([]index.Entry, error) {
	entries, err := s.Queues().Entries(ctx)
	if err != nil {
		return nil, fmt.Errorf("tasks: listing queues: %w", err)
	}
	return entries, nil
}

func refOf(e index.Entry) Ref { return Ref{Space(e.Kind), e.Name} }

// A Surveyed is a queue with its counts, or else with why they cannot be read.
type Surveyed struct {
	Ref
	Stats
	Damage error
}

// Survey yields the queues that are wanted, by name; for nil, all. It removes those
// that have been empty for a day, with no pause or limit. It ends after an error.
func Survey(ctx context.Context, s *store.Store, wanted func(Ref) bool) iter.Seq2[Surveyed, error] {
	const atOnce = 16
	return func(yield func(Surveyed, error) bool) {
		entries, err := entriesOf(ctx, s)
		if err != nil {
			yield(Surveyed{}, err)
			return
		}
		entries = slices.DeleteFunc(entries, func(e index.Entry) bool { return wanted != nil && !wanted(refOf(e)) })
		for page := range slices.Chunk(entries, atOnce) {
			var (
				wg      sync.WaitGroup
				queues  [atOnce]Surveyed
				removed [atOnce]bool
				errs    [atOnce]error
			)
			for i, e := range page {
				wg.Go(func() { queues[i], removed[i], errs[i] = surveyOne(ctx, s, e) })
			}
			wg.Wait()
			for i := range page {
				if !removed[i] && !yield(queues[i], errs[i]) || errs[i] != nil {
					return
				}
			}
		}
	}
}

func surveyOne(ctx context.Context, s *store.Store, e index.Entry) (found Surveyed, removed bool, err error) {
	q := Open(s, refOf(e))
	stats, err := q.Stats(ctx)
	if errors.Is(err, backend.ErrDamaged) {
		return Surveyed{Ref: q.Ref, Damage: err}, false, nil
	}
	if err == nil && stats.idle && stats.Counts == (Counts{}) {
		// A user who may only read gets an error here, and sees the queue.
		c, failure := q.control(ctx, q.chores, 1, "removeIfUnused")
		removed = failure == nil && c.numbers[0] == 1
	}
	if removed {
		// A put since then has renewed the entry, or will bring it back.
		_ = s.Queues().Remove(ctx, e) // or else the next survey does
	}
	return Surveyed{Ref: q.Ref, Stats: stats}, removed, err
}

func (q *Queue) entry() index.Entry {
	return index.Entry{Kind: run.Kind(q.Space), Name: q.Name, Entered: time.Now()}
}

// stayIndexed is for a queue that has tasks. It brings back its entry in the index, if
// that was lost or never written. It does not wait for Redis, and seldom asks it.
func (q *Queue) stayIndexed() { q.store.Queues().Restore(q.entry()) }

// enterInIndex enters the queue in the index. Until that has worked, every script
// asks for it again, so a failure here need not fail the call.
func (q *Queue) enterInIndex(ctx context.Context) {
	if q.store.Queues().Enter(ctx, q.entry()) == nil {
		_, _ = q.control(ctx, q.chores, 0, "listed")
	}
	q.removeUnusedQueues()
}

// removeUnusedQueues surveys the store in the background now and then, so that
// queues go away also if nobody lists them.
func (q *Queue) removeUnusedQueues() {
	if !q.store.Queues().StartSweep() {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	leave := q.backend.Join(cancel)
	go func() {
		defer leave()
		defer cancel()
		for _, err := range Survey(ctx, q.store, nil) {
			if err != nil && ctx.Err() == nil {
				q.backend.LogOutage(err)
			}
		}
	}()
}
