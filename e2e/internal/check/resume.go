package check

import (
	"maps"
	"slices"
	"time"

	"github.com/timer/timer/e2e/internal/history"
	"github.com/timer/timer/e2e/internal/workload"
)

// Resumed reads events until every recurring job has run and every node has had an answer from
// Redis. It returns that time, or else what is still missing.
func (t Terms) Resumed(events []history.Event) (at time.Time, missing []string) {
	awaited := map[string]bool{}
	for _, job := range t.Jobs {
		awaited[job.Name] = true
	}
	for _, node := range workload.Nodes() {
		awaited[node] = true
	}
	for _, e := range events {
		switch e.Op {
		case history.Begin, history.Deliver, history.Allow:
			delete(awaited, e.Name)
		case history.Accept:
			delete(awaited, e.Process)
		}
		if len(awaited) == 0 {
			return e.At, nil
		}
	}
	return time.Time{}, slices.Sorted(maps.Keys(awaited))
}

func (c *checker) checkResumption(events []history.Event) {
	for i, e := range events {
		if e.Op != history.Healed {
			continue
		}
		at, missing := c.terms.Resumed(events[i:])
		if missing != nil {
			c.violate(Progress, "%v did not resume after %v", missing, e.At)
			continue
		}
		took := at.Sub(e.At) - c.stalled(anyone, e.At, at)
		c.SlowestResume = max(c.SlowestResume, took)
		if took > c.terms.Resume {
			c.violate(Progress, "resuming after %v took %v", e.At, took)
		}
	}
}
