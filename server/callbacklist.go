package server

import (
	"context"
	"errors"
	"iter"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/delivery"
	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/webhook"
)

// A callbackView is a callback as a client sees it.
type callbackView struct {
	task     queue.Task
	envelope delivery.Envelope // its URL is the handler that it would go to now, with no password
}

// viewCallback remembers the categories' handlers in handlers.
func (s *Server) viewCallback(ctx context.Context, task queue.Task, handlers map[string]string) (callbackView, error) {
	e, err := delivery.Open(task.Payload)
	if err == nil && e.URL == "" {
		name, _, _ := delivery.SplitCallbackID(task.ID)
		var known bool
		e.URL, known = handlers[name]
		if !known {
			e.URL, err = s.catalog.handler(ctx, name)
			handlers[name] = e.URL
		}
	}
	e.URL = webhook.Redact(e.URL)
	return callbackView{task, e}, err
}

// appendName appends a callback's category and key, each after its label.
func appendName(b []byte, id string, e delivery.Envelope, categoryLabel, keyLabel string) []byte {
	name, key, _ := delivery.SplitCallbackID(id)
	b = append(appendString(append(b, categoryLabel...), name), keyLabel...)
	if e.TextKey {
		return appendString(b, key)
	}
	return append(b, key...)
}

// appendResult appends the fields that GET /task and GET /tasks share.
func (v callbackView) appendResult(b []byte) []byte {
	b = strconv.AppendInt(append(b, `"timeToRun":`...), v.task.Due.Unix(), 10)
	b = appendString(append(b, `,"handler":`...), v.envelope.URL)
	if v.task.LastError != "" {
		b = appendString(append(b, `,"lastError":`...), v.task.LastError)
	}
	if v.task.State == queue.Dead {
		b = append(b, `,"dead":true`...)
	}
	return append(append(b, `,"params":`...), v.envelope.Data...)
}

// appendLine appends a line that is safe to show in a terminal.
func (v callbackView) appendLine(b []byte) []byte {
	start := len(b)
	b = appendName(b, v.task.ID, v.envelope, "cate=", " key=")
	b = v.task.Due.UTC().AppendFormat(append(b, " timeToRun="...), time.RFC3339)
	b = appendString(append(b, " handler="...), v.envelope.URL)
	if v.task.LastError != "" {
		b = appendString(append(b, " lastError="...), v.task.LastError)
	}
	if v.task.State == queue.Dead {
		b = append(b, " dead=true"...)
	}
	b = append(append(b, " params="...), compact([]byte(v.envelope.Data))...)
	return append(append(b[:start], display.Text(string(b[start:]))...), '\n')
}

// callbacks streams the callbacks of one category, or of all. A damaged one is
// logged and left out; any other error is the last item.
func (s *Server) callbacks(ctx context.Context, category string) iter.Seq2[callbackView, error] {
	return func(yield func(callbackView, error) bool) {
		handlers := map[string]string{}
		prefix := ""
		if category != "" {
			prefix = delivery.CallbackID(category, "")
		}
		for _, state := range []queue.State{queue.Waiting, queue.Running, queue.Dead} {
			for task, err := range s.deliveries.List(ctx, state, prefix) {
				if _, _, isCallback := delivery.SplitCallbackID(task.ID); task.ID != "" && !isCallback {
					continue
				}
				var v callbackView
				if err == nil {
					v, err = s.viewCallback(ctx, task, handlers)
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

func (s *Server) listTasks(w http.ResponseWriter, r *http.Request) error {
	values, err := query(r)
	if err != nil {
		return err
	}
	callbacks := s.callbacks(r.Context(), values.Get("cate"))
	if !strings.Contains(strings.ToLower(strings.Join(r.Header.Values("Accept"), ",")), "application/json") {
		return stream(w, r, &s.memory.replies, textLines, callbacks, callbackView.appendLine)
	}
	return stream(w, r, &s.memory.replies, jsonArray, callbacks, func(v callbackView, b []byte) []byte {
		return append(v.appendResult(append(appendName(b, v.task.ID, v.envelope, `{"cate":`, `,"key":`), ',')), '}')
	})
}
