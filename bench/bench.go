package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/testrig/redistest"
)

// bench is what a scenario works with.
type bench struct {
	ctx    context.Context   // ends on an interrupt, and when the scenario returns
	dir    string            // a scratch folder
	server *redistest.Server // fresh for the scenario
	admin  *redis.Client     // for measuring the server; never the one being measured

	replicas int // of the server

	settings settings
	scenario string
	out      *results
	cleanups []func()
}

func runScenario(ctx context.Context, sc scenario, s settings, out *results) error {
	ctx, cancel := context.WithCancel(ctx)
	b := &bench{ctx: ctx, settings: s, scenario: sc.name, out: out}
	defer b.unwind(0)
	defer cancel()

	var err error
	b.dir, err = os.MkdirTemp("", "timer-bench-")
	if err != nil {
		return err
	}
	b.cleanup(func() { _ = os.RemoveAll(b.dir) })
	b.server, err = redistest.Launch(b.dir)
	if err != nil {
		return err
	}
	b.cleanup(b.server.Close)
	b.admin = b.client()
	info, err := b.admin.InfoMap(ctx, "server").Result()
	if err != nil {
		return err
	}
	out.Redis = info["Server"]["redis_version"]
	return sc.run(b)
}

// cleanup calls fn when the current side returns, or outside of one, when the
// scenario does. Later calls run first.
func (b *bench) cleanup(fn func()) { b.cleanups = append(b.cleanups, fn) }

func (b *bench) unwind(keep int) {
	for _, fn := range slices.Backward(b.cleanups[keep:]) {
		fn()
	}
	b.cleanups = b.cleanups[:keep]
}

// size picks the full size of a job, or the one for -quick.
func size[T any](b *bench, full, quick T) T {
	if b.settings.quick {
		return quick
	}
	return full
}

// sleep waits for d, or until ctx ends.
func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// figures are what one run of one side measured, by a name of the scenario's choice.
type figures map[string]float64

// us is the name of this library's side.
const us = "timer"

// A side is one contestant's way to do a job.
type side struct {
	name string
	run  func() (figures, error)
}

// alternate runs every side once per repeat, in an order that rotates so that
// a noisy spell hits them alike. It returns each side's medians, by its name.
func (b *bench) alternate(sides ...side) (map[string]figures, error) {
	return b.interleave(1, sides...)
}

// interleave is alternate with each repeat made of several short runs of every
// side, of which it takes the mean.
func (b *bench) interleave(runs int, sides ...side) (map[string]figures, error) {
	samples := make([]map[string][]float64, len(sides))
	for i := range samples {
		samples[i] = map[string][]float64{}
	}
	for round := range b.settings.repeat * runs {
		for turn := range sides {
			i := (round + turn) % len(sides)
			got, err := b.runSide(sides[i])
			if err != nil {
				return nil, fmt.Errorf("%s: %w", sides[i].name, err)
			}
			for name, value := range got {
				values := samples[i][name]
				if round%runs == 0 || values == nil {
					values = append(values, 0)
				}
				values[len(values)-1] += value / float64(runs)
				samples[i][name] = values
			}
		}
	}
	medians := map[string]figures{}
	for i, s := range sides {
		medians[s.name] = figures{}
		for name, values := range samples[i] {
			medians[s.name][name] = percentile(values, 50)
		}
	}
	return medians, nil
}

func (b *bench) runSide(s side) (got figures, err error) {
	if err := b.ctx.Err(); err != nil {
		return nil, err
	}
	defer b.unwind(len(b.cleanups))
	runtime.GC() // so that no side pays for another's garbage
	pprof.Do(b.ctx, pprof.Labels("side", s.name), func(context.Context) { got, err = s.run() })
	return got, err
}
