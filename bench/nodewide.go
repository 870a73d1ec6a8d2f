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
	everySecond = "* * * * * *"
	replicas    = 3

	// gocron frees its lock after each run, so a process that comes a little
	// late runs the slot again. It runs a slot once only if the lock is kept.
	gocronFreed = "gocron + redsync"
	gocronKept  = "gocron + redsync, lock kept"
)

func nodeWideCron() scenario {
	return scenario{
		name:  "nodewide",
		about: "every-second cron jobs that three processes share",
		run:   compareNodeWide,
		children: map[string]childFunc{
			us:          replica(startNodeWide),
			gocronFreed: replica(startGocronWithLock(false)),
			gocronKept:  replica(startGocronWithLock(true)),
		},
	}
}

func compareNodeWide(b *bench) error {
	jobs := size(b, 1000, 200)
	var sides []side
	for _, who := range []string{us, gocronFreed, gocronKept} {
		sides = append(sides, side{who, func() (figures, error) { return shareJobs(b, who, jobs) }})
	}
	got, err := b.alternate(sides...)
	if err != nil {
		return err
	}
	beside := func(peer, figure string, u unit, t target) row {
		work := fmt.Sprintf("%d jobs: %s", jobs, figure)
		return row{work: work, unit: u, ours: got[us][figure], peer: peer, theirs: got[peer][figure], target: t}
	}
	b.report(
		beside(gocronFreed, "runs per slot", count, exactly(1)),
		beside(gocronKept, "slots lost or repeated", count, exactly(0)),
		beside(gocronKept, "Redis CPU per run", nanoseconds, times(2)),
		beside(gocronKept, "process CPU per run", nanoseconds, nil),
		beside(gocronKept, "p99 lateness", nanoseconds, nil),
	)
	return nil
}

// shareJobs runs the jobs in each replica, and measures some seconds of that.
func shareJobs(b *bench, who string, jobs int) (figures, error) {
	if err := b.flush(); err != nil {
		return nil, err
	}
	seconds := size(b, 5, 2)
	from := time.Now().Add(2500 * time.Millisecond).Truncate(time.Second)
	var children []*child
	for range replicas {
		c, err := b.spawn(who, b.server.Addr(), fmt.Sprint(jobs, from.Unix(), seconds))
		if err != nil {
			return nil, err
		}
		children = append(children, c)
	}
	if err := sleep(b.ctx, time.Until(from)-justBefore); err != nil {
		return nil, err
	}
	cost, err := b.redisCost(func() error { return sleep(b.ctx, time.Duration(seconds)*time.Second) })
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
	slots, total := jobs*seconds, float64(len(late))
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
type starter func(ctx context.Context, client *redis.Client, names []string, ran func(name string, slot time.Time)) error

// replica is one of the processes. Its figures are its CPU time, and the
// lateness of each run, under the key "name slot#serial".
func replica(start starter) childFunc {
	return func(ctx context.Context, args []string) (figures, error) {
		var jobs, from, seconds int64
		if _, err := fmt.Sscan(args[1], &jobs, &from, &seconds); err != nil {
			return nil, err
		}
		names := make([]string, jobs)
		for i := range names {
			names[i] = "job-" + strconv.Itoa(i)
		}
		var mu sync.Mutex
		got := figures{}
		client := redis.NewClient(&redis.Options{Addr: args[0]})
		err := start(ctx, client, names, func(name string, slot time.Time) {
			if second := slot.Unix(); from <= second && second < from+seconds {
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
		err = sleep(ctx, time.Duration(seconds)*time.Second)
		mu.Lock() // for good: the process ends here, and a late run must not touch got
		got["cpu"] = float64(processCPU() - before)
		return got, err
	}
}

func startNodeWide(ctx context.Context, client *redis.Client, names []string, ran func(string, time.Time)) error {
	store, err := timer.NewStore(client)
	if err != nil {
		return err
	}
	schedule, err := timer.Cron(everySecond, nil)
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
	return func(_ context.Context, client *redis.Client, names []string, ran func(string, time.Time)) error {
		scheduler, err := gocron.NewScheduler(gocron.WithDistributedLocker(gocronLocker{redsync.New(goredis.NewPool(client)), keep}))
		if err != nil {
			return err
		}
		for _, name := range names {
			job := gocron.NewTask(func() { ran(name, time.Now().Truncate(time.Second)) })
			if _, err := scheduler.NewJob(gocron.CronJob(everySecond, true), job, gocron.WithName(name)); err != nil {
				return err
			}
		}
		scheduler.Start()
		return nil
	}
}

type gocronLocker struct {
	locks *redsync.Redsync
	keep  bool
}

// Lock tries once. The lock outlasts the rush of a slot and lapses before the
// next, and redsync may use all of that time to get it.
func (l gocronLocker) Lock(ctx context.Context, name string) (gocron.Lock, error) {
	mutex := l.locks.NewMutex(name, redsync.WithTries(1), redsync.WithExpiry(600*time.Millisecond), redsync.WithTimeoutFactor(1))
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
