package turn

import (
	"context"

	"github.com/timer/timer/internal/run"
)

// Interrupt fails the run that is going on or waiting for its next attempt, if there
// is one, and takes the token from its lease, so that it cannot be renewed.
func (t Turn) Interrupt(ctx context.Context) error {
	if t.kind == run.RateLimit {
		return t.revoke(ctx, anyToken)
	}
	return t.edit(ctx, func(r *record, ch *change) error {
		t.interrupt(r, ch)
		return nil
	})
}

// InterruptRun is Interrupt for the run with a [Status.RunToken]. If that is not going
// on, it does nothing and returns ErrRunEnded.
func (t Turn) InterruptRun(ctx context.Context, token int64) error {
	if t.kind == run.RateLimit {
		return t.revoke(ctx, itoa(token))
	}
	return t.edit(ctx, func(r *record, ch *change) error {
		if !r.held() || r.runToken() != token {
			return ErrRunEnded
		}
		t.interrupt(r, ch)
		return nil
	})
}

// runToken returns the token that the holder of the lease was given.
func (r *record) runToken() int64 {
	if interrupted := r.interrupted(); interrupted != nil {
		return interrupted.Token
	}
	return r.token
}

func (t Turn) interrupt(r *record, ch *change) {
	c := r.state.Claim
	switch {
	case r.backingOff():
		ch.lease = free
	case !r.held() || r.reserved():
		return
	case c == nil || c.Host == "": // Forget or MoveTo has taken its claim away
		ch.lease = revoke
		r.annex.Interrupted = &interruption{Token: r.token}
		return
	default:
		ch.lease = revoke
		r.annex.Interrupted = &interruption{Token: r.token, Host: c.Host, Started: c.Started, Extra: c.Extra}
		ch.entry = r.state.endRun(r.Now, run.Failed, ErrInterrupted.Error())
	}
	t.abandonClaim(r)
}

// abandonClaim ends a run that has failed, with no further attempt. A window has
// them all the same, since it may leave no gap.
func (t Turn) abandonClaim(r *record) {
	st, c := r.state, r.state.Claim
	if t.kind == run.Window {
		return
	}
	st.Claim = nil
	r.annex.Retry = nil
	if t.kind == run.Timer && !c.Extra {
		st.Previous = c.Slot
		if st.fixedDelay() {
			st.Last = latest(st.Last, r.Now)
		}
	}
}
