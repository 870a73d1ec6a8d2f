package timer_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/memredis"
	"github.com/timer/timer/internal/testrig/redistest"
)

var healthSeeds = flag.Uint64("health-seeds", 8, "how many seeds the property test of health plays")

// The settings of the job that the property test plays.
const (
	playPeriod  = 20 * time.Second
	playRun     = time.Second
	playTimeout = 2 * time.Second
	playLease   = 4 * time.Second

	// noticeBound is the longest that a job may go without a success, and yet need no
	// attention: until its next run is due, and then for the slowest way to find out.
	noticeBound = playPeriod + playTimeout + playLease + 2*time.Second
	// recoveryBound is the longest that it may need attention once all is well again.
	recoveryBound = 3 * playPeriod
)

// A play is two processes with one job, and an operator who watches its health. The
// judge knows only when callbacks have succeeded, and what has been done to the job.
type play struct {
	*trace
	rng       *rand.Rand
	server    *memredis.Server
	clock     redisClock
	job       timer.Job
	opts      []timer.Option
	calendar  bool
	skips     bool // it has MaxLateness
	processes [2]*playProcess
	story     []string

	paused    bool
	tolerance time.Duration // what a step of the clock adds to the bounds

	// The trace's lock guards these.
	mishap  timer.Func // what callbacks do in place of their work
	excused time.Time  // the last success, or the end of a pause or of a time without processes
}

type playProcess struct {
	timer   *timer.Timer
	network *redistest.Faults
}

// Each way: a job whose due work is not succeeding needs attention within a bounded
// time, and one that is healthy never does.
func TestHealthNeedsAttentionExactlyWhenWorkHasStopped(t *testing.T) {
	t.Parallel()
	for seed := range *healthSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				p := newPlay(t, seed)
				harms := []func(){p.fail, p.skip, p.desert, p.kill, p.hang, p.stepClock}
				for _, i := range p.rng.Perm(len(harms)) {
					p.beHealthy()
					harms[i]()
					p.recover()
				}
			})
		})
	}
}

func newPlay(t *testing.T, seed uint64) *play {
	p := &play{trace: newTrace(t), rng: rand.New(rand.NewPCG(seed, 12)), server: memredis.New(), excused: time.Now()}
	t.Cleanup(p.server.Close)
	p.calendar = seed%4 == 1
	p.opts = [][]timer.Option{nil, nil, {timer.FixedDelay()}, {timer.CatchUpAll()}}[seed%4]
	p.opts = append(p.opts, timer.Timeout(playTimeout), timer.Retry(1+p.rng.IntN(4), playRun), timer.SubInterval(playPeriod))
	p.skips = seed/4%2 == 0 || seed%4 == 3
	if p.skips {
		p.opts = append(p.opts, timer.MaxLateness(4*time.Second))
	}
	operator, _ := p.connect()
	p.job = operator.Job(timer.KindTimer, "job")
	p.startAll()
	synctest.Wait()
	return p
}

func (p *play) connect() (*timer.Store, *redistest.Faults) {
	network, options := redistest.NewFaults(p.server.Dial), p.server.Options()
	p.t.Cleanup(network.Close)
	options.Dialer = network.Dial
	client := redis.NewClient(options)
	p.t.Cleanup(func() { _ = client.Close() })
	client.AddHook(&p.clock)
	return storeOn(p.t, client, timer.LeaseTTL(playLease), new(storeLog).option()), network
}

func (p *play) work(ctx context.Context) error {
	var mishap timer.Func
	p.locked(func() { mishap = p.mishap })
	if mishap != nil {
		return mishap(ctx)
	}
	err := lasting(playRun)(ctx)
	if err == nil {
		p.locked(func() { p.excused = time.Now() })
	}
	return err
}

func (p *play) startAll() {
	if p.processes == [2]*playProcess{} {
		p.locked(func() { p.excused = time.Now() })
	}
	for i, process := range p.processes {
		if process != nil {
			continue
		}
		store, network := p.connect()
		p.processes[i] = &playProcess{network: network}
		opts := append([]timer.Option{timer.NodeWide(store, "job")}, p.opts...)
		if p.calendar {
			p.processes[i].timer = p.at(multiples(playPeriod), p.work, opts...)
		} else {
			p.processes[i].timer = p.every(playPeriod, p.work, opts...)
		}
	}
}

func (p *play) quit(i int) {
	p.processes[i].timer.Cancel()
	p.processes[i] = nil
}

func (p *play) crash(i int) {
	p.processes[i].network.Cut()
	p.quit(i)
}

func (p *play) tell(format string, args ...any) {
	p.story = append(p.story, fmt.Sprint(time.Since(p.began), " ", fmt.Sprintf(format, args...)))
}

func (p *play) setMishap(fn timer.Func) { p.locked(func() { p.mishap = fn }) }

