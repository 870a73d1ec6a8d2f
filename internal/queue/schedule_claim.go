package queue

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/timer/timer/internal/calendar"
	"github.com/timer/timer/internal/slots"
)

// unreadableWait is how long a task waits whose slots its claimer cannot work out.
const unreadableWait = time.Minute

// A plan is what becomes of the claim of a repeating task.
type plan struct {
	verb    string    // of schedule_step.lua, or empty to run the claim as it is
	slot    time.Time // to go on with; zero is none
	time    time.Time // the verb's: the last slot given up, or the clock's former time
	first   time.Time // of the rule, for a rewind to a slot that was set by hand
	reports []error   // of slots given up
}

func gaveUp(slot time.Time, why string) error {
	return fmt.Errorf("gave up the slot of %s: %s", slot.Format(time.RFC3339Nano), why)
}

// planFor judges a claim that was made now.
func (r Rules) planFor(c *Claim, all series, now time.Time) plan {
	s := c.Schedule
	if s.Slot.After(now) {
		return s.planEarly(all, now)
	}
	p := r.oldestToRun(c, all, now)
	policy := s.policy()
	policy.MaxLateness = r.MaxLateness
	mustKeepSlot := p.slot.Equal(s.Slot) && (s.begun || s.byHand)
	if !mustKeepSlot && s.isDue(p.slot, now) {
		choice := slots.Choose(policy, all.upTo(s.lastToChooseFrom(all, p.slot)), p.slot, p.slot.Add(s.delay), now)
		p.slot = choice.Slot
		if choice.Skipped {
			p.slot, p.time = all.Next(choice.Slot), choice.Slot
			p.reports = append(p.reports, slots.SkipReport(choice.Slot, choice.Late))
		}
	}

	hasMoved := !p.slot.Equal(s.Slot)
	mayRun := !s.due().After(now)
	if hasMoved {
		mayRun = s.isDue(p.slot, now) && !policy.TooLate(now.Sub(p.slot)-s.delay)
	}
	if s.isNoStart || !mayRun {
		p.verb = "skip"
	} else if hasMoved {
		p.verb = "start"
	}
	return p
}

// oldestToRun returns a plan for the stored slot, or for the one after it if that is spent
// or is to be given up.
func (r Rules) oldestToRun(c *Claim, all series, now time.Time) plan {
	s := c.Schedule
	givingUp := func(why string) plan {
		return plan{slot: all.Next(s.Slot), time: s.Slot, reports: []error{gaveUp(s.Slot, why)}}
	}
	spent := s.Previous
	if s.givenUp.After(spent) {
		spent = s.givenUp
	}
	switch {
	case !s.byHand && !s.formerPlace.IsZero() && slots.Leapt(s.Slot, s.formerPlace, now):
		return plan{slot: all.Next(s.formerPlace)}
	case !s.byHand && !s.Slot.After(spent) && s.waitsOut(spent.Sub(now)):
		return plan{slot: all.Next(spent)} // an edit that raced with a run, or came after a step of the clock
	case s.begun && c.LastError == reasonLapsed && r.MaxAttempts > 0 && c.Attempt > r.MaxAttempts:
		return givingUp(fmt.Sprintf("attempt %d was its last, and %s", c.Attempt-1, reasonLapsed))
	case s.begun && s.givesWay(all, now):
		return givingUp("it has not succeeded, and a later slot has come")
	}
	return plan{slot: s.Slot}
}

// lastToChooseFrom bounds the slots that may take the place of the oldest. A slot that
// was due at an edit does not give way to the new rule's.
func (s *Schedule) lastToChooseFrom(all series, oldest time.Time) time.Time {
	last := all.current().first.Add(-1)
	if oldest.After(last) || s.isPastTheEnd(last) {
		return s.Until
	}
	return last
}

// isCalendar reports whether the slots are fixed times, and do not just count from the put.
func (s *Schedule) isCalendar() bool { return s.Cron != "" || !s.at.IsZero() }

// waitsOut reports whether the schedule keeps a place that lies so far ahead.
func (s *Schedule) waitsOut(ahead time.Duration) bool {
	return !slots.ClockWasWrong(ahead) || s.isCalendar() && slots.WaitsOut(ahead)
}

// planEarly is for a slot that is still to come, which only a step of the clock gets claimed.
func (s *Schedule) planEarly(all series, now time.Time) plan {
	former := s.written
	if s.begun && s.Slot.After(former) {
		former = s.Slot
	}
	switch ahead := former.Sub(now); {
	case !slots.ClockWasWrong(ahead):
		return plan{verb: "skip", slot: s.Slot}
	case s.waitsOut(ahead):
		return plan{verb: "wait", slot: s.Slot, time: former}
	}
	p := plan{verb: "rewind", slot: s.rewound(all, s.Slot, former, now), time: former}
	if s.byHand && !s.begun {
		p.slot, p.first = now.Add(s.Slot.Sub(former)), s.rewound(all, s.first, former, now)
	}
	if !former.Before(s.Slot) {
		p.time = s.Slot.Add(-time.Microsecond)
	}
	return p
}

