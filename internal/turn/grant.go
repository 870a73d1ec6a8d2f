package turn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/lease"
	"github.com/timer/timer/internal/run"
)

// A Grant is a turn that this process has claimed, and the lease on it.
type Grant struct {
	Info run.Info
	Late time.Duration // since the run was due

	turn    Turn
	since   time.Time // the local time before which the lease was not granted
	record  *record   // as the claim left it; nil for a rate limit
	lease   *lease.Lease
	follows bool // another run, in the same call of a helper
}

// A Result is how a run ended.
type Result struct {
	Outcome run.Outcome
	Err     error
}

// Hold keeps the lease until the grant is finished or returned, and cancels holder
// if it is lost. After an error the run must not begin, and the caller returns the
// grant. It waits for Redis only if the grant was slow to arrive.
func (g *Grant) Hold(ctx context.Context, holder lease.Holder) error {
	turns := g.turn.turns
	claim := lease.Claim{Renewer: turns.renewer, Shard: g.turn.shard(), ID: g.turn.key(), Token: g.Info.Token}
	g.lease = turns.keeper.Keep(claim, g.since, holder)
	return g.lease.Prove(ctx)
}

// Return gives back a held grant whose run has not begun, at no cost. If Redis does
// not hear of it, the lease lapses.
func (g *Grant) Return(ctx context.Context) {
	g.lease.Release()
	if g.turn.kind == run.RateLimit {
		_ = g.turn.release(ctx, itoa(g.Info.Token), false)
	} else {
		_, _ = g.conclude(ctx, handBack)
	}
}

// returnSoon is Return for a helper whose caller wants to leave. Unless that has
// already waited for a run, it waits for Redis only a moment.
func (g *Grant) returnSoon() {
	patience := 20 * time.Millisecond
	if g.follows {
		patience = backend.ShutdownWait
	}
	returned := make(chan struct{})
	g.turn.turns.backend.Go(func() {
		defer close(returned)
		g.Return(context.Background())
	})
	select {
	case <-returned:
	case <-time.After(patience):
	}
}

// call is the run of a helper: it calls fn on this goroutine under the lease,
// and then finish, however fn ends. A panic goes on its way afterwards.
func (g *Grant) call(ctx context.Context, fn func(context.Context) error, finish func(context.Context, Result) error) (ran bool, err error) {
	runCtx := run.New(ctx, g.Info)
	if err := cmp.Or(g.turn.Wrap(g.Hold(ctx, runCtx)), ctx.Err()); err != nil {
		g.returnSoon()
		return false, err
	}
	spec := run.Spec{Kind: g.turn.kind, Late: g.Late, Observer: g.turn.turns.backend.Observer}
	runCtx.Call(spec, fn, func(outcome run.Outcome, fnErr error) {
		err = g.lease.Finish(context.Background(), func(ctx context.Context) error { return finish(ctx, Result{outcome, fnErr}) })
		if err != nil {
			err = g.turn.Wrap(fmt.Errorf("the run succeeded, but recording it failed: %w", err))
		}
		if fnErr != nil {
			err = fnErr
		}
		if p, ok := errors.AsType[*run.PanicError](fnErr); ok && outcome == run.Panicked && p.Value != nil {
			panic(p.Value)
		}
	})
	return true, err
}

// Wrap makes an error name the turn.
func (t Turn) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("timer: %s %q: %w", t.kind, t.name, err)
}

// begin notes in the state that this process starts an attempt at slot, and
// returns the change that takes the lease.
func (t Turn) begin(r *record, slot time.Time, extra bool) *change {
	s, ch := r.state, &change{lease: take, entry: r.noteCrash()}
	if s.Claim == nil || !s.Claim.Slot.Equal(slot) {
		s.Claim = &claim{Slot: slot.UTC(), Extra: extra}
	}
	s.Claim.Attempts++
	s.Claim.Host, s.Claim.Started = t.turns.host, r.Now
	return ch
}

// noteCrash returns the history entry for a run whose lease lapsed, if there
// is one. The lease must not be held.
func (r *record) noteCrash() *Run {
	if c := r.state.Claim; c == nil || c.Host == "" {
		return nil
	}
	return r.state.endRun(latest(r.until, r.state.Claim.Started), run.Lost, "the process died or lost its lease")
}

// grant returns the Grant for a record whose lease was just taken. Its times
// are in loc, and it was due at its slot plus delay.
func (t Turn) grant(r *record, loc *time.Location, delay time.Duration) *Grant {
	c := r.state.Claim
	info := run.Info{Name: t.name, Planned: c.Slot.In(loc), Attempt: c.Attempts, Token: r.token}
	if !r.state.Previous.IsZero() {
		info.Previous = r.state.Previous.In(loc)
	}
	return &Grant{Info: info, Late: max(r.Now.Sub(c.Slot)-delay, 0), turn: t, since: r.Sent, record: r}
}

// conclude ends the lease that has token. If the record still has its claim,
// settle says what becomes of that; an operator may have taken it away.
func (t Turn) conclude(ctx context.Context, r *record, token int64, settle func(*record) *change) (*record, error) {
	r, _, err := t.update(ctx, r, func(r *record) (*change, error) {
		switch {
		case r.token != token || r.until.IsZero():
			return nil, run.ErrLeaseLost
		case r.state == nil || r.state.Claim == nil || r.state.Claim.Host == "":
			return &change{lease: free, ttl: keepTTL, notify: true}, nil
		}
		return settle(r), nil
	})
	return r, err
}

// conclude is Turn.conclude for this grant. Settling edits the record, so only
// the first try can start from the one in hand.
func (g *Grant) conclude(ctx context.Context, settle func(*record) *change) (*record, error) {
	r := g.record
	g.record = nil
	return g.turn.conclude(ctx, r, g.Info.Token, settle)
}

// handBack leaves the claim for anyone, as if this attempt had not been made.
func handBack(r *record) *change {
	c := r.state.Claim
	c.Attempts--
	c.Host, c.Started = "", time.Time{}
	return &change{lease: free, ttl: keepTTL, notify: true}
}

// note enters a result in the state, and returns its entry for the history.
func (r *record) note(result Result) *Run {
	end := r.Earliest()
	if result.Err == nil {
		return r.state.endRun(end, run.Succeeded, "")
	}
	return r.state.endRun(end, result.Outcome, fmt.Sprint(result.Err))
}
