package timer

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/turn"
)

// ErrNoJob says that the store has no record of a job.
var ErrNoJob = turn.ErrNotFound

// A Job is a node-wide timer, schedule, window or rate limit, as an operator
// sees it. Any process on the store can inspect and control it, without having
// its code. A change reaches every process within a second.
type Job struct {
	store *Store
	kind  Kind
	name  string
}

// Status is what the store knows about a [Job]. Times are by Redis's clock, in
// UTC, and zero when there is none.
type Status struct {
	Kind Kind
	Name string

	// Schedule says in words when the job runs.
	Schedule string
	// Coming is the next few runs, as the last process to look planned them.
	Coming []time.Time
	// Lag is how long the first of them has been due.
	Lag time.Duration
	// Position is where a window's next run starts.
	Position time.Time

	Paused  bool
	Running bool
	// Holder is the "host:pid" of the process that has been running the job
	// since RunningSince. A rate limit does not record it.
	Holder       string
	RunningSince time.Time

	// LastSuccess and LastFailure are when those runs ended. LastError is the
	// first 400 bytes of that failure's error.
	LastSuccess time.Time
	LastFailure time.Time
	LastError   string
}

// A PastRun is one entry of a job's history.
type PastRun struct {
	Slot     time.Time
	Started  time.Time
	Duration time.Duration
	Host     string
	Attempt  int
	Outcome  Outcome
	Error    string
}

// Job returns the job of the given kind and name. It does not touch Redis.
func (s *Store) Job(kind Kind, name string) Job { return Job{s, kind, name} }

// Jobs yields the status of every node-wide timer, schedule and window, ordered
// by name. It leaves out rate limits, of which there may be one per user.
//
// A record that cannot be read yields an error beside its Kind and Name, and the
// listing goes on. Any other error comes with an empty Name, and ends it.
func (s *Store) Jobs(ctx context.Context) iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) {
		for l, err := range s.inside().Turns().List(ctx) {
			if err != nil {
				yield(Status{}, fmt.Errorf("timer: listing jobs: %w", err))
				return
			}
			if !yield(s.Job(Kind(l.Kind), l.Name).status(l.Status), s.inside().Turns().Turn(l.Kind, l.Name).Wrap(l.Err)) {
				return
			}
		}
	}
}

func (j Job) status(s turn.Status) Status {
	return Status{
		Kind: j.kind, Name: j.name,
		Schedule: s.Schedule, Coming: s.Coming, Lag: s.Lag, Position: s.Position,
		Paused: s.Paused, Running: s.Running, Holder: s.Holder, RunningSince: s.RunningSince,
		LastSuccess: s.LastSuccess, LastFailure: s.LastFailure, LastError: s.LastError,
	}
}

// do checks the job, and calls fn with its record.
func (j Job) do(ctx context.Context, fn func(turn.Turn, context.Context) error) error {
	switch j.kind {
	case KindTimer, KindSchedule, KindWindow, KindRateLimit:
	default:
		return backend.Invalidf("timer: %q is not a kind of job; use timer, schedule, window or ratelimit", j.kind)
	}
	t, err := j.store.turn(run.Kind(j.kind), j.name)
	if err != nil {
		return err
	}
	return t.Wrap(fn(t, ctx))
}

// Status returns the job's status, or [ErrNoJob].
func (j Job) Status(ctx context.Context) (Status, error) {
	var status turn.Status
	err := j.do(ctx, func(t turn.Turn, ctx context.Context) (err error) {
		status, err = t.Status(ctx)
		return err
	})
	return j.status(status), err
}

// Runs returns the job's last 20 runs, newest first. A rate limit keeps none.
func (j Job) Runs(ctx context.Context) ([]PastRun, error) {
	var past []PastRun
	err := j.do(ctx, func(t turn.Turn, ctx context.Context) error {
		runs, err := t.Runs(ctx)
		for _, r := range runs {
			past = append(past, PastRun{r.Slot, r.Started, r.Duration, r.Host, r.Attempt, Outcome(r.Outcome), r.Error})
		}
		return err
	})
	return past, err
}

// Pause keeps every process from starting the job, also after restarts. A run
// that has begun goes on. Slots that pass are skipped, except a one-shot's;
// windows wait. A rate limit cannot be paused.
func (j Job) Pause(ctx context.Context) error { return j.do(ctx, turn.Turn.Pause) }

// Resume undoes [Job.Pause].
func (j Job) Resume(ctx context.Context) error { return j.do(ctx, turn.Turn.Resume) }

// RunNow asks for one extra run of a timer or a schedule, even if it is paused.
// It spends no slot, and does not wait for the run: a schedule's comes with the
// next call of [Scheduled.At]. Requests that are still waiting merge.
func (j Job) RunNow(ctx context.Context) error { return j.do(ctx, turn.Turn.RunNow) }

// Forget deletes the job's record and history. A process that still has the job
// starts it again as a new name. A run that has begun goes on, unrecorded.
func (j Job) Forget(ctx context.Context) error { return j.do(ctx, turn.Turn.Forget) }
