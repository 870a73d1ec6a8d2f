package timer

import (
	"context"
	"time"

	"github.com/timer/timer/internal/run"
)

// Func is the work of a timer or a helper. It should return soon after ctx
// ends; [context.Cause] tells why that happened.
type Func func(ctx context.Context) error

// Run describes one call of a callback.
type Run struct {
	Name string

	// Planned is this run's slot, without jitter. Previous is the slot of the
	// last run, or zero if there was none; for a repeating task, of the last
	// that succeeded.
	Planned, Previous time.Time

	// Attempt counts the tries at this slot, from 1.
	Attempt int

	// Token is the fencing token. It rises with every claim of a name, so a
	// database that remembers the highest one can turn away a former holder.
	// It is 0 for an in-process timer.
	Token int64

	// TaskID is the id of the task, in a task's handler. Name is then its queue's.
	TaskID string
}

// RunFrom returns the run that ctx was made for, in timers, helpers and task
// handlers alike. For any other context it returns the zero Run.
func RunFrom(ctx context.Context) Run { return Run(run.From(ctx)) }

// Kind is the feature that a name belongs to. The same name under two kinds is
// two things.
type Kind string

// The kinds.
const (
	KindTimer     Kind = "timer"
	KindRateLimit Kind = "ratelimit"
	KindSchedule  Kind = "schedule"
	KindWindow    Kind = "window"
	KindQueue     Kind = "queue"
	KindLeader    Kind = "leader" // of [Store.Lead]
)

// Outcome is how a run ended.
type Outcome string

// The outcomes.
const (
	OutcomeOK        Outcome = "ok"
	OutcomeError     Outcome = "error"
	OutcomePanic     Outcome = "panic"     // or runtime.Goexit
	OutcomeTimeout   Outcome = "timeout"   // an error after its time-out
	OutcomeCancelled Outcome = "cancelled" // an error after Cancel or shutdown
	OutcomeLost      Outcome = "lost"      // the lease was lost, or the process died
	OutcomeSnoozed   Outcome = "snoozed"   // a task asked to run later
	OutcomeSkipped   Outcome = "skipped"   // only in a history: later than MaxLateness
)
