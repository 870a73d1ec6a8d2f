// Package lease keeps leases alive while their runs go on, and ends a run before
// anyone else may take over. It does not know what a lease is on: each comes with
// the script that renews it.
//
// A process that is frozen cannot end anything, so a lease alone does not rule
// out overlap. Fencing tokens do.
package lease

import (
	"context"
	"errors"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/backoff"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/script"
)

var recordPauses = backoff.Policy{First: 10 * time.Millisecond, Max: time.Second / 2}

// A Ref names a lease in Redis.
type Ref struct {
	Renewer *Renewer
	Shard   backend.Shard
	ID      string // what the renewer knows it by
	Token   int64
}

// A Renewer says how leases of one kind become a call of a repeatable script, which
// extends each by the store's LeaseTTL. Its reply has a byte for each lease:
//
//	k  kept
//	r  revoked: its run is to be cancelled, and it lapses unless that returns in time
//	-  lost: it no longer has this token
type Renewer struct {
	Script script.Script
	Encode func(r *script.Request, refs []Ref)

	// Cancelled is the cause for a run whose answer is r.
	Cancelled error
}

// The answers to a renewal.
const (
	kept    = 'k'
	revoked = 'r'
)

// A Holder is the run that a lease is for, such as a run.Context. Cancel must not
// block, and may be called more than once.
type Holder interface{ Cancel(cause error) }

// A Lease is one that a [Keeper] is renewing.
type Lease struct {
	keeper       *Keeper
	ref          Ref
	provenOrLost chan struct{} // nil if the grant was fresh; closed when it is renewed or lost

	// The keeper's lock guards the rest.
	holder    Holder    // nil once the run has ended
	index     int       // among the keeper's leases, or released
	goodSince time.Time // the lease was good for a whole TTL from this local time
	renewAt   time.Time
	recheck   bool // renew it now, whatever answers are on their way
	failures  int  // of renewals, in a row
	unproven  bool // the grant was slow to arrive, and goodSince is only when it did
	lost      bool
}

// released is the index of a lease that is renewed no more.
const released = -1

// Prove returns nil once the run may begin, which is at once unless the grant was
// slow to arrive. After an error it must not, and the caller releases the lease.
func (l *Lease) Prove(ctx context.Context) error {
	if l.provenOrLost != nil {
		select {
		case <-l.provenOrLost:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	l.keeper.mu.Lock()
	defer l.keeper.mu.Unlock()
	if l.lost {
		return run.ErrLeaseLost
	}
	return nil
}

// Check renews the lease now, in the background. Call it on hearing that its run
// may have been cancelled.
func (l *Lease) Check() {
	k := l.keeper
	k.mu.Lock()
	defer k.mu.Unlock()
	if l.index != released {
		l.recheck = true
		k.wakeBy(time.Now())
	}
}

// Release ends the renewals. It does not touch Redis, and may be called again.
func (l *Lease) Release() {
	l.keeper.mu.Lock()
	defer l.keeper.mu.Unlock()
	l.keeper.remove(l)
}

// Finish calls record, which stores the run's result and frees the lease, and then
// releases it. While record fails and the lease lasts, it tries again, so that a
// short outage does not make finished work run twice. It gives up when ctx ends,
// or after a TTL. Record returns run.ErrLeaseLost if the lease is someone else's.
func (l *Lease) Finish(ctx context.Context, record func(context.Context) error) error {
	k := l.keeper
	k.mu.Lock()
	l.holder = nil
	k.mu.Unlock()
	defer l.Release()

	var result error
	var firstFailure time.Time
	recordPauses.Retry(ctx, func() (done bool) {
		err := record(ctx)
		lost := errors.Is(err, run.ErrLeaseLost)
		if lost && result != nil {
			return true // the try that failed may be what freed the lease
		}
		result = err
		if err == nil || lost || backend.Closed(err) || errors.Is(err, backend.ErrDamaged) {
			return true
		}
		if firstFailure.IsZero() {
			firstFailure = time.Now()
		}
		return time.Since(firstFailure) >= k.ttl || l.hasRunOut() || k.backend.Stopped()
	})
	return result
}

func (l *Lease) hasRunOut() bool {
	l.keeper.mu.Lock()
	defer l.keeper.mu.Unlock()
	return l.keeper.timeLeft(l.goodSince, time.Now()) <= 0
}
