package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/dashboard"
)

// dashboardPages times each page over loopback HTTP, up to its last byte.
func dashboardPages() scenario {
	return scenario{
		name:  "ops/dashboard",
		about: "the time to each page of the dashboard, in a full store",
		run: func(b *bench) error {
			for _, f := range b.fullnesses() {
				store, err := b.fill(f)
				if err != nil {
					return err
				}
				if err := fillSchedules(b.ctx, store, f.tasks); err != nil {
					return err
				}
				if err := timePages(b, store, f); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

func timePages(b *bench, store *timer.Store, f fullness) error {
	// The heaviest page of jobs is one on which each has a full history.
	for i := range 50 {
		window := store.SlidingWindow(fmt.Sprint("busy-", i)).From(time.Now().Add(-21 * time.Hour))
		if _, err := window.Advance(b.ctx, time.Hour, func(context.Context, time.Time, time.Time) error { return nil }); err != nil {
			return err
		}
	}
	site := httptest.NewServer(dashboard.New(store))
	defer site.Close()

	const queue, schedules = "kind=tasks&name=" + filledQueue, "kind=tasks&name=" + filledSchedules
	for _, page := range []struct{ title, query, says string }{
		{"jobs", "", "Failing"},
		{"jobs, last page", "page=1000000", filledSchedule[:5]},
		{"jobs with full histories, by search", "q=busy", "20 recent runs"},
		{"a job", "view=job&kind=window&name=" + filledJob, "History"},
		{"queues", "view=queues", filledQueue},
		{"a queue", "view=queue&" + queue, filledTask},
		{"a queue, middle page", fmt.Sprint("view=queue&", queue, "&page=", f.tasks/100), "task-"},
		{"a queue's dead tasks", "view=queue&show=dead&" + queue, "dead-"},
		{"a queue's lanes", "view=queue&show=lanes&" + queue, filledLane},
		{"a lane, by search", "view=queue&show=lanes&q=tenant-777&" + queue, "lane=tenant-777"},
		{"the largest lane, last page", "view=lane&page=1000000&lane=" + filledLane + "&" + queue, "task-"},
		{"a waiting task", "view=task&id=task-5001&" + queue, "Why it has not started"},
		{"a queue of schedules", "view=queue&" + schedules, "schedule-"},
		{"its schedules", "view=queue&show=schedules&" + schedules, "503"},
		{"its schedules, middle page", fmt.Sprint("view=queue&show=schedules&", schedules, "&page=", f.tasks/100), "schedule-"},
		{"a schedule", "view=task&id=schedule-5000&" + schedules, "Coming runs"},
		{"a task, by search", "view=queue&q=" + filledTask + "&" + queue, "example.com"},
		{"a task", "view=task&id=" + filledDeadTask + "&" + queue, "503"},
	} {
		got, err := b.alternate(side{us, func() (figures, error) {
			took, err := timePage(b.ctx, site.URL+"/?"+page.query, page.says)
			return figures{"page": float64(took)}, err
		}})
		if err != nil {
			return err
		}
		b.report(row{work: fmt.Sprint(f, ", ", f.tasks, " schedules: ", page.title), unit: nanoseconds, ours: got[us]["page"], target: atMost(float64(200 * time.Millisecond))})
	}
	return nil
}

// timePage loads a page, which must have the given text.
func timePage(ctx context.Context, url, says string) (time.Duration, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	began := time.Now()
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	took := time.Since(began)
	if err == nil && (reply.StatusCode != http.StatusOK || !strings.Contains(string(body), says)) {
		err = fmt.Errorf("%s: wanted 200 and %q, got %s", url, says, reply.Status)
	}
	return took, err
}
