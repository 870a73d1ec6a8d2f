package server

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/calendar"
	"github.com/timer/timer/internal/delivery"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/webhook"
)

// A scheduleName is what a request calls a schedule. One with a webhook is a task among
// the deliveries, and any other a task of the queue that is polled.
type scheduleName struct{ queue, name string }

func (n scheduleName) id() string { return delivery.ScheduleID(n.queue, n.name) }

// scheduleNameOf also returns the rest of the query.
func scheduleNameOf(r *http.Request) (scheduleName, url.Values, error) {
	queue, values, err := queueName(r)
	if err != nil {
		return scheduleName{}, nil, err
	}
	name := r.PathValue("id")
	return scheduleName{queue, name}, values, checkName("the schedule's id", name)
}

// scheduleQueues returns the queues in which the schedules under a queue's name may be.
func (s *Server) scheduleQueues(queueName string) []*queue.Queue {
	return []*queue.Queue{s.deliveries, s.polls.queue(queueName).Queue()}
}

type scheduleRequest struct {
	jobFields
	Cron, Zone           string
	Every, Until, Paused scalar
	Unknown              jsontext.Value `json:",embed"`
}

// checkNames refuses what would be ignored, since a misspelt zone or end would misfire for
// ever. It lets pass what a reply has, so that a client can edit one and send it back.
func (q scheduleRequest) checkNames(query url.Values) error {
	for name := range fieldsOf(q.Unknown) {
		if !slices.Contains([]string{"id", "next", "last_success", "last_error", "dead"}, name) {
			return invalid("the field %.40q is not known; a schedule has cron and zone or every, until, paused, data, event, webhook and webhook_method", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if !strings.EqualFold(name, "queue") {
			return invalid("%.40q is not read from the query; give it in the body", name)
		}
	}
	if webhook.IsRedacted(q.Webhook) {
		return invalid("webhook has the mask that replies show in place of its password; send the password")
	}
	return nil
}

func (q scheduleRequest) repeat() (r queue.Repeat, err error) {
	r = queue.Repeat{Cron: strings.TrimSpace(q.Cron), Zone: strings.TrimSpace(q.Zone)}
	if len(r.Cron) > calendar.MaxLength {
		return r, invalid("cron has %d bytes; the limit is %d", len(r.Cron), calendar.MaxLength)
	}
	// Typed clients send "" for a field that they have not set.
	if text := strings.TrimSpace(q.Every.text); q.Every.present && text != "" {
		r.Every, err = parseDelay("every", text)
		if err != nil {
			return r, err
		}
		if r.Every == 0 && r.Cron == "" {
			return r, invalid("every must be more than 0")
		}
	}
	if text := strings.TrimSpace(q.Until.text); q.Until.present && text != "" && text != unsetTime {
		r.Until, err = parseTime("until", text)
		if err != nil {
			return r, err
		}
	}
	if r.Cron == "" && r.Every == 0 {
		return r, invalid(`give cron, such as "0 9 * * MON", or every, such as "15m"`)
	}
	if wrong, ok := errors.AsType[*queue.RepeatError](r.Check()); ok {
		return r, invalid("%s: %.300v", strings.ToLower(wrong.Field), wrong.Err)
	}
	return r, nil
}

// check returns the schedule's task, without its id and lane, and its envelope.
func (q scheduleRequest) check(query url.Values) (spec queue.Spec, e delivery.Envelope, err error) {
	if err := q.checkNames(query); err != nil {
		return spec, e, err
	}
	repeat, err := q.repeat()
	if err != nil {
		return spec, e, err
	}
	paused, err := q.Paused.boolean("paused")
	if err != nil {
		return spec, e, err
	}
	e, data, err := q.jobFields.check()
	return queue.Spec{Payload: e.Seal(data), Repeat: &repeat, Paused: paused}, e, err
}

func (s *Server) putSchedule(w http.ResponseWriter, r *http.Request, body []byte) error {
	name, values, err := scheduleNameOf(r)
	if err != nil {
		return err
	}
	fields, err := decodeJSON[scheduleRequest](body)
	if err != nil {
		return err
	}
	spec, e, err := fields.check(values)
	if err != nil {
		return err
	}
	spec.ID = name.id()
	spec.Lane, err = s.checkTarget("webhook", e.URL)
	if err != nil {
		return err
	}

	ctx := s.deadline.Context()
	past, err := s.howLongAgo(ctx, when{at: spec.Repeat.Until})
	if err != nil {
		return err
	}
	if past > 0 {
		return invalid("until is in the past; to end a schedule now, delete it")
	}
	into, err := s.storeSchedule(ctx, name, e, spec, fields.Paused.present)
	if err != nil {
		return err
	}
	task, err := into.Get(ctx, spec.ID)
	if errors.Is(err, queue.ErrNotFound) { // it has no slot before its end
		task, err = queue.Task{ID: spec.ID, Payload: spec.Payload, Schedule: &queue.Schedule{Repeat: *spec.Repeat}}, nil
	}
	if err != nil {
		return err
	}
	v, err := s.viewSchedule(ctx, task)
	if err != nil {
		return err
	}
	v.envelope.Data = "" // so that the reply needs no memory, and cannot be refused
	return reply(w, v.appendJSON(nil))
}

// storeSchedule returns the queue that it is in. One that gains or loses its webhook moves
// there from the other, with its interval's phase, and its pause unless the request sets that.
func (s *Server) storeSchedule(ctx context.Context, name scheduleName, e delivery.Envelope, spec queue.Spec, setsPause bool) (*queue.Queue, error) {
	into, err := s.queueFor(ctx, name.queue, e)
	if err != nil {
		return nil, err
	}
	other := s.deliveries
	if into == s.deliveries {
		other = s.polls.queue(name.queue).Queue()
	}
	former, err := other.Get(ctx, spec.ID)
	if ignoreNotFound(err) != nil {
		return nil, err
	}
	if !setsPause {
		spec.Paused = former.Paused
	}
	if former.Schedule != nil && spec.Repeat.Every > 0 && former.Schedule.Every == spec.Repeat.Every {
		spec.At = former.Schedule.Slot
	}
	err = s.putAndCancelOther(ctx, into, other, spec)
	if err == nil && setsPause && !spec.Paused {
		err = ignoreNotFound(into.ResumeTask(ctx, spec.ID))
	}
	return into, err
}

// putAndCancelOther puts a task in one queue, and cancels its namesake in another. Two
// requests that do so in opposite ways may cancel both, so whoever cancels one looks for the
// other, and starts again if that is gone too. From then on both keep the one among the deliveries.
func (s *Server) putAndCancelOther(ctx context.Context, into, other *queue.Queue, spec queue.Spec) error {
	for try := range maxPutTries {
		if err := put(ctx, into, spec); err != nil {
			return err
		}
		keep, drop := into, other
		if try > 0 && other == s.deliveries {
			if _, err := other.Get(ctx, spec.ID); err != nil {
				return ignoreNotFound(err)
			}
			keep, drop = other, into
		}
		if _, err := drop.Cancel(ctx, spec.ID); err != nil {
			return ignoreNotFound(err)
		}
		if _, err := keep.Get(ctx, spec.ID); !errors.Is(err, queue.ErrNotFound) {
			return err
		}
	}
	return refuse(http.StatusServiceUnavailable, "other requests keep changing this schedule; put it again")
}

// maxPutTries ends the tries of putAndCancelOther. Two requests need two.
const maxPutTries = 8

func ignoreNotFound(err error) error {
	if errors.Is(err, queue.ErrNotFound) {
		return nil
	}
	return err
}

func (s *Server) getSchedule(w http.ResponseWriter, r *http.Request) error {
	name, _, err := scheduleNameOf(r)
	if err != nil {
		return err
	}
	ctx := s.deadline.Context()
	encode := func(task queue.Task) ([]byte, error) {
		v, err := s.viewSchedule(ctx, task)
		if err != nil {
			return nil, err
		}
		return v.appendJSON(nil), nil
	}
	for _, q := range s.scheduleQueues(name.queue) {
		if err := s.replyWithTask(ctx, w, q, name.id(), encode); !errors.Is(err, queue.ErrNotFound) {
			return err
		}
	}
	return refuse(http.StatusNotFound, "queue %q has no schedule %q", name.queue, name.name)
}

func (s *Server) deleteSchedule(w http.ResponseWriter, r *http.Request) error {
	name, _, err := scheduleNameOf(r)
	if err != nil {
		return err
	}
	ctx := s.deadline.Context()
	deleted := false
	for _, q := range s.scheduleQueues(name.queue) {
		_, err := q.Cancel(ctx, name.id())
		wasThere := err == nil
		if errors.Is(err, backend.ErrDamaged) {
			wasThere, err = q.DeleteDamaged(ctx, name.id())
		}
		if ignoreNotFound(err) != nil {
			return err
		}
		deleted = deleted || wasThere
	}
	return reply(w, []byte(`{"deleted":`+strconv.FormatBool(deleted)+`}`))
}
