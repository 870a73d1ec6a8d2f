package server

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/timer/timer/internal/backend"
)

// A refusal is an error that has its own HTTP status. Any other comes from Redis.
type refusal struct {
	status int
	reason string
}

func (r *refusal) Error() string { return r.reason }

func refuse(status int, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error {
	return refuse(http.StatusBadRequest, format, args...)
}

// writeError writes err in the form that the request's protocol has for errors.
func (s *Server) writeError(w http.ResponseWriter, r *http.Request, err error) {
	refused, ok := errors.AsType[*refusal](err)
	switch {
	case ok:
	case errors.Is(err, backend.ErrDamaged):
		refused = &refusal{http.StatusInternalServerError, err.Error()}
	default:
		if r.Context().Err() == nil {
			s.backend.LogOutage(err)
		}
		refused = &refusal{http.StatusServiceUnavailable, "Redis is not available: " + err.Error()}
	}
	if refused.status == http.StatusServiceUnavailable || refused.status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	body := fmt.Appendf(nil, `{"code":%d,"msg":`, refused.status)
	if strings.HasPrefix(r.URL.Path, "/api/") {
		body = []byte(`{"error":`)
	}
	_ = writeJSON(w, refused.status, append(appendString(body, refused.reason), '}'))
}

func writeJSON(w http.ResponseWriter, status int, body []byte) error {
	h := w.Header()
	h["Content-Type"] = []string{"application/json"}
	w.WriteHeader(status)
	_, err := w.Write(body)
	return err
}

// reply writes a 200. A client that has gone is no error of the route's.
func reply(w http.ResponseWriter, body []byte) error {
	_ = writeJSON(w, http.StatusOK, body)
	return nil
}

// setWriteTimeout gives the client d from now to take what is written next.
func setWriteTimeout(w http.ResponseWriter, d time.Duration) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(d))
}

// appendString appends s as a JSON string. Replies are put together by hand so
// that payloads pass through byte for byte, and are not scanned again.
func appendString(b []byte, s string) []byte {
	b, _ = jsontext.AppendQuote(b, s) // it mends invalid UTF-8
	return b
}

// appendField appends a comma and a field whose name needs no escape, unless its value is empty.
func appendField(b []byte, name, value string) []byte {
	if value == "" {
		return b
	}
	return appendString(append(append(append(b, `,"`...), name...), `":`...), value)
}
