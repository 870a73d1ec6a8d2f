package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/timer/timer"
)

const (
	afterFuncName = "time.AfterFunc"
	robfigName    = "robfig/cron"
	gocronName    = "gocron"
	aloneName     = "timer, alone"
)

// timerRuns measures many recurring timers, in a Group and alone.
func timerRuns() scenario {
	return scenario{
		name:  "timers/runs",
		about: "recurring 1 s timers with their phases spread",
		run: func(b *bench) error {
			for _, n := range timerCounts(b) {
				load := timerLoad{n: n}
				sides := []side{
					load.side(b, us, groupTickers), load.side(b, aloneName, loneTickers),
					load.side(b, afterFuncName, afterFuncTickers), load.side(b, robfigName, robfigTickers),
				}
				if n <= 10_000 { // beyond that it needs more cores than most machines have
					sides = append(sides, load.side(b, gocronName, gocronTickers))
				}
				got, err := b.alternate(sides...)
				if err != nil {
					return err
				}
				grouped, alone := fmt.Sprintf("%d in a Group", n), fmt.Sprintf("%d alone", n)
				rows := []row{
					tickRow(got, grouped, "CPU per run", us, afterFuncName),
					tickRow(got, grouped, "p99 lateness", us, afterFuncName),
					tickRow(got, grouped, "memory per timer", us, afterFuncName),
					tickRow(got, alone, "CPU per run", aloneName, afterFuncName),
					tickRow(got, alone, "CPU per run", aloneName, robfigName),
					tickRow(got, alone, "memory per timer", aloneName, afterFuncName),
				}
				if n >= 100_000 {
					for i, t := range []target{times(2), atMost(float64(3 * time.Millisecond)), atMost(256), times(0.8), times(2)} {
						rows[i].target = t
					}
				} else {
					rows = append(rows, tickRow(got, grouped, "CPU per run", us, gocronName))
				}
				b.report(rows...)
			}
			return nil
		},
	}
}

func timersMixed() scenario {
	intervals := []time.Duration{170 * time.Millisecond, 730 * time.Millisecond, 1300 * time.Millisecond, 7 * time.Second, time.Minute}
	return timerLoad{intervals: intervals}.scenario("timers/mixed", "intervals from 170 ms to a minute",
		groupTickers, afterFuncName, afterFuncTickers)
}

func timersBlocking() scenario {
	return timerLoad{blockEvery: 10}.scenario("timers/blocking", "one callback in ten sleeps for 20 ms",
		groupTickers, afterFuncName, afterFuncTickers)
}

func timersUnderContext() scenario {
	return timerLoad{cancellable: true}.scenario("timers/context", "under a context that can be cancelled",
		groupTickers, afterFuncName, afterFuncTickers)
}

func timersAttached() scenario {
	return timerLoad{}.scenario("timers/attach", "timers from Attach", attachedTickers, afterFuncName, afterFuncTickers)
}

func timersOnCron() scenario {
	targets := map[string]target{"CPU per run": times(1.5), "memory per timer": times(0.8)}
	return timerLoad{aligned: true, targets: targets}.scenario("timers/cron", "At with a cron spec for every second, so all are due at once",
		cronTickers(sameSpec), robfigName, robfigCronTickers(sameSpec))
}

func timersOnOwnSpecs() scenario {
	return timerLoad{aligned: true}.scenario("timers/specs", "the same, but no two specs are alike, so no timers share a schedule",
		cronTickers(ownSpec), robfigName, robfigCronTickers(ownSpec))
}

// scenario measures the load in a Group, beside one peer.
func (l timerLoad) scenario(name, about string, ours tickStarter, peer string, theirs tickStarter) scenario {
	return scenario{name: name, about: about, run: func(b *bench) error {
		for _, l.n = range timerCounts(b) {
			got, err := b.alternate(l.side(b, us, ours), l.side(b, peer, theirs))
			if err != nil {
				return err
			}
			for _, figure := range []string{"CPU per run", "p99 lateness", "memory per timer"} {
				r := tickRow(got, fmt.Sprintf("%d in a Group", l.n), figure, us, peer)
				if l.n >= 100_000 {
					r.target = l.targets[figure]
				}
				b.report(r)
			}
		}
		return nil
	}}
}

func timerCounts(b *bench) []int { return size(b, []int{10_000, 100_000}, []int{2_000}) }

func tickRow(got map[string]figures, work, figure, ours, peer string) row {
	r := row{work: work + ": " + figure, unit: nanoseconds, ours: got[ours][figure], peer: peer, theirs: got[peer][figure]}
	if figure == "memory per timer" {
		r.unit = inBytes
	}
	return r
}

