package queue

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/redistest"
)

const modelAttempts = 3

// A model is what a queue should hold. A time in it is whole hours from some
// operation, so that a real clock orders them as the model does.
type model struct {
	*testing.T
	q      *Queue
	worker *consumer
	rng    *rand.Rand

	op     int
	tasks  map[string]*modelTask
	leases map[string]*modelLease
	claims []Claim // the latest, stale or not
	token  int64
}

type modelTask struct {
	Task
	hours, op int
}

type modelLease struct {
	token  int64
	task   *modelTask // the version that is running
	lapsed bool
}

func TestRandomOperationsMatchAModel(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			t.Parallel()
			redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
				client, faults := r.Faulty()
				if seed%2 == 1 {
					faults.DropEvery(rand.New(rand.NewPCG(seed, 1)), 0.1)
				}
				q := open(t, client)
				m := &model{
					T: t, q: q, worker: q.newConsumer(limits{attempts: modelAttempts}, func(error) {}),
					rng: rand.New(rand.NewPCG(seed, 0)), tasks: map[string]*modelTask{}, leases: map[string]*modelLease{},
				}
				ops := 250
				if r.Real {
					ops = 2500
				}
				for m.op = range ops {
					time.Sleep(time.Microsecond)
					id := strconv.Itoa(m.rng.IntN(6))
					[]func(string){m.edit, m.edit, m.claim, m.claim, m.end, m.end, m.end, m.lapse}[m.rng.IntN(8)](id)
					m.compare()
				}
			})
		})
	}
}

func (m *model) state(id string) State {
	switch task := m.tasks[id]; {
	case task == nil:
		return ""
	case m.leases[id] != nil:
		return Running
	default:
		return task.State
	}
}

func (m *model) edit(id string) {
	ctx, was, hours := m.Context(), m.state(id), m.rng.IntN(5)-3
	spec := Spec{ID: id, Payload: strconv.Itoa(m.op), After: time.Duration(hours) * time.Hour}
	version := func(payload string, hours int, early bool) {
		m.tasks[id] = &modelTask{Task{ID: id, Payload: payload, State: Waiting, Early: early}, hours, m.op}
	}
	exists := func(got State, err error) bool {
		require.Equal(m, was, got, "operation %d", m.op)
		if was == "" {
			require.ErrorIs(m, err, ErrNotFound)
		} else {
			require.NoError(m, err)
		}
		return was != ""
	}
	switch m.rng.IntN(8) {
	case 0:
		require.NoError(m, m.q.Put(ctx, spec))
		version(spec.Payload, hours, false)
	case 1, 2:
		added, err := m.q.Add(ctx, spec)
		require.NoError(m, err)
		require.Equal(m, was == "" || was == Dead, added)
		if added {
			version(spec.Payload, hours, false)
		}
	case 3:
		if exists(m.q.Reset(ctx, id, spec.After)) {
			version(m.tasks[id].Payload, hours, false)
		}
	case 4:
		exists(m.q.Cancel(ctx, id))
		delete(m.tasks, id)
	case 5:
		if exists(m.q.Expedite(ctx, id)) && (was != Running || m.leases[id].task != m.tasks[id]) {
			version(m.tasks[id].Payload, 0, true)
		}
	case 6:
		if exists(m.q.Revive(ctx, id)) && was == Dead {
			version(m.tasks[id].Payload, 0, m.tasks[id].Early)
		}
	case 7:
		if exists(m.q.Retry(ctx, id)) && was != Running {
			version(m.tasks[id].Payload, 0, m.tasks[id].Early)
		}
	}
}

func (m *model) claim(string) {
	for id, l := range m.leases {
		if l.lapsed {
			delete(m.leases, id)
			l.task.LastError = "the lease lapsed: the worker died, stalled or lost Redis"
			if l.task.Attempt >= modelAttempts {
				l.task.State = Dead
			}
		}
	}
	due := slices.DeleteFunc(slices.Collect(maps.Values(m.tasks)), func(t *modelTask) bool { return m.state(t.ID) != Waiting || t.hours > 0 })
	slices.SortFunc(due, func(a, b *modelTask) int { return cmp.Or(a.hours-b.hours, a.op-b.op) })

	s := &step{want: 1 + m.rng.IntN(3), lease: time.Hour}
	require.NoError(m, m.worker.do(context.Background(), s))
	require.Len(m, s.claims, min(s.want, len(due)), "operation %d", m.op)
	for i, c := range s.claims {
		due[i].Attempt++
		want := due[i].Task
		want.State, want.Due = Running, c.Due
		require.Equal(m, want, c.Task, "operation %d", m.op)
		require.Greater(m, c.Token, m.token)
		m.token, m.leases[c.ID] = c.Token, &modelLease{token: c.Token, task: due[i]}
	}
	m.claims = append(m.claims[max(0, len(m.claims)-5):], s.claims...)
}

func (m *model) end(string) {
	if len(m.claims) == 0 {
		return
	}
	c, hours, reason := m.claims[m.rng.IntN(len(m.claims))], m.rng.IntN(4)/3, "error "+strconv.Itoa(m.op)
	verb := []string{endDone, endAck, endBack, "snooze", "retry", "retry", "dead"}[m.rng.IntN(7)]
	how := verb
	if verb != endDone {
		how = endAfter(verb, time.Duration(hours)*time.Hour, reason)
	}
	s := &step{endings: []ending{{c.ID, c.Token, how}}}
	require.NoError(m, m.worker.do(context.Background(), s))

	l, want := m.leases[c.ID], recorded
	switch {
	case l == nil || l.token != c.Token || verb == endAck && l.lapsed:
		want = notHeld
	case l.task != m.tasks[c.ID]:
		want = superseded
	case verb == endDone || verb == endAck:
		delete(m.tasks, c.ID)
	case verb == endBack:
		l.task.Attempt--
	case verb == "snooze":
		l.task.Attempt, l.task.hours, l.task.op = l.task.Attempt-1, hours, m.op
	case verb == "retry":
		l.task.LastError, l.task.hours, l.task.op = reason, hours, m.op
	default:
		l.task.LastError, l.task.State = reason, Dead
	}
	require.Equal(m, string(want), s.answers, "operation %d", m.op)
	if want != notHeld {
		delete(m.leases, c.ID)
	}
}

func (m *model) lapse(id string) {
	if l := m.leases[id]; l != nil {
		l.lapsed = true
		lapse(m.T, m.q, id)
	}
}

func (m *model) compare() {
	found, err := m.q.fetch(m.Context(), []string{"0", "1", "2", "3", "4", "5"}, 0)
	require.NoError(m, err)
	counts := map[State]int{}
	for _, got := range found {
		require.NoError(m, got.err)
		require.Equal(m, m.state(got.ID), got.State, "operation %d, task %s", m.op, got.ID)
		counts[got.State]++
		if task := m.tasks[got.ID]; task != nil {
			want := task.Task
			want.State, want.Due = got.State, got.Due
			if l := m.leases[got.ID]; l != nil {
				want.Attempt = l.task.Attempt
			}
			require.Equal(m, want, got.Task, "operation %d", m.op)
			require.WithinDuration(m, time.Now().Add(time.Duration(task.hours)*time.Hour), got.Due, 10*time.Minute)
		}
	}
	s := stats(m.T, m.q)
	require.Equal(m, []int{counts[Waiting], len(m.leases), counts[Dead]}, []int{s.Waiting, s.Running, s.Dead})
	require.EqualValues(m, len(m.tasks), m.q.backend.Client.HLen(m.Context(), m.q.keys[1]).Val(), "payloads")
}
