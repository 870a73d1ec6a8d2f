package queue

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/testrig/redistest"
)

const modelAttempts = 3

var (
	modelIDs   = []string{"0", "1", "2", "3", "4", "5", "6", "7", "8", "9"}
	modelLanes = []string{"", "a", "a b,\x00%", "metered"}
)

// A model is what a queue should hold. A time in it is whole hours from now, so that
// a real clock agrees with it.
type model struct {
	*testing.T
	q     *Queue
	steps [2]*Stepper // the second keeps the done
	rng   *rand.Rand

	op     int
	tasks  map[string]*modelTask
	leases map[string]*modelLease
	claims []Claim // the latest, stale or not
	token  int64

	lanes          map[string]*modelLane // nil while the queue is to stay in format 1
	total, perLane int                   // running
	snoozed        bool
}

type modelTask struct {
	Task
	hours int
}

type modelLease struct {
	token            int64
	task             *modelTask // the version that is running
	lapsed, reserved bool
}

type modelLane struct {
	own             Limit
	starts          int
	paused, snoozed bool
	overtakenBy     map[string]bool // since it could first start a task
}

func TestRandomOperationsMatchAModel(t *testing.T) {
	t.Parallel()
	for seed := range uint64(8) {
		losesReplies, shortcuts, hasLanes := seed&1 != 0, seed&2 == 0, seed&4 != 0
		t.Run(fmt.Sprintf("lost replies %v, shortcuts %v, lanes %v", losesReplies, shortcuts, hasLanes), func(t *testing.T) {
			t.Parallel()
			redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
				client, faults := r.Faulty()
				if losesReplies {
					faults.DropEvery(rand.New(rand.NewPCG(seed, 1)), 0.05)
				}
				m := newModel(t, openWith(open(t, client).store, Ref{Tasks, "jobs"}, joinScripts(shortcuts)), seed)
				ops := 150
				if r.Real && !testing.Short() {
					ops = 1000
				}
				for m.op = range ops {
					if hasLanes && m.op == ops/10 {
						m.useLanes()
					}
					time.Sleep(2 * time.Microsecond)
					acts := []func(string){m.edit, m.edit, m.edit, m.claim, m.claim, m.end, m.end, m.end, m.kill, m.steer}
					acts[m.rng.IntN(len(acts))](modelIDs[m.rng.IntN(len(modelIDs))])
					m.compare()
				}
				m.checkNothingLeaks()
			})
		})
	}
}

func newModel(t *testing.T, q *Queue, seed uint64) *model {
	m := &model{T: t, q: q, rng: rand.New(rand.NewPCG(seed, 0)), tasks: map[string]*modelTask{}, leases: map[string]*modelLease{}}
	for i, keep := range []time.Duration{0, time.Hour} {
		m.steps[i] = q.NewStepper(Rules{MaxAttempts: modelAttempts, KeepDone: keep}, func([]Notice) {})
	}
	return m
}

func (m *model) useLanes() {
	m.lanes = map[string]*modelLane{}
	for _, name := range modelLanes {
		m.lanes[name] = &modelLane{}
	}
	m.setOwnLimit("metered", Limit{Starts: 2, Per: time.Hour})
}

