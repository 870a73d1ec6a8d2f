package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/tasks"
)

// The names of some things in a store that [bench.fill] has filled.
const (
	filledJob       = "hourly-export" // a window with a full history
	filledSchedule  = "job-00001"
	filledQueue     = "emails"  // holds all but a few of the tasks
	filledSchedules = "reports" // the queue of [fillSchedules]
	filledTask      = "task-0"
	filledDeadTask  = "dead-0"
	filledLane      = "largest" // has a tenth of the tasks
)

// A fullness is how much a store holds.
type fullness struct{ jobs, tasks, lanes int }

func (f fullness) String() string {
	return fmt.Sprintf("%d jobs, %d tasks, %d lanes", f.jobs, f.tasks, f.lanes)
}

// fullnesses are the sizes at which the operator's tools are measured.
func (b *bench) fullnesses() []fullness {
	return size(b, []fullness{{1_000, 100_000, 10_000}, {10_000, 1_000_000, 100_000}}, []fullness{{100, 10_000, 1_000}})
}

// fill empties the scenario's server, and fills a store on it as applications
// would: timers, schedules and windows, of which some are failing, and tasks due
// over a month, of which most have a lane and one in a hundred is dead.
// Nothing runs afterwards.
func (b *bench) fill(f fullness) (*timer.Store, error) {
	if err := b.flush(); err != nil {
		return nil, err
	}
	store, err := timer.NewStore(b.client(), timer.Logger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return nil, err
	}
	if _, err := throughput(b.ctx, 64, f.jobs, func(i int) error { return fillJob(b.ctx, store, i) }); err != nil {
		return nil, err
	}
	for i := range 10 {
		if err := fillQueue(b.ctx, store, fmt.Sprint("queue-", i), 10, 0); err != nil {
			return nil, err
		}
	}
	return store, fillQueue(b.ctx, store, filledQueue, f.tasks-100, f.lanes)
}

var errFilled = errors.New("POST https://billing.example/v2/invoices: 503 Service Unavailable")

func fillJob(ctx context.Context, store *timer.Store, i int) (err error) {
	name, result := fmt.Sprintf("job-%05d", i), error(nil)
	if i%50 == 49 {
		result = errFilled
	}
	window := func(context.Context, time.Time, time.Time) error { return result }
	switch {
	case i == 0:
		_, err = store.SlidingWindow(filledJob).From(time.Now().Add(-30*time.Hour)).Advance(ctx, time.Hour, window)
	case i%4 == 1:
		_, err = store.Scheduled(name).DailyAt(ctx, "02:30", func(context.Context) error { return result })
	case i%4 == 2:
		_, err = store.SlidingWindow(name).Advance(ctx, time.Hour, window)
	default:
		err = fillTimer(ctx, store, name, result)
	}
	if errors.Is(err, errFilled) {
		return nil
	}
	return err
}

// fillTimer starts a node-wide timer, and ends it once a run is recorded.
func fillTimer(ctx context.Context, store *timer.Store, name string, result error) error {
	t, err := timer.Every(ctx, time.Hour, func(context.Context) error { return result }, timer.NodeWide(store, name), timer.Immediate())
	if err != nil {
		return err
	}
	defer func() {
		t.Cancel()
		<-t.Done()
	}()
	for {
		runs, err := store.Job(timer.KindTimer, name).Runs(ctx)
		if err != nil || len(runs) > 0 {
			return err
		}
		time.Sleep(time.Millisecond)
	}
}

func fillQueue(ctx context.Context, store *timer.Store, name string, n, lanes int) error {
	q, err := tasks.New[[]byte](store, name)
	if err != nil {
		return err
	}
	const chunk = 10_000
	dead := n / 100
	_, err = throughput(ctx, 2, (n+chunk-1)/chunk, func(c int) error {
		var specs []tasks.Spec[[]byte]
		for i := c * chunk; i < min(n, (c+1)*chunk); i++ {
			spec := tasks.Spec[[]byte]{ID: fmt.Sprint("dead-", i), Payload: fmt.Appendf(nil, `{"to":"user%d@example.com","template":"welcome","locale":"en"}`, i)}
			if i >= dead {
				spec.ID, spec.After = fmt.Sprint("task-", i-dead), time.Hour+30*24*time.Hour/time.Duration(n)*time.Duration(i)
			}
			switch {
			case lanes == 0 || i%10 == 0:
			case i%10 == 1:
				spec.Lane = filledLane
			default:
				spec.Lane = fmt.Sprint("tenant-", (i/10*8+i%10)%lanes)
			}
			specs = append(specs, spec)
		}
		return q.Put(ctx, specs...)
	})
	if err != nil {
		return err
	}
	return failDue(ctx, q, dead)
}

// fillSchedules adds a queue of repeating tasks with many specs, of which a hundred are failing.
func fillSchedules(ctx context.Context, store *timer.Store, n int) error {
	q, err := tasks.New[[]byte](store, filledSchedules)
	if err != nil {
		return err
	}
	const chunk, failing = 10_000, 100
	zones := []string{"Europe/Berlin", "America/New_York", "Asia/Tokyo", ""}
	_, err = throughput(ctx, 2, n/chunk, func(c int) error {
		var specs []tasks.Spec[[]byte]
		for i := c * chunk; i < (c+1)*chunk; i++ {
			specs = append(specs, tasks.Spec[[]byte]{
				ID: fmt.Sprint("schedule-", i), Payload: fmt.Appendf(nil, `{"to":"user%d@example.com"}`, i), After: time.Hour,
				Repeat: tasks.Repeat{Cron: fmt.Sprintf("%d %d * * *", i%60, i/60%24), Zone: zones[i/1440%len(zones)]},
			})
		}
		return q.Put(ctx, specs...)
	})
	for i := 0; i < failing && err == nil; i++ {
		_, err = q.Reset(ctx, fmt.Sprint("schedule-", i*(n/failing)+1), 0)
	}
	if err != nil {
		return err
	}
	return failDue(ctx, q, failing)
}

// failDue works on a queue until so many of its tasks are dead or failing.
func failDue(ctx context.Context, q *tasks.Queue[[]byte], n int) error {
	working, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		defer stop()
		for stats, err := q.Stats(working); err == nil && stats.Dead+stats.Failing < n; stats, err = q.Stats(working) {
			time.Sleep(10 * time.Millisecond)
		}
	}()
	return q.Work(working, func(context.Context, tasks.Task[[]byte]) error { return tasks.Permanent(errFilled) }, tasks.Concurrency(64))
}
