package queue

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/calendar"
	"github.com/timer/timer/internal/testrig/redistest"
)

// A history is random things that happen to repeating tasks, on a clock that it sets.
// It knows which slots have come from the calendars alone, and judges every claim by that.
type history struct {
	*testing.T
	q      *Queue
	client *redis.Client
	steps  *Stepper
	rng    *rand.Rand
	log    []string

	now, latest time.Time // the clock, and the most that it has shown
	tasks       map[string]*trackedTask
}

type trackedTask struct {
	spec     Spec
	calendar calendar.Schedule
	paused   bool

	came    map[int64]bool // the slots that have come, or that a reset has set
	owed    []time.Time    // those that have yet to be claimed, if none may be skipped
	from    time.Time      // the calendar's slots count after this
	claim   *Claim         // that is held
	isReset bool           // since that claim
	last    time.Time      // the slot last claimed
	again   bool           // it may be claimed again
	success time.Time
	edited  time.Time // when its calendar last changed
	byHand  time.Time // the slot of the last reset
}

var modelRepeats = []Repeat{
	{Cron: "*/20 * * * *"}, {Cron: "10,40 * * * *", Zone: "Asia/Kathmandu"}, {Cron: "0 1-3 * * *", Zone: "America/New_York"},
	{Every: 17 * time.Minute}, {Every: 45 * time.Minute},
}

func TestSchedulesKeepTheirPromisesThroughRandomHistories(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			t.Parallel()
			redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
				client, faults := r.Faulty()
				client.AddHook(new(redistest.StoppedClock))
				h := &history{T: t, q: open(t, client), client: r.Client(), rng: rand.New(rand.NewPCG(seed, 0)), tasks: map[string]*trackedTask{}}
				h.steps = h.q.NewStepper(Rules{MaxAttempts: 3}, func([]Notice) {})
				h.setClock(time.Date(2030, 3, 9, 20, 0, 1, 0, time.UTC)) // before New York's clocks change
				if seed%2 == 1 {
					faults.DropEvery(rand.New(rand.NewPCG(seed, 1)), 0.02)
				}
				events := 80
				if r.Real && !testing.Short() {
					events = 1000
				}
				h.play(events)
			})
		})
	}
}

func (h *history) play(events int) {
	defer func() {
		if h.Failed() {
			h.Log(h.log[max(len(h.log)-60, 0):])
		}
	}()
	ids := []string{"all", "all in a lane", "latest"}
	for _, id := range ids {
		h.tasks[id] = &trackedTask{spec: Spec{ID: id}, came: map[int64]bool{}}
		h.edit(h.tasks[id])
	}
	acts := []func(*trackedTask){h.edit, h.edit, h.steer, h.claim, h.claim, h.claim, h.end, h.end, h.end, h.end, h.end, h.kill, h.passTime, h.passTime}
	for range events {
		task := h.tasks[ids[h.rng.IntN(len(ids))]]
		acts[h.rng.IntN(len(acts))](task)
		h.compare(task)
	}

	// In the end all that is owed runs, and every schedule goes on.
	h.setClock(h.latest)
	for _, id := range ids {
		h.resume(h.tasks[id])
	}
	ended := h.now
	h.setClock(h.now.Add(26 * time.Hour))
	for busy := true; busy; {
		busy = h.claimAll() > 0
		for _, id := range ids {
			if task := h.tasks[id]; task.claim != nil {
				busy = true
				h.finish(task, Succeeded)
			}
		}
	}
	for id, task := range h.tasks {
		require.Empty(h, slices.DeleteFunc(task.owed, func(slot time.Time) bool { return h.now.Sub(slot) < task.spec.Repeat.Jitter }), id)
		require.True(h, task.success.After(ended), id)
		_, err := h.q.Cancel(h.Context(), id)
		require.NoError(h, err)
	}
	require.Equal(h, []string{h.q.keys[0]}, h.client.Keys(h.Context(), "*:jobs").Val())
}

func (h *history) note(task *trackedTask, format string, args ...any) {
	h.log = append(h.log, fmt.Sprintf("\n%s %s: ", h.now.Format(time.Stamp), task.spec.ID)+fmt.Sprintf(format, args...))
}