func (m *model) setOwnLimit(name string, l Limit) {
	require.NoError(m, m.q.SetLaneLimit(m.Context(), name, l))
	m.lanes[name].own = l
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
	if m.lanes != nil {
		spec.Lane = modelLanes[m.rng.IntN(len(modelLanes))]
	}
	put := &modelTask{Task{ID: id, Payload: spec.Payload, Lane: spec.Lane, State: Waiting}, hours}
	old := m.tasks[id]
	move := func(hours int, early bool) {
		m.tasks[id] = &modelTask{Task{ID: id, Payload: old.Payload, Lane: old.Lane, State: Waiting, Early: early}, hours}
	}
	exists := func(got State, err error) bool {
		if was == "" || was == Done {
			require.ErrorIs(m, err, ErrNotFound)
			return false
		}
		require.NoError(m, err)
		require.Equal(m, was, got, "operation %d", m.op)
		return true
	}
	switch m.rng.IntN(10) {
	case 0, 1, 2:
		require.NoError(m, m.q.Put(ctx, spec))
		m.tasks[id] = put
	case 3, 4:
		added, err := m.q.Add(ctx, spec)
		require.NoError(m, err)
		require.Equal(m, was == "" || was == Dead, added)
		if added {
			m.tasks[id] = put
		}
	case 5:
		if exists(m.q.Reset(ctx, id, spec.After)) {
			move(hours, false)
		}
	case 6:
		if exists(m.q.Cancel(ctx, id)) {
			delete(m.tasks, id)
		}
	case 7:
		if exists(m.q.Expedite(ctx, id)) && (was != Running || m.leases[id].task != old) {
			move(0, true)
		}
	case 8:
		if exists(m.q.Revive(ctx, id)) && was == Dead {
			move(0, old.Early)
		}
	case 9:
		if exists(m.q.Retry(ctx, id)) && was != Running {
			move(0, old.Early)
		}
	}
}

func (m *model) steer(string) {
	if m.lanes == nil {
		return
	}
	ctx, name := m.Context(), modelLanes[1+m.rng.IntN(3)]
	lane := m.lanes[name]
	switch m.rng.IntN(12) {
	case 0:
		m.total, m.perLane = 3*m.rng.IntN(3), m.rng.IntN(3)
		require.NoError(m, m.q.SetLimits(ctx, &Limit{Running: m.total}, &Limit{Running: m.perLane}))
	case 1, 2, 3:
		limit := lane.own
		limit.Running = m.rng.IntN(3)
		if limit.Starts > 0 {
			limit.Starts = lane.starts + m.rng.IntN(4) + 1
		}
		m.setOwnLimit(name, limit)
	case 4:
		require.NoError(m, m.q.PauseLane(ctx, name))
		lane.paused = true
	case 5, 6, 7, 8:
		require.NoError(m, m.q.ResumeLane(ctx, name))
		lane.paused, lane.snoozed = false, false
	case 9, 10:
		require.NoError(m, m.q.Resume(ctx))
		m.snoozed, m.lanes[""].snoozed = false, false
	case 11:
		want := 0
		for id, task := range m.tasks {
			if task.Lane == name && (m.state(id) == Waiting || m.state(id) == Running) {
				delete(m.tasks, id)
				want++
			}
		}
		n, err := m.q.CancelLane(ctx, name)
		require.NoError(m, err)
		require.Equal(m, want, n)
	}
}

// counts returns how many of a lane's tasks wait, are due, and hold a place.
func (m *model) counts(name string) (waiting, due, running int) {
	for id, task := range m.tasks {
		if task.Lane == name && m.state(id) == Waiting {
			waiting++
			if task.hours <= 0 {
				due++
			}
		}
	}
	for _, l := range m.leases {
		if l.task.Lane == name {
			running++
		}
	}
	return waiting, due, running
}

// startable returns how many of a lane's tasks may start.
func (m *model) startable(name string) int {
	_, due, running := m.counts(name)
	lane := m.lanes[name]
	switch {
	case lane == nil:
		return due
	case lane.paused || lane.snoozed:
		return 0
	}
	limit := lane.own
	if limit == (Limit{}) && name != "" {
		limit.Running = m.perLane
	}
	return min(due, room(limit.Running, running), room(limit.Starts, lane.starts))
}

func room(limit, used int) int {
	if limit == 0 {
		return math.MaxInt
	}
	return max(limit-used, 0)
}

func (m *model) reap() {
	for id, l := range m.leases {
		if l.lapsed {
			delete(m.leases, id)
			l.task.LastError = reasonLapsed
			if l.task.Attempt >= modelAttempts {
				l.task.State = Dead
			} else {
				l.task.hours = 0
			}
		}
	}
}

