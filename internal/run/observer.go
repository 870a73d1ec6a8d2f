package run

import (
	"context"
	"time"
)

// Kind is the feature that a name belongs to. It converts to timer.Kind, and
// is part of the stored keys.
type Kind string

// The kinds.
const (
	Timer     Kind = "timer"
	RateLimit Kind = "ratelimit"
	Schedule  Kind = "schedule"
	Window    Kind = "window"
	Queue     Kind = "queue"
	Leader    Kind = "leader"
)

// Outcome is how a run ended. It converts to timer.Outcome, and is stored in
// a name's history.
type Outcome string

// The outcomes.
const (
	Succeeded Outcome = "ok"
	Failed    Outcome = "error"
	Panicked  Outcome = "panic"
	TimedOut  Outcome = "timeout"
	Cancelled Outcome = "cancelled"
	Lost      Outcome = "lost"
	Snoozed   Outcome = "snoozed"
	Skipped   Outcome = "skipped"
)

// An Observer is told that a run begins. It returns the context for the run,
// and a function to call at its end; neither is nil.
type Observer func(ctx context.Context, kind Kind, late time.Duration) (context.Context, func(Outcome, error))

// Join returns an observer that nests inner within outer. Either may be nil.
func Join(outer, inner Observer) Observer {
	switch {
	case outer == nil:
		return inner
	case inner == nil:
		return outer
	}
	return func(ctx context.Context, kind Kind, late time.Duration) (context.Context, func(Outcome, error)) {
		ctx, endOuter := outer(ctx, kind, late)
		ctx, endInner := inner(ctx, kind, late)
		return ctx, func(outcome Outcome, err error) {
			defer endOuter(outcome, err)
			endInner(outcome, err)
		}
	}
}