// rewound returns what takes the place of a slot, now that the clock has stepped back from
// its former time. One that was put off beyond the rule's next stays as far ahead.
func (s *Schedule) rewound(all series, slot, former, now time.Time) time.Time {
	cal, distance := all.current().calendar, slot.Sub(former)
	switch {
	case !s.isCalendar():
		return now.Add(max(distance, s.Every))
	case s.at.After(now):
		return calendar.Next(cal, s.at.Add(-1))
	case slot.After(calendar.Next(cal, former)):
		return calendar.Next(cal, now.Add(distance).Add(-1))
	}
	return calendar.Next(cal, now)
}

func (p plan) ending(c *Claim) Ending {
	text := ""
	if n := len(p.reports); n > 0 {
		text = reason(p.reports[n-1])
	} else if !p.first.IsZero() {
		text = spellSlot(p.first)
	}
	result := Result(fmt.Sprintf("%s %d %s", p.verb, microsOrZero(p.time), text))
	return Ending{ID: c.ID, Token: c.Token, Result: result, nextSlot: spellSlot(p.slot)}
}

func spellSlot(slot time.Time) string { return strconv.FormatInt(microsOrZero(slot), 10) }

// begin makes the claim one of the slot.
func (c *Claim) begin(slot time.Time, all series) {
	s := c.Schedule
	if !slot.Equal(s.Slot) {
		if !s.formerPlace.IsZero() && slot.After(s.formerPlace) && s.formerPrevious.After(s.Previous) {
			s.Previous = s.formerPrevious
		}
		s.Slot, s.byHand = slot, false
		c.Due, c.Attempt, c.Alone = s.due(), 1, false
	}
	next := calendar.Next(all.current().calendar, slot)
	c.Planned = slot
	if s.Cron != "" {
		c.Planned = slot.In(next.Location())
	}
	if len(all) > 1 || slot.Before(s.first) {
		next = all.Next(slot)
	}
	c.nextSlot = spellSlot(next)
}

// ChooseSlots must come between the claim of a repeating task and its run. It works out
// which slot to run, and stores that if it is not the oldest. A claim with none is ended.
//
// It returns the claims to run, among them all that do not repeat. After an error the
// caller hands back all that it gave.
func (st *Stepper) ChooseSlots(ctx context.Context, claims ...*Claim) (toRun []*Claim, notices []Notice, err error) {
	type change struct {
		claim *Claim
		all   series
		plan  plan
	}
	var changes []change
	var endings []Ending
	for _, c := range claims {
		if c.Schedule == nil {
			toRun = append(toRun, c)
			continue
		}
		all, err := c.Schedule.series()
		if err != nil {
			err = fmt.Errorf("it is put back for a minute: %w", err)
			changes = append(changes, change{claim: c})
			endings = append(endings, End(result("snooze", unreadableWait, reason(err)), *c)...)
			notices = append(notices, Notice{ID: c.ID, Err: err})
			continue
		}
		if p := st.rules.planFor(c, all, c.Stamp.Now); p.verb != "" {
			changes, endings = append(changes, change{c, all, p}), append(endings, p.ending(c))
		} else {
			c.begin(p.slot, all)
			toRun = append(toRun, c)
		}
	}
	if len(endings) == 0 {
		return toRun, notices, nil
	}

	step := &Step{Endings: endings}
	if err := st.Do(ctx, step); err != nil {
		return nil, notices, err
	}
	for i, ch := range changes {
		answer := step.Answer(i)
		if answer == slotStarted {
			ch.claim.begin(ch.plan.slot, ch.all)
			toRun = append(toRun, ch.claim)
		}
		if answer == slotStarted || answer == SlotGivenUp || answer == LastSlotGivenUp {
			for n, report := range ch.plan.reports {
				isDead := answer == LastSlotGivenUp && n == len(ch.plan.reports)-1
				notices = append(notices, Notice{ID: ch.claim.ID, Attempt: ch.claim.Attempt - 1, Dead: isDead, Err: report})
			}
		}
	}
	return toRun, notices, nil
}

// withNextSlots returns endings that lacked the next slot, with it.
func (q *Queue) withNextSlots(ctx context.Context, endings []Ending) ([]Ending, error) {
	if len(endings) == 0 {
		return nil, nil
	}
	ids := make([]string, len(endings))
	for i, e := range endings {
		ids[i] = e.ID
	}
	found, err := q.lookUp(ctx, ids...)
	if err != nil {
		return nil, err
	}
	for i := range endings {
		r, _ := found.record(i) // the script answers for one that is damaged
		s := r.Schedule
		if s == nil {
			endings[i].nextSlot = spellSlot(time.Time{}) // the run has been superseded
		} else if all, err := s.series(); err == nil {
			endings[i].nextSlot = spellSlot(all.Next(s.Slot))
		} else {
			endings[i].nextSlot = spellSlot(s.Slot) // whoever claims it next finds it spent
		}
	}
	return endings, nil
}
