package timer

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"time"
	"weak"

	"github.com/timer/timer/internal/alarm"
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/calendar"
	"github.com/timer/timer/internal/run"
)

// ErrStop is what a timer's callback returns to end the timer in this process,
// with [ReasonUser], and a leader's to end [Store.Lead]. It may be wrapped. The run counts as a success.
var ErrStop error = stopError{}

type stopError struct{}

func (stopError) Error() string        { return "timer: stop" }
func (stopError) Outcome() run.Outcome { return run.Succeeded }

// Reason tells an [OnCancel] callback why its timer ended.
type Reason uint8

// The reasons.
const (
	// ReasonUser is [Timer.Cancel] or [ErrStop].
	ReasonUser Reason = iota + 1
	// ReasonShutdown is the end of the timer's context, [Group.Shutdown], or
	// the closing of a node-wide timer's Redis client.
	ReasonShutdown
	// ReasonCollected says that the owner given to [Attach] was garbage.
	ReasonCollected
)

// String returns "user", "shutdown" or "collected".
func (r Reason) String() string {
	switch r {
	case ReasonUser:
		return "user"
	case ReasonShutdown:
		return "shutdown"
	case ReasonCollected:
		return "collected"
	}
	return fmt.Sprintf("Reason(%d)", uint8(r))
}

// A Timer calls a function once, at an interval, or on a calendar. It never
// fires early and never overlaps itself. Dropping the handle does not stop it.
//
// An error, a panic or runtime.Goexit in a callback is reported (see
// [OnError]), and the timer carries on.
//
// Its methods are safe from any goroutine, also from inside its callbacks, and
// none of them waits for a callback or for Redis.
type Timer struct {
	// The fields fill a size class of 224 bytes. What few timers need belongs in extras.
	membership
	name string
	plan
	ctx context.Context

	// mu guards what follows it. The unexported methods expect it to be held,
	// unless they say otherwise.
	mu       sync.Mutex
	phase    phase
	reason   Reason // why it was cancelled; 0 if it was not
	failures uint32 // attempts that were reported
	alarm    alarm.Alarm[Timer]

	fn      Func
	running *run.Context
	done    chan struct{} // made when someone asks
	runStats
}

// New starts a timer that calls fn once, when interval has passed, or with
// [Recurring] every interval. Only a one-shot may have an interval of 0.
//
// The timer ends with [ReasonShutdown] when ctx does, at once if ctx has ended
// already. Each run gets a context with the values of ctx.
func New(ctx context.Context, interval time.Duration, fn Func, opts ...Option) (*Timer, error) {
	return newTimer(ctx, interval, fn).start(opts)
}

// Every is [New] with [Recurring].
func Every(ctx context.Context, interval time.Duration, fn Func, opts ...Option) (*Timer, error) {
	t := newTimer(ctx, interval, fn)
	t.recurring = true
	return t.start(opts)
}

// At starts a timer that calls fn at each slot of s, and ends by itself when s
// has no more. It follows the wall clock across a suspend or a step, to within
// a minute, and waits out a step back of up to an hour, so as to repeat no slot. After
// a longer one it goes on with its next slot. If s panics, that is reported, and s
// has no more slots.
func At(ctx context.Context, s Schedule, fn Func, opts ...Option) (*Timer, error) {
	if s == nil {
		return nil, backend.Invalidf("timer: At needs a Schedule, not nil")
	}
	t := newTimer(ctx, 0, fn)
	t.recurring = true
	if !calendar.IsBuiltIn(s) {
		s = &guardedSchedule{schedule: s, report: t.queueReport}
	}
	t.calendar = &wallClock{schedule: s, read: time.Now}
	return t.start(opts)
}

