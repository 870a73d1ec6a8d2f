package server

import (
	"iter"
	"net/http"
)

const (
	chunkSize = 32 << 10

	// streamMemory is what a listing may hold: a page of tasks from Redis, and the text
	// of one. It takes that before it reads any.
	streamMemory = 3 * maxPayload
)

// A listFormat says how the items of a listing are put together.
type listFormat struct{ contentType, start, beforeEach, between, end string }

var (
	textLines = listFormat{contentType: "text/plain; charset=utf-8"}
	jsonArray = listFormat{contentType: "application/json", start: "[", beforeEach: "\n", between: ",", end: "]\n"}
)

// stream writes a listing a chunk at a time. After the first, an error breaks the
// connection, so that a part does not pass for the whole.
func stream[T any](w http.ResponseWriter, r *http.Request, memory *share, format listFormat, items iter.Seq2[T, error], appendItem func(T, []byte) []byte) error {
	if !memory.take(r.Context(), streamMemory, roomPatience) {
		return noMemory()
	}
	defer memory.giveBack(streamMemory)
	b, separator, isBegun := []byte(format.start), "", false
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Type", format.contentType)
	for item, err := range items {
		if err != nil && isBegun {
			panic(http.ErrAbortHandler)
		}
		if err != nil {
			return err
		}
		b = appendItem(item, append(append(b, separator...), format.beforeEach...))
		separator = format.between
		if len(b) < chunkSize {
			continue
		}
		isBegun = true
		setWriteTimeout(w, clientTimeout)
		if _, err := w.Write(b); err != nil {
			return nil
		}
		b = b[:0]
	}
	setWriteTimeout(w, clientTimeout)
	_, _ = w.Write(append(b, format.end...))
	return nil
}

// logDamaged tells of a task that a listing leaves out.
func (s *Server) logDamaged(id string, err error) {
	s.backend.Log().Error("timer: a task cannot be listed", "id", id, "error", err)
}
