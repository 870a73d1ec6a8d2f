package display

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/timer/timer"
)

// Health is a job's condition in one word.
type Health string

// The conditions, worst first.
const (
	Unreadable Health = "unreadable" // its record is damaged
	Failing    Health = "failing"    // its last run failed
	Late       Health = "late"       // a run is overdue
	Paused     Health = "paused"
	Running    Health = "running"
	OK         Health = "ok"
	New        Health = "new"   // it has not run yet
	Ended      Health = "ended" // no run is to come
)

const (
	// timerSlack is the lag that a timer may have while all is well.
	timerSlack = 5 * time.Second
	// helperSlack is that of a schedule or a window, which runs only when the
	// application next calls it.
	helperSlack = 2 * time.Minute
)

// A Job is a status with its health.
type Job struct {
	timer.Status
	Health Health
	// Problem is the error of an unreadable or failing job, as it was stored.
	Problem string
}

// Assess judges what Store.Jobs yielded for one name.
func Assess(s timer.Status, err error) Job {
	slack := helperSlack
	if s.Kind == timer.KindTimer {
		slack = timerSlack
	}
	j := Job{Status: s, Health: OK}
	switch {
	case err != nil:
		j.Health, j.Problem = Unreadable, err.Error()
	case s.Paused:
		j.Health = Paused
	case s.LastFailure.After(s.LastSuccess):
		j.Health, j.Problem = Failing, s.LastError
	case s.Lag > slack:
		j.Health = Late
	case s.Running:
		j.Health = Running
	case len(s.Coming) == 0 && s.Kind != timer.KindRateLimit:
		j.Health = Ended
	case s.LastSuccess.IsZero():
		j.Health = New
	}
	return j
}

// Next is the job's next run, or zero if it is paused or has none.
func (j Job) Next() time.Time {
	if j.Paused || len(j.Coming) == 0 {
		return time.Time{}
	}
	return j.Coming[0]
}

// Trouble reports whether somebody should look at a job in this condition.
func (h Health) Trouble() bool { return h.rank() < Paused.rank() }

// rank is the same for the conditions that a sound job passes through, so that
// it keeps its place in a list.
func (h Health) rank() int {
	switch h {
	case Unreadable:
		return 0
	case Failing:
		return 1
	case Late:
		return 2
	case Paused:
		return 3
	case Ended:
		return 5
	default:
		return 4
	}
}

// WorstFirst orders jobs for slices.SortFunc: failures, then lag from the
// longest down, then paused jobs, then the rest, each by name.
func WorstFirst(a, b Job) int {
	if c := cmp.Compare(a.Health.rank(), b.Health.rank()); c != 0 {
		return c
	}
	if a.Health == Late && a.Lag != b.Lag {
		return cmp.Compare(b.Lag, a.Lag)
	}
	return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(string(a.Kind), string(b.Kind)))
}

// Jobs returns every job of the store, worst first. A damaged record is an
// Unreadable job, not an error.
func Jobs(ctx context.Context, store *timer.Store) ([]Job, error) {
	var jobs []Job
	for status, err := range store.Jobs(ctx) {
		if err != nil && status.Name == "" {
			return nil, err
		}
		jobs = append(jobs, Assess(status, err))
	}
	slices.SortFunc(jobs, WorstFirst)
	return jobs, nil
}
