package server

import (
	"context"
	"iter"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/timer/timer/internal/delivery"
	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/webhook"
)

// A view is a callback as a client sees it. Its URL is the handler that it
// would go to now, with no password.
type view struct {
	queue.Task
	delivery.Envelope
}

// view remembers the categories' handlers in handlers.
func (s *Server) view(ctx context.Context, task queue.Task, handlers map[string]string) (view, error) {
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
	return view{task, e}, err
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
func (v view) appendResult(b []byte) []byte {
	b = strconv.AppendInt(append(b, `"timeToRun":`...), v.Due.Unix(), 10)
	b = appendString(append(b, `,"handler":`...), v.URL)
	if v.LastError != "" {
		b = appendString(append(b, `,"lastError":`...), v.LastError)
	}
	if v.State == queue.Dead {
		b = append(b, `,"dead":true`...)
	}
	return append(append(b, `,"params":`...), v.Data...)
}

// appendLine appends a line that is safe to show in a terminal.
func (v view) appendLine(b []byte) []byte {
	start := len(b)
	b = appendName(b, v.ID, v.Envelope, "cate=", " key=")
	b = v.Due.UTC().AppendFormat(append(b, " timeToRun="...), time.RFC3339)
	b = appendString(append(b, " handler="...), v.URL)
	if v.LastError != "" {
		b = appendString(append(b, " lastError="...), v.LastError)
	}
	if v.State == queue.Dead {
		b = append(b, " dead=true"...)
	}
	b = append(append(b, " params="...), compact([]byte(v.Data))...)
	return append(append(b[:start], display.Text(string(b[start:]))...), '\n')
}

// views streams the callbacks of one category, or of all. A damaged one is
// logged and left out; any other error is the last item.
func (s *Server) views(ctx context.Context, only string) iter.Seq2[view, error] {
	return func(yield func(view, error) bool) {
		handlers, prefix := map[string]string{}, ""
		if only != "" {
			prefix = delivery.CallbackID(only, "")
		}
		for _, state := range []queue.State{queue.Waiting, queue.Running, queue.Dead} {
			for task, err := range s.deliveries.List(ctx, state, prefix) {
				if _, _, isCallback := delivery.SplitCallbackID(task.ID); task.ID != "" && !isCallback {
					continue
				}
				var v view
				if err == nil {
					v, err = s.view(ctx, task, handlers)
				}
				if !s.skipDamaged(task, err) && (!yield(v, err) || err != nil) {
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
	views := s.views(r.Context(), values.Get("cate"))
	if !strings.Contains(strings.ToLower(strings.Join(r.Header.Values("Accept"), ",")), "application/json") {
		return stream(w, &s.memory.replies, lines, views, view.appendLine)
	}
	return stream(w, &s.memory.replies, jsonArray, views, func(v view, b []byte) []byte {
		return append(v.appendResult(append(appendName(b, v.ID, v.Envelope, `{"cate":`, `,"key":`), ',')), '}')
	})
}
