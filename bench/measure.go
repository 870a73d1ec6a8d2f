package main

import (
	"cmp"
	"context"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// throughput makes the calls op(0) to op(calls-1) from several goroutines, and
// returns the calls per second. It stops at the first error.
func throughput(ctx context.Context, goroutines, calls int, op func(i int) error) (float64, error) {
	rate, err := drive(ctx, goroutines, calls, op)
	return rate, cmp.Or(err, ctx.Err())
}

// throughputFor is [throughput] for a length of time, which suits sides whose
// speeds are far apart. No two calls get the same i.
func throughputFor(ctx context.Context, goroutines int, d time.Duration, op func(i int) error) (float64, error) {
	timed, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	rate, err := drive(timed, goroutines, math.MaxInt, op)
	return rate, cmp.Or(err, ctx.Err())
}

// drive calls op until it has done so calls times, op fails or ctx ends. Each
// goroutine counts for itself, since a shared counter would outweigh a fast op.
func drive(ctx context.Context, goroutines, calls int, op func(i int) error) (float64, error) {
	var (
		wg      sync.WaitGroup
		stopped atomic.Bool
		made    atomic.Int64
		errs    = make([]error, goroutines)
	)
	defer context.AfterFunc(ctx, func() { stopped.Store(true) })()
	began := time.Now()
	for g := range goroutines {
		wg.Go(func() {
			n := int64(0)
			for i := g; i < calls && !stopped.Load(); i += goroutines {
				if err := op(i); err != nil {
					errs[g] = err
					stopped.Store(true)
				}
				n++
			}
			made.Add(n)
		})
	}
	wg.Wait()
	return float64(made.Load()) / time.Since(began).Seconds(), cmp.Or(errs...)
}

// percentile returns the value that p percent of values do not exceed, or zero
// if there are none. It sorts values.
func percentile[T cmp.Ordered](values []T, p float64) (value T) {
	if len(values) == 0 {
		return value
	}
	slices.Sort(values)
	rank := int(math.Ceil(p / 100 * float64(len(values))))
	return values[max(rank, 1)-1]
}

// liveBytes returns the heap and stacks that survive a collection.
func liveBytes() float64 {
	runtime.GC()
	runtime.GC() // the second empties the sync.Pools
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc + m.StackInuse)
}

// byDeadline calls op with a context that has a deadline, which it never reaches.
func byDeadline(ctx context.Context, op func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return op(ctx)
}