func (h *history) setClock(now time.Time) {
	h.now = now
	if now.After(h.latest) {
		h.latest = now
	}
	require.NoError(h, redistest.SetClock(h.Context(), h.client, now))
	for _, task := range h.tasks {
		for slot := task.calendar.Next(task.from); !slot.After(now); slot = task.calendar.Next(slot) {
			task.from = slot
			if !task.paused {
				task.owe(slot)
			}
		}
	}
}

func (task *trackedTask) owe(slot time.Time) {
	task.came[slot.UnixMicro()] = true
	if task.spec.Repeat.CatchUpAll {
		task.owed = append(task.owed, slot.UTC())
	}
}

// passTime lets minutes go by, or hours of downtime; or it steps the clock back, by as
// much as a calendar waits out.
func (h *history) passTime(*trackedTask) {
	switch n := h.rng.IntN(30); n {
	case 0:
		h.setClock(h.now.Add(3 * time.Hour))
	case 1, 2:
		h.setClock(h.latest.Add(-time.Duration(h.rng.IntN(3500)) * time.Second))
	default:
		h.setClock(h.now.Add(time.Duration(n*h.rng.IntN(40)) * time.Second))
	}
}

// While the clock is behind, what counts "from now" would overlap the past. That is
// tested apart, and here the schedules are left alone meanwhile.
func (h *history) isBehind() bool { return h.now.Before(h.latest) }

func (h *history) edit(task *trackedTask) {
	spec := task.spec
	spec.Payload = strconv.Itoa(len(h.log))
	if spec.ID != "all" {
		spec.Lane = []string{"a", "b", ""}[h.rng.IntN(3)]
	}
	if spec.Repeat == nil || h.rng.IntN(3) == 0 && !h.isBehind() {
		repeat := modelRepeats[h.rng.IntN(len(modelRepeats))]
		repeat.CatchUpAll = spec.ID != "latest"
		if spec.ID == "all in a lane" {
			repeat.Jitter = 30 * time.Minute
		}
		spec.Repeat, spec.At = &repeat, time.Unix(1e9, 0)
		task.calendar, _ = repeat.rule().calendar(spec.At)
		if task.spec.Repeat == nil || *task.spec.Repeat != repeat {
			task.from, task.edited = h.now, h.now
		}
	}
	h.note(task, "put %v", *spec.Repeat)
	require.NoError(h, h.q.Put(h.Context(), spec))
	task.spec = spec
}

func (h *history) steer(task *trackedTask) {
	switch n := h.rng.IntN(4); {
	case h.isBehind():
	case task.spec.Repeat.Jitter > 0: // which slots a pause skips depends on the amount
	case task.paused:
		h.resume(task)
	case n == 0:
		h.note(task, "pause")
		require.NoError(h, h.q.PauseTask(h.Context(), task.spec.ID))
		task.paused = true
	case n == 1:
		h.setClock(h.now.Add(time.Millisecond)) // so that it is no other's slot
		h.note(task, "reset")
		_, err := h.q.Reset(h.Context(), task.spec.ID, 0)
		require.NoError(h, err)
		task.owed, task.isReset, task.again = nil, true, false
		task.byHand = h.now
		task.owe(h.now)
	}
}

func (h *history) resume(task *trackedTask) {
	if task.paused {
		h.note(task, "resume")
		require.NoError(h, h.q.ResumeTask(h.Context(), task.spec.ID))
		task.paused = false
		task.owed = slices.DeleteFunc(task.owed, func(slot time.Time) bool { return !slot.Equal(task.byHand) })
	}
}

func (h *history) claim(*trackedTask) { h.claimAll() }

