package timer

import (
	"context"
	"fmt"
	"time"

	"github.com/timer/timer/internal/turn"
)

// A Quota lets no span of time of a given length hold more than so much, in all the
// processes that share a store: "five tries a minute". All of it can be spent at once.
// What is spent comes back after that length, and at most a sixteenth of it later.
//
// It is a cheap value that leaves nothing running. Its record is small whatever the
// amount, and expires by itself, so a name per user is fine. A refusal is remembered
// in the process as for a [RateLimit], so asking about a hot name costs no round trip.
type Quota struct {
	store *Store
	name  string
	n     int
	per   time.Duration
}

// A Decision is the answer of [Quota.Allow].
type Decision struct {
	// OK says that the cost was spent.
	OK bool
	// Remaining is what is left after this call. In a remembered refusal, it leaves out
	// what other processes have spent in the last second.
	Remaining int
	// RetryAfter is how long until this cost would pass, if nobody else spends, and 0
	// if it has. For a cost above the whole quota, which never passes, it is 100 years.
	// ResetAfter is how long until the whole quota is back.
	RetryAfter, ResetAfter time.Duration
}

// Quota returns the quota of n in any span of length per. It is identified by name and
// per together. Each call is judged by its own n, so a changed n takes effect at once.
// The limits are 10^15 for n, and 100 years for per.
func (s *Store) Quota(name string, n int, per time.Duration) Quota { return Quota{s, name, n, per} }

// Allow spends all of cost, or else nothing. A cost of 0 only looks, and is always OK.
// An unreachable Redis is an error, never a plain no, and the cost may then have been spent.
func (q Quota) Allow(ctx context.Context, cost int) (Decision, error) {
	t, err := q.store.turn(turn.QuotaKind, q.name, q.check(cost))
	if err != nil {
		return Decision{}, err
	}
	d, err := t.Spend(ctx, q.n, q.per, cost)
	return Decision(d), err
}

// Wait spends cost as soon as it can. If that cannot be before ctx's deadline, it fails
// at once, with an error that wraps [context.DeadlineExceeded]; a cost above the whole
// quota is [ErrInvalid]. Those who wait reserve nothing, and pass in no set order.
func (q Quota) Wait(ctx context.Context, cost int) error {
	t, err := q.store.turn(turn.QuotaKind, q.name, q.check(cost), q.checkFits(cost))
	if err != nil {
		return err
	}
	return t.AwaitQuota(ctx, q.n, q.per, cost)
}

func (q Quota) check(cost int) error {
	switch {
	case q.n < 1 || int64(q.n) > turn.MaxQuota:
		return fmt.Errorf("n is %d, and must be between 1 and 10^15", q.n)
	case q.per <= 0 || q.per > turn.MaxPer:
		return fmt.Errorf("per is %v, and must be positive and at most 100 years", q.per)
	case cost < 0:
		return fmt.Errorf("the cost %d is negative; nothing can be given back", cost)
	}
	return nil
}

func (q Quota) checkFits(cost int) error {
	if cost > q.n {
		return fmt.Errorf("a cost of %d would wait for ever, since the whole quota is %d", cost, q.n)
	}
	return nil
}
