package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"

	"github.com/timer/timer"
)

const (
	// gocron frees its lock after each run, so a process that comes a little
	// late runs the slot again. It runs a slot once only if the lock is kept.
	gocronFreed = "gocron + redsync"
	gocronKept  = "gocron + redsync, lock kept"
)

func nodeWideCron() scenario {
	return scenario{
		name:  "nodewide",
		about: "cron jobs that 3 processes share every second, and 20 every five seconds",
		run:   compareNodeWide,
		children: map[string]childFunc{
			us:          replica(startNodeWide),
			gocronFreed: replica(startGocronWithLock(false)),
			gocronKept:  replica(startGocronWithLock(true)),
		},
	}
}

// A sharedLoad is cron jobs that every one of some processes has.
type sharedLoad struct {
	processes, jobs int
	period          time.Duration // whole seconds that divide a minute
	periods         int           // that are measured
}

func (l sharedLoad) spec() string { return fmt.Sprintf("*/%d * * * * *", l.period/time.Second) }

func (l sharedLoad) length() time.Duration { return time.Duration(l.periods) * l.period }

func compareNodeWide(b *bench) error {
	few := sharedLoad{processes: 3, jobs: size(b, 1000, 200), period: time.Second, periods: size(b, 5, 2)}
	if err := few.compare(b, us, gocronFreed, gocronKept); err != nil || b.settings.quick {
		return err
	}
	// On one machine, so many processes of gocron need more than a second for a slot.
	many := sharedLoad{processes: 20, jobs: 1000, period: 5 * time.Second, periods: 2}
	return many.compare(b, us, gocronKept)
}

func (l sharedLoad) compare(b *bench, contestants ...string) error {
	var sides []side
	for _, who := range contestants {
		sides = append(sides, side{who, func() (figures, error) { return l.share(b, who) }})
	}
	got, err := b.alternate(sides...)
	if err != nil {
		return err
	}
	beside := func(peer, figure string, u unit, t target) row {
		work := fmt.Sprintf("%d jobs, %d processes: %s", l.jobs, l.processes, figure)
		return row{work: work, unit: u, ours: got[us][figure], peer: peer, theirs: got[peer][figure], target: t}
	}
	if got[gocronFreed] != nil {
		b.report(beside(gocronFreed, "runs per slot", count, exactly(1)))
	}
	b.report(
		beside(gocronKept, "slots lost or repeated", count, exactly(0)),
		beside(gocronKept, "Redis CPU per run", nanoseconds, times(3)),
		beside(gocronKept, "process CPU per run", nanoseconds, nil),
		beside(gocronKept, "p99 lateness", nanoseconds, nil),
	)
	return nil
}

// share runs the jobs in each process, and measures some periods of that.
func (l sharedLoad) share(b *bench, who string) (figures, error) {
	if err := b.flush(); err != nil {
		return nil, err
	}
	// Starting takes each process a while, and is not measured.
	from := time.Now().Add(time.Second + time.Duration(l.processes)*200*time.Millisecond + l.period).Truncate(l.period)
	var children []*child
	for range l.processes {
		c, err := b.spawn(who, b.server.Addr(), fmt.Sprint(l.jobs, int64(l.period), l.periods, from.Unix()))
		if err != nil {
			return nil, err
		}
		children = append(children, c)
	}
	if err := sleep(b.ctx, time.Until(from)-justBefore); err != nil {
		return nil, err
	}
	cost, err := b.redisCost(func() error { return sleep(b.ctx, l.length()) })
	if err != nil {
		return nil, err
	}

	var (
		cpu  float64
		late []float64
		runs = map[string]int{}
	)
	for _, c := range children {
		got, err := c.wait()
		if err != nil {
			return nil, err
		}
		cpu += got["cpu"]
		delete(got, "cpu")
		for run, lateness := range got {
			slot, _, _ := strings.Cut(run, "#")
			runs[slot]++
			late = append(late, lateness)
		}
	}
	if len(late) == 0 {
		return nil, errors.New("no job ran")
	}
	slots, total := l.jobs*l.periods, float64(len(late))
	wrong := slots
	for _, n := range runs {
		if n == 1 {
			wrong--
		}
	}
	return figures{
		"runs per slot": total / float64(slots), "slots lost or repeated": float64(wrong), "p99 lateness": percentile(late, 99),
		"Redis CPU per run": float64(cost.cpu) / total, "process CPU per run": cpu / total,
	}, nil
}

