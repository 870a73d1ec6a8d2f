package turn

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/backoff"
	"github.com/timer/timer/internal/run"
)

const (
	leaderDescription = "always, in one process"

	// leaderLookEvery is how often a candidate or a leader looks at the record, in case
	// it has missed a wake-up.
	leaderLookEvery = time.Minute
)

var (
	// ClaimPauses lie between claims while Redis fails.
	ClaimPauses = backoff.Policy{First: 50 * time.Millisecond, Max: 2 * time.Second}

	// termPauses lie between one process's terms. They start again after a term
	// that outlasts the longest.
	termPauses = backoff.Policy{First: time.Second, Max: 30 * time.Second}
)

// A candidate is one process's wish to lead. A term is a claim that has no slot to
// wait for, and the record's Last is when the latest term began or ended.
type candidate struct {
	turn  Turn
	woken chan struct{}
}

// Lead calls fn whenever this process gets the lease, until fn returns nil or ctx
// ends. It returns an error only if the client has been closed.
func (t Turn) Lead(ctx context.Context, fn func(context.Context) error) error {
	c := candidate{turn: t, woken: make(chan struct{}, 1)}
	defer t.turns.hub.Listen(t.turns.channel, t.name, c.wake)()

	for failures := 1; ; failures++ {
		g, reports, err := c.awaitLease(ctx)
		if g == nil {
			return t.Wrap(err)
		}
		began := time.Now()
		if resigned := c.leadOneTerm(ctx, g, reports, fn); resigned {
			return nil
		}
		if time.Since(began) > termPauses.Max {
			failures = 1
		}
		sleep(ctx, termPauses.Pause(failures), nil)
	}
}

func (c candidate) wake(string) {
	select {
	case c.woken <- struct{}{}:
	default:
	}
}

// sleep returns after d, or sooner if ctx ends or woken gives a value.
func sleep(ctx context.Context, d time.Duration, woken <-chan struct{}) {
	select {
	case <-time.After(d):
	case <-woken:
	case <-ctx.Done():
	}
}

// awaitLease waits for the lease. It returns no grant if ctx has ended or the client is closed.
func (c candidate) awaitLease(ctx context.Context) (*Grant, []error, error) {
	t := c.turn
	calls, cancel := backend.Linger(ctx)
	defer cancel()
	for failures := 0; ctx.Err() == nil; {
		r, ch, reports, err := c.touchAndUpdate(calls, t.beginTerm)
		if ch != nil && ch.lease.grants() {
			return t.grant(r, time.UTC, ch.due), reports, nil
		}
		t.log(reports...)
		switch {
		case ctx.Err() != nil:
		case backend.Closed(err):
			return nil, nil, err
		case err != nil:
			failures++
			t.turns.backend.LogOutage(t.Wrap(err))
			sleep(ctx, ClaimPauses.Pause(failures), nil)
		case r.held():
			failures = 0
			sleep(ctx, min(r.Until(r.until), leaderLookEvery), c.woken)
		default:
			failures = 0
			sleep(ctx, leaderLookEvery, c.woken)
		}
	}
	return nil, nil, nil
}

// touchAndUpdate keeps the record alive, listed and clear of a wrong clock, and then lets decide change it.
func (c candidate) touchAndUpdate(ctx context.Context, decide func(*record) *change) (*record, *change, []error, error) {
	t, life := c.turn, idleLife.Milliseconds()
	r, err := (&look{turn: t, annex: true, ttl: life}).doAsOwner(ctx)
	if err != nil {
		return nil, nil, nil, err
	}
	return t.updateFully(ctx, r, func(r *record) (*change, error) {
		created := r.state == nil
		if created {
			r.state = &state{Last: r.Now, Description: leaderDescription}
		}
		if ch := t.correctClock(r, nil); ch != nil {
			return ch, nil
		}
		ch := decide(r)
		if ch == nil && created {
			ch = &change{lease: keep}
		}
		if ch != nil {
			ch.ttl = life
		}
		return ch, nil
	})
}

// beginTerm takes the lease, if nobody leads.
func (t Turn) beginTerm(r *record) *change {
	st := r.state
	if r.held() || st.Paused {
		return nil
	}
	ch := t.begin(r, r.Now, false, r.vacantSince())
	// A failure that is later than its start is this term's own.
	st.Last = r.Now
	st.Claim.Started = latest(r.Now, st.Failed)
	return ch
}

// leadOneTerm calls fn for one term, and reports whether it returned nil.
func (c candidate) leadOneTerm(ctx context.Context, g *Grant, reports []error, fn func(context.Context) error) (resigned bool) {
	lead := func(term context.Context) error {
		term, end := context.WithCancel(term)
		var attending sync.WaitGroup
		defer attending.Wait()
		defer end()
		attending.Go(func() { c.maintainRecord(term, g) })
		return fn(term)
	}
	var failure, unrecorded error
	finish := func(_ context.Context, result Result) error {
		resigned = result.Err == nil
		failure = result.Err
		calls, cancel := backend.Linger(ctx)
		defer cancel()
		g.record = nil // its reading of the clock may be months old
		_, unrecorded = g.finish(calls, func(r *record) *change { return r.endTerm(result) })
		return nil
	}
	// A panic or runtime.Goexit has reached finish, and ends only the term.
	g.patient = true
	_ = run.Shield(func() { _, _ = g.runInline(ctx, reports, lead, finish) })

	switch {
	case failure != nil:
		c.turn.log(failure)
	case unrecorded != nil && !errors.Is(unrecorded, run.ErrLeaseLost):
		c.turn.turns.backend.LogOutage(c.turn.Wrap(unrecorded))
	}
	return resigned
}

// maintainRecord does for the record of a term what its renewals do not, until the term ends.
// It hears of an interruption at once, and names the leader again after Forget.
func (c candidate) maintainRecord(term context.Context, g *Grant) {
	t := c.turn
	for {
		sleep(term, leaderLookEvery, c.woken)
		if term.Err() != nil {
			return
		}
		g.Check()
		// If Redis fails, the lease's renewals say so.
		_, _, reports, _ := c.touchAndUpdate(term, func(r *record) *change {
			if r.token != g.Info.Token || !r.held() || r.state.Claim != nil {
				return nil
			}
			r.state.Claim = &claim{Slot: g.Info.Planned, Attempts: 1, Host: t.turns.host, Started: earliest(g.Info.Planned, r.Now)}
			return &change{lease: keep}
		})
		t.log(reports...)
	}
}

func (r *record) endTerm(result Result) *change {
	ch := &change{lease: free, ttl: keepTTL, entry: r.noteResult(result), notify: true}
	r.state.Last = r.Now
	r.state.Claim = nil
	return ch
}

// vacantSince returns since when nobody has led. The lease must not be held.
func (r *record) vacantSince() time.Time {
	st := r.state
	return earliest(latest(st.Last, st.Failed, st.Resumed, r.until), r.Now)
}
