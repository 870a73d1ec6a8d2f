// Package worker waits for a queue's tasks and runs them: [Work] in this process, and
// a [Poller] for callers elsewhere. Package queue keeps them.
package worker

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/backoff"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/run"
)

// outagePauses lie between calls during an outage.
var outagePauses = backoff.Policy{First: 20 * time.Millisecond, Max: time.Second / 2}

// A Handler runs a task. Besides nil and errors, it may return what results.go makes.
type Handler func(context.Context, queue.Task) error

// A worker is one call of Work. Each place that runs a task is a goroutine, which
// claims its next task in the call that finishes the last; dispatch fills the others.
type worker struct {
	queue    *queue.Queue
	backend  *backend.Backend
	settings Settings
	handle   Handler
	steps    *queue.Stepper
	reporter *reporter
	stuck    *run.Watch

	claiming  context.Context // ends when it must claim no more
	running   context.Context // ends when the grace does
	recording context.Context // for storing results; it ends a little after running

	places     places
	goroutines sync.WaitGroup

	cancellations atomic.Int64 // how many it has heard of, to notice one that overtakes a claim
	mu            sync.Mutex
	attempts      map[int64]*attempt // by token
}

// Work runs due tasks until ctx ends, then gives the running ones their grace,
// cancels the rest, hands them back and returns nil. It outlives outages, and
// returns an error only for bad settings or a closed client.
func Work(ctx context.Context, q *queue.Queue, s Settings, handle Handler) error {
	if err := s.check(); err != nil {
		return q.Invalidf("", "%v", err)
	}
	claiming, stopClaiming := context.WithCancel(ctx)
	running, stopRunning := context.WithCancel(context.WithoutCancel(ctx))
	stop := func() {
		stopClaiming()
		stopRunning()
	}
	defer q.Backend().Join(stop)()
	defer stop()

	recording, stopRecording := backend.Linger(running)
	defer stopRecording()

	w := &worker{
		queue: q, backend: q.Backend(), settings: s, handle: handle, reporter: newReporter(q, s.OnError),
		claiming: claiming, running: running, recording: recording,
		places: places{size: s.Concurrency}, attempts: make(map[int64]*attempt),
	}
	rules := queue.Rules{MaxAttempts: s.MaxAttempts, MaxLateness: s.MaxLateness, KeepDead: s.KeepDead, KeepDone: s.KeepDone}
	w.steps = q.NewStepper(rules, w.reporter.reportNotices)
	w.stuck = &run.Watch{Patience: w.backend.LeaseTTL, Stuck: w.reportStuck}
	looks := newLookTimer(w.checkLeases)
	defer q.Listen(looks)()

	// The grace counts from the end of ctx, even while dispatch waits for Redis.
	w.backend.Go(func() {
		<-claiming.Done()
		grace, endGrace := context.WithTimeout(running, s.Grace)
		defer endGrace()
		<-grace.Done()
		stopRunning()
		w.eachAttempt(func(a *attempt) { a.ctx.ParentEnded() })
	})
	err := w.dispatch(looks)
	if err != nil {
		stop()
	}
	w.goroutines.Wait()
	w.reporter.pending.Wait()
	return q.Wrap("", err)
}

// dispatch fills free places until claiming ends, or the client is closed.
func (w *worker) dispatch(looks *lookTimer) (closedErr error) {
	// A claim that is on its way is waited for, so that it is handed back.
	lingering, stopLingering := backend.Linger(w.claiming)
	defer stopLingering()
	for closedErr == nil && w.claiming.Err() == nil {
		outagePauses.Retry(w.claiming, func() (done bool) {
			err := w.fillPlaces(lingering, looks)
			switch {
			case err == nil, w.claiming.Err() != nil:
			case backend.Closed(err):
				closedErr = err
			default:
				w.reporter.reportOutage(w.queue.Wrap("", err))
				return false
			}
			return true
		})
	}
	return closedErr
}

// fillPlaces waits for a free place and for the time to look, and starts what it finds.
func (w *worker) fillPlaces(lingering context.Context, looks *lookTimer) error {
	if err := w.places.awaitFree(w.claiming); err != nil {
		return err
	}
	if err := looks.sleep(w.claiming); err != nil {
		return err
	}
	want := w.places.take(queue.MaxClaims)
	if want == 0 {
		return nil
	}
	s := &queue.Step{Want: want, Lease: w.backend.LeaseTTL}
	cancellationsBefore := w.cancellations.Load()
	if err := looks.look(lingering, w.steps, s); err != nil {
		w.places.giveBack(want)
		return err
	}
	w.reporter.outages.Reset()
	for _, c := range s.Claims {
		a := w.newAttempt(&c, cancellationsBefore) // a copy, so that a long run pins no other's payload
		w.goroutines.Go(func() { w.runPlace(a) })
	}
	w.places.giveBack(want - len(s.Claims))
	w.reporter.reportInBackground(s.Notices)
	return nil
}

// runPlace runs tasks in one place for as long as each brings the next.
func (w *worker) runPlace(next *attempt) {
	defer func() {
		if next != nil { // the handler called runtime.Goexit
			w.goroutines.Go(func() { w.runPlace(next) })
		} else {
			w.places.giveBack(1)
		}
	}()
	for next != nil {
		a := next
		next = nil
		a.run(&next)
	}
}

// recordingContext returns the context for recording a result or handing a task back. A run
// that has outlasted the grace gets a little time of its own.
func (w *worker) recordingContext() (context.Context, context.CancelFunc) {
	if w.running.Err() == nil {
		return w.recording, func() {}
	}
	return backend.Linger(w.running)
}

func (w *worker) attemptWith(token int64) *attempt {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.attempts[token]
}

func (w *worker) eachAttempt(fn func(*attempt)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, a := range w.attempts {
		fn(a)
	}
}

// checkLeases asks Redis about the run with the token, or about all for 0.
func (w *worker) checkLeases(token int64) {
	w.cancellations.Add(1)
	if token == 0 {
		w.eachAttempt(func(a *attempt) { a.lease.Check() })
	} else if a := w.attemptWith(token); a != nil {
		a.lease.Check()
	}
}

// reportStuck tells Redis and the user of a run that does not get on.
func (w *worker) reportStuck(info run.Info, err error) {
	w.backend.Go(func() {
		outagePauses.Retry(context.Background(), func() (done bool) {
			err := w.queue.MarkStuck(context.Background(), info.TaskID, info.Token)
			return err == nil || backend.Closed(err) || w.backend.Stopped() || w.attemptWith(info.Token) == nil
		})
	})
	notice := queue.Notice{ID: info.TaskID, Attempt: info.Attempt, Err: err}
	w.reporter.report(taskError(w.queue, notice, fmt.Sprintf("attempt %d", info.Attempt)))
}