// justBefore a slot, the work for the one before it is long over.
const justBefore = 100 * time.Millisecond

// A starter starts a job for each name. They call ran with their slot.
type starter func(ctx context.Context, client *redis.Client, l sharedLoad, names []string, ran func(name string, slot time.Time)) error

// replica is one of the processes. Its figures are its CPU time, and the
// lateness of each run, under the key "name slot#serial".
func replica(start starter) childFunc {
	return func(ctx context.Context, args []string) (figures, error) {
		var (
			l    sharedLoad
			from int64
		)
		if _, err := fmt.Sscan(args[1], &l.jobs, &l.period, &l.periods, &from); err != nil {
			return nil, err
		}
		until := time.Unix(from, 0).Add(l.length())
		names := make([]string, l.jobs)
		for i := range names {
			names[i] = "job-" + strconv.Itoa(i)
		}
		var mu sync.Mutex
		got := figures{}
		client := redis.NewClient(&redis.Options{Addr: args[0]})
		err := start(ctx, client, l, names, func(name string, slot time.Time) {
			if second := slot.Unix(); from <= second && slot.Before(until) {
				late := time.Since(slot)
				mu.Lock()
				defer mu.Unlock()
				got[fmt.Sprintf("%s %d#%d", name, second, len(got))] = float64(late)
			}
		})
		if err != nil {
			return nil, err
		}

		if err := sleep(ctx, time.Until(time.Unix(from, 0))-justBefore); err != nil {
			return nil, err
		}
		before := processCPU()
		err = sleep(ctx, l.length())
		mu.Lock() // for good: the process ends here, and a late run must not touch got
		got["cpu"] = float64(processCPU() - before)
		return got, err
	}
}

func startNodeWide(ctx context.Context, client *redis.Client, l sharedLoad, names []string, ran func(string, time.Time)) error {
	store, err := timer.NewStore(client)
	if err != nil {
		return err
	}
	schedule, err := timer.Cron(l.spec(), nil)
	if err != nil {
		return err
	}
	for _, name := range names {
		job := func(ctx context.Context) error {
			ran(name, timer.RunFrom(ctx).Planned)
			return nil
		}
		if _, err := timer.At(ctx, schedule, job, timer.NodeWide(store, name)); err != nil {
			return err
		}
	}
	return nil
}

func startGocronWithLock(keep bool) starter {
	return func(_ context.Context, client *redis.Client, l sharedLoad, names []string, ran func(string, time.Time)) error {
		locker := gocronLocker{locks: redsync.New(goredis.NewPool(client)), expiry: l.period * 6 / 10, keep: keep}
		scheduler, err := gocron.NewScheduler(gocron.WithDistributedLocker(locker))
		if err != nil {
			return err
		}
		for _, name := range names {
			job := gocron.NewTask(func() { ran(name, time.Now().Truncate(l.period)) })
			if _, err := scheduler.NewJob(gocron.CronJob(l.spec(), true), job, gocron.WithName(name)); err != nil {
				return err
			}
		}
		scheduler.Start()
		return nil
	}
}

type gocronLocker struct {
	locks  *redsync.Redsync
	expiry time.Duration
	keep   bool
}

// Lock tries once. The lock outlasts the rush of a slot and lapses before the
// next, and redsync may use all of that time to get it.
func (l gocronLocker) Lock(ctx context.Context, name string) (gocron.Lock, error) {
	mutex := l.locks.NewMutex(name, redsync.WithTries(1), redsync.WithExpiry(l.expiry), redsync.WithTimeoutFactor(1))
	return gocronLock{mutex, l.keep}, mutex.LockContext(ctx)
}

type gocronLock struct {
	mutex *redsync.Mutex
	keep  bool
}

func (l gocronLock) Unlock(ctx context.Context) error {
	if l.keep {
		return nil
	}
	_, err := l.mutex.UnlockContext(ctx)
	return err
}
