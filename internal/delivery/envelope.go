package server

import (
	"context"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/google/uuid"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/webhook"
)

// An envelope is what the server stores as a task's payload. It is a JSON
// object, for an operator to read, whose last field starts on a new line so that
// the client's data is found without being scanned. If the URL has a password,
// it is masked there, and the whole URL follows the object after a NUL byte;
// the queue shows that part to a claim only.
type envelope struct {
	UID     string `json:"uid"`       // of a callback; a job's is its id
	URL     string `json:"url"`       // empty for a poll, or for the category's handler
	Get     bool   `json:"get"`       // send a GET, not a POST
	TextKey bool   `json:"stringKey"` // the key came in quotes
	Event   string `json:"event"`

	data string // JSON
}

const dataField = "\n\"data\":"

var errEnvelope = fmt.Errorf("%w: the task's payload is not one that this version wrote", backend.ErrDamaged)

// newUID returns ids in rising order, which breaks ties between due times.
func newUID() string { return uuid.Must(uuid.NewV7()).String() }

// seal returns the payload to store, with data in it.
func (e envelope) seal(data []byte) string {
	head, shown := append(make([]byte, 0, 256), '{'), webhook.Redact(e.URL)
	for _, field := range [...][2]string{{`"uid":`, e.UID}, {`"url":`, shown}, {`"event":`, e.Event}} {
		if field[1] != "" {
			head = append(appendString(append(head, field[0]...), field[1]), ',')
		}
	}
	if e.Get {
		head = append(head, `"get":true,`...)
	}
	if e.TextKey {
		head = append(head, `"stringKey":true,`...)
	}
	tail := "}"
	if shown != e.URL {
		tail += "\x00" + e.URL
	}
	return string(head) + dataField + string(data) + tail
}

func openEnvelope(payload string) (e envelope, err error) {
	payload, private, _ := strings.Cut(payload, "\x00")
	head, rest, _ := strings.Cut(payload, dataField)
	data, closed := strings.CutSuffix(rest, "}")
	if !closed || data == "" || head != "{" && json.Unmarshal([]byte(strings.TrimSuffix(head, ",")+"}"), &e) != nil {
		return envelope{}, errEnvelope
	}
	if e.data = data; private != "" {
		e.URL = private
	}
	return e, nil
}

// put stores a task whose payload is an envelope.
func put(ctx context.Context, into *queue.Queue, spec queue.Spec) error {
	if len(spec.Payload) > maxPayload+maxEnvelope {
		return invalid("the job has %d bytes with its URL and names; the limit is %d", len(spec.Payload), maxPayload+maxEnvelope)
	}
	return into.Put(ctx, spec)
}
