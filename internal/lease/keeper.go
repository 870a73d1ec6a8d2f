package lease

import (
	"slices"
	"sync"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/script"
)

// A Keeper renews all the leases of one store. It has one timer, and goroutines
// only while renewals are on their way. Its unexported methods expect the lock to
// be held, unless they say otherwise.
type Keeper struct {
	sender  *script.Sender
	backend *backend.Backend

	ttl         time.Duration
	renewAfter  time.Duration // a lease is renewed when it is this old
	renewEarly  time.Duration // or this much sooner, if another is being renewed
	resendAfter time.Duration // and again, on another connection, if there is no answer for this long
	margin      time.Duration // its run is cancelled this long before it can lapse

	mu     sync.Mutex
	leases []*Lease
	alarm  *time.Timer // made when it is first set
	wakeAt time.Time   // what alarm is set for, or zero
}

// NewKeeper returns the Keeper of a store.
func NewKeeper(sender *script.Sender) *Keeper {
	ttl := sender.Backend().LeaseTTL
	return &Keeper{
		sender: sender, backend: sender.Backend(),
		ttl: ttl, renewAfter: ttl / 4, renewEarly: ttl / 8, resendAfter: ttl / 20, margin: ttl / 10,
	}
}

// Keep renews a lease, which Redis granted no earlier than the local time since,
// until it is finished or released. If the lease is lost or cannot be proven, it
// cancels holder, unless that is nil, with run.ErrLeaseLost.
//
// Keep never blocks. Call it as soon as the lease is known, and [Lease.Prove] before
// the run begins.
func (k *Keeper) Keep(ref Ref, since time.Time, holder Holder) *Lease {
	l := &Lease{keeper: k, ref: ref, holder: holder, goodSince: since, renewAt: since.Add(k.renewAfter)}
	if now := time.Now(); k.timeLeft(since, now) < k.ttl/2 {
		// The grant was slow to arrive, so a renewal has to prove it.
		l.unproven = true
		l.provenOrLost = make(chan struct{})
		l.goodSince = now
		l.renewAt = now
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	l.index = len(k.leases)
	k.leases = append(k.leases, l)
	k.wakeBy(l.renewAt)
	return l
}

func (k *Keeper) remove(l *Lease) {
	if l.index == released {
		return
	}
	last := len(k.leases) - 1
	moved := k.leases[last]
	moved.index = l.index
	k.leases[l.index] = moved
	k.leases[last] = nil
	k.leases = k.leases[:last]
	l.index = released
}

// timeLeft returns how much longer a run may go on. The monotonic clock stands
// still while the machine is suspended, so the wall clock has a say too.
func (k *Keeper) timeLeft(goodSince, now time.Time) time.Duration {
	return k.ttl - k.margin - max(now.Sub(goodSince), now.Round(0).Sub(goodSince.Round(0)))
}

func (k *Keeper) wakeBy(when time.Time) {
	if !k.wakeAt.IsZero() && !when.Before(k.wakeAt) {
		return
	}
	k.wakeAt = when
	if k.alarm == nil {
		k.alarm = time.AfterFunc(time.Until(when), k.wake)
	} else {
		k.alarm.Reset(time.Until(when))
	}
}

// wake ends the leases that have run out, and renews those that need it. It takes
// the lock.
func (k *Keeper) wake() {
	k.mu.Lock()
	now := time.Now()
	cancellations := k.expire(now)
	due := k.takeDue(now)
	k.wakeAt = time.Time{}
	var next time.Time
	for _, l := range k.leases {
		at := now.Add(min(l.renewAt.Sub(now), k.timeLeft(l.goodSince, now)))
		if next.IsZero() || at.Before(next) {
			next = at
		}
	}
	if !next.IsZero() {
		k.wakeBy(next)
	}
	k.mu.Unlock()

	cancellations.deliver()
	k.renew(due)
}

func (k *Keeper) expire(now time.Time) (cs cancellations) {
	// Backwards, since losing a lease moves the last one into its place.
	for _, l := range slices.Backward(k.leases) {
		if k.timeLeft(l.goodSince, now) <= 0 {
			cs = k.lose(l, cs)
		}
	}
	return cs
}

// takeDue returns the leases to renew now. If one is due, all but the youngest go
// with it, so that they fall into step.
func (k *Keeper) takeDue(now time.Time) (due []*Lease) {
	if !slices.ContainsFunc(k.leases, func(l *Lease) bool { return l.recheck || !l.renewAt.After(now) }) {
		return nil
	}
	for _, l := range k.leases {
		if l.recheck || l.renewAt.Sub(now) <= k.renewEarly {
			l.recheck = false
			l.renewAt = now.Add(k.resendAfter)
			due = append(due, l)
		}
	}
	return due
}

// lose ends a lease, and adds its run to those to cancel.
func (k *Keeper) lose(l *Lease, cs cancellations) cancellations {
	k.remove(l)
	l.lost = true
	l.endWaitForProof()
	return cs.add(l, run.ErrLeaseLost)
}

func (l *Lease) endWaitForProof() {
	if l.unproven {
		l.unproven = false
		close(l.provenOrLost)
	}
}

// cancellations are gathered under the keeper's lock, and delivered without it.
type cancellations []cancellation

type cancellation struct {
	holder Holder
	cause  error
}

func (cs cancellations) add(l *Lease, cause error) cancellations {
	if l.holder == nil {
		return cs
	}
	return append(cs, cancellation{l.holder, cause})
}

func (cs cancellations) deliver() {
	for _, c := range cs {
		c.holder.Cancel(c.cause)
	}
}

// Lapse returns the local time before which a lease cannot lapse, if it is being kept.
// It looks through all of the store's leases.
func (k *Keeper) Lapse(id string, token int64) (at time.Time, kept bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, l := range k.leases {
		if l.ref.Token == token && l.ref.ID == id {
			return l.goodSince.Add(k.ttl), true
		}
	}
	return time.Time{}, false
}
