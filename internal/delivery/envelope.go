package delivery

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/webhook"
)

// An Envelope is what the server stores as a task's payload. It is a JSON
// object, for an operator to read, whose last field starts on a new line so that
// the client's data is found without being scanned. If the URL has a password,
// it is masked there, and the whole URL follows the object after a NUL byte;
// the queue shows that part to a claim only.
type Envelope struct {
	UID     string `json:"uid"`       // of a callback; a job's is its id
	URL     string `json:"url"`       // empty for a poll, or for the category's handler
	Get     bool   `json:"get"`       // send a GET, not a POST
	TextKey bool   `json:"stringKey"` // the key came in quotes
	Event   string `json:"event"`

	webhook.Trace `json:",embed"`

	Data string `json:"-"` // JSON
}

// MaxHead is the most that an envelope holds before its data, in bytes.
const MaxHead = 20 << 10

const dataField = "\n\"data\":"

var errEnvelope = fmt.Errorf("%w: the task's payload is not one that this version wrote", backend.ErrDamaged)

// Seal returns the payload to store, with data in place of e.Data.
func (e Envelope) Seal(data []byte) string {
	shown := webhook.Redact(e.URL)
	head := append(make([]byte, 0, 256), '{')
	for _, field := range [...][2]string{
		{`"uid":`, e.UID}, {`"url":`, shown}, {`"event":`, e.Event}, {`"traceparent":`, e.Parent}, {`"tracestate":`, e.State},
	} {
		if field[1] != "" {
			head, _ = jsontext.AppendQuote(append(head, field[0]...), field[1]) // it mends invalid UTF-8
			head = append(head, ',')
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

// Open reads a payload. Its error is a [backend.ErrDamaged].
func Open(payload string) (Envelope, error) {
	payload, private, _ := strings.Cut(payload, "\x00")
	e, rest, err := openHead(payload)
	data, closed := strings.CutSuffix(rest, "}")
	if err != nil || !closed || data == "" {
		return Envelope{}, errEnvelope
	}
	e.Data = data
	if private != "" {
		e.URL = strings.Clone(private) // what keeps the URL must not keep the payload
	}
	return e, nil
}

// openHead reads the fields before the data, and returns what follows them.
func openHead(payload string) (e Envelope, rest string, err error) {
	head, rest, found := strings.Cut(payload, dataField)
	if !found || head != "{" && json.Unmarshal([]byte(strings.TrimSuffix(head, ",")+"}"), &e) != nil {
		return Envelope{}, "", errEnvelope
	}
	return e, rest, nil
}