func (m *model) claim(string) {
	m.reap()
	s := &Step{Want: 1 + m.rng.IntN(4), Lease: time.Hour}
	require.NoError(m, m.steps[0].Do(context.Background(), s))

	startable := 0
	for _, name := range modelLanes {
		startable += m.startable(name)
	}
	if m.snoozed {
		startable = 0
	}
	require.Len(m, s.Claims, min(s.Want, startable, room(m.total, len(m.leases))), "operation %d", m.op)
	for _, c := range s.Claims {
		require.Positive(m, m.startable(c.Lane), "operation %d: a limit of lane %q is exceeded", m.op, c.Lane)
		require.Equal(m, Waiting, m.state(c.ID))
		m.takeTurn(c.Lane)
		task := m.tasks[c.ID]
		want := task.Task
		want.State, want.Due, want.Attempt = Running, c.Due, want.Attempt+1
		require.Equal(m, want, c.Task, "operation %d", m.op)
		require.Equal(m, task.LastError == reasonLapsed && c.Attempt == modelAttempts, c.Alone)
		if !c.Alone {
			task.Attempt++
		}
		require.Greater(m, c.Token, m.token)
		m.token, m.leases[c.ID] = c.Token, &modelLease{token: c.Token, task: task, reserved: c.Alone}
	}
	for _, f := range m.fetchAll() {
		for _, c := range s.Claims {
			require.False(m, f.State == Waiting && f.Lane == c.Lane && f.Due.Before(c.Due), "operation %d: %s overtook %s", m.op, c.ID, f.ID)
		}
	}
	m.claims = append(m.claims[max(0, len(m.claims)-5):], s.Claims...)
}

// takeTurn checks that no lane is served twice while another could be.
func (m *model) takeTurn(served string) {
	for name, lane := range m.lanes {
		switch {
		case name == served:
			lane.overtakenBy = nil
			lane.starts++
		case m.startable(name) == 0:
			lane.overtakenBy = nil
		case lane.overtakenBy == nil:
			lane.overtakenBy = map[string]bool{served: true}
		default:
			require.False(m, lane.overtakenBy[served], "operation %d: lane %q starves", m.op, name)
			lane.overtakenBy[served] = true
		}
	}
}

func (m *model) end(string) {
	if len(m.claims) == 0 {
		return
	}
	c, hours, why := m.claims[m.rng.IntN(len(m.claims))], m.rng.IntN(4)/3, errors.New("error "+strconv.Itoa(m.op))
	delay := time.Duration(hours) * time.Hour
	snoozed, retried, died := Snoozed(delay), Retried(delay, why), Died(why)
	snoozedLane, snoozedQueue := SnoozedLane(time.Hour), SnoozedQueue(time.Hour)
	results := slices.Repeat([]Result{Succeeded, Succeeded, Acknowledged, HandedBack, snoozed, retried, died, Begun}, 3)
	keepsDone := 0
	if m.lanes != nil {
		results, keepsDone = append(results, snoozedLane, snoozedLane, snoozedQueue), m.rng.IntN(3)/2
	}
	result, l := results[m.rng.IntN(len(results))], m.leases[c.ID]
	if l != nil && l.token == c.Token && l.reserved && result != HandedBack || result == Begun && !c.Alone {
		result = map[bool]Result{true: Begun, false: HandedBack}[c.Alone]
	}
	s := &Step{Endings: End(result, c)}
	require.NoError(m, m.steps[keepsDone].Do(context.Background(), s))

	if l == nil || l.token != c.Token || result == Acknowledged && l.lapsed {
		require.Equal(m, NotHeld, s.Answer(0), "operation %d", m.op)
		return
	}
	m.snoozed = m.snoozed || result == snoozedQueue
	if result == snoozedLane {
		m.lanes[l.task.Lane].snoozed = true
	}
	want := Recorded
	switch {
	case l.task != m.tasks[c.ID]:
		want = Superseded
	case result == Begun:
		l.task.Attempt, l.reserved = c.Attempt, false
	case (result == Succeeded || result == Acknowledged) && keepsDone == 1:
		l.task.State = Done
	case result == Succeeded || result == Acknowledged:
		delete(m.tasks, c.ID)
	case result == snoozed:
		l.task.Attempt, l.task.hours = c.Attempt-1, hours
	case result == retried:
		l.task.LastError, l.task.hours = why.Error(), hours
	case result == died:
		l.task.LastError, l.task.State = why.Error(), Dead
	default:
		l.task.Attempt = c.Attempt - 1
	}
	require.Equal(m, want, s.Answer(0), "operation %d", m.op)
	if result != Begun || want == Superseded {
		delete(m.leases, c.ID)
	}
}

