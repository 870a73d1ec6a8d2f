package server

import (
	"bytes"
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

// jobFields are what a job and a schedule share.
type jobFields struct {
	Data           jsontext.Value
	Event, Webhook string
	Method         string `json:"webhook_method"`
}

// check returns the job's envelope, with its URL unchecked, and its data.
func (j jobFields) check() (e delivery.Envelope, data []byte, err error) {
	method, url := strings.ToUpper(strings.TrimSpace(j.Method)), strings.TrimSpace(j.Webhook)
	switch {
	case method != "" && method != http.MethodPost && method != http.MethodGet:
		return e, nil, invalid("webhook_method must be POST or GET, not %.40q", j.Method)
	case method == http.MethodGet && url == "":
		return e, nil, invalid("webhook_method needs a webhook")
	case len(j.Event) > maxEvent:
		return e, nil, invalid("event has %d bytes; the limit is %d", len(j.Event), maxEvent)
	}
	data, err = checkPayload("data", j.Data)
	return delivery.Envelope{URL: url, Get: method == http.MethodGet, Event: j.Event}, data, err
}

type jobRequest struct {
	jobFields
	ExecTime scalar `json:"exec_time"`
	Delay    scalar
	Unknown  jsontext.Value `json:",embed"`
}

func (s *Server) enqueue(w http.ResponseWriter, r *http.Request, body []byte) error {
	name, values, err := queueName(r)
	if err != nil {
		return err
	}
	job, err := decodeJSON[jobRequest](body)
	if err != nil {
		return err
	}
	e, data, err := job.check()
	if err != nil {
		return err
	}
	due, err := parseWhen("exec_time", job.ExecTime, job.Delay)
	if err == nil && !due.isSet() {
		err = checkMeansNow(job.Unknown, values, r.Header)
	}
	if err != nil {
		return err
	}
	lane, err := s.checkTarget("webhook", e.URL)
	if err != nil {
		return err
	}
	trace, carried := s.requestTrace(r)
	e.Trace = trace
	spec := queue.Spec{ID: newUID(), Payload: e.Seal(data), Lane: lane, At: due.at, After: due.delay}
	if e.URL != "" { // a polled job has no span here
		spec.Trace = carried
	}

	ctx := s.deadline.Context()
	past, err := s.howLongAgo(ctx, due)
	if err != nil {
		return err
	}
	if past > 0 {
		spec.At = time.Time{} // now, so that it overtakes no other job
	}
	into, err := s.queueFor(ctx, name, e)
	if err != nil {
		return err
	}
	if err := put(ctx, into, spec); err != nil {
		return err
	}
	return reply(w, []byte(`{"job_uid":"`+spec.ID+`"}`))
}

// queueFor returns the queue to put a job in, and counts its name as in use if it is polled.
func (s *Server) queueFor(ctx context.Context, name string, e delivery.Envelope) (*queue.Queue, error) {
	if e.URL != "" {
		return s.deliveries, nil
	}
	return s.polls.queue(name).Queue(), s.catalog.use(ctx, "queue", name, maxQueues)
}

func (s *Server) ack(w http.ResponseWriter, r *http.Request, body []byte) error {
	name, _, err := queueName(r)
	if err != nil {
		return err
	}
	// Short strings take many times their length once decoded. No real receipt has a comma.
	if bytes.Count(body, []byte(",")) >= maxReceipts {
		return refuse(http.StatusRequestEntityTooLarge, "the limit is %d receipts at a time", maxReceipts)
	}
	fields, err := decodeJSON[struct{ Receipts []string }](body)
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
