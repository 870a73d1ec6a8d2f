package dashboard

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/display"
)

// A jobView is a job as the list and its own page show it.
type jobView struct {
	display.Job
	At       address
	Badge    badge
	Runs     []timer.PastRun
	Damage   string // why the history cannot be read
	Timeline timeline
	Buttons  []button
}

func jobAddress(job display.Job) address {
	return address{View: viewJob, Kind: string(job.Kind), Name: job.Name}
}

func (d *dashboard) jobAt(at address) timer.Job { return d.store.Job(timer.Kind(at.Kind), at.Name) }

// newJobView takes a job in a row of the list, or for 0 on its own page.
func (d *dashboard) newJobView(ctx context.Context, f *frame, row int, job display.Job) (jobView, error) {
	v := jobView{Job: job, At: jobAddress(job).openedFrom(f.At, row), Badge: healthBadge(job.Health)}
	runs, err := d.jobAt(v.At).Runs(ctx)
	if errors.Is(err, backend.ErrDamaged) {
		v.Damage = err.Error()
	} else if err != nil {
		return v, err
	}
	v.Runs = runs
	v.Timeline = f.timeline(job, runs)
	v.Buttons = f.buttons(row, v.At, jobVerbs(job)...)
	return v, nil
}

// jobVerbs returns what a job in its condition allows, short of interrupting or forgetting it.
func jobVerbs(job display.Job) []verb {
	switch {
	case job.Health == timer.HealthUnreadable || job.Health == timer.HealthEnded || job.Kind == timer.KindRateLimit:
		return nil
	case job.Kind == timer.KindTimer || job.Kind == timer.KindSchedule:
		return []verb{runNow, pauseOrResumeVerb(job.Paused)}
	}
	return []verb{pauseOrResumeVerb(job.Paused)}
}

// LastEnded is when the latest run ended.
func (v jobView) LastEnded() time.Time {
	return slices.MaxFunc([]time.Time{v.LastSuccess, v.LastFailure}, time.Time.Compare)
}

// Overdue reports whether the next run should have begun well before now.
func (v jobView) Overdue() bool {
	return v.Health.NeedsAttention() && v.Lag >= time.Second
}

func healthBadge(h timer.Health) badge {
	switch h {
	case timer.HealthUnreadable:
		return badge{"Unreadable", bad}
	case timer.HealthFailing:
		return badge{"Failing", bad}
	case timer.HealthLate:
		return badge{"Late", warn}
	case timer.HealthPaused:
		return badge{"Paused", idle}
	case timer.HealthRunning:
		return badge{"Running", busy}
	case timer.HealthNew:
		return badge{"New", idle}
	case timer.HealthEnded:
		return badge{"Ended", idle}
	default:
		return badge{"OK", good}
	}
}

func outcomeBadge(o timer.Outcome) badge {
	switch o {
	case timer.OutcomeOK:
		return badge{"OK", good}
	case timer.OutcomeCancelled:
		return badge{"Cancelled", idle}
	case timer.OutcomeSkipped:
		return badge{"Skipped", warn}
	case timer.OutcomePanic:
		return badge{"Panicked", bad}
	case timer.OutcomeTimeout:
		return badge{"Timed out", bad}
	case timer.OutcomeLost:
		return badge{"Lost", bad}
	default:
		return badge{"Failed", bad}
	}
}

type jobsPage struct {
	frame
	Empty bool // the store has no jobs at all
	Tiles []tile
	Jobs  []jobView
	Pager pager
}

// jobParts are the parts that the list of jobs can be narrowed to.
func jobParts() []part[display.Job] {
	return []part[display.Job]{
		{"", "All jobs", plain, func(*display.Job) bool { return true }},
		{"failing", "Failing", bad, func(j *display.Job) bool { return j.Problem != "" || j.Health == timer.HealthFailing }},
		{"late", "Late", warn, func(j *display.Job) bool { return j.Health == timer.HealthLate }},
		{"running", "Running", busy, func(j *display.Job) bool { return j.Running }},
		{"paused", "Paused", idle, func(j *display.Job) bool { return j.Paused }},
	}
}

func (d *dashboard) jobsPage(ctx context.Context, f frame) (page, error) {
	jobs, err := display.Jobs(ctx, d.store)
	if err != nil {
		return nil, err
	}
	p := &jobsPage{frame: f.named("jobs", "Jobs"), Empty: len(jobs) == 0}
	matches := matcher(f.At.Search)
	jobs = slices.DeleteFunc(jobs, func(j display.Job) bool { return !matches(j.Name) })
	jobs, p.Tiles, p.Pager = pageOfList(&p.frame, jobs, jobParts(), jobAddress)
	p.Jobs, err = fetchEach(jobs, func(row int, j display.Job) (jobView, error) { return d.newJobView(ctx, &p.frame, row, j) })
	return p, err
}
