package turn

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/slots"
)

// Allow spends one of burst turns, of which one comes back each period. If
// there is none, it returns how long to wait.
func (t Turn) Allow(ctx context.Context, period time.Duration, burst int) (ok bool, wait time.Duration, err error) {
	c, wait, err := t.rate(ctx, "allow", period, burst)
	if c != nil {
		t.log(c.reports()...)
	}
	return c != nil, wait, err
}

// OnceEvery calls fn if period has passed since its last success.
func (t Turn) OnceEvery(ctx context.Context, period time.Duration, fn func(context.Context) error) (ran bool, err error) {
	c, _, err := t.rate(ctx, "claim", period, 1)
	if c == nil {
		return false, err
	}
	token, err := strconv.ParseInt(c.text, 10, 64)
	if err != nil {
		return false, t.Wrap(err)
	}
	g := &Grant{Info: run.Info{Name: t.name, Planned: c.stamp.Now, Attempt: 1, Token: token}, turn: t, since: c.stamp.Sent}
	return g.runInline(ctx, c.reports(), fn, func(ctx context.Context, result Result) error {
		return g.lease.Finish(ctx, func(ctx context.Context) error { return t.release(ctx, c.text, result.Err == nil) })
	})
}

// rate asks for a turn. It returns the call if it got one, or else the wait.
func (t Turn) rate(ctx context.Context, verb string, period time.Duration, burst int) (*call, time.Duration, error) {
	if err := ctx.Err(); err != nil {
		return nil, 0, err
	}
	asked := question{name: t.name, period: period, limit: burst}
	if d, ok := t.turns.refusals.recall(asked); ok {
		return nil, d.RetryAfter, nil
	}
	c, err := t.do(ctx, t.turns.rates, verb, itoa(micros(period)), strconv.Itoa(burst))
	if err != nil || c.status == done {
		return c, 0, t.Wrap(err)
	}
	t.log(c.reports()...)
	due, err := strconv.ParseInt(c.text, 10, 64)
	if err != nil {
		return nil, 0, t.Wrap(err)
	}
	wait := max(time.UnixMicro(due).Sub(c.stamp.Now), time.Microsecond)
	if c.status == heldUntil {
		return nil, min(wait, period), nil
	}
	t.turns.refusals.remember(asked, c.stamp, Decision{RetryAfter: wait}, wait)
	return nil, wait, nil
}

// release frees a rate limit's lease.
func (t Turn) release(ctx context.Context, token string, spend bool) error {
	how := "free"
	if spend {
		how = "spend"
	}
	c, err := t.do(ctx, t.turns.rates, "release", token, how)
	if err == nil && c.text == "revoked" {
		return revokedError{}
	}
	return err
}

// anyToken makes revoke take whichever lease is held.
const anyToken = ""

// revoke is Interrupt for a rate limit.
func (t Turn) revoke(ctx context.Context, token string) error {
	c, err := t.do(ctx, t.turns.rateEdits, "revoke", token, "0")
	switch {
	case errors.Is(err, run.ErrLeaseLost):
		return ErrRunEnded
	case err == nil && c.status != done:
		return ErrNotFound
	}
	return err
}

// reports returns the report of a clock that was wrong, if the call has corrected one.
func (c *call) reports() []error {
	if c.ahead == 0 {
		return nil
	}
	return []error{slots.ClockReport(c.ahead, "the limit counts from now")}
}

// maxStoredBurst tells the burst that a rate limit keeps in its token from a real token.
const maxStoredBurst = 1e12

func (r *record) rateStatus() Status {
	since, owed, period := time.UnixMicro(r.rate[0]).UTC(), r.rate[1], time.Duration(r.rate[2])*time.Microsecond
	status := Status{Schedule: fmt.Sprintf("a turn every %v", period), Running: r.held(), RunToken: r.token}
	burst := int64(1)
	if r.token > 1 && r.token <= maxStoredBurst {
		burst = r.token
		status.Schedule += fmt.Sprintf(", in bursts of %d", burst)
	}
	if ahead := since.Sub(r.Now); slots.ClockWasWrong(ahead) {
		status.ClockAhead = ahead
	}
	if owed == 0 {
		return status
	}
	next := r.Now
	if owed >= burst {
		next = latest(next, since.Add(period))
	}
	status.LastSuccess = since
	status.Coming = []time.Time{next}
	return status
}
