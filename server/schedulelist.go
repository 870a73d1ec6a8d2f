package server

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/calendar"
	"github.com/timer/timer/internal/delivery"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/webhook"
)

// shownRuns is how many of a schedule's coming runs a reply has.
const shownRuns = 5

// A scheduleView is a schedule as a client sees it.
type scheduleView struct {
	task     queue.Task
	envelope delivery.Envelope // with no password
	next     []time.Time
}

func (s *Server) viewSchedule(ctx context.Context, task queue.Task) (scheduleView, error) {
	if task.Schedule == nil {
		return scheduleView{}, fmt.Errorf("%w: the task %q does not repeat", backend.ErrDamaged, task.ID)
	}
	e, err := delivery.Open(task.Payload)
	if err != nil {
		return scheduleView{}, err
	}
	now, err := s.catalog.now(ctx)
	if err != nil {
		return scheduleView{}, err
	}
	next, unreadable := task.ComingRuns(now, shownRuns)
	if unreadable != nil {
		task.LastError = unreadable.Error()
	}
	e.URL = webhook.Redact(e.URL)
	return scheduleView{task, e, next}, nil
}

// appendJSON leaves out the data if it is empty, which no JSON is.
func (v scheduleView) appendJSON(b []byte) []byte {
	name, _ := delivery.ScheduleName(v.task.ID)
	b = appendString(append(b, `{"id":`...), name)
	b = appendField(b, "cron", v.task.Schedule.Cron)
	b = appendField(b, "zone", v.task.Schedule.Zone)
	if v.task.Schedule.Every > 0 {
		b = appendField(b, "every", calendar.ShortDuration(v.task.Schedule.Every))
	}
	b = appendField(b, "until", spellTime(v.task.Schedule.Until.UTC()))
	b = fmt.Appendf(b, `,"paused":%t`, v.task.Paused)
	b = appendField(b, "event", v.envelope.Event)
	b = appendField(b, "webhook", v.envelope.URL)
	if v.envelope.Get {
		b = appendField(b, "webhook_method", http.MethodGet)
	}
	b = append(b, `,"next":[`...)
	for i, run := range v.next {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendString(b, spellTime(run))
	}
	b = append(b, ']')
	b = appendField(b, "last_success", spellTime(v.task.Schedule.LastSuccess.UTC()))
	b = appendField(b, "last_error", v.task.LastError)
	if v.task.State == queue.Dead {
		b = append(b, `,"dead":true`...)
	}
	if v.envelope.Data != "" {
		b = append(append(b, `,"data":`...), v.envelope.Data...)
	}
	return append(b, '}')
}

// spellTime returns "" for the zero time.
func spellTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.RFC3339Nano)
}

// schedules streams those under a queue's name. A damaged one is logged and left out; any
// other error is the last item.
func (s *Server) schedules(ctx context.Context, queueName string) iter.Seq2[scheduleView, error] {
	return func(yield func(scheduleView, error) bool) {
		for _, q := range s.scheduleQueues(queueName) {
			for task, err := range q.ListRepeating(ctx, queue.RepeatingFilter{Prefix: delivery.ScheduleID(queueName, "")}) {
				var v scheduleView
				if err == nil {
					v, err = s.viewSchedule(ctx, task)
				}
				if task.ID != "" && errors.Is(err, backend.ErrDamaged) {
					s.logDamaged(task.ID, err)
				} else if !yield(v, err) || err != nil {
					return
				}
			}
		}
	}
}

func (s *Server) listSchedules(w http.ResponseWriter, r *http.Request) error {
	name, _, err := queueName(r)
	if err != nil {
		return err
	}
	return stream(w, r, &s.memory.replies, jsonArray, s.schedules(r.Context(), name), scheduleView.appendJSON)
}
