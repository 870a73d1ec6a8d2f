package server

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/timer/timer/internal/delivery"
	"github.com/timer/timer/internal/queue"
)

const defaultQueue = "default"

// queueName also returns the rest of the query.
func queueName(r *http.Request) (string, url.Values, error) {
	values, err := query(r)
	if err != nil {
		return "", nil, err
	}
	name := cmp.Or(values.Get("queue"), defaultQueue)
	return name, values, checkName("the queue", name)
}

type jobRequest struct {
	ExecTime       scalar `json:"exec_time"`
	Delay          scalar
	Data           jsontext.Value
	Event, Webhook string
	Method         string `json:"webhook_method"`
}

// check returns when the job is due, its data, and whether it is sent by GET.
func (j jobRequest) check() (due when, data []byte, get bool, err error) {
	switch method := strings.ToUpper(strings.TrimSpace(j.Method)); {
	case method != "" && method != http.MethodPost && method != http.MethodGet:
		return due, nil, false, invalid("webhook_method must be POST or GET, not %.40q", j.Method)
	case method == http.MethodGet && strings.TrimSpace(j.Webhook) == "":
		return due, nil, false, invalid("webhook_method needs a webhook")
	case len(j.Event) > maxEvent:
		return due, nil, false, invalid("event has %d bytes; the limit is %d", len(j.Event), maxEvent)
	default:
		get = method == http.MethodGet
	}
	if due, err = parseWhen("exec_time", j.ExecTime, j.Delay); err != nil {
		return due, nil, false, err
	}
	data, err = checkPayload("data", j.Data)
	return due, data, get, err
}

func (s *Server) enqueue(w http.ResponseWriter, r *http.Request) error {
	name, _, err := queueName(r)
	if err != nil {
		return err
	}
	job, err := readJSON[jobRequest](w, r)
	if err != nil {
		return err
	}
	due, data, get, err := job.check()
	if err != nil {
		return err
	}
	target, err := s.checkTarget("webhook", job.Webhook)
	if err != nil {
		return err
	}

	ctx := s.deadline.Context()
	past, err := s.past(ctx, due)
	if err != nil {
		return err
	}
	if past > 0 {
		due.at = time.Time{} // now, so that it overtakes no other job
	}
	into := s.deliveries
	if target == "" {
		if err := s.catalog.use(ctx, "queue", name, maxQueues); err != nil {
			return err
		}
		into = s.polls.queue(name).Queue()
	}
	uid, payload := newUID(), delivery.Envelope{URL: target, Get: get, Event: job.Event}.Seal(data)
	if err := put(ctx, into, queue.Spec{ID: uid, Payload: payload, At: due.at, After: due.delay}); err != nil {
		return err
	}
	return reply(w, []byte(`{"job_uid":"`+uid+`"}`))
}

func (s *Server) ack(w http.ResponseWriter, r *http.Request) error {
	name, _, err := queueName(r)
	if err != nil {
		return err
	}
	fields, err := readJSON[struct{ Receipts []string }](w, r)
	if err != nil {
		return err
	}
	if fields.Receipts == nil {
		return invalid("receipts is missing")
	}
	endings, err := readReceipts(fields.Receipts)
	if err != nil {
		return err
	}
	acked, err := s.polls.queue(name).End(s.deadline.Context(), endings)
	if err != nil {
		return err
	}
	return reply(w, fmt.Appendf(nil, `{"acknowledged":%d}`, acked))
}

// newUID returns ids in rising order, which breaks ties between due times.
func newUID() string { return uuid.Must(uuid.NewV7()).String() }

// put stores a task whose payload is an envelope.
func put(ctx context.Context, into *queue.Queue, spec queue.Spec) error {
	if len(spec.Payload) > maxPayload+maxEnvelope {
		return invalid("the job has %d bytes with its URL and names; the limit is %d", len(spec.Payload), maxPayload+maxEnvelope)
	}
	return into.Put(ctx, spec)
}
