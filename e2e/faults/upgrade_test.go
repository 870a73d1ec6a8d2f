//go:build unix

package faults

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/e2e/internal/history"
	"github.com/timer/timer/e2e/internal/workload"
	"github.com/timer/timer/tasks"
)

// onReleased makes a rig's nodes start on the released library. Their clients have no time-outs, since
// an operator's order has to succeed however long the machine stalls.
func onReleased(r *rig) {
	r.extras = true
	r.redis.node.Timeouts = workload.NoTimeouts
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
	first := r.awaitEvent(0, history.Begin, workload.Doomed.Name, func(history.Event) bool { return true }).Slot
	r.awaitEvent(0, history.Begin, workload.Doomed.Name, func(e history.Event) bool { return e.Slot.Sub(first) > 5*workload.Doomed.Period })
	r.finish()

	for _, e := range r.find(0, history.Report, "") {
		assert.NotContains(t, e.Error, "unreadable", e.Process)
	}
	for _, job := range []workload.Job{workload.Scheduled, workload.Edited} {
		r.assertNoSlotIsSkippedInTime(job)
	}
	for slot, a := range r.attemptsBySlot(workload.Retried) {
		assert.True(t, a.succeeded == 1 || a.succeeded == 0 && a.cutShort || a.leaseLost, "retried at %v: %+v", slot, a)
	}
	for slot, a := range r.attemptsBySlot(workload.Doomed) {
		assert.True(t, a.begun >= workload.Attempts || a.cutShort, "doomed at %v: %+v", slot, a)
		// A released process that is stopped forgets its count.
		assert.LessOrEqual(t, a.begun, 2*workload.Attempts, "attempts of doomed at %v", slot)
	}
}

func TestReleasedAndNewProcessesTakeOverFromEachOther(t *testing.T) {
	t.Parallel()
	needReleased(t)
	r := newRig(t, single, *firstSeed, func(r *rig) { r.nodes[0].program = releasedNode })
	killAll := func(nodes ...*process) fault {
		return fault{name: "kill-one-version", cause: func(b *blow) (err error) {
			for _, n := range nodes {
				b.kill(n)
			}
			from := len(r.events())
			r.await("the other version to run every job", func() []string {
				_, missing := r.terms.Resumed(r.events()[from:])
				return slices.DeleteFunc(missing, func(name string) bool { return slices.Contains(workload.Nodes(), name) })
			})
			for _, n := range nodes {
				err = errors.Join(err, n.start())
			}
			return err
		}}
	}
	rng := rand.New(rand.NewPCG(uint64(*firstSeed), 0))
	for _, f := range []fault{killAll(r.nodes[0]), killAll(r.nodes[1:]...), {name: "drop-replies", cause: (*blow).dropReplies}} {
		require.True(t, r.play(rng, f))
	}
	r.finish()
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
		begins := slices.DeleteFunc(r.find(from, history.Begin, job.Name), func(e history.Event) bool { return !sincePause(e) })
		return len(slices.CompactFunc(begins, func(a, b history.Event) bool {
			return a.Slot.Equal(b.Slot) && r.stallMayHaveCostALease(a.Slot, history.Now())
		}))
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

// stalled reports whether any process stood still at some time in [from, to].
func (r *rig) stalled(from, to time.Time) bool {
	return slices.ContainsFunc(r.find(0, history.Stall, ""), func(s history.Event) bool { return s.At.After(from) && s.Since.Before(to) })
}

// assertNoSlotIsSkippedInTime is for a job that passes over a slot only if the next has come.
func (r *rig) assertNoSlotIsSkippedInTime(job workload.Job) {
	runs := r.find(0, history.Begin, job.Name)
	for i := 1; i < len(runs); i++ {
		a, b := runs[i-1], runs[i]
		assert.True(r.t, b.Slot.Sub(a.Slot) <= job.Period || r.stalled(a.Slot, b.At), "%s ran for %v, then for %v", job.Name, a.Slot, b.Slot)
	}
}

type attempts struct {
	begun, succeeded int
	cutShort         bool // the next slot came before another attempt could, which ends the retries
	leaseLost        bool // it may have been, in a stall
}

// attemptsBySlot covers each slot of a timer with CatchUpAll but the last, which may have been cut short.
func (r *rig) attemptsBySlot(job workload.Job) map[time.Time]attempts {
	begins, ends := r.find(0, history.Begin, job.Name), r.find(0, history.End, job.Name)
	require.Len(r.t, ends, len(begins))
	bySlot := map[time.Time]attempts{}
	for i, e := range begins {
		a := bySlot[e.Slot]
		a.leaseLost = a.leaseLost || r.stallMayHaveCostALease(e.At, e.At)
		require.True(r.t, i == 0 || !e.At.Before(ends[i-1].At) || a.leaseLost, "attempts of %s overlap at %v", job.Name, e.At)
		a.begun++
		if ends[i].Error == "" {
			a.succeeded++
		}
		const leeway = 500 * time.Millisecond // for delays that are too short to count as stalls
		retry, nextSlot := ends[i].At.Add(workload.FirstPause<<(e.Attempt-1)), e.Slot.Add(job.Period)
		a.cutShort = retry.Add(leeway).After(nextSlot) || r.stalled(retry, nextSlot)
		bySlot[e.Slot] = a
	}
	first, last := begins[0].Slot, begins[len(begins)-1].Slot
	require.Len(r.t, bySlot, 1+int(last.Sub(first)/job.Period), "slots of %s", job.Name)
	require.Greater(r.t, len(bySlot), 5)
	delete(bySlot, last)
	return bySlot
}

func TestAReleasedProcessFailsOnAQueueThatUsesALaneAndChangesNothing(t *testing.T) {
	t.Parallel()
	needReleased(t)
	r, ctx := newRig(t, single, *firstSeed, onReleased), t.Context()
	client := r.redis.clients[r.redis.servers[0]]
	store, err := timer.NewStore(client)
	require.NoError(t, err)
	queue, err := tasks.New[struct{}](store, workload.Probed)
	require.NoError(t, err)
	probe := func() []history.Event {
		from := len(r.events())
		r.order(r.nodes[0], workload.Probe)
		calls := r.find(from, history.Called, workload.Probed)
		require.NotEmpty(t, calls)
		return calls
	}
	contents := func() map[string]string {
		dumps := map[string]string{}
		for _, key := range client.Keys(ctx, "*:"+workload.Probed).Val() {
			dumps[key] = client.Dump(ctx, key).Val()
		}
		require.NotEmpty(t, dumps)
		return dumps
	}

	require.NoError(t, queue.Put(ctx, tasks.Spec[struct{}]{ID: workload.ProbedTask}))
	for _, call := range probe() {
		assert.Empty(t, call.Error, "%s, before the queue has a lane", call.ID)
	}

	require.NoError(t, queue.Put(ctx, tasks.Spec[struct{}]{ID: workload.ProbedTask}, tasks.Spec[struct{}]{ID: "laned", Lane: "tenant"}))
	before := contents()
	for _, call := range probe() {
		assert.Contains(t, call.Error, "format", call.ID)
	}
	assert.Equal(t, before, contents())
	for _, id := range []string{workload.ProbedTask, "laned"} {
		task, err := queue.Get(ctx, id)
		require.NoError(t, err)
		assert.Equal(t, tasks.Waiting, task.State, id)
	}
}
