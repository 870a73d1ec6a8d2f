package queue

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/batch"
)

const (
	firstPause     = 20 * time.Millisecond // between looks during an outage
	maxPause       = time.Second / 2
	reportOutageIn = time.Minute // again, while it lasts
)

// Settings are a worker's. Start from [Defaults]. Package tasks describes each.
type Settings struct {
	Concurrency, MaxAttempts       int
	Backoff                        func(attempt int) time.Duration
	Grace                          time.Duration
	Timeout, MaxLateness, KeepDead time.Duration // 0 is no limit
	OnError                        func(error)   // nil is the store's logger

	// OnParked, if set, is called after each try to record a [Park].
	OnParked func(group string)
}

// Defaults returns the default settings.
func Defaults() Settings {
	return Settings{Concurrency: 16, MaxAttempts: 25, Backoff: Backoff, Grace: 10 * time.Second}
}

func (s Settings) check() error {
	switch {
	case s.Concurrency < 1:
		return fmt.Errorf("the Concurrency is %d; it must be at least 1", s.Concurrency)
	case s.MaxAttempts < 1:
		return fmt.Errorf("MaxAttempts is %d; it must be at least 1", s.MaxAttempts)
	case s.Backoff == nil:
		return errors.New("the Backoff function is nil")
	}
	for name, d := range map[string]time.Duration{"Grace": s.Grace, "Timeout": s.Timeout, "MaxLateness": s.MaxLateness, "KeepDead": s.KeepDead} {
		if d < 0 {
			return fmt.Errorf("%s is %v; it must not be negative", name, d)
		}
	}
	return nil
}

// A Handler runs a task. It may return [Snooze], [Park], [RetryAfter] or
// [Permanent].
type Handler func(context.Context, Task) error

// A worker is one call of Work. Each busy slot is a goroutine, which claims its
// next task in the call that finishes the last; dispatch fills the idle slots.
type worker struct {
	*consumer
	Settings
	handle   Handler
	claiming context.Context // ends when it must claim no more
	running  context.Context // ends when the grace does

	slots sync.WaitGroup
	freed chan struct{}

	state    sync.Mutex
	idle     int
	attempts map[int64]*attempt // by token
	reported time.Time          // the last outage; zero once Redis answers
}

// Work runs due tasks until ctx ends, then gives the running ones their grace,
// cancels the rest, hands them back and returns nil. It outlives outages, and
// returns an error only for bad settings or a closed client.
func (q *Queue) Work(ctx context.Context, s Settings, handle Handler) error {
	if err := s.check(); err != nil {
		return q.invalid("", "%v", err)
	}
	claiming, stopClaiming := context.WithCancel(ctx)
	running, stopRunning := context.WithCancel(context.WithoutCancel(ctx))
	stop := func() {
		stopClaiming()
		stopRunning()
	}
	defer q.backend.Join(stop)()
	defer stop()

	w := &worker{
		Settings: s, handle: handle, claiming: claiming, running: running,
		freed: make(chan struct{}, 1), idle: s.Concurrency, attempts: make(map[int64]*attempt),
	}
	w.consumer = q.newConsumer(limits{s.MaxAttempts, s.MaxLateness, s.KeepDead}, w.tell)
	w.revoked = w.checkLeases
	watch, leave := w.listen()
	defer leave()

	// The grace counts from the end of ctx, even while dispatch waits for Redis.
	q.backend.Go(func() {
		<-claiming.Done()
		select {
		case <-time.After(s.Grace):
			stopRunning()
		case <-running.Done():
		}
	})
	err := w.dispatch(watch)
	if err != nil {
		stop()
	}
	w.slots.Wait()
	return q.Wrap("", err)
}

func (w *worker) dispatch(watch *watch) error {
	for pause := firstPause; ; {
		idle := w.awaitIdle()
		if idle == 0 {
			return nil
		}
		claims, err := w.next(w.claiming, watch, min(idle, batch.MaxItems), w.backend.LeaseTTL)
		switch {
		case w.claiming.Err() != nil:
			w.handBack(claims)
			return nil
		case backend.Closed(err):
			return err
		case err != nil:
			w.outage(w.Wrap("", err))
			select {
			case <-time.After(pause):
			case <-w.claiming.Done():
			}
			pause = min(2*pause, maxPause)
			continue
		}
		pause = firstPause
		w.state.Lock()
		w.idle -= len(claims)
		w.reported = time.Time{}
		w.state.Unlock()
		for i := range claims {
			w.slots.Go(func() { w.serve(&claims[i]) })
		}
	}
}

// awaitIdle returns the number of idle slots, or 0 once claiming has ended.
func (w *worker) awaitIdle() int {
	for w.claiming.Err() == nil {
		w.state.Lock()
		idle := w.idle
		w.state.Unlock()
		if idle > 0 {
			return idle
		}
		select {
		case <-w.freed:
		case <-w.claiming.Done():
		}
	}
	return 0
}

// serve runs tasks in one slot for as long as each brings the next.
func (w *worker) serve(claim *Claim) {
	defer func() {
		if claim != nil { // the handler called runtime.Goexit
			w.slots.Go(func() { w.serve(claim) })
			return
		}
		w.state.Lock()
		w.idle++
		w.state.Unlock()
		select {
		case w.freed <- struct{}{}:
		default:
		}
	}()
	for claim != nil {
		a := &attempt{worker: w, claim: claim}
		claim = nil
		a.run(&claim)
	}
}

// checkLeases asks Redis about the run with the token, or about all for 0.
func (w *worker) checkLeases(token int64) {
	w.state.Lock()
	defer w.state.Unlock()
	if a := w.attempts[token]; a != nil {
		a.keeper.Check()
	} else if token == 0 {
		for _, a := range w.attempts {
			a.keeper.Check()
		}
	}
}

// tell reports an error.
func (w *worker) tell(err error) {
	if w.OnError == nil {
		w.backend.Log().Error("timer: task failed", "error", err)
		return
	}
	w.shield("OnError", func() { w.OnError(err) })
}

// outage reports a failure to use Redis, unless it has just reported one.
func (w *worker) outage(err error) {
	w.state.Lock()
	fresh := w.reported.IsZero() || time.Since(w.reported) >= reportOutageIn
	if fresh {
		w.reported = time.Now()
	}
	w.state.Unlock()
	switch {
	case w.OnError == nil && !errors.Is(err, backend.ErrDamaged):
		w.backend.LogOutage(err)
	case fresh:
		w.tell(err)
	}
}

// shield calls a function that an option was given, and logs its panic.
func (w *worker) shield(option string, call func()) {
	defer func() {
		if value := recover(); value != nil {
			w.backend.Log().Error("timer: a WorkOption panicked", "option", option, "queue", w.Name, "panic", value, "stack", string(debug.Stack()))
		}
	}()
	call()
}
