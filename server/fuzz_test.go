package server

import (
	"encoding/json"
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/delivery"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/webhook"
)

// refused reports whether there is an error, which must be a 4xx.
func refused(t *testing.T, err error) bool {
	if err != nil {
		var r *refusal
		require.ErrorAs(t, err, &r)
		require.Equal(t, 4, r.status/100)
	}
	return err != nil
}

// FuzzRequest checks that a body is either refused with a 4xx, or stored and
// delivered as valid JSON with its payload unchanged.
func FuzzRequest(f *testing.F) {
	for _, body := range []string{
		``, `{}`, `[`, `{"key":7,"timestamp":4000000000.5,"params":{"n":18446744073709551617}}`,
		"\ufeff{\"KEY\":\"a/\\u0000\",\"delay\":\"1 day 2h\",\"params\":{\n\"data\":1},\"handler\":\"http://u:p@h/\"}",
		`{"exec_time":"2030-01-31 09:00:00+02:00","data":"\u0000","event":"\n\"data\":","webhook":"https://[::1]:1","webhook_method":"get"}`,
		`{"cron":"0 9 * * MON","zone":"Europe/Berlin","until":4000000000,"paused":"true"}`, `{"opts":{"runAt":1},"key":1e3}`,
	} {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		store := func(e delivery.Envelope, data []byte, due when) delivery.Envelope {
			if _, err := webhook.ParseTarget(e.URL); err != nil {
				e.URL = ""
			}
			require.True(t, due.delay >= 0 && due.delay <= maxDelay && due.at.Unix() <= maxSeconds)
			opened, err := delivery.Open(e.Seal(data))
			require.NoError(t, err)
			e.Data = string(data)
			require.Equal(t, e, opened)
			return opened
		}
		if task, err := decodeJSON[taskRequest](body); !refused(t, err) {
			if key, due, params, err := task.check(); !refused(t, err) {
				id := delivery.CallbackID("c", key)
				require.NoError(t, backend.CheckName("id", id))
				sent := message(t.Context(), queue.Task{ID: id}, store(delivery.Envelope{UID: "u", URL: task.Handler, TextKey: task.Key.quoted}, params, due))
				require.True(t, json.Valid([]byte(sent.Body)))
				got, err := decodeJSON[taskRequest]([]byte(sent.Body))
				require.NoError(t, err)
				require.Equal(t, scalar{text: key, present: true, quoted: task.Key.quoted}, got.Key)
				require.Equal(t, params, []byte(got.Params))
			}
		}
		if job, err := decodeJSON[jobRequest](body); !refused(t, err) {
			due, badTime := parseWhen("exec_time", job.ExecTime, job.Delay)
			if e, data, err := job.check(); !refused(t, err) && !refused(t, badTime) {
				store(e, data, due)
			}
			refused(t, checkMeansNow(job.Unknown, url.Values{string(body): nil}, nil))
		}
		if schedule, err := decodeJSON[scheduleRequest](body); !refused(t, err) {
			if spec, _, err := schedule.check(nil); !refused(t, err) {
				require.NoError(t, spec.Repeat.Check())
			}
		}
		text := []string{string(body)}
		poll, err := parsePoll(http.Header{"X-Delay-Timeout": text, "X-Delay-Lease": text}, url.Values{"limit": text})
		if !refused(t, err) {
			require.True(t, poll.limit > 0 && poll.wait >= 0 && poll.wait <= maxWait && poll.lease <= maxLease)
		}
		if _, err := delivery.Open(string(body)); err != nil {
			require.ErrorIs(t, err, backend.ErrDamaged)
		}
	})
}
