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

// shownRequests is how many of the extra runs that wait a job's page lists.
const shownRequests = 10

type jobPage struct {
	frame
	Job      jobView
	Coming   []time.Time
	Requests []time.Time
	Backfill []button // one, if the job takes extra runs
	History  barChart
}

// Outcome returns the badge of a run.
func (*jobPage) Outcome(r timer.PastRun) badge { return outcomeBadge(r.Outcome) }

// RunAgain returns the button that backfills the slot of a run, if no attempt at it has
// succeeded, and none is later.
func (p *jobPage) RunAgain(r timer.PastRun) []button {
	settles := func(other timer.PastRun) bool {
		return other.Slot.Equal(r.Slot) && (other.Outcome == timer.OutcomeOK || other.Started.After(r.Started))
	}
	if len(p.Backfill) == 0 || slices.ContainsFunc(p.Job.Runs, settles) || slices.ContainsFunc(p.Job.Requested, r.Slot.Equal) {
		return nil
	}
	b := p.Backfill[0]
	b.Label = "Run again"
	b.Slot = r.Slot.UTC().Format(time.RFC3339Nano)
	return []button{b}
}

func (d *dashboard) jobPage(ctx context.Context, f frame) (page, error) {
	status, err := d.jobAt(f.At).Status(ctx)
	if err != nil && !errors.Is(err, backend.ErrDamaged) {
		return nil, err
	}
	job := display.Assess(status, err)
	p := &jobPage{frame: f.named("job", f.At.Label())}
	p.Job, err = d.newJobView(ctx, &p.frame, 0, job)
	if err != nil {
		return nil, err
	}

	// The buttons line up on the right, so one that comes and goes is the first.
	verbs := jobVerbs(job)
	if status.Running {
		verbs = slices.Insert(verbs, 0, interrupt)
	}
	if job.Health != timer.HealthUnreadable {
		verbs = append(verbs, forget)
	}
	p.Job.Buttons = f.buttons(0, f.At, verbs...)
	if slices.Contains(verbs, runNow) {
		p.Backfill = f.buttons(0, f.At, backfill)
	}
	if !status.Paused {
		p.Coming = status.Coming
	}
	p.Requests = status.Requested[:min(len(status.Requested), shownRequests)]
	p.History = f.historyChart(p.Job.Runs)
	return p, nil
}
