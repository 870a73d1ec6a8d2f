package timer

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/turn"
)

// ErrNoJob says that the store has no record of a job.
var ErrNoJob = turn.ErrNotFound

// ErrInterrupted is the [context.Cause] of a run that [Job.Interrupt] has cancelled.
var ErrInterrupted = turn.ErrInterrupted

// A Job is a node-wide timer, schedule, window, leader or rate limit, as an operator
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
	// Coming is the next few runs, as the last process to look planned them. It
	// includes the next attempt of a timer that is retrying.
	Coming []time.Time
	// Requested is the Planned of each extra run that waits to start.
	Requested []time.Time
	// Lag is how long the first of all these has been due, or nobody has led.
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

	// Skipped is the last slot that was left undone without failing, as by
	// [MaxLateness], if no run has succeeded since.
	Skipped time.Time
	// ClockAhead is how far in the future the record was written, if a clock was
	// wrong and the job has yet to get over that.
	ClockAhead time.Duration
	// Unreadable says that the status could not be read. It comes with an error.
	Unreadable bool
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
	Extra    bool // it was asked for, with RunNow or RunSlot
}

// Job returns the job of the given kind and name. It does not touch Redis.
func (s *Store) Job(kind Kind, name string) Job { return Job{s, kind, name} }

// Jobs yields the status of every node-wide timer, schedule, window and leader, ordered
// by name. It leaves out rate limits and quotas, of which there may be one per user.
//
// A record that cannot be read yields an error beside its Kind and Name, and the
// listing goes on. Any other error comes with an empty Name, and ends it.
func (s *Store) Jobs(ctx context.Context) iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) {
		if s == nil || s.inside().Turns() == nil {
			yield(Status{Unreadable: true}, backend.Invalidf("timer: Jobs needs a Store from NewStore"))
			return
		}
		for l, err := range s.inside().Turns().List(ctx) {
			if err != nil {
				yield(Status{Unreadable: true}, fmt.Errorf("timer: listing jobs: %w", err))
				return
			}
			if !yield(s.Job(Kind(l.Kind), l.Name).status(l.Status, l.Err), s.inside().Turns().Turn(l.Kind, l.Name).Wrap(l.Err)) {
				return
			}
		}
	}
}

func (j Job) status(s turn.Status, err error) Status {
	return Status{
		Kind: j.kind, Name: j.name,
		Schedule: s.Schedule, Coming: s.Coming, Requested: s.Requested, Lag: s.Lag, Position: s.Position,
		Paused: s.Paused, Running: s.Running, Holder: s.Holder, RunningSince: s.RunningSince,
		LastSuccess: s.LastSuccess, LastFailure: s.LastFailure, LastError: s.LastError,
		Skipped: s.Skipped, ClockAhead: s.ClockAhead, Unreadable: err != nil && !errors.Is(err, ErrNoJob),
	}
}

// do checks the job, and calls fn with its record.
func (j Job) do(ctx context.Context, fn func(turn.Turn, context.Context) error) error {
	switch j.kind {
	case KindTimer, KindSchedule, KindWindow, KindLeader, KindRateLimit:
	default:
		return backend.Invalidf("timer: %q is not a kind of job; use timer, schedule, window, leader or ratelimit", j.kind)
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
	return j.status(status, err), err
}

// Runs returns the job's last 20 attempts, newest first. One whose process died is
// there as soon as its lease has lapsed. A rate limit keeps none.
func (j Job) Runs(ctx context.Context) ([]PastRun, error) {
	var past []PastRun
	err := j.do(ctx, func(t turn.Turn, ctx context.Context) error {
		runs, err := t.Runs(ctx)
		for _, r := range runs {
			past = append(past, PastRun{r.Slot, r.Started, r.Duration, r.Host, r.Attempt, Outcome(r.Outcome), r.Error, r.Extra})
		}
		return err
	})
	return past, err
}

// Pause keeps every process from starting the job, also after restarts. An attempt
// that has begun goes on. Slots that pass are skipped, except a one-shot's;
// retries and windows wait. A rate limit cannot be paused.
func (j Job) Pause(ctx context.Context) error { return j.do(ctx, turn.Turn.Pause) }

// Resume undoes [Job.Pause].
func (j Job) Resume(ctx context.Context) error { return j.do(ctx, turn.Turn.Resume) }

// RunNow asks for one extra run of a timer or a schedule, even if it is paused.
// It spends no slot, and does not wait for the run: a schedule's comes with the
// next call of [Scheduled.At]. Requests that are still waiting merge. If a timer is
// waiting to retry, it makes that attempt now instead.
func (j Job) RunNow(ctx context.Context) error { return j.do(ctx, turn.Turn.RunNow) }

// RunSlot asks for one extra run whose [Run.Planned] is slot, which must be in the
// past: a backfill. In all else it is like [Job.RunNow], but that requests for different
// slots do not merge. Up to 1,000 wait, and run in order while no slot is due
// and no run is unfinished. So they wait for retries, also for those that a pause holds.
func (j Job) RunSlot(ctx context.Context, slot time.Time) error {
	return j.do(ctx, func(t turn.Turn, ctx context.Context) error {
		if err := checkEdge("RunSlot", slot); err != nil {
			return backend.Invalid(err)
		}
		return t.RunSlot(ctx, slot)
	})
}

// Interrupt cancels the job's run, wherever it is, with [ErrInterrupted], and records
// it as failed. Its slot is not tried again; a window or a rate limit's turn is. A helper
// hears of it at its next renewal, within a quarter of the [LeaseTTL].
//
// The run's lease is no longer renewed, so it ends when the callback returns, or else
// lapses. Other processes then go on with the job, even beside a callback that is stuck.
// A timer that is waiting to retry gives that up. A leader steps down, and campaigns
// again. Without a run, Interrupt does nothing.
func (j Job) Interrupt(ctx context.Context) error { return j.do(ctx, turn.Turn.Interrupt) }

// Forget deletes the job's record and history. A process that still has the job
// starts it again as a new name. A run that has begun goes on, unrecorded.
func (j Job) Forget(ctx context.Context) error { return j.do(ctx, turn.Turn.Forget) }
