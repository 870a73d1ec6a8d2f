package timer

import (
	"cmp"
	"context"
	"time"

	"github.com/timer/timer/internal/alarm"
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/semaphore"
	"github.com/timer/timer/internal/store"
	"github.com/timer/timer/internal/turn"
)

const (
	defaultSubInterval = time.Minute
	takeoverAttempts   = 3
)

// A hostTimer is the timer, as its node-wide source sees it.
type hostTimer interface {
	// update calls change with the timer's lock, and then has the timer sleep anew.
	update(change func(now alarm.Instant))
	// queueReport needs the lock.
	queueReport(err error)
	// shutdown takes the lock.
	shutdown(cause error)
}

// nodeWide is the source of a timer whose slots are in Redis. It decides nothing
// about them: it asks, holds the lease during an attempt, and sleeps as it is told.
// Its calls to Redis are in nodewide_calls.go. They are made one at a time, on
// goroutines of their own, while the timer waits.
type nodeWide struct {
	store *store.Store
	name  string

	timer          hostTimer
	slots          *turn.Slots
	places         *semaphore.Semaphore // of a Group with MaxConcurrent, or nil
	longestSleep   time.Duration
	fixedDelay     bool
	logsOutages    bool             // there is no OnError
	outageThrottle backend.Throttle // of what OnError hears
	stopListening  func()
	leaveStore     func()

	// The timer's lock guards the rest.
	local       turn.Local
	mustLook    bool               // the record may have changed since the last claim began
	calling     bool               // a call is waiting or under way
	claimTicket *semaphore.Ticket  // in the store's limit on claims
	stopCall    context.CancelFunc // gives the call under way backend.ShutdownWait to end
	place       *semaphore.Ticket  // from when a run is seen to be due until its attempt ends
	lease       *heldLease
	failures    int           // of calls, in a row
	nextLook    alarm.Instant // when to claim next
	forSlot     bool          // that is the time of a slot
	nextRun     time.Time     // by Redis's clock
	noSlotLeft  bool
	stopped     bool
}

// A heldLease is the lease of one attempt.
type heldLease struct {
	*turn.Grant
	timer hostTimer

	// The timer's lock guards the rest.
	granted alarm.Instant
	run     *run.Context // nil until the attempt begins
	cause   error        // why it was lost or revoked
}

// Cancel is how the lease's keeper says that it is lost or revoked.
func (l *heldLease) Cancel(cause error) {
	l.timer.update(func(alarm.Instant) {
		l.cause = cmp.Or(l.cause, cause)
		if l.run != nil {
			l.run.Cancel(cause)
		}
	})
}

// configure takes over the settings of a new timer.
func (n *nodeWide) configure(timer hostTimer, p *plan, places *semaphore.Semaphore) {
	shared := turn.Plan{
		Interval: p.interval, Once: !p.recurring, Immediate: p.immediate,
		FixedDelay: p.fixedDelay, CatchUpAll: p.catchUpAll,
		Jitter: p.jitter, MaxLateness: p.maxLateness, Attempts: takeoverAttempts, Retry: p.retry,
	}
	if p.atMostOnce {
		shared.Attempts = 1
	}
	n.longestSleep = cmp.Or(p.subInterval, defaultSubInterval)
	if p.calendar != nil {
		n.longestSleep = min(n.longestSleep, wallCheck)
		shared.Schedule = p.calendar.schedule
	}
	if guarded, ok := shared.Schedule.(*guardedSchedule); ok {
		shared.Broken = guarded.failure
		// The schedule is asked during calls, which do not have the lock.
		guarded.report = func(err error) { timer.update(func(alarm.Instant) { timer.queueReport(err) }) }
	}
	n.timer = timer
	n.places = places
	n.fixedDelay = p.fixedDelay
	n.logsOutages = p.onError == nil
	n.slots = n.store.Turns().Turn(run.Timer, n.name).Slots(shared)
}

// open is called on a new timer, without its lock.
func (n *nodeWide) open() {
	n.leaveStore = n.store.Backend().Join(func() { n.timer.shutdown(context.Canceled) })
	n.stopListening = n.slots.Listen(func() { n.timer.update(n.recordChanged) })
}

// recordChanged is told that the record may have changed.
func (n *nodeWide) recordChanged(alarm.Instant) {
	n.mustLook = true
	if n.lease != nil {
		n.lease.Check()
	}
}

func (n *nodeWide) start(alarm.Instant) { n.mustLook = true }

func (n *nodeWide) sleep(now alarm.Instant) (until alarm.Instant, more bool) {
	switch {
	case n.calling:
		return alarm.Never, true
	case n.lease != nil, n.hasPlace():
		return now, true // a ring shows that the Group is not full
	case n.mustLook:
		n.beginClaim(false)
		return alarm.Never, true
	}
	return n.nextLook, !n.noSlotLeft
}

// hasPlace reports whether the Group has made room for one more lease.
func (n *nodeWide) hasPlace() bool { return n.place != nil && n.place.Inside() }

func (n *nodeWide) leavePlace() {
	if n.place != nil {
		n.place.Leave()
		n.place = nil
	}
}

// claim returns an attempt only if the lease is at hand. Otherwise it asks Redis, and
// endCall makes the timer ring again once the lease has come.
func (n *nodeWide) claim(parent context.Context, _ *clock, now alarm.Instant) attempt {
	l := n.lease
	switch {
	case n.calling:
	case l == nil:
		if hasPlace := n.hasPlace(); hasPlace || now >= n.nextLook {
			n.beginClaim(hasPlace)
		}
	case l.cause != nil, n.slots.TooLate(l.Grant, now.Sub(l.granted)):
		n.beginReturn()
	default:
		a := newAttempt(parent, l.Late+max(now.Sub(l.granted), 0))
		*a.info = l.Info
		l.run = a.ctx
		return a
	}
	return attempt{}
}

func (n *nodeWide) finish(r result, _ alarm.Instant) {
	n.leavePlace()
	n.beginFinish(r)
}

// noteStuck makes the job failing, and returns the report. It is called during an
// attempt, without the lock.
func (n *nodeWide) noteStuck(err error) error {
	n.timer.update(func(alarm.Instant) { n.lease.NoteStuck(err) })
	return n.slots.Wrap(err)
}

func (n *nodeWide) next(*clock) time.Time {
	if n.fixedDelay && n.lease != nil {
		return time.Time{}
	}
	return n.nextRun
}

func (n *nodeWide) pause() { n.local.Paused = true }

func (n *nodeWide) resume(alarm.Instant) {
	n.local.Paused = false
	n.local.Resumed = time.Now()
	n.mustLook = true
	n.nextRun = time.Time{}
}

func (n *nodeWide) runNow(alarm.Instant) {
	n.local.RunNow = true
	n.mustLook = true
}

func (n *nodeWide) stop() (done bool) {
	n.stopped = true
	n.leavePlace()
	switch {
	case n.claimTicket != nil && n.claimTicket.Withdraw():
		n.calling = false
		n.claimTicket = nil
	case n.stopCall != nil:
		n.stopCall()
	case n.lease != nil:
		n.beginReturn()
	}
	return !n.calling
}

func (n *nodeWide) close() {
	n.leavePlace()
	n.stopListening()
	n.leaveStore()
}
