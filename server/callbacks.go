package server

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/timer/timer/internal/delivery"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/webhook"
)

// maxPast is how stale a task's timestamp may be.
const maxPast = time.Minute

const okReply = `{"code":200,"msg":"OK"}`

func category(r *http.Request) (string, error) {
	name := r.PathValue("cate")
	return name, checkName("the category", name)
}

// checkTarget returns a URL to store, or "" if text is blank.
func (s *Server) checkTarget(field, text string) (string, error) {
	if text = strings.TrimSpace(text); text == "" {
		return "", nil
	}
	target, err := webhook.ParseTarget(text)
	if err == nil {
		err = s.client.Foresee(target)
	}
	if err != nil {
		return "", invalid("%s: %v", field, err)
	}
	return text, nil
}

func (s *Server) setHandler(w http.ResponseWriter, r *http.Request) error {
	fields, err := readJSON[struct{ Handler string }](w, r)
	if err != nil {
		return err
	}
	url, err := s.checkTarget("handler", fields.Handler)
	if err != nil {
		return err
	}
	if url == "" {
		return invalid("handler is missing")
	}
	return s.changeHandler(w, r, url)
}

func (s *Server) removeHandler(w http.ResponseWriter, r *http.Request) error {
	return s.changeHandler(w, r, "")
}

// changeHandler also frees the tasks that wait for a handler, or for the old one.
func (s *Server) changeHandler(w http.ResponseWriter, r *http.Request, url string) error {
	name, err := category(r)
	if err != nil {
		return err
	}
	// Once it has begun, a client that leaves must not strand tasks.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), clientTimeout)
	defer cancel()
	soon := s.deadline.Context()
	old, err := s.catalog.handler(soon, name)
	if err != nil {
		return err
	}
	if err := s.catalog.setHandler(soon, name, url); err != nil {
		return err
	}
	var groups []string
	if url != "" {
		groups = append(groups, noHandlerGroup(name))
	}
	if target, err := webhook.ParseTarget(old); err == nil && old != url {
		path, host := laneNames(target)
		groups = append(groups, path, host)
	}
	for _, group := range groups {
		if _, err := s.deliveries.Unpark(ctx, group, 0); err != nil {
			return err
		}
	}
	return reply(w, []byte(okReply))
}

type taskRequest struct {
	Key, Timestamp, Delay scalar
	Params                jsontext.Value
	Handler               string
}

// check returns when the task is due, and its params.
func (t taskRequest) check() (due when, params []byte, err error) {
	if err := checkKey(t.Key); err != nil {
		return due, nil, err
	}
	if due, err = parseWhen("timestamp", t.Timestamp, t.Delay); err != nil {
		return due, nil, err
	}
	if due.at.IsZero() && !due.delayed {
		return due, nil, invalid(`timestamp is missing; give Unix seconds, or a delay such as "90s"`)
	}
	params, err = checkPayload("params", t.Params)
	return due, params, err
}

func (s *Server) putTask(w http.ResponseWriter, r *http.Request) error {
	name, err := category(r)
	if err != nil {
		return err
	}
	task, err := readJSON[taskRequest](w, r)
	if err != nil {
		return err
	}
	due, params, err := task.check()
	if err != nil {
		return err
	}
	url, err := s.checkTarget("handler", task.Handler)
	if err != nil {
		return err
	}

	ctx := s.deadline.Context()
	past, err := s.past(ctx, due)
	if err != nil {
		return err
	}
	if past > maxPast {
		return invalid("timestamp is %v in the past; the limit is 60 seconds", past.Round(time.Second))
	}
	if err := s.catalog.use(ctx, "category", name, maxCategories); err != nil {
		return err
	}
	payload := delivery.Envelope{UID: newUID(), URL: url, TextKey: task.Key.quoted}.Seal(params)
	if err := put(ctx, s.deliveries, queue.Spec{ID: delivery.CallbackID(name, task.Key.text), Payload: payload, At: due.at, After: due.delay}); err != nil {
		return err
	}
	return reply(w, []byte(okReply))
}

// past returns how long ago a time was by Redis's clock, or 0 if there is none.
func (s *Server) past(ctx context.Context, due when) (time.Duration, error) {
	if due.at.IsZero() {
		return 0, nil
	}
	now, err := s.catalog.now(ctx)
	return now.Sub(due.at), err
}

func (s *Server) deleteTask(w http.ResponseWriter, r *http.Request) error {
	name, err := category(r)
	if err != nil {
		return err
	}
	fields, err := readJSON[struct{ Key, Exec scalar }](w, r)
	if err != nil {
		return err
	}
	if err := checkKey(fields.Key); err != nil {
		return err
	}
	exec, err := fields.Exec.boolean("exec")
	if err != nil {
		return err
	}
	act := s.deliveries.Cancel
	if exec {
		act = s.deliveries.Expedite
	}
	ctx := s.deadline.Context()
	if _, err := act(ctx, delivery.CallbackID(name, fields.Key.text)); err != nil && !errors.Is(err, queue.ErrNotFound) {
		return err
	}
	return reply(w, []byte(okReply))
}

func (s *Server) getTask(w http.ResponseWriter, r *http.Request) error {
	name, err := category(r)
	if err != nil {
		return err
	}
	key := r.PathValue("key")
	if err := checkText("key", key, maxKey); err != nil {
		return err
	}
	ctx := s.deadline.Context()
	task, err := s.deliveries.Get(ctx, delivery.CallbackID(name, key))
	if errors.Is(err, queue.ErrNotFound) {
		return refuse(http.StatusNotFound, "category %q has no task with the key %q", name, key)
	}
	if err != nil {
		return err
	}
	v, err := s.view(ctx, task, map[string]string{})
	if err != nil {
		return err
	}
	return reply(w, append(v.appendResult([]byte(`{"code":200,"msg":"OK","result":{`)), "}}"...))
}