func (p *play) setPaused(paused bool) {
	p.tell("paused: %t", paused)
	if paused {
		require.NoError(p.t, p.job.Pause(p.ctx))
	} else {
		require.NoError(p.t, p.job.Resume(p.ctx))
		p.locked(func() { p.excused = time.Now() })
	}
	p.paused = paused
}

func (p *play) idle() (d time.Duration) {
	p.locked(func() { d = time.Since(p.excused) })
	return d
}

// tick lets a little time pass, and holds that stopped work needs attention.
func (p *play) tick() timer.Status {
	time.Sleep(time.Duration(1+p.rng.IntN(3000)) * milli)
	synctest.Wait()
	status := statusOf(p.t, p.job)
	if idle := p.idle(); !p.paused && idle > noticeBound+p.tolerance {
		require.True(p.t, status.Health().NeedsAttention(), "nothing has succeeded for %v, yet: %+v\n%q", idle, status, p.story)
	}
	return status
}

func (p *play) pass(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); {
		p.tick()
	}
}

func (p *play) passAWhile() { p.pass(noticeBound + time.Duration(p.rng.Int64N(int64(playPeriod)))) }

// beHealthy does what operators and deploys do to a sound job, and holds that it
// never needs attention.
func (p *play) beHealthy() {
	for range 20 {
		switch n := p.rng.IntN(12); n {
		case 0, 1:
			p.tell("restart %d", n)
			p.quit(n)
			p.startAll()
		case 2:
			p.tell("run now")
			require.NoError(p.t, p.job.RunNow(p.ctx))
		case 3:
			p.tell("backfill")
			require.NoError(p.t, p.job.RunSlot(p.ctx, noon1999))
		case 4:
			p.setPaused(!p.paused)
		}
		status := p.tick()
		require.False(p.t, status.Health().NeedsAttention(), "at %v: %+v\n%q", time.Since(p.began), status, p.story)
	}
	if p.paused {
		p.setPaused(false)
	}
}

// recover mends everything, and holds that the job is soon well again.
func (p *play) recover() {
	p.tell("mended")
	p.setMishap(nil)
	p.startAll()
	mended := time.Now()
	for {
		status := p.tick()
		if status.Health() == timer.HealthOK && p.idle() < time.Since(mended) {
			p.tolerance = 0
			return
		}
		require.Less(p.t, time.Since(mended), recoveryBound+2*p.tolerance, "%+v\n%q", status, p.story)
	}
}

func (p *play) fail() {
	p.tell("callbacks fail")
	p.setMishap([]timer.Func{fail, exitGoroutine, lasting(time.Hour)}[p.rng.IntN(3)])
	p.passAWhile()
}

// skip has the processes come by only when a slot is long past.
func (p *play) skip() {
	for range 2 {
		p.tell("all are down")
		down := time.Now()
		p.quit(0)
		p.quit(1)
		for p.tick().Lag < 6*time.Second {
			require.Less(p.t, time.Since(p.began), 24*time.Hour)
		}
		p.startAll()
		if status := p.tick(); p.skips && !status.Running && status.LastSuccess.Before(down) {
			require.True(p.t, status.Health().NeedsAttention(), "%+v\n%q", status, p.story)
		}
		p.pass(playPeriod / 3)
	}
}

func (p *play) desert() {
	p.tell("all are down")
	p.quit(0)
	p.quit(1)
	p.setPaused(true)
	p.pass(time.Duration(p.rng.Int64N(int64(7 * playPeriod))))
	p.setPaused(false)
	p.passAWhile()
}

func (p *play) kill() {
	p.setMishap(untilCancelled)
	for !p.tick().Running {
		require.Less(p.t, time.Since(p.began), 24*time.Hour)
	}
	p.tell("all are killed during a run")
	p.crash(0)
	p.crash(1)
	p.passAWhile()
}

func (p *play) hang() {
	p.tell("callbacks hang")
	fn, release := hang(p.t)
	p.setMishap(func(ctx context.Context) error { return errors.Join(fn(ctx), errJob) })
	p.passAWhile()
	if p.rng.IntN(2) == 0 {
		p.tell("interrupt")
		require.NoError(p.t, p.job.Interrupt(p.ctx))
		p.pass(playPeriod)
	}
	release()
}

func (p *play) stepClock() {
	step := []time.Duration{2 * time.Minute, 2 * time.Hour, year}[p.rng.IntN(3)]
	p.tell("the clock is %v fast", step)
	p.tolerance = playPeriod // an interval counts from when the step is noticed
	if step < time.Hour {
		p.tolerance = step // the present soon catches up with it
	}
	p.clock.set(step)
	p.pass(time.Duration(p.rng.Int64N(int64(2 * playPeriod))))
	p.tell("the clock is right")
	p.clock.set(0)
	if p.rng.IntN(2) == 0 {
		p.tell("all are down")
		p.quit(0)
		p.quit(1)
		p.pass(noticeBound + p.tolerance + playPeriod)
	}
}
