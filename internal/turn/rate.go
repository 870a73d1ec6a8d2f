package turn

import (
	"context"
	"strconv"
	"time"

	"github.com/timer/timer/internal/run"
)

// Allow spends one of burst turns, of which one comes back each period. If
// there is none, it returns how long to wait.
func (t Turn) Allow(ctx context.Context, period time.Duration, burst int) (ok bool, wait time.Duration, err error) {
	c, wait, err := t.rate(ctx, "allow", period, burst)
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
	return g.call(ctx, fn, func(ctx context.Context, result Result) error { return t.release(ctx, c.text, result.Err == nil) })
}

// rate asks for a turn. It returns the call if it got one, or else the wait.
func (t Turn) rate(ctx context.Context, verb string, period time.Duration, burst int) (*call, time.Duration, error) {
	if err := ctx.Err(); err != nil {
		return nil, 0, err
	}
	asked := question{t.name, period, burst}
	if wait, ok := t.turns.refusals.recall(asked); ok {
		return nil, wait, nil
	}
	micros := (period-1)/time.Microsecond + 1
	c, err := t.do(ctx, t.turns.rates, verb, itoa(int64(micros)), strconv.Itoa(burst))
	if err != nil || c.status == done {
		return c, 0, t.Wrap(err)
	}
	due, err := strconv.ParseInt(c.text, 10, 64)
	if err != nil {
		return nil, 0, t.Wrap(err)
	}
	wait := max(time.UnixMicro(due).Sub(c.stamp.Now), time.Microsecond)
	if c.status == heldUntil {
		return nil, min(wait, period), nil
	}
	t.turns.refusals.remember(asked, c.stamp, wait)
	return nil, wait, nil
}

// release frees a rate limit's lease.
func (t Turn) release(ctx context.Context, token string, spend bool) error {
	how := "free"
	if spend {
		how = "spend"
	}
	_, err := t.do(ctx, t.turns.rates, "release", token, how)
	return err
}
