package tasks_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/tasks"
)

var (
	midnight = time.Date(2030, 1, 7, 0, 0, 0, 0, time.UTC) // of a Monday
	hourly   = tasks.Repeat{Cron: "@hourly"}
	everyOne = tasks.Repeat{Cron: "@hourly", CatchUpAll: true}
)

// A diary is a fixture whose Redis has a stopped clock, which starts at 00:10. Its times
// are written as hours and minutes after midnight, and its task has the id "a".
type diary struct {
	*fixture
	clock *redistest.StoppedClock
	now   time.Time
}

func eachDiary(t *testing.T, test func(d *diary)) {
	each(t, func(f *fixture) {
		d := &diary{fixture: f, clock: new(redistest.StoppedClock)}
		d.fixture = d.process(f.Client())
		d.set("0:10")
		test(d)
	})
}

// process returns another process, whose leases outlast any step of the clock.
func (d *diary) process(client *redis.Client) *fixture {
	client.AddHook(d.clock)
	return d.on(client, timer.LeaseTTL(30*24*time.Hour))
}

func at(hhmm string) time.Time {
	var hours, minutes int
	_, _ = fmt.Sscanf(hhmm, "%d:%d", &hours, &minutes)
	return midnight.Add(time.Duration(60*hours+minutes) * time.Minute)
}

func hhmm(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return fmt.Sprintf("%d:%02d", int(t.Sub(midnight).Hours()), t.Minute())
}

// set sets the clock, and wakes the workers.
func (d *diary) set(hhmm string) { d.setTime(at(hhmm)) }

func (d *diary) setTime(now time.Time) {
	d.now = now
	require.NoError(d, redistest.SetClock(d.ctx, d.client, now))
	require.NoError(d, d.client.Publish(d.ctx, d.channel(), "due 1").Err())
}

func (d *diary) repeat(r tasks.Repeat) {
	d.Helper()
	require.NoError(d, d.q.Put(d.ctx, spec{ID: "a", Repeat: r}))
}

func (d *diary) reset(after time.Duration) {
	d.Helper()
	_, err := d.q.Reset(d.ctx, "a", after)
	require.NoError(d, err)
}

func (d *diary) pause()  { require.NoError(d, d.q.PauseTask(d.ctx, "a")) }
func (d *diary) resume() { require.NoError(d, d.q.ResumeTask(d.ctx, "a")) }

func (d *diary) settle() {
	d.Helper()
	d.until("nothing is due or running", func() bool {
		s := d.stats()
		return s.Due+s.Running == 0
	})
}

// describe spells a start as its slot, with its attempt unless that is the first.
func describe(s start) string {
	run := timer.RunFrom(s.ctx)
	if run.Attempt > 1 {
		return fmt.Sprintf("%s#%d", hhmm(run.Planned), run.Attempt)
	}
	return hhmm(run.Planned)
}

// runs sets the clock to each time in turn, and returns what the worker has started.
func (d *diary) runs(w *worker, times ...string) string {
	d.Helper()
	d.settle()
	for _, hhmm := range times {
		d.set(hhmm)
		d.settle()
	}
	var starts []string
	for len(w.starts) > 0 {
		starts = append(starts, describe(<-w.starts))
	}
	return strings.Join(starts, " ")
}

func (d *diary) assertDue(want string) {
	d.Helper()
	assert.Equal(d, want, hhmm(d.get("a").Due))
}

func (d *diary) assertGone() {
	d.Helper()
	_, err := d.q.Get(d.ctx, "a")
	require.ErrorIs(d, err, tasks.ErrNotFound)
	assert.Subset(d, []string{d.key("meta")}, d.client.Keys(d.ctx, "*:tasks.*").Val())
}

// crash lets a process claim the task and die, and lets its lease lapse. It returns what
// that had started.
func (d *diary) crash(opts ...tasks.WorkOption) string {
	d.Helper()
	client, faults := d.Faulty()
	started := describe(d.process(client).die(faults, opts...))
	d.endLeases(d.now)
	d.Cleanup(func() { _ = client.Close() })
	return started
}

// failing returns a handler that gives the results in turn, and then succeeds.
func failing(results ...error) handler {
	left := make(chan error, len(results))
	for _, err := range results {
		left <- err
	}
	close(left)
	return func(context.Context, task) error { return <-left }
}

// alter replaces some text in the task's record.
func (d *diary) alter(old, replacement string) (record string) {
	d.Helper()
	record = d.client.HGet(d.ctx, d.key("records"), "a").Val()
	require.Contains(d, record, old)
	record = strings.Replace(record, old, replacement, 1)
	require.NoError(d, d.client.HSet(d.ctx, d.key("records"), "a", record).Err())
	return record
}
