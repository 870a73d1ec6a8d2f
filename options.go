package timer

import (
	"errors"
	"fmt"
	"time"

	"github.com/timer/timer/internal/alarm"
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/slots"
)

// An Option is a setting for [New], [Every], [At] or [Attach]. If one is given
// twice, the last counts. A bad value, or options that do not fit together,
// make the constructor return an error that names them.
type Option interface{ configureTimer(*Timer) error }

type option func(*Timer) error

func (o option) configureTimer(t *Timer) error { return o(t) }

// A setting is an option that cannot be wrong by itself.
type setting func(*Timer)

func (s setting) configureTimer(t *Timer) error {
	s(t)
	return nil
}

// extras is what only some timers need, kept apart so that the rest stay small. A
// timer may get its own at any time, so its lock guards the pointer to them.
type extras struct {
	nodeWide *nodeWide
	owner    owner

	onCancel func(Reason)
	onError  func(error)
	observer run.Observer
	watch    *run.Watch // if a run's context may end without the timer's doing

	timeout, grace, maxLateness time.Duration
	subInterval                 time.Duration
	retry                       slots.Retry
	atMostOnce                  bool

	// These change, under the timer's lock.
	extraAskedAt alarm.Instant // when a pending RunNow was called, or alarm.Never
	retrying     *pendingRun
	reports      []error // that wait to be delivered
	graceTimer   *time.Timer
}

// noExtras stands in for the extras of a timer that has none. It is only read.
var noExtras = extras{extraAskedAt: alarm.Never}

// ownExtras returns extras that belong to this timer, for writing.
func (p *plan) ownExtras() *extras {
	if p.extras == &noExtras {
		p.extras = new(noExtras)
	}
	return p.extras
}

// Recurring makes the timer run every interval, at a fixed rate and without
// drift. After an overrun or a stall it runs once, for the latest slot that has
// come, and stays on its grid.
func Recurring() Option {
	return setting(func(t *Timer) { t.recurring = true })
}

// Immediate makes the start of a recurring timer its first slot. For a
// node-wide timer, that is the first start of its name in any process.
func Immediate() Option {
	return setting(func(t *Timer) { t.immediate = true })
}

// Jitter delays every run but an immediate one by the same amount, drawn once
// from [0, max), so that timers made together spread out and keep their spacing.
// A node-wide timer derives the amount from its name.
func Jitter(max time.Duration) Option { //nolint:revive // max is the word for it.
	return option(func(t *Timer) error { return setDuration(&t.jitter, "Jitter", max) })
}

// FixedDelay counts a recurring timer's interval from the end of each run, its
// retries included. An extra run does not move the next slot.
func FixedDelay() Option {
	return setting(func(t *Timer) { t.fixedDelay = true })
}

// Reusable makes a one-shot idle after its run, until [Timer.Reset] or
// [Timer.Cancel]: a debounce.
func Reusable() Option {
	return setting(func(t *Timer) { t.reusable = true })
}

// OnCancel sets a function that is called exactly once if the timer is
// cancelled: after any run has returned, and never on the goroutine that called
// [Timer.Cancel]. A timer that ends by itself does not call it.
func OnCancel(fn func(Reason)) Option {
	return setting(func(t *Timer) { t.ownExtras().onCancel = fn })
}

// OnError sets where errors are reported, in place of [log/slog]. It gets the
// error of each failed attempt as it was returned, a panic with its stack, word of a
// stuck callback, a skipped slot or a clock that was wrong, and a node-wide timer's
// trouble with Redis or its lease. It does not get the context error of a run that
// was cancelled on purpose. The timer waits for fn to return.
func OnError(fn func(error)) Option {
	return setting(func(t *Timer) { t.ownExtras().onError = fn })
}

// Timeout ends the context of each attempt after d. The default, 0, is never.
// A callback that ignores its context still holds up the timer's next run. It is
// reported as stuck after 15 seconds, or a node-wide one after the [LeaseTTL].
func Timeout(d time.Duration) Option {
	return option(func(t *Timer) error { return setDuration(&t.ownExtras().timeout, "Timeout", d) })
}

// Retry gives a run that fails or panics up to attempts tries in all. The first
// pause is wait, and each further one is twice the last. The next slot, a
// [Timer.RunNow] or the end of the timer cuts the retries short.
//
// A node-wide timer keeps the count and the pause in Redis instead, so its retries
// outlast its process, and any process may make the next attempt.
func Retry(attempts int, wait time.Duration) Option {
	return option(func(t *Timer) error {
		if attempts < 1 {
			return fmt.Errorf("timer: Retry counts attempts in all, so it needs at least 1, not %d", attempts)
		}
		t.ownExtras().retry.Attempts = attempts
		return setDuration(&t.retry.Wait, "Retry wait", wait)
	})
}

// Grace lets a run go on for d after the timer's context has ended, before its
// own context ends too. The default is 0. [Timer.Cancel] gives no grace.
func Grace(d time.Duration) Option {
	return option(func(t *Timer) error { return setDuration(&t.ownExtras().grace, "Grace", d) })
}

// CatchUpAll makes a recurring timer run every missed slot, in order, and not
// only the latest. Slots that came during a pause are still skipped.
func CatchUpAll() Option {
	return setting(func(t *Timer) { t.catchUpAll = true })
}

