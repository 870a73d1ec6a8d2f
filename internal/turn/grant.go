package turn

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/backoff"
	"github.com/timer/timer/internal/lease"
	"github.com/timer/timer/internal/run"
)

// stuckPauses lie between the tries at noting that a run is stuck.
var stuckPauses = backoff.Policy{First: 100 * time.Millisecond, Max: 2 * time.Second}

// A Grant is a turn that this process has claimed, and the lease on it.
type Grant struct {
	Info run.Info
	Late time.Duration // since the run was due

	turn    Turn
	since   time.Time // the local time before which the lease was not granted
	record  *record   // as the claim left it; nil for a rate limit
	lease   *lease.Lease
	onTime  bool // MaxLateness applies
	patient bool // its caller has waited before, for a run or for the lease

	stopNoting context.CancelFunc // set by NoteStuck
}

// A Result is how a run ended.
type Result struct {
	Outcome  run.Outcome
	Err      error
	Stopping bool // its timer had ended, so a run that failed is handed over
}

// begin notes in the state that this process starts an attempt at slot, which has been
// due since the given time, and returns the change that takes the lease.
func (t Turn) begin(r *record, slot time.Time, extra bool, due time.Time) *change {
	s, ch := r.state, &change{lease: r.taking(), entry: r.noteCrash(), due: due}
	if s.Claim == nil || !s.Claim.Slot.Equal(slot) {
		s.Claim = &claim{Slot: slot.UTC(), Extra: extra}
	}
	s.Claim.Attempts++
	s.Claim.Host = t.turns.host
	s.Claim.Started = r.Now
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

// grant returns the Grant for a record whose lease was just taken. Its times are in loc.
func (t Turn) grant(r *record, loc *time.Location, due time.Time) *Grant {
	c := r.state.Claim
	info := run.Info{Name: t.name, Planned: c.Slot.In(loc), Attempt: c.Attempts, Token: r.token}
	if !r.state.Previous.IsZero() {
		info.Previous = r.state.Previous.In(loc)
	}
	return &Grant{Info: info, Late: max(r.Now.Sub(due), 0), onTime: r.mustBeOnTime(), turn: t, since: r.Sent, record: r}
}

// Hold keeps the lease until the grant is finished or returned, and cancels holder
// if it is lost or revoked. After an error the run must not begin, and the caller
// returns the grant. It waits for Redis only if the grant was slow to arrive.
func (g *Grant) Hold(ctx context.Context, holder lease.Holder) error {
	turns := g.turn.turns
	ref := lease.Ref{Renewer: turns.renewer, Shard: g.turn.shard(), ID: g.turn.key(), Token: g.Info.Token}
	g.lease = turns.keeper.Keep(ref, g.since, holder)
	return g.lease.Prove(ctx)
}

// Check finds out, in the background, whether a held grant has been revoked.
func (g *Grant) Check() { g.lease.Check() }

// Return gives back a held grant whose run has not begun, at no cost. If Redis does
// not hear of it, the lease lapses.
func (g *Grant) Return(ctx context.Context) {
	g.lease.Release()
	if g.turn.kind == run.RateLimit {
		_ = g.turn.release(ctx, itoa(g.Info.Token), false)
	} else {
		_, _ = g.turn.endLease(ctx, g.record, g.Info.Token, handBack)
	}
}

// NoteStuck makes the job failing, with err, while its run goes on. It tries in the
// background until that is done or the run has ended. It must return before the
// grant is finished.
func (g *Grant) NoteStuck(err error) {
	if g.turn.kind == run.RateLimit {
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	g.stopNoting = stop
	var note decider = func(r *record) (*change, error) {
		if r.token != g.Info.Token || r.until.IsZero() || r.state == nil {
			return nil, nil
		}
		r.state.noteFailure(r.Now, err.Error())
		return &change{lease: keep, ttl: keepTTL}, nil
	}
	b := g.turn.turns.backend
	b.Go(func() {
		stuckPauses.Retry(ctx, func() (done bool) {
			_, _, err := g.turn.update(ctx, nil, note)
			return err == nil || backend.Closed(err) || errors.Is(err, backend.ErrDamaged) || b.Stopped()
		})
	})
}

// finish stores what decide makes of the run's end, and frees the lease. While Redis
// fails it tries again, for as long as ctx and the lease last.
func (g *Grant) finish(ctx context.Context, decide func(*record) *change) (r *record, err error) {
	if g.stopNoting != nil {
		g.stopNoting()
	}
	known := g.record
	err = g.lease.Finish(ctx, func(ctx context.Context) (err error) {
		r, err = g.turn.endLease(ctx, known, g.Info.Token, decide)
		known = nil // decide has edited it
		return err
	})
	return r, err
}

// revokedError ends a lease's tries at recording, as the loss of it does.
type revokedError struct{}

func (revokedError) Error() string { return ErrInterrupted.Error() }

func (revokedError) Unwrap() []error { return []error{ErrInterrupted, run.ErrLeaseLost} }

// endLease ends the lease that has token. If the record still has its claim,
// decide says what becomes of that; an operator may have taken it away.
func (t Turn) endLease(ctx context.Context, r *record, token int64, decide func(*record) *change) (*record, error) {
	var revoked bool
	r, _, err := t.update(ctx, r, func(r *record) (*change, error) {
		revoked = r.interrupted() != nil && r.interrupted().Token == token
		switch {
		case !revoked && (r.token != token || r.until.IsZero()):
			return nil, run.ErrLeaseLost
		case revoked && r.state.fixedDelay() && !r.interrupted().Extra:
			r.state.Last = latest(r.state.Last, r.Now) // the delay counts from the end of the run
			return &change{lease: free, ttl: keepTTL, notify: true}, nil
		case revoked || r.state == nil || r.state.Claim == nil || r.state.Claim.Host == "":
			return &change{lease: free, ttl: keepTTL, notify: true}, nil
		}
		return decide(r), nil
	})
	if err == nil && revoked {
		return nil, revokedError{}
	}
	return r, err
}

// handBack leaves the claim for anyone, as if this attempt had not been made.
func handBack(r *record) *change {
	c := r.state.Claim
	c.Attempts--
	c.Host = ""
	c.Started = time.Time{}
	return &change{lease: free, ttl: keepTTL, notify: true}
}

// noteResult enters a result in the state, and returns its entry for the history.
func (r *record) noteResult(result Result) *Run {
	end := r.Earliest()
	if result.Err != nil {
		return r.state.endRun(end, result.Outcome, fmt.Sprint(result.Err))
	}
	r.annex.Skipped = nil
	return r.state.endRun(end, run.Succeeded, "")
}
