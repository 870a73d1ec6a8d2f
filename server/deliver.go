package server

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/timer/timer/internal/delivery"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/webhook"
	"github.com/timer/timer/internal/worker"
)

// park returns the result that parks a task. Whoever removes the reason frees
// it, so the time is only a backstop, spread so that no backlog returns at once.
func park(group string) error { return worker.Park(group, 10*time.Minute+rand.N(20*time.Minute)) }

func noHandlerGroup(category string) string { return "category " + category }

// parked hears that a task has been parked in a group.
func (s *Server) parked(group string) {
	if !strings.HasPrefix(group, noHandlerGroup("")) {
		s.lanes.parked(group)
	}
}

// deliver makes one attempt at a callback or a webhook job, or parks it.
func (s *Server) deliver(ctx context.Context, task queue.Task) error {
	e, err := delivery.Open(task.Payload)
	if err != nil {
		return worker.Permanent(err)
	}
	if name, _, isCallback := delivery.SplitCallbackID(task.ID); isCallback && e.URL == "" {
		switch e.URL, err = s.catalog.handler(ctx, name); {
		case err != nil:
			if ctx.Err() == nil {
				s.backend.LogOutage(err)
			}
			return worker.Snooze(time.Second) // no fault of the handler's
		case e.URL == "":
			return park(noHandlerGroup(name))
		}
	}
	target, err := webhook.ParseTarget(e.URL)
	if err != nil {
		return worker.Permanent(err)
	}

	path, host := laneNames(target)
	for _, name := range [...]string{path, host} {
		l, parked := s.lanes.enter(name, task.Due)
		if parked != nil {
			return parked
		}
		defer s.lanes.leave(l) // both are held until the attempt ends
	}

	err = s.client.Send(ctx, target, message(task, e))
	if status, ok := errors.AsType[*webhook.StatusError](err); ok && status.RetryAfter > 0 {
		return worker.RetryAfter(err, status.RetryAfter)
	}
	if errors.Is(err, webhook.ErrRefused) {
		return worker.Permanent(err)
	}
	return err
}

func message(task queue.Task, e delivery.Envelope) webhook.Message {
	switch _, _, isCallback := delivery.SplitCallbackID(task.ID); {
	case isCallback:
		body := appendName(make([]byte, 0, len(task.ID)+len(e.Data)+64), task.ID, e, `{"cate":`, `,"key":`)
		body = append(append(body, `,"params":`...), e.Data...)
		body = append(strconv.AppendBool(append(body, `,"inAdvance":`...), task.Early), '}')
		return webhook.Message{ID: e.UID, Method: http.MethodPost, Body: body}
	case e.Get:
		return webhook.Message{ID: task.ID, Method: http.MethodGet}
	}
	return webhook.Message{ID: task.ID, Method: http.MethodPost, Body: []byte(e.Data)}
}