// MaxLateness skips a slot whose run would start more than d late, and reports
// that. A node-wide timer is then late until a run succeeds. The default, 0, is no limit.
func MaxLateness(d time.Duration) Option {
	return option(func(t *Timer) error { return setDuration(&t.ownExtras().maxLateness, "MaxLateness", d) })
}

// Name names the timer in [Run], in the log and in [Group.Timers]. It need not
// be unique.
func Name(name string) Option {
	return setting(func(t *Timer) { t.name = name })
}

// InGroup makes the timer one of g's.
func InGroup(g *Group) Option { return inGroup{g} }

// inGroup is no closure, so that it costs a timer no allocation.
type inGroup struct{ g *Group }

func (o inGroup) configureTimer(t *Timer) error {
	if o.g == nil || o.g.clock == nil {
		return errors.New("timer: InGroup needs a Group from NewGroup")
	}
	t.scope = &o.g.uncancellable
	return o.g.err
}

// NodeWide shares the timer with every process that starts it under this name
// on the same Redis, so that each slot runs in one of them, under a lease.
//
// The slots are counted from the first start of the name, so a restart neither
// resets nor repeats them, and a one-shot runs once, ever. A run spends its slot
// even if it fails. If its process dies or loses the lease, another runs the
// slot again, until that has happened three times or, without [CatchUpAll] or
// [FixedDelay], a later slot has come. A run that fails after its timer has ended is
// handed over at once. While Redis cannot be reached, nothing starts.
func NodeWide(s *Store, name string) Option {
	return option(func(t *Timer) error {
		if s == nil || s.inside().Turns() == nil {
			return errors.New("timer: NodeWide needs a Store from NewStore")
		}
		if err := backend.CheckName("NodeWide name", name); err != nil {
			return fmt.Errorf("timer: %w", err)
		}
		t.ownExtras().nodeWide = &nodeWide{store: s.inside(), name: name}
		return nil
	})
}

// SubInterval sets the longest that a node-wide timer goes without looking at
// its record. The default is a minute. Slots are on time whatever it is: it only
// bounds how long a change goes unnoticed if its wake-up message is lost.
func SubInterval(d time.Duration) Option {
	return option(func(t *Timer) error {
		if d <= 0 {
			return fmt.Errorf("timer: SubInterval must be positive, not %v", d)
		}
		t.ownExtras().subInterval = d
		return nil
	})
}

// AtMostOnce keeps other processes from running a node-wide timer's slot again
// after a crash, a lost lease or a shutdown. Such a slot may be left undone.
func AtMostOnce() Option {
	return setting(func(t *Timer) { t.ownExtras().atMostOnce = true })
}

// observe adds an observer, inside those that came before.
func observe(o run.Observer) Option {
	return setting(func(t *Timer) { t.ownExtras().observer = run.Join(t.observer, o) })
}

func setDuration(field *time.Duration, name string, d time.Duration) error {
	if d < 0 {
		return fmt.Errorf("timer: %s must not be negative, but is %v", name, d)
	}
	*field = d
	return nil
}

var errNoCallback = backend.Invalidf("timer: the callback is nil")

// configure applies the options to a new timer, and checks the whole.
func (t *Timer) configure(opts []Option) error {
	for _, opt := range opts {
		if opt == nil {
			return errors.New("timer: an Option is nil")
		}
		if err := opt.configureTimer(t); err != nil {
			return err
		}
	}
	switch {
	case t.ctx == nil:
		return errors.New("timer: the context is nil")
	case t.fn == nil:
		return errNoCallback
	case t.interval < 0:
		return fmt.Errorf("timer: the interval must not be negative, but is %v", t.interval)
	case t.interval == 0 && t.recurring && t.calendar == nil:
		return errors.New("timer: the interval of a recurring timer must be positive, not 0")
	}
	if conflict := t.conflict(); conflict != "" {
		return errors.New("timer: " + conflict)
	}
	if node := t.nodeWide; node != nil {
		t.name = node.name
		t.observer = run.Join(node.store.Backend().Observer, t.observer)
		node.configure(t, &t.plan, t.leasePlaces())
	}
	if t.nodeWide != nil || t.timeout > 0 {
		t.watch = t.newWatch()
	}
	return nil
}

// conflict says which options do not fit together, if any.
func (t *Timer) conflict() string {
	node, nodeWide := t.nodeWide, t.nodeWide != nil
	switch {
	case t.immediate && !t.recurring:
		return "Immediate needs a recurring timer; for one run at once, use an interval of 0"
	case t.fixedDelay && !t.recurring:
		return "FixedDelay needs a recurring timer"
	case t.catchUpAll && !t.recurring:
		return "CatchUpAll needs a recurring timer"
	case t.reusable && t.recurring:
		return "Reusable needs a one-shot timer; a recurring one can be Reset as it is"
	case t.fixedDelay && t.calendar != nil:
		return "FixedDelay needs an interval, and At has none"
	case t.fixedDelay && t.catchUpAll:
		return "CatchUpAll does not fit with FixedDelay, which plans one slot at a time"
	case t.subInterval > 0 && !nodeWide:
		return "SubInterval needs NodeWide"
	case t.atMostOnce && !nodeWide:
		return "AtMostOnce needs NodeWide"
	case t.reusable && nodeWide:
		return "Reusable does not fit with NodeWide, whose timers cannot be Reset"
	case nodeWide && t.name != "" && t.name != node.name:
		return fmt.Sprintf("Name %q differs from the NodeWide name %q; leave Name out", t.name, node.name)
	}
	return ""
}
