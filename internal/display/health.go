package display

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/timer/timer"
)

// JobKinds returns the kinds that a job can have.
func JobKinds() []timer.Kind {
	return []timer.Kind{timer.KindTimer, timer.KindSchedule, timer.KindWindow, timer.KindLeader, timer.KindRateLimit}
}

// A Job is a status with its health.
type Job struct {
	timer.Status
	Health timer.Health
	// Problem is the error of an unreadable or failing job, as it was stored.
	Problem string
}

// Assess adds the health to what Store.Jobs yielded for one name.
func Assess(s timer.Status, err error) Job {
	j := Job{Status: s, Health: s.Health()}
	if err != nil {
		j.Problem = err.Error()
	} else if j.Health == timer.HealthFailing {
		j.Problem = s.LastError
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

// WhyLate says why a job is late, if that is for something other than lag.
func (j Job) WhyLate() string {
	switch {
	case j.Health != timer.HealthLate:
		return ""
	case j.Kind == timer.KindLeader:
		return "nobody leads"
	case j.ClockAhead > 0:
		return "Redis's clock has been " + Duration(j.ClockAhead) + " ahead"
	case !j.Skipped.IsZero():
		return "a slot was skipped"
	}
	return ""
}

// Waiting says how many extra runs have been asked for and have not begun, if any.
func (j Job) Waiting() string {
	if len(j.Requested) == 0 {
		return ""
	}
	return Plural(len(j.Requested), "extra run") + " waiting"
}

// HealthRank orders healths, worst first. It is the same for those that a sound job
// passes through, so that it keeps its place in a list.
func HealthRank(h timer.Health) int {
	switch h {
	case timer.HealthUnreadable:
		return 0
	case timer.HealthFailing:
		return 1
	case timer.HealthLate:
		return 2
	case timer.HealthPaused:
		return 3
	case timer.HealthEnded:
		return 5
	default:
		return 4
	}
}

// WorstFirst orders jobs for slices.SortFunc: failures, then lag from the
// longest down, then paused jobs, then the rest, each by name.
func WorstFirst(a, b Job) int {
	if c := cmp.Compare(HealthRank(a.Health), HealthRank(b.Health)); c != 0 {
		return c
	}
	if a.Health == timer.HealthLate && a.Lag != b.Lag {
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
