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

// checkTarget returns the lane of the deliveries to a URL, or "" if there is no URL.
func (s *Server) checkTarget(field, url string) (lane string, err error) {
	if url == "" {
		return "", nil
	}
	target, err := webhook.ParseTarget(url)
	if err == nil {
		err = s.client.CheckUnresolved(target)
	}
	if err != nil {
		return "", invalid("%s: %v", field, err)
	}
	return delivery.EndpointOf(target).Lane(), nil
}

// setHandler also wakes the tasks that wait for a handler, or for the old one.
func (s *Server) setHandler(w http.ResponseWriter, r *http.Request, body []byte) error {
	name, err := category(r)
	if err != nil {
		return err
	}
	fields, err := decodeJSON[struct{ Handler string }](body)
	if err != nil {
		return err
	}
	url := strings.TrimSpace(fields.Handler)
	if url == "" {
		return invalid("handler is missing")
	}
	if _, err := s.checkTarget("handler", url); err != nil {
		return err
	}
	ctx := s.deadline.Context()
	if err := s.catalog.setHandler(ctx, name, url); err != nil {
		return err
	}
	if err := s.deliveries.WakeLane(ctx, delivery.CategoryLane(name)); err != nil {
		return err
	}
	return reply(w, []byte(okReply))
}

func (s *Server) removeHandler(w http.ResponseWriter, r *http.Request) error {
	name, err := category(r)
	if err != nil {
		return err
	}
	if err := s.catalog.setHandler(s.deadline.Context(), name, ""); err != nil {
		return err
	}
	return reply(w, []byte(okReply))
}

type taskRequest struct {
	Key, Timestamp, Delay scalar
	Params                jsontext.Value
	Handler               string
}

// check returns the task's key, when it is due, and its params.
func (t taskRequest) check() (key string, due when, params []byte, err error) {
	key, err = parseKey(t.Key)
	if err != nil {
		return "", due, nil, err
	}
	due, err = parseWhen("timestamp", t.Timestamp, t.Delay)
	if err != nil {
		return "", due, nil, err
	}
	if !due.isSet() {
		return "", due, nil, invalid(`timestamp is missing; give Unix seconds, or a delay such as "90s"`)
	}
	params, err = checkPayload("params", t.Params)
	return key, due, params, err
}

func (s *Server) putTask(w http.ResponseWriter, r *http.Request, body []byte) error {
	name, err := category(r)
	if err != nil {
		return err
	}
	task, err := decodeJSON[taskRequest](body)
	if err != nil {
		return err
	}
	key, due, params, err := task.check()
	if err != nil {
		return err
	}
	trace, carried := s.requestTrace(r)
	e := delivery.Envelope{UID: newUID(), URL: strings.TrimSpace(task.Handler), TextKey: task.Key.quoted, Trace: trace}
	lane, err := s.checkTarget("handler", e.URL)
	if err != nil {
		return err
	}
	if lane == "" {
		lane = delivery.CategoryLane(name)
	}
	spec := queue.Spec{ID: delivery.CallbackID(name, key), Payload: e.Seal(params), Lane: lane, At: due.at, After: due.delay, Trace: carried}

	ctx := s.deadline.Context()
	past, err := s.howLongAgo(ctx, due)
	if err != nil {
		return err
	}
	if past > maxPast {
		return invalid("timestamp is %v in the past; the limit is 60 seconds", past.Round(time.Second))
	}
	if err := s.catalog.use(ctx, "category", name, maxCategories); err != nil {
		return err
	}
	if err := put(ctx, s.deliveries, spec); err != nil {
		return err
	}
	return reply(w, []byte(okReply))
}

// howLongAgo returns how long ago a time was by Redis's clock, or 0 if there is none.
func (s *Server) howLongAgo(ctx context.Context, due when) (time.Duration, error) {
	if due.at.IsZero() {
		return 0, nil
	}
	now, err := s.catalog.now(ctx)
	return now.Sub(due.at), err
}

func (s *Server) deleteTask(w http.ResponseWriter, r *http.Request, body []byte) error {
	name, err := category(r)
	if err != nil {
		return err
	}
	fields, err := decodeJSON[struct{ Key, Exec scalar }](body)
	if err != nil {
		return err
	}
	key, err := parseKey(fields.Key)
	if err != nil {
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
	if _, err := act(ctx, delivery.CallbackID(name, key)); ignoreNotFound(err) != nil {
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
	err = s.replyWithTask(ctx, w, s.deliveries, delivery.CallbackID(name, key), func(task queue.Task) ([]byte, error) {
		v, err := s.viewCallback(ctx, task, map[string]string{})
		if err != nil {
			return nil, err
		}
		return append(v.appendResult([]byte(`{"code":200,"msg":"OK","result":{`)), "}}"...), nil
	})
	if errors.Is(err, queue.ErrNotFound) {
		return refuse(http.StatusNotFound, "category %q has no task with the key %q", name, key)
	}
	return err
}
