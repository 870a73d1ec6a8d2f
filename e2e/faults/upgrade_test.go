//go:build unix

package faults

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/e2e/internal/history"
	"github.com/timer/timer/e2e/internal/workload"
)

// onReleased makes a rig's nodes start on the released library.
func onReleased(r *rig) {
	r.extras = true
	for _, n := range r.nodes {
		n.program = releasedNode
	}
}

// No fault excuses anything here. The nodes are replaced one by one, and then put back.
func TestReleasedAndNewProcessesShareAllWorkThroughADeployAndARollback(t *testing.T) {
	t.Parallel()
	needReleased(t)
	r := newRig(t, single, *firstSeed, onReleased)
	for _, version := range []string{currentNode, releasedNode} {
		for left := slices.Clone(r.nodes); len(left) > 0; {
			n := r.replaceOne(left, version)
			left = slices.DeleteFunc(left, func(p *process) bool { return p == n })
			for _, n := range r.nodes {
				r.order(n, workload.Survey)
			}
		}
	}
	r.finish()

	for _, e := range r.find(0, history.Report, "") {
		assert.NotContains(t, e.Error, "unreadable", e.Process)
	}
	for _, job := range []workload.Job{workload.Scheduled, workload.Edited} {
		r.assertNoSlotIsSkippedInTime(job)
	}
	for slot, a := range r.attemptsBySlot(workload.Retried) {
		assert.Equal(t, 1, a.succeeded, "successes of retried at %v", slot)
	}
	for slot, a := range r.attemptsBySlot(workload.Doomed) {
		// A released process that is stopped forgets its count, so there may be more.
		assert.GreaterOrEqual(t, a.begun, workload.Attempts, "attempts of doomed at %v", slot)
		assert.LessOrEqual(t, a.begun, 3*workload.Attempts, "attempts of doomed at %v", slot)
	}
}

// find returns the events of a kind, from a position in the history on. An empty name is any.
func (r *rig) find(from int, op history.Op, name string) []history.Event {
	return slices.DeleteFunc(slices.Clone(r.events()[from:]), func(e history.Event) bool {
		return e.Op != op || name != "" && e.Name != name
	})
}

// awaitEvent waits for a matching event, from a position in the history on.
func (r *rig) awaitEvent(from int, op history.Op, name string, matches func(history.Event) bool) (found history.Event) {
	require.True(r.t, r.await("an event", func() []string {
		for _, found = range r.find(from, op, name) {
			if matches(found) {
				return nil
			}
		}
		return []string{string(op), name}
	}))
	return found
}

// order gives a node an order, and returns when it was carried out.
func (r *rig) order(n *process, order workload.Order) time.Time {
	from := len(r.events())
	n.tell(order)
	return r.awaitEvent(from, history.Obeyed, string(order), func(e history.Event) bool { return e.Process == n.name }).At
}

// betweenAttempts returns one of the nodes, if it can just after that has failed an attempt.
func (r *rig) betweenAttempts(nodes []*process) *process {
	from := len(r.events())
	for deadline := time.Now().Add(workload.Lease); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		for _, e := range slices.Concat(r.find(from, history.End, workload.Retried.Name), r.find(from, history.End, workload.Doomed.Name)) {
			if i := slices.IndexFunc(nodes, func(n *process) bool { return n.name == e.Process }); i >= 0 && e.Error != "" {
				return nodes[i]
			}
		}
	}
	return nodes[0]
}

// replaceOne replaces one of the nodes, and returns it. Their version pauses a job first, and then
// the other runs that once and resumes it.
func (r *rig) replaceOne(nodes []*process, version string) *process {
	job, from := workload.Operated, len(r.events())
	paused := r.order(nodes[0], workload.PauseJob)
	n := r.betweenAttempts(nodes)
	n.terminate()
	n.program = version
	require.NoError(r.t, n.start())
	require.True(r.t, r.awaitResumption())

	sincePause := func(e history.Event) bool { return e.Slot.After(paused) }
	runs := func() int {
		return len(slices.DeleteFunc(r.find(from, history.Begin, job.Name), func(e history.Event) bool { return !sincePause(e) }))
	}
	assert.Zero(r.t, runs(), "runs of a paused job")
	r.order(n, workload.RunJob)
	r.awaitEvent(from, history.Begin, job.Name, sincePause)
	time.Sleep(2 * job.Period)
	assert.Equal(r.t, 1, runs(), "runs of a paused job after RunNow")
	resumed := r.order(n, workload.ResumeJob)
	r.awaitEvent(from, history.Begin, job.Name, func(e history.Event) bool { return e.Slot.After(resumed) })
	return n
}

// assertNoSlotIsSkippedInTime is for a job that passes over a slot only if the next has come.
func (r *rig) assertNoSlotIsSkippedInTime(job workload.Job) {
	runs, stalls := r.find(0, history.Begin, job.Name), r.find(0, history.Stall, "")
	for i := 1; i < len(runs); i++ {
		a, b := runs[i-1], runs[i]
		stalled := slices.ContainsFunc(stalls, func(s history.Event) bool { return s.At.After(a.At) && s.Since.Before(b.At) })
		assert.True(r.t, b.Slot.Sub(a.Slot) <= job.Period || stalled, "%s ran for %v, then for %v", job.Name, a.Slot, b.Slot)
	}
}

type attempts struct{ begun, succeeded int }

// attemptsBySlot covers each slot of a timer with CatchUpAll but the last, which may have been cut short.
func (r *rig) attemptsBySlot(job workload.Job) map[time.Time]attempts {
	begins, ends := r.find(0, history.Begin, job.Name), r.find(0, history.End, job.Name)
	require.Len(r.t, ends, len(begins))
	bySlot := map[time.Time]attempts{}
	for i, e := range begins {
		require.True(r.t, i == 0 || !e.At.Before(ends[i-1].At), "attempts of %s overlap at %v", job.Name, e.At)
		a := bySlot[e.Slot]
		a.begun++
		if ends[i].Error == "" {
			a.succeeded++
		}
		bySlot[e.Slot] = a
	}
	first, last := begins[0].Slot, begins[len(begins)-1].Slot
	require.Len(r.t, bySlot, 1+int(last.Sub(first)/job.Period), "slots of %s", job.Name)
	require.Greater(r.t, len(bySlot), 5)
	delete(bySlot, last)
	return bySlot
}
