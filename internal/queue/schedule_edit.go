package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/calendar"
	"github.com/timer/timer/internal/slots"
)

// maxEarlierRules bounds the edits of a task with CatchUpAll whose slots have yet to run.
const maxEarlierRules = 32

var errScheduleChanged = errors.New("its schedule has changed meanwhile")

// putMixed puts tasks of which some repeat.
func (q *Queue) putMixed(ctx context.Context, specs []Spec) error {
	var once, repeating []Spec
	var calendars []calendar.Schedule
	seen := make(map[string]bool)
	for _, s := range slices.Backward(specs) {
		var cal calendar.Schedule
		var err error
		if s.Repeat != nil {
			cal, err = s.Repeat.check()
		}
		switch {
		case err != nil:
			return q.Wrap(s.ID, err)
		case seen[s.ID]:
		case s.Repeat == nil:
			once = append(once, s)
		default:
			repeating, calendars = append(repeating, s), append(calendars, cal)
		}
		seen[s.ID] = true
	}
	var refusal error
	for len(repeating) > 0 {
		n := q.fitInOneCall(repeating)
		_, err := q.putRepeating(ctx, "putRepeating", repeating[:n], calendars)
		if err != nil && !isRefusal(err) {
			return err
		}
		refusal = cmp.Or(refusal, err)
		repeating, calendars = repeating[n:], calendars[n:]
	}
	return cmp.Or(q.putOnce(ctx, once), refusal)
}

func (q *Queue) addRepeating(ctx context.Context, spec Spec) (added bool, err error) {
	cal, err := spec.Repeat.check()
	if err != nil {
		return false, q.Wrap(spec.ID, err)
	}
	answers, err := q.putRepeating(ctx, "addRepeating", []Spec{spec}, []calendar.Schedule{cal})
	return answers == "-" || answers == "d", err
}

// putRepeating reads Redis's clock and what is stored, and then puts the tasks. Their
// runs may go on in between, which the script allows for.
func (q *Queue) putRepeating(ctx context.Context, verb string, specs []Spec, calendars []calendar.Schedule) (answers string, err error) {
	ids := make([]string, len(specs))
	for i, s := range specs {
		ids[i] = s.ID
	}
	found, err := q.lookUp(ctx, ids...)
	if err != nil {
		return "", err
	}
	var sound []Spec
	var refusal error
	for i, s := range specs {
		first := s.firstSlot(calendars[i], found.now)
		if stored, err := found.record(i); err != nil {
			refusal = q.Wrap(s.ID, err)
		} else if err := q.checkEdit(s, stored, first); err != nil {
			refusal = err
		} else if verb == "putRepeating" || s.Repeat.Until.IsZero() || !first.After(s.Repeat.Until) {
			s.verbatim = s.newSchedule(first, found.now)
			sound = append(sound, s)
		}
	}
	if len(sound) > 0 {
		answers, err = q.edit(ctx, verb, sound)
	}
	if err != nil {
		return "", err
	}
	return answers, refusal
}

// checkEdit returns why a spec must not be put over what is stored, or nil.
func (q *Queue) checkEdit(spec Spec, stored record, first time.Time) error {
	if first.IsZero() {
		return q.Invalidf(spec.ID, "the cron spec has no slot from then on")
	}
	s := stored.Schedule
	if s == nil || s.rule == spec.Repeat.rule() && s.earlier == "" && !s.isDamaged {
		return nil
	}
	if _, err := s.series(); errors.Is(err, backend.ErrDamaged) {
		return q.Wrap(spec.ID, err)
	}
	if s.rule != spec.Repeat.rule() && spec.Repeat.CatchUpAll && strings.Count(s.earlier, "|") >= maxEarlierRules {
		return q.Invalidf(spec.ID, "it has yet to catch up with %d earlier schedules; let workers do that, or skip them with Reset", maxEarlierRules)
	}
	return nil
}

// firstSlot returns the first slot of a repeating task that is put now. The calendar is
// nil for an interval.
func (s Spec) firstSlot(cal calendar.Schedule, now time.Time) time.Time {
	start := now.Add(duration(micros(s.After)))
	if !s.At.IsZero() {
		start = s.At.Add(time.Microsecond - 1).Truncate(time.Microsecond)
	}
	if cal == nil {
		cal = calendar.Grid{Origin: start, Step: s.Repeat.rule().every}
	}
	if start.After(now) || start.Equal(now) && !s.At.IsZero() {
		return calendar.Next(cal, start.Add(-1))
	}
	return calendar.Next(cal, now)
}

// newSchedule spells the options of a repeating task for edit.lua: the fields of a new one.
func (s Spec) newSchedule(first, now time.Time) string {
	r := s.Repeat
	var delay, until int64
	if r.Jitter > 0 {
		delay = time.Duration(backend.Hash(s.ID) % uint64(r.Jitter)).Microseconds()
	}
	if !r.Until.IsZero() {
		until = max(r.Until.UnixMicro(), 1)
	}
	text := append(make([]byte, 0, 160), "0,r="...)
	for _, n := range [...]int64{first.UnixMicro(), first.UnixMicro(), now.UnixMicro(), delay, until, 0, 0, 0} {
		text = append(strconv.AppendInt(text, n, 10), ':')
	}
	text = append(text, r.rule().String()...)
	if r.Jitter > 0 {
		text = strconv.AppendInt(append(text, ",j="...), micros(r.Jitter), 10)
	}
	if r.CatchUpAll {
		text = append(text, ",c=1"...)
	}
	if !s.At.IsZero() {
		text = strconv.AppendInt(append(text, ",a="...), s.At.UnixMicro(), 10)
	}
	return string(s.appendFields(text))
}

// PauseTask keeps a task from being claimed until [Queue.ResumeTask]. A run that has
// begun goes on. The task keeps its state, and does not count as due.
func (q *Queue) PauseTask(ctx context.Context, id string) error {
	_, err := q.editExisting(ctx, "pause", Spec{ID: id, Paused: true})
	return err
}

// ResumeTask ends a task's own pause. A repeating one goes on with its first slot that
// is due from now on.
func (q *Queue) ResumeTask(ctx context.Context, id string) error {
	if err := q.check(Spec{ID: id}); err != nil {
		return err
	}
	for {
		if err := q.resumeAsSeen(ctx, id); !errors.Is(err, errScheduleChanged) {
			return err
		}
	}
}

func (q *Queue) resumeAsSeen(ctx context.Context, id string) error {
	found, err := q.lookUp(ctx, id)
	if err != nil {
		return err
	}
	r, err := found.record(0)
	if err != nil {
		return q.Wrap(id, err)
	}
	s, spec, outdated := r.Schedule, Spec{ID: id}, false
	if s != nil && r.Paused {
		all, err := s.series()
		if err != nil {
			return q.Wrap(id, err)
		}
		slot, _ := slots.FirstDueAfter(s.policy(), all[len(all)-1:].upTo(time.Time{}), s.Slot, s.due(), found.now)
		spec.verbatim = fmt.Sprintf("%d,r=%s", microsOrZero(slot), s.stored)
		outdated = r.phase == phaseWaiting && r.token != 0 && s.givesWay(all, found.now)
	}
	if outdated {
		spec.verbatim += ",g=1"
	}
	_, err = q.editExisting(ctx, "resume", spec)
	if err == nil && outdated {
		q.backend.Log().Error("timer: task failed", "error", q.Wrap(id, gaveUp(s.Slot, "a later slot came during its pause")))
	}
	return err
}
