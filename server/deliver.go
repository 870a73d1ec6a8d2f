package server

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/timer/timer/internal/delivery"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/webhook"
	"github.com/timer/timer/internal/worker"
)

const (
	// maxOverdue is how long an endpoint can put a delivery off at no cost in attempts.
	maxOverdue = 24 * time.Hour

	// overdueMark starts the last error of such a delivery from then on, since a retry
	// gives it a new due time.
	overdueMark = "over a day late: "

	// noHandlerSnooze is only a backstop, since setting the handler wakes the lane.
	noHandlerSnooze = 10 * time.Minute
)

// deliver makes one attempt at a callback or a webhook, or puts it back.
func (s *Server) deliver(ctx context.Context, task queue.Task) error {
	e, err := delivery.Open(task.Payload)
	if err != nil {
		return worker.Permanent(err)
	}
	if task.Lane == "" {
		lane, err := laneOf(task.ID, e.URL)
		if err != nil {
			return worker.Permanent(err)
		}
		return worker.Move(lane)
	}
	if category, _, isCallback := delivery.SplitCallbackID(task.ID); isCallback && e.URL == "" {
		e.URL, err = s.catalog.handler(ctx, category)
		switch {
		case err != nil:
			return s.putBackForRedis(ctx, err)
		case e.URL == "":
			return s.putBackForHandler(ctx, category)
		}
	}
	target, err := webhook.ParseTarget(e.URL)
	if err != nil {
		return worker.Permanent(err)
	}
	endpoint := delivery.EndpointOf(target)
	if endpoint.Lane() != task.Lane {
		endpoint.Path = nil
	}

	held, sentBack := s.places.enter(ctx, task.Lane, endpoint, copies*int64(len(task.Payload)))
	if sentBack != nil {
		return sentBack
	}
	if span, _ := s.traceIn(ctx); span.Parent != "" {
		e.Trace = span
	}
	err = s.client.Send(ctx, target, message(ctx, task, e))
	status, hasStatus := errors.AsType[*webhook.StatusError](err)
	if !hasStatus {
		status = &webhook.StatusError{}
	}
	s.places.leave(held, err == nil || hasStatus, status.Pause())
	switch {
	case errors.Is(err, webhook.ErrRefused), status.Status == http.StatusGone:
		return worker.Permanent(err)
	case status.Pause() > 0 && !s.isOverdue(ctx, task):
		return worker.TurnedAway(status.Pause(), err)
	case status.Pause() > 0:
		_ = s.deliveries.SnoozeLane(ctx, task.Lane, status.Pause()) // or else the next delivery asks again
		err = fmt.Errorf("%s%w", overdueMark, err)
	}
	if status.RetryAfter > 0 {
		return worker.RetryAfter(err, max(status.RetryAfter, worker.Backoff(task.Attempt)))
	}
	return err
}

func (s *Server) isOverdue(ctx context.Context, task queue.Task) bool {
	now, err := s.catalog.now(ctx)
	return strings.HasPrefix(task.LastError, overdueMark) || err == nil && now.Sub(task.Due) > maxOverdue
}

// putBackForHandler snoozes the lane of a category that has no handler. Whoever sets one wakes
// the lane afterwards, so only one that was set before the snooze has to be looked for.
func (s *Server) putBackForHandler(ctx context.Context, category string) error {
	lane := delivery.CategoryLane(category)
	if err := s.deliveries.SnoozeLane(ctx, lane, noHandlerSnooze+rand.N(noHandlerSnooze)); err != nil {
		return s.putBackForRedis(ctx, err)
	}
	url, err := s.catalog.handler(ctx, category)
	if err != nil || url != "" {
		s.retryUntilDone(ctx, func() error { return s.deliveries.WakeLane(ctx, lane) })
	} else if _, isNews := s.noHandlers.Pass(); isNews {
		s.backend.Log().Warn("timer: callbacks are due in a category that has no handler; they wait for one", "category", category)
	}
	return worker.HandBack()
}

// putBackForRedis returns the result of a delivery that failed through no fault of its endpoint's.
func (s *Server) putBackForRedis(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		s.backend.LogOutage(err)
	}
	return worker.YieldLane(time.Second)
}

// message returns what to send in the attempt that has ctx.
func message(ctx context.Context, task queue.Task, e delivery.Envelope) webhook.Message {
	m := webhook.Message{ID: task.ID, Method: http.MethodPost, Body: e.Data, Trace: e.Trace, Endpoint: task.Lane}
	if name, isSchedule := delivery.ScheduleName(task.ID); isSchedule {
		m.Schedule, m.Slot = name, run.From(ctx).Planned
		m.ID = delivery.SlotUID(task.ID, m.Slot)
	}
	switch _, _, isCallback := delivery.SplitCallbackID(task.ID); {
	case isCallback:
		name := appendName(make([]byte, 0, 128), task.ID, e, `{"cate":`, `,"key":`)
		m.ID = e.UID
		m.Body = string(name) + `,"params":` + e.Data + `,"inAdvance":` + strconv.FormatBool(task.Early) + "}"
	case e.Get:
		m.Method, m.Body = http.MethodGet, ""
	}
	return m
}