// A timerLoad is a set of recurring jobs, which every side gets alike.
type timerLoad struct {
	n           int
	intervals   []time.Duration // none is 1 s
	blockEvery  int
	cancellable bool
	aligned     bool              // to the second; or else the phases are random
	targets     map[string]target // by figure, for 100,000 timers
}

// A tickJob is due at first and then every interval.
type tickJob struct {
	meter           *tickMeter
	first           time.Time
	interval        time.Duration
	sampled, blocks bool

	// Its callback in both shapes, made before memory is measured.
	plain func()
	fn    timer.Func
}

type tickMeter struct {
	runs atomic.Int64

	mu   sync.Mutex
	late []time.Duration
}

func (m *tickMeter) count(ctx context.Context) error {
	m.runs.Add(1)
	return ctx.Err()
}

func (j *tickJob) run(ctx context.Context) error {
	if j.sampled {
		late := time.Since(j.first) % j.interval
		j.meter.mu.Lock()
		j.meter.late = append(j.meter.late, late)
		j.meter.mu.Unlock()
	}
	if j.blocks {
		time.Sleep(20 * time.Millisecond)
	}
	return j.meter.count(ctx)
}

// untilDue returns the time to the job's next slot.
func (j *tickJob) untilDue() time.Duration { return j.interval - time.Since(j.first)%j.interval }

// Next makes the job a schedule for robfig/cron.
func (j *tickJob) Next(after time.Time) time.Time {
	return after.Add(j.interval - after.Sub(j.first)%j.interval)
}

// A tickStarter starts the jobs, and has b stop them.
type tickStarter func(ctx context.Context, b *bench, jobs []tickJob) error

func (l timerLoad) jobs(ctx context.Context, meter *tickMeter) []tickJob {
	rng, jobs, now := rand.New(rand.NewPCG(1, 1)), make([]tickJob, l.n), time.Now() //nolint:gosec // A repeatable load.
	// Most jobs share a callback, so that the figures are the timers' own cost.
	count, plainCount := meter.count, func() { _ = meter.count(ctx) }
	for i := range jobs {
		j := &jobs[i]
		j.meter, j.interval = meter, time.Second
		if l.intervals != nil {
			j.interval = l.intervals[i%len(l.intervals)]
		}
		j.sampled = i%31 == 0
		j.blocks = l.blockEvery > 0 && i%l.blockEvery == 0
		j.first = now.Add(-time.Duration(rng.Int64N(int64(j.interval))))
		if l.aligned {
			j.first = now.Truncate(time.Second)
		}
		j.fn, j.plain = count, plainCount
		if j.sampled || j.blocks {
			j.fn = j.run
			j.plain = func() { _ = j.run(ctx) }
		}
	}
	return jobs
}

func (l timerLoad) side(b *bench, name string, start tickStarter) side {
	return side{name, func() (figures, error) {
		ctx, meter := context.Background(), &tickMeter{late: make([]time.Duration, 0, l.n)}
		if l.cancellable {
			ctx = b.ctx
		}
		gone := weak.Make(meter)
		b.cleanup(func() { awaitCollection(b, gone) })
		jobs := l.jobs(ctx, meter)
		// The timers must be garbage by the time that b's clean-up runs.
		own := &bench{ctx: b.ctx}
		defer own.unwind(0)
		empty := liveBytes()
		if err := start(ctx, own, jobs); err != nil {
			return nil, err
		}
		bytes := liveBytes() - empty
		runtime.KeepAlive(jobs)

		// Let the backlog from the start and the collections pass.
		if err := sleep(b.ctx, 300*time.Millisecond); err != nil {
			return nil, err
		}
		meter.mu.Lock()
		meter.late = meter.late[:0]
		meter.mu.Unlock()
		runs, cpu := meter.runs.Load(), processCPU()
		if err := sleep(b.ctx, size(b, 4*time.Second, time.Second)); err != nil {
			return nil, err
		}
		runs, cpu = meter.runs.Load()-runs, processCPU()-cpu
		if runs == 0 {
			return nil, errors.New("no timer ran")
		}
		meter.mu.Lock()
		defer meter.mu.Unlock()
		return figures{
			"CPU per run":      float64(cpu) / float64(runs),
			"p99 lateness":     float64(percentile(meter.late, 99)),
			"memory per timer": bytes / float64(l.n),
		}, nil
	}}
}

// awaitCollection keeps one side's memory out of the next one's figures. The
// runtime holds on to a stopped timer for a while.
func awaitCollection(b *bench, meter weak.Pointer[tickMeter]) {
	for range 50 {
		runtime.GC()
		if meter.Value() == nil || sleep(b.ctx, 50*time.Millisecond) != nil {
			return
		}
	}
}
