package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/calendar"
)

// A sampleJob is a job of the made-up shop that fills the demo's dashboard.
type sampleJob struct {
	kind  timer.Kind
	name  string
	every time.Duration // or else cron
	cron  string
	takes time.Duration // about

	fault     string        // the error of a run that fails
	flakiness float64       // the share of runs that do
	broken    time.Duration // every run has failed for this long
	stopped   time.Duration // nothing has run it for this long
	paused    bool
	attempts  int // of each slot, if more than one
	backfills int // past slots that are asked for at the start
}

func sampleJobs() []sampleJob {
	const ms, s, m, h = time.Millisecond, time.Second, time.Minute, time.Hour
	return []sampleJob{
		{kind: timer.KindTimer, name: "sync-exchange-rates", every: 10 * m, takes: 900 * ms,
			fault: "GET rates.example/v2/latest: 503 Service Unavailable", broken: 35 * m, attempts: 3, backfills: 1},
		{kind: timer.KindTimer, name: "export-ledger", cron: "15 */6 * * *", takes: 95 * s,
			// A line of a crontab fails like this, with the end of its output.
			fault: "exit status 2\nexporting 48,211 entries\ngzip: ledger.csv.gz: No space left on device", broken: 6 * h},
		{kind: timer.KindWindow, name: "roll-up-page-views", every: 15 * m, takes: 4 * s, stopped: 70 * m},
		{kind: timer.KindTimer, name: "reindex-search", every: h, takes: 50 * s, stopped: 9 * h, paused: true},
		{kind: timer.KindTimer, name: "back-up-database", cron: "CRON_TZ=Europe/Berlin 30 2 * * *", takes: 6 * m,
			fault: "pg_dump: server closed the connection unexpectedly", flakiness: 0.1},
		{kind: timer.KindTimer, name: "check-stock-levels", every: 15 * s, takes: 240 * ms},
		{kind: timer.KindTimer, name: "expire-carts", every: 2 * m, takes: 1200 * ms, fault: "deadlock detected", flakiness: 0.1},
		{kind: timer.KindTimer, name: "render-thumbnails", every: 30 * s, takes: 15 * s, backfills: 6},
		{kind: timer.KindWindow, name: "bill-api-usage", every: 5 * m, takes: 2 * s},
		{kind: timer.KindSchedule, name: "send-sales-digest", cron: "CRON_TZ=America/New_York 0 9 * * mon-fri", takes: 40 * s},
	}
}

func (j sampleJob) schedule() (timer.Schedule, error) {
	if j.cron != "" {
		return timer.Cron(j.cron, nil)
	}
	return calendar.Grid{Origin: time.Unix(0, 0).UTC(), Step: j.every}, nil
}

// draw decides how a run goes that starts age ago.
func (j sampleJob) draw(age time.Duration) (time.Duration, error) {
	took := time.Duration(float64(j.takes) * (0.7 + 0.6*rand.Float64()))
	if age < j.broken || rand.Float64() < j.flakiness {
		return took / 3, errors.New(j.fault)
	}
	return took, nil
}

// call gives a schedule or a window its chance to run.
func (j sampleJob) call(ctx context.Context, store *timer.Store, schedule timer.Schedule, fn timer.Func) (err error) {
	if j.kind == timer.KindSchedule {
		_, err = store.Scheduled(j.name).At(ctx, schedule, fn)
	} else {
		_, err = store.SlidingWindow(j.name).AdvanceBy(ctx, schedule, func(ctx context.Context, _, _ time.Time) error { return fn(ctx) })
	}
	return err
}

// run keeps the job going until ctx ends.
func (j sampleJob) run(ctx context.Context, store *timer.Store) error {
	schedule, err := j.schedule()
	if err != nil || j.stopped > 0 && !j.paused {
		return err
	}
	work := func(ctx context.Context) error {
		const patience = 20 * time.Second // of someone who has pressed Run now
		took, err := j.draw(0)
		if took > patience {
			took = patience / 10
		}
		return errors.Join(err, pretendToWork(ctx, took))
	}

	for i := range j.backfills {
		if err := store.Job(j.kind, j.name).RunSlot(ctx, time.Now().Add(-time.Duration(24+i)*time.Hour).Truncate(time.Hour)); err != nil {
			return err
		}
	}

	var t *timer.Timer
	quiet := timer.OnError(func(error) {}) // the dashboard shows them
	opts := []timer.Option{timer.NodeWide(store, j.name), quiet}
	if j.attempts > 1 {
		opts = append(opts, timer.Retry(j.attempts, time.Second))
	}
	switch {
	case j.kind != timer.KindTimer:
		t, err = timer.Every(ctx, time.Second, func(ctx context.Context) error { return j.call(ctx, store, schedule, work) }, quiet)
	case j.cron != "":
		t, err = timer.At(ctx, schedule, work, opts...)
	default:
		t, err = timer.Every(ctx, j.every, work, opts...)
	}
	if err == nil {
		<-t.Done()
	}
	return err
}

// runSampleLeader leads until ctx ends.
func runSampleLeader(ctx context.Context, store *timer.Store) error {
	return store.Lead(ctx, "consume-order-stream", func(ctx context.Context) error {
		<-ctx.Done()
		return nil
	})
}

func pretendToWork(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// runSamples runs the sample jobs and queues until ctx ends, or one of them fails.
func runSamples(ctx context.Context, store *timer.Store) error {
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var wg sync.WaitGroup
	start := func(run func(context.Context, *timer.Store) error) {
		wg.Go(func() {
			if err := run(running, store); err != nil {
				fail(err)
			}
		})
	}
	for _, j := range sampleJobs() {
		start(j.run)
	}
	for _, q := range sampleQueues() {
		start(q.run)
	}
	start(runSampleLeader)
	start(runSampleLanes)
	start(runSampleSchedules)
	wg.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(running)
}
