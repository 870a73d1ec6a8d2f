package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/display"
)

type jobsCommand struct {
	List      jobsList      `cmd:"" help:"List the jobs, failures and lag first."`
	Show      jobsShow      `cmd:"" help:"Show a job's status and its last 20 runs."`
	Pause     jobsPause     `cmd:"" help:"Keep every process from starting a job."`
	Resume    jobsResume    `cmd:"" help:"Undo a pause."`
	Run       jobsRun       `cmd:"" help:"Ask for one extra run, even of a paused job."`
	Interrupt jobsInterrupt `cmd:"" help:"Cancel a job's run, wherever it is, and count it as failed."`
	Move      jobsMove      `cmd:"" help:"Set where a window's next run starts."`
	Forget    jobsForget    `cmd:"" help:"Delete a job's record and history."`
}

type jobsList struct {
	Name  text   `arg:"" optional:"" help:"List only the names that contain this, in any case."`
	Kind  string `placeholder:"KIND" help:"List only this kind: timer, schedule, window or leader."`
	Check bool   `help:"Exit with 4 if a listed job is failing, late or unreadable, and with 3 if there is none to list."`
	format
}

func (cmd *jobsList) Run(ctx context.Context, c *console, redis *redisFlags) error {
	kind, err := parseChoice("--kind", cmd.Kind, display.JobKinds()...)
	if err != nil {
		return err
	}
	if kind == timer.KindRateLimit {
		return usageErrorf("rate limits are not listed, since there may be one per user; see one with timerd jobs show NAME")
	}
	return redis.connected(ctx, func(conn connection) error {
		jobs, err := display.Jobs(ctx, conn.store)
		if err != nil {
			return err
		}
		all, part := len(jobs), strings.ToLower(strings.TrimSpace(string(cmd.Name)))
		jobs = slices.DeleteFunc(jobs, func(j display.Job) bool {
			return kind != "" && j.Kind != kind || !strings.Contains(strings.ToLower(j.Name), part)
		})
		if _, err := jobListing(conn.now).print(c, cmd.format, each(jobs)); err != nil {
			return err
		}

		summary := summarizeHealth(jobs)
		if all == 0 {
			summary = conn.none("job")
		} else if len(jobs) == 0 {
			summary = "no match among " + display.Plural(all, "job")
		}
		switch {
		case cmd.Check && len(jobs) == 0:
			return notFoundf("%s", summary)
		case cmd.Check && jobs[0].Health.NeedsAttention():
			return exitError{errors.New(summary), exitTrouble}
		}
		cmd.remark(c, summary)
		return nil
	})
}

// summarizeHealth is "12 jobs, 2 failing, 1 paused".
func summarizeHealth(jobs []display.Job) string {
	counts := map[timer.Health]int{}
	for _, j := range jobs {
		counts[j.Health]++
	}
	parts := []string{display.Plural(len(jobs), "job")}
	for _, h := range []timer.Health{timer.HealthUnreadable, timer.HealthFailing, timer.HealthLate, timer.HealthPaused} {
		if counts[h] > 0 {
			parts = append(parts, display.Count(counts[h])+" "+string(h))
		}
	}
	return strings.Join(parts, ", ")
}

// oneJob is the arguments that name a job.
type oneJob struct {
	Name text   `arg:"" help:"The job's name."`
	Kind string `placeholder:"KIND" help:"timer, schedule, window, leader or ratelimit; needed only if the name is in use under several."`
	format

	preferred timer.Kind // if the name is in use under several, and no kind is given
}

// withJob calls fn with the job and its status.
func (a *oneJob) withJob(ctx context.Context, redis *redisFlags, fn func(connection, timer.Job, display.Job) error) error {
	kind, err := parseChoice("--kind", a.Kind, display.JobKinds()...)
	if err != nil {
		return err
	}
	names, err := spellings("the name", a.Name)
	if err != nil {
		return err
	}
	return redis.connected(ctx, func(conn connection) error {
		for _, name := range names {
			found, err := jobsCalled(ctx, conn.store, name)
			if err != nil {
				return err
			}
			if kind == "" && slices.ContainsFunc(found, func(j display.Job) bool { return j.Kind == a.preferred }) {
				kind = a.preferred
			}
			if len(found) > 0 {
				j, err := chooseJob(found, kind)
				if err != nil {
					return err
				}
				return fn(conn, conn.store.Job(j.Kind, j.Name), j)
			}
		}
		return noSuchJob(ctx, conn, a.Name)
	})
}

// jobsCalled returns the jobs of every kind that have the name.
func jobsCalled(ctx context.Context, store *timer.Store, name string) ([]display.Job, error) {
	var found []display.Job
	for _, kind := range display.JobKinds() {
		switch status, err := store.Job(kind, name).Status(ctx); {
		case err == nil || errors.Is(err, backend.ErrDamaged):
			found = append(found, display.Assess(status, err))
		case !errors.Is(err, timer.ErrNoJob):
			return nil, err
		}
	}
	return found, nil
}

func chooseJob(found []display.Job, kind timer.Kind) (display.Job, error) {
	kinds := make([]timer.Kind, len(found))
	for i, j := range found {
		kinds[i] = j.Kind
	}
	kind, err := chooseKind("job", found[0].Name, "--kind", kind, kinds)
	if err != nil {
		return display.Job{}, err
	}
	return found[slices.Index(kinds, kind)], nil
}

func noSuchJob(ctx context.Context, conn connection, name text) error {
	jobs, err := display.Jobs(ctx, conn.store)
	if err != nil {
		return err
	}
	names := make([]string, len(jobs))
	for i, j := range jobs {
		names[i] = j.Name
	}
	return conn.unknown("job", name, names, "timerd jobs list")
}

type jobsShow struct{ oneJob }

func (cmd *jobsShow) Run(ctx context.Context, c *console, redis *redisFlags) error {
	return cmd.withJob(ctx, redis, func(conn connection, job timer.Job, j display.Job) error {
		// A history that cannot be read does not hide the status.
		runs, err := job.Runs(ctx)
		if j.Health == timer.HealthUnreadable {
			err = errors.New(j.Problem)
		}
		if cmd.JSON {
			return errors.Join(err, printObject(c, newJobDetail(j, runs)))
		}
		return errors.Join(err, printJob(c, j, runs, conn.now))
	})
}
