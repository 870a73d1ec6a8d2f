package queue

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/backoff"
	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/run"
)

// maxReporters bounds the goroutines that report tasks which died in a claim. A slow
// OnError holds up claiming only beyond that.
const maxReporters = 256

// claimPauses lie between looks during an outage.
var claimPauses = backoff.Policy{First: 20 * time.Millisecond, Max: time.Second / 2}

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
	parting  context.Context // ends when it must wait for Redis no more

	slots     sync.WaitGroup
	freed     chan struct{}
	reporters chan struct{}
	outages   backend.Throttle

	state    sync.Mutex
	idle     int
	attempts map[int64]*attempt // by token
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

	parting, stopParting := backend.Linger(running)
	defer stopParting()

	w := &worker{
		Settings: s, handle: handle, claiming: claiming, running: running, parting: parting,
		freed: make(chan struct{}, 1), reporters: make(chan struct{}, maxReporters),
		idle: s.Concurrency, attempts: make(map[int64]*attempt),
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

// dispatch fills idle slots until claiming ends, or the client is closed.
func (w *worker) dispatch(watch *watch) (closed error) {
	// A claim that is on its way is waited for, so that it is handed back.
	asking, stopAsking := backend.Linger(w.claiming)
	defer stopAsking()
	for closed == nil && w.claiming.Err() == nil {
		claimPauses.Retry(w.claiming, func() (done bool) {
			err := w.fillSlots(asking, watch)
			switch {
			case err == nil, w.claiming.Err() != nil:
			case backend.Closed(err):
				closed = err
			default:
				w.outage(w.Wrap("", err))
				return false
			}
			return true
		})
	}
	return closed
}

// fillSlots waits for idle slots and for tasks, and starts those.
func (w *worker) fillSlots(asking context.Context, watch *watch) error {
	idle := w.awaitIdle()
	if idle == 0 {
		return nil
	}
	s, err := w.next(w.claiming, asking, watch, min(idle, batch.MaxItems), w.backend.LeaseTTL)
	if err != nil {
		return err
	}
	w.outages.Reset()
	w.state.Lock()
	w.idle -= len(s.claims)
	w.state.Unlock()
	for i := range s.claims {
		a := w.adopt(&s.claims[i])
		w.slots.Go(func() { w.serve(a) })
	}
	w.reportLater(s.notices)
	return nil
}

// reportLater reports notices without holding up the tasks behind them.
func (w *worker) reportLater(notices []error) {
	if len(notices) == 0 {
		return
	}
	w.reporters <- struct{}{}
	w.slots.Go(func() {
		defer func() { <-w.reporters }()
		w.reportAll(notices)
	})
}

// windUp returns the context for recording a result or handing a task back. A run
// that has outlasted the grace gets a little time of its own.
func (w *worker) windUp() (context.Context, context.CancelFunc) {
	if w.running.Err() == nil {
		return w.parting, func() {}
	}
	return backend.Linger(w.running)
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
func (w *worker) serve(next *attempt) {
	defer func() {
		if next != nil { // the handler called runtime.Goexit
			w.slots.Go(func() { w.serve(next) })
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
	for next != nil {
		a := next
		next = nil
		a.run(&next)
	}
}

// checkLeases asks Redis about the run with the token, or about all for 0.
func (w *worker) checkLeases(token int64) {
	w.state.Lock()
	defer w.state.Unlock()
	if a := w.attempts[token]; a != nil {
		a.lease.Check()
	} else if token == 0 {
		for _, a := range w.attempts {
			a.lease.Check()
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
	_, fresh := w.outages.Pass()
	switch {
	case w.OnError == nil && !errors.Is(err, backend.ErrDamaged):
		w.backend.LogOutage(err)
	case fresh:
		w.tell(err)
	}
}

// shield calls a function that an option was given, and logs its panic.
func (w *worker) shield(option string, call func()) {
	if failure := run.Shield(call); failure != nil {
		w.backend.Log().Error("timer: a WorkOption panicked", "option", option, "queue", w.Name, "error", failure)
	}
}