// Attach is [New] for a timer that lives no longer than owner. It holds owner
// weakly and passes it to fn, and ends with [ReasonCollected] at the first tick
// after owner has been collected. The owner may hold the timer.
//
// Neither fn, ctx nor an option may refer to owner, or it stays alive. A method
// expression such as (*Cache).Sweep is safe; the method value c.Sweep is not.
//
// An owner of zero size is refused, because it is never collected. One of under 16
// bytes with no pointers may live for as long as its neighbours in memory do.
func Attach[T any](ctx context.Context, owner *T, interval time.Duration, fn func(*T, context.Context) error, opts ...Option) (*Timer, error) {
	if owner == nil {
		return nil, backend.Invalidf("timer: Attach needs an owner, not nil")
	}
	if owned := reflect.TypeFor[T](); owned.Size() == 0 {
		return nil, backend.Invalidf("timer: Attach needs an owner that can be collected, but %v has zero size; give it a field", owned)
	}
	if fn == nil {
		return nil, errNoCallback
	}
	ref := weakOwner[T]{weak.Make(owner)}
	t := newTimer(ctx, interval, func(ctx context.Context) error { return fn(ref.Value(), ctx) })
	t.ownExtras().owner = ref
	return t.start(opts)
}

// An owner is the weak reference of an attached timer.
type owner interface {
	// pin returns the owner, which lives while the result is kept, or nil.
	pin() any
}

type weakOwner[T any] struct{ weak.Pointer[T] }

func (o weakOwner[T]) pin() any {
	if strong := o.Value(); strong != nil {
		return strong
	}
	return nil
}

// Cancel ends the timer with [ReasonUser], and cancels the context of a run in
// progress. It does not wait for that run; [Timer.Done] does. If the timer had
// already ended, it does nothing and returns false.
func (t *Timer) Cancel() bool {
	t.lock()
	defer t.mu.Unlock()
	if t.ended() {
		return false
	}
	t.interrupt(context.Canceled)
	t.end(ReasonUser)
	return true
}

// Reset moves the next run to exactly d from now, with no jitter; a negative d
// is 0. A recurring timer then goes on at its interval from there, and a paused
// one stays paused. During a run, Reset plans the next one, even for a one-shot.
// It allocates nothing.
//
// It does nothing and returns false if the timer has ended, is node-wide or is
// on a calendar.
func (t *Timer) Reset(d time.Duration) bool {
	t.lock()
	defer t.mu.Unlock()
	if t.ended() || t.calendar != nil || t.nodeWide != nil {
		return false
	}
	now := t.now()
	t.slot = now.Add(max(d, 0))
	t.jitter = 0
	// Putting a run off, as a debounce does all the time, leaves the alarm be.
	// When that rings too soon, it is set again.
	if t.slot < t.alarm.When() {
		t.arm(now)
	}
	return true
}

// Pause skips the timer's slots until [Timer.Resume]; a one-shot that comes due
// meanwhile runs then. A run that has begun goes on, with its retries. The slots
// of a node-wide timer still run in other processes.
func (t *Timer) Pause() {
	t.lock()
	defer t.mu.Unlock()
	if !t.ended() {
		t.paused = true
		t.source().pause()
		t.arm(t.now())
	}
}

// Resume undoes [Timer.Pause]. A recurring timer goes on with its next slot.
func (t *Timer) Resume() {
	t.lock()
	defer t.mu.Unlock()
	if !t.ended() && t.paused {
		now := t.now()
		t.paused = false
		t.source().resume(now)
		t.arm(now)
	}
}

// RunNow asks for one extra run, even while the timer is paused. It starts at
// once, or when the run in progress has returned, and requests that wait merge
// into one. It spends no slot: its [Run.Planned] is the time of the request,
// and it never becomes [Run.Previous]. For a node-wide timer it may run in any
// process.
func (t *Timer) RunNow() {
	t.lock()
	defer t.mu.Unlock()
	if !t.ended() {
		now := t.alarm.Clock().Sync()
		t.source().runNow(now)
		t.arm(now)
	}
}

// Next returns when the next slot or retry is due, jitter included. It returns
// the zero time if the timer is paused, idle or ended, or does not know yet: a
// [FixedDelay] timer during a run, or a node-wide one before Redis has answered.
func (t *Timer) Next() time.Time {
	t.lock()
	defer t.mu.Unlock()
	t.alarm.Clock().Sync()
	return t.next()
}

func (t *Timer) next() time.Time {
	if t.ended() || t.paused {
		return time.Time{}
	}
	return t.source().next(t.alarm.Clock())
}

// Done returns a channel that is closed once the timer has ended and its
// callbacks, the cancel callback included, have returned. A callback must not
// wait for its own timer's.
func (t *Timer) Done() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.done == nil {
		t.done = make(chan struct{})
		if t.phase == closed {
			close(t.done)
		}
	}
	return t.done
}
