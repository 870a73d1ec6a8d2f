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
	At       place
	Badge    badge
	Runs     []timer.PastRun
	Damage   string // why the history cannot be read
	Timeline timeline
	Buttons  []button
}

func jobPlace(job display.Job) place {
	return place{View: viewJob, Kind: string(job.Kind), Name: job.Name}
}

func (d *dashboard) jobAt(at place) timer.Job { return d.store.Job(timer.Kind(at.Kind), at.Name) }

func (d *dashboard) newJobView(ctx context.Context, f *frame, job display.Job) (jobView, error) {
	v := jobView{Job: job, At: jobPlace(job), Badge: healthBadge(job.Health)}
	var err error
	if v.Runs, err = d.jobAt(v.At).Runs(ctx); errors.Is(err, backend.ErrDamaged) {
		v.Damage, err = err.Error(), nil
	}
	v.Timeline = f.timeline(job, v.Runs)
	v.Buttons = d.buttons(f.At, v.At, jobVerbs(job)...)
	return v, err
}

// jobVerbs returns what a job in its condition allows, short of forgetting it.
func jobVerbs(job display.Job) []string {
	if job.Health == timer.HealthUnreadable || job.Health == timer.HealthEnded || job.Kind == timer.KindRateLimit {
		return nil
	}
	if job.Kind == timer.KindWindow {
		return []string{toggle(job.Paused)}
	}
	return []string{runNow, toggle(job.Paused)}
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
	p := &jobsPage{frame: f.as("jobs", "Jobs"), Empty: len(jobs) == 0}
	matches := matcher(f.At.Search)
	jobs = slices.DeleteFunc(jobs, func(j display.Job) bool { return !matches(j.Name) })
	jobs, p.Tiles = narrow(f.At, jobs, jobParts())
	p.Pager = paginate(f.At, len(jobs))
	p.Jobs, err = gather(jobs[p.Pager.Offset:p.Pager.End], func(j display.Job) (jobView, error) {
		return d.newJobView(ctx, &p.frame, j)
	})
	return p, err
}

type jobPage struct {
	frame
	Job     jobView
	Coming  []time.Time
	History barChart
}

// Outcome returns the badge of a run.
func (*jobPage) Outcome(r timer.PastRun) badge { return outcomeBadge(r.Outcome) }

func (d *dashboard) jobPage(ctx context.Context, f frame) (page, error) {
	status, err := d.jobAt(f.At).Status(ctx)
	if err != nil && !errors.Is(err, backend.ErrDamaged) {
		return nil, err
	}
	p := &jobPage{frame: f.as("job", f.At.Label())}
	if p.Job, err = d.newJobView(ctx, &p.frame, display.Assess(status, err)); err != nil {
		return nil, err
	}
	if status.Running {
		p.Job.Buttons = append(p.Job.Buttons, d.buttons(f.At, p.Job.At, interrupt)...)
	}
	if p.Job.Health != timer.HealthUnreadable {
		p.Job.Buttons = append(p.Job.Buttons, d.buttons(f.At, p.Job.At, forget)...)
	}
	if !status.Paused {
		p.Coming = status.Coming
	}
	p.History = f.historyChart(p.Job.Runs)
	return p, nil
}
