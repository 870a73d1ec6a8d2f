// Package lease keeps a lease alive while its run goes on, and ends the run
// before anyone else may take over. It does not know what the lease is on: it
// is given a function that renews it.
//
// A process that is frozen cannot end anything, so a lease alone does not rule
// out overlap. Fencing tokens do.
package lease

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/run"
)

const (
	renewalsPerTTL = 4
	firstBackoff   = 10 * time.Millisecond
	maxBackoff     = time.Second / 2
)

// A Claim is a lease in Redis.
type Claim interface {
	// Renew extends the lease by the store's LeaseTTL. If the lease is no
	// longer this claim's, it returns the reason as lost: run.ErrLeaseLost, or
	// another cause for the run's context. If it could not ask, it returns err.
	Renew(ctx context.Context) (lost, err error)
}

// A Run can be cancelled, like a run.Context.
type Run interface{ Cancel(cause error) }

// A Keeper renews one Claim. Its zero value is ready for one [Keeper.Start].
type Keeper struct {
	backend *backend.Backend
	claim   Claim
	run     Run

	mu      sync.Mutex
	alarm   *time.Timer
	proven  time.Time // the lease was good for a whole TTL from this local time
	stopped bool
}

// Start keeps claim, which Redis granted no earlier than the local time since,
// until Finish or Stop. If the lease is lost or cannot be proven, it cancels r.
//
// When the grant was slow to arrive, Start first renews it. If that fails it
// returns an error and keeps nothing: the run must not begin.
func (k *Keeper) Start(b *backend.Backend, claim Claim, since time.Time, r Run) error {
	k.backend, k.claim, k.run, k.proven = b, claim, r, since
	if k.left() < b.LeaseTTL/2 {
		asked := time.Now()
		if lost, err := claim.Renew(context.Background()); lost != nil || err != nil {
			return cmp.Or(lost, err)
		}
		if k.proven = asked; k.left() <= 0 {
			return run.ErrLeaseLost
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.alarm = time.AfterFunc(b.LeaseTTL/renewalsPerTTL-time.Since(k.proven), k.tick)
	return nil
}

// left returns how much longer the run may go on: until a tenth of the TTL
// before the lease can lapse. The monotonic clock stands still while the
// machine is suspended, so the wall clock has a say too.
func (k *Keeper) left() time.Duration {
	now, ttl := time.Now(), k.backend.LeaseTTL
	return ttl - ttl/10 - max(now.Sub(k.proven), now.Round(0).Sub(k.proven.Round(0)))
}

// tick starts a renewal whether or not the last has returned, so that one
// silent connection does not cost the lease.
func (k *Keeper) tick() {
	k.mu.Lock()
	left := k.left()
	if !k.stopped && left > 0 {
		k.alarm.Reset(min(left, k.backend.LeaseTTL/renewalsPerTTL))
	}
	k.mu.Unlock()
	if left > 0 {
		k.Check()
	} else {
		k.lose(run.ErrLeaseLost)
	}
}

// Check renews the lease now, in the background. Call it on hearing that the
// lease may have been revoked.
func (k *Keeper) Check() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.stopped || k.alarm == nil {
		return
	}
	k.backend.Go(func() {
		asked := time.Now()
		lost, err := k.claim.Renew(context.Background())
		switch {
		case lost != nil:
			k.lose(lost)
		case backend.Closed(err):
			k.lose(run.ErrLeaseLost)
		case err == nil:
			k.mu.Lock()
			defer k.mu.Unlock()
			if asked.After(k.proven) {
				k.proven = asked
			}
		}
	})
}

func (k *Keeper) lose(cause error) {
	if k.Stop() {
		k.run.Cancel(cause)
	}
}

// Stop ends the renewals, and reports whether this call ended them.
func (k *Keeper) Stop() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.stopped || k.alarm == nil {
		return false
	}
	k.stopped = true
	k.alarm.Stop()
	return true
}

// Finish ends the renewals and calls record, which stores the run's result and
// frees the lease. While record fails and the lease lasts, it tries again, so
// that a short outage does not make finished work run twice. Record returns
// run.ErrLeaseLost if the lease is someone else's.
func (k *Keeper) Finish(record func() error) error {
	k.Stop()
	var failure error
	for backoff := firstBackoff; ; backoff = min(2*backoff, maxBackoff) {
		err := record()
		lost := errors.Is(err, run.ErrLeaseLost)
		if lost && failure != nil {
			return failure // the try that failed may be what freed the lease
		}
		if err == nil || lost || backend.Closed(err) || errors.Is(err, backend.ErrDamaged) {
			return err
		}
		k.mu.Lock()
		left := k.left()
		k.mu.Unlock()
		if failure = err; left < backoff || !k.backend.Sleep(backoff) {
			return err
		}
	}
}