// kill ends a lease as the death of its holder would.
func (m *model) kill(id string) {
	if l := m.leases[id]; l != nil {
		l.lapsed = true
		ended := redis.Z{Member: id, Score: float64(time.Now().Add(-time.Second).UnixMicro())}
		require.NoError(m, m.q.backend.Client.ZAddXX(m.Context(), m.q.keys[4], ended).Err())
	}
}

func (m *model) fetchAll() []fetched {
	found, err := m.q.fetch(m.Context(), modelIDs, 0)
	require.NoError(m, err)
	return found
}

func (m *model) compare() {
	counts := map[State]int{}
	for _, got := range m.fetchAll() {
		require.NoError(m, got.err)
		require.Equal(m, m.state(got.ID), got.State, "operation %d, task %s", m.op, got.ID)
		counts[got.State]++
		if task := m.tasks[got.ID]; task != nil {
			want := task.Task
			want.State, want.Due = got.State, got.Due
			if l := m.leases[got.ID]; l != nil {
				want.Attempt = l.task.Attempt
				if l.reserved && l.task == task {
					want.LastError = reasonReserved
				}
			}
			require.Equal(m, want, got.Task, "operation %d", m.op)
			require.WithinDuration(m, time.Now().Add(time.Duration(task.hours)*time.Hour), got.Due, 10*time.Minute)
		}
	}
	s := stats(m.T, m.q)
	require.Equal(m, []int{counts[Waiting], len(m.leases), counts[Dead], counts[Done]}, []int{s.Waiting, s.Running, s.Dead, s.Done})
	require.EqualValues(m, len(m.tasks), m.q.backend.Client.HLen(m.Context(), m.q.keys[1]).Val(), "payloads")

	oldest := 0
	for id, task := range m.tasks {
		if m.state(id) == Waiting && (m.lanes == nil || !m.lanes[task.Lane].paused) {
			oldest = max(oldest, -task.hours)
		}
	}
	require.Equal(m, time.Duration(oldest)*time.Hour, s.OldestDue.Round(time.Hour), "operation %d", m.op)
	if m.lanes != nil {
		m.compareLanes()
	}
}

func (m *model) compareLanes() {
	got, want := map[string][]any{}, map[string][]any{}
	for l, err := range m.q.Lanes(m.Context()) {
		require.NoError(m, err)
		got[l.Name] = []any{l.Waiting, l.Due, l.Running, l.Paused, !l.SnoozedUntil.IsZero()}
	}
	for name, lane := range m.lanes {
		waiting, due, running := m.counts(name)
		if name != "" && (waiting+running > 0 || lane.paused || lane.snoozed || lane.own != Limit{}) {
			want[name] = []any{waiting, due, running, lane.paused, lane.snoozed}
		}
		if m.startable(name) == 0 {
			lane.overtakenBy = nil
		}
	}
	require.Equal(m, want, got, "operation %d", m.op)
}

func (m *model) checkNothingLeaks() {
	ctx, client := m.Context(), m.q.backend.Client
	wantFormat := "1"
	for _, id := range modelIDs {
		require.NoError(m, m.q.Put(ctx, Spec{ID: id}))
		_, err := m.q.Cancel(ctx, id)
		require.NoError(m, err)
		m.kill(id)
	}
	if m.lanes != nil {
		wantFormat = "2"
		require.NoError(m, m.q.SetLimits(ctx, &Limit{}, &Limit{}))
		for _, name := range modelLanes[1:] {
			m.setOwnLimit(name, Limit{})
			require.NoError(m, m.q.ResumeLane(ctx, name))
		}
	}
	require.Empty(m, take(m.T, m.q, 1))
	require.Equal(m, []string{m.q.keys[0]}, client.Keys(ctx, "*:jobs").Val())
	require.Equal(m, wantFormat, client.HGet(ctx, m.q.keys[0], "format").Val())
}