// claimAll returns how many tasks it has claimed, also if they had no slot to run.
func (h *history) claimAll() int {
	s := &Step{Want: 3, Lease: 1000 * time.Hour}
	require.NoError(h, h.steps.Do(h.Context(), s))
	for _, c := range s.Claims {
		task := h.tasks[c.ID]
		require.Nil(h, task.claim, "its runs overlap")
		require.False(h, task.paused, "it is paused")
		if h.rng.IntN(10) == 0 {
			h.note(task, "claimed and handed back")
			h.steps.HandBack(h.Context(), c)
			continue
		}
		require.Equal(h, task.spec.Payload, c.Payload, "an edit is lost")
		if h.rng.IntN(5) == 0 {
			h.edit(task)
		}
		toRun, notices, err := h.steps.ChooseSlots(h.Context(), &c)
		require.NoError(h, err)
		h.note(task, "claimed: runs %d, slot %s, attempt %d, %v", len(toRun), c.Planned.UTC().Format(time.Stamp), c.Attempt, notices)
		if len(toRun) > 0 {
			h.judge(task, &c)
		}
	}
	return len(s.Claims)
}

func (h *history) judge(task *trackedTask, c *Claim) {
	slot := c.Planned.UTC()
	require.False(h, slot.After(h.now), "it runs early")
	require.True(h, slot.Equal(task.byHand) || !slot.Add(c.Schedule.delay).After(h.now), "it runs before its jitter")
	require.True(h, task.came[slot.UnixMicro()], "it is no slot")
	require.Equal(h, task.success, c.Schedule.Previous.UTC())
	require.LessOrEqual(h, c.Attempt, 3)
	if slot.Equal(task.last) {
		require.True(h, task.again, "a slot runs twice")
	} else {
		require.True(h, slot.After(task.last), "the slots are out of order")
		require.Equal(h, 1, c.Attempt)
		if task.spec.Repeat.CatchUpAll {
			require.False(h, task.again, "a slot with attempts left is given up")
			require.Equal(h, 0, slices.IndexFunc(task.owed, slot.Equal), "a slot is skipped: %v", task.owed)
			task.owed = task.owed[1:]
		} else if slot.After(task.edited) && !slot.Equal(task.byHand) {
			require.True(h, task.calendar.Next(slot).After(h.now), "it is not the latest slot")
		}
	}
	if c.Alone {
		_, err := h.steps.End(h.Context(), End(Begun, *c))
		require.NoError(h, err)
	}
	task.claim, task.last, task.isReset = c, slot, false
}

func (h *history) end(task *trackedTask) {
	if task.claim == nil {
		return
	}
	wait, failure := time.Duration(h.rng.IntN(15))*time.Minute, errors.New("boom")
	results := []Result{Succeeded, Succeeded, Succeeded, Acknowledged, Acknowledged, Died(failure), HandedBack, Snoozed(wait)}
	if task.claim.Attempt < 3 {
		results = append(results, Retried(wait, failure))
	}
	h.finish(task, results[h.rng.IntN(len(results))])
}

func (h *history) finish(task *trackedTask, result Result) {
	h.note(task, "ends %q", result)
	endings := End(result, *task.claim)
	if result == Acknowledged { // as by a receipt
		endings[0] = Ending{ID: task.claim.ID, Token: task.claim.Token, Result: result}
	}
	held, err := h.steps.End(h.Context(), endings)
	require.NoError(h, err)
	require.Equal(h, 1, held)
	succeeded := result == Succeeded || result == Acknowledged
	if succeeded {
		task.success = task.last
	}
	task.claim, task.again = nil, !succeeded && result != Died(errors.New("boom")) && !task.isReset
}

// kill ends a lease as the death of its holder would.
func (h *history) kill(task *trackedTask) {
	if task.claim != nil {
		h.note(task, "killed")
		require.NoError(h, h.client.ZAddXX(h.Context(), h.q.keys[4], redis.Z{Member: task.spec.ID, Score: 1}).Err())
		task.claim, task.again = nil, task.claim.Attempt < 3 && !task.isReset
	}
}

func (h *history) compare(task *trackedTask) {
	got, err := h.q.Get(h.Context(), task.spec.ID)
	require.NoError(h, err)
	want := []any{*task.spec.Repeat, task.spec.Payload, task.spec.Lane, task.paused}
	require.Equal(h, want, []any{got.Schedule.Repeat, got.Payload, got.Lane, got.Paused}, "an edit is lost")
}
