package timer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/timer/timer/internal/run"
)

var errNilFunc = errors.New("the callback is nil")

// A RateLimit lets something happen once per period, in all the processes that
// share a store. It is a cheap value that leaves nothing running, and its
// record expires once it limits nobody, so a name per user is fine.
//
// A "not yet" is remembered in the process for up to a second, and never past
// the due time, so asking about a hot name costs no round trip.
type RateLimit struct {
	store *Store
	name  string
	burst int
}

// RateLimit returns the rate limit with the given name.
func (s *Store) RateLimit(name string) RateLimit { return RateLimit{s, name, 1} }

// Burst returns the limit with room for n turns: [RateLimit.Allow] starts with
// that many, and earns one back each period. OnceEvery refuses more than one.
func (r RateLimit) Burst(n int) RateLimit {
	r.burst = n
	return r
}

// OnceEvery calls fn, on this goroutine and under a lease, on its first call
// and then whenever period has passed since the last success ended. It reports
// whether fn was called; a caller that finds the turn taken returns at once.
//
// Only success spends the turn, and it is recorded even if ctx has ended. After
// an error, which is returned as it is, or a panic, the next call tries again.
func (r RateLimit) OnceEvery(ctx context.Context, period time.Duration, fn Func) (ran bool, err error) {
	t, err := r.store.turn(run.RateLimit, r.name, r.check(period), r.checkNoBurst(), checkFunc(fn != nil))
	if err != nil {
		return false, err
	}
	return t.OnceEvery(ctx, period, fn)
}

// Allow spends a turn if there is one: one try per period, whatever comes of
// it. Otherwise it returns how long until the next turn. An unreachable Redis
// is an error, never a plain no.
func (r RateLimit) Allow(ctx context.Context, period time.Duration) (ok bool, retryAfter time.Duration, err error) {
	t, err := r.store.turn(run.RateLimit, r.name, r.check(period))
	if err != nil {
		return false, 0, err
	}
	return t.Allow(ctx, period, r.burst)
}

func (r RateLimit) check(period time.Duration) error {
	switch {
	case period <= 0:
		return fmt.Errorf("period %v is not positive", period)
	case r.burst < 1:
		return fmt.Errorf("Burst(%d) allows nothing; it must be at least 1", r.burst)
	}
	return nil
}

func (r RateLimit) checkNoBurst() error {
	if r.burst > 1 {
		return fmt.Errorf("OnceEvery runs once per period, so it cannot use Burst(%d); leave that out, or use Allow", r.burst)
	}
	return nil
}

func checkFunc(present bool) error {
	if !present {
		return errNilFunc
	}
	return nil
}
