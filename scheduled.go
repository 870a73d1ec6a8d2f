package timer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/timer/timer/internal/run"
)

var errNilSchedule = errors.New("the schedule is nil")

// Scheduled runs a job once for each slot of a calendar, from a loop or a
// request that comes by often, in all the processes that share a store. It is a
// cheap value that leaves nothing running. To have the library do the waiting,
// use [At] with [NodeWide].
//
// The first call for a name only starts the clock. After downtime the job runs
// once, for the latest slot that was missed. Its record never expires.
type Scheduled struct {
	store *Store
	name  string
	loc   *time.Location

	maxLateness time.Duration
}

// Scheduled returns the schedule with the given name.
func (s *Store) Scheduled(name string) Scheduled { return Scheduled{store: s, name: name} }

// In returns the schedule with its times of day read in loc. The default is UTC.
func (s Scheduled) In(loc *time.Location) Scheduled {
	s.loc = loc
	return s
}

// MaxLateness returns the schedule with a limit on how late a slot may start. A call
// that comes more than d after the slot skips it. That is logged, and the job is late
// until a run succeeds. The default, 0, is no limit.
func (s Scheduled) MaxLateness(d time.Duration) Scheduled {
	s.maxLateness = d
	return s
}

// DailyAt is [Scheduled.At] for a time of day, as [Daily] reads it, on the given
// days or else on every day.
func (s Scheduled) DailyAt(ctx context.Context, at string, fn Func, days ...time.Weekday) (ran bool, err error) {
	sched, err := Daily(at, s.loc, days...)
	if err != nil {
		return false, err
	}
	return s.At(ctx, sched, fn)
}

// WeeklyAt is [Scheduled.DailyAt] for one day of the week.
func (s Scheduled) WeeklyAt(ctx context.Context, at string, day time.Weekday, fn Func) (ran bool, err error) {
	return s.DailyAt(ctx, at, fn, day)
}

// At calls fn, on this goroutine and under a lease, if a slot of sched has come
// since the last success. It reports whether fn was called; a caller that finds
// the turn taken returns at once.
//
// Only success spends the slot, and it is recorded even if ctx has ended. After
// an error, which is returned as it is, or a panic, the next call tries again.
func (s Scheduled) At(ctx context.Context, sched Schedule, fn Func) (ran bool, err error) {
	t, err := s.store.turn(run.Schedule, s.name, s.check(), checkSchedule(sched), checkFunc(fn != nil))
	if err != nil {
		return false, err
	}
	return t.Scheduled(ctx, sched, s.maxLateness, fn)
}

func (s Scheduled) check() error {
	if s.maxLateness < 0 {
		return fmt.Errorf("MaxLateness(%v) is negative", s.maxLateness)
	}
	return nil
}

func checkSchedule(s Schedule) error {
	if s == nil {
		return errNilSchedule
	}
	return nil
}
