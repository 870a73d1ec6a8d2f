package server

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
)

// A bodyRoute is a route that takes the request's body.
type bodyRoute func(w http.ResponseWriter, r *http.Request, body []byte) error

// withBody reads a request's body, and counts it against the budget until serve returns.
func (s *Server) withBody(serve bodyRoute) route {
	return func(w http.ResponseWriter, r *http.Request) error {
		var held int64
		defer func() { s.memory.bodies.giveBack(held) }()
		body, err := readBody(r, func(size int64) bool {
			ok := s.memory.bodies.take(r.Context(), copies*size-held, roomPatience)
			if ok {
				held = copies * size
			}
			return ok
		})
		if err != nil {
			return err
		}
		return serve(w, r, body)
	}
}

// readBody calls reserve before it makes room for a body of so many bytes.
func readBody(r *http.Request, reserve func(size int64) bool) ([]byte, error) {
	if r.ContentLength > maxBody {
		return nil, bodyTooLarge()
	}
	// The room is a byte more than the body, so that reading finds its end. One of
	// unknown length is given more as it arrives.
	size := r.ContentLength
	if size < 0 {
		size = 4 << 10
	}
	var body []byte
	for {
		if !reserve(size) {
			return nil, refuseBody(r, body != nil)
		}
		body = append(make([]byte, 0, size+1), body...)
		for len(body) < cap(body) {
			n, err := r.Body.Read(body[len(body):cap(body)])
			body = body[:len(body)+n]
			switch {
			case len(body) > maxBody:
				return nil, bodyTooLarge()
			case errors.Is(err, io.EOF):
				return body, nil
			case err != nil:
				return nil, bodyError(err)
			}
		}
		size = min(8*(size+1), maxBody)
	}
}

// refuseBody reads the rest of a body, or its client might see a broken connection and
// not the answer. A client that waits to be asked for the body is not asked.
func refuseBody(r *http.Request, readingHasBegun bool) error {
	if readingHasBegun || !strings.EqualFold(r.Header.Get("Expect"), "100-continue") {
		_ = discardBody(r)
	}
	return noMemory()
}

func discardBody(r *http.Request) error {
	switch _, err := io.CopyN(io.Discard, r.Body, maxBody+1); {
	case err == nil:
		return bodyTooLarge()
	case errors.Is(err, io.EOF):
		return nil
	default:
		return bodyError(err)
	}
}

func bodyError(err error) error {
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return refuse(http.StatusRequestTimeout, "the body did not arrive in time")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return invalid("the body is shorter than its Content-Length")
	}
	return invalid("the body cannot be read: %v", err)
}

func bodyTooLarge() error {
	return refuse(http.StatusRequestEntityTooLarge, "the body is over the limit of 2 MiB")
}

// notJSON says what a body is that is no JSON object in UTF-8.
func notJSON(body []byte) error {
	starts := func(prefixes ...string) bool {
		for _, prefix := range prefixes {
			if bytes.HasPrefix(body, []byte(prefix)) {
				return true
			}
		}
		return false
	}
	name, _, hasValue := bytes.Cut(body, []byte("="))
	switch {
	case len(body) == 0:
		return invalid("the body is empty; send a JSON object")
	case starts("\x1f\x8b"):
		return invalid("the body is compressed with gzip; send it uncompressed")
	case starts("\x78\x01", "\x78\x5e", "\x78\x9c", "\x78\xda", "\x28\xb5\x2f\xfd"):
		return invalid("the body is compressed with deflate or zstd; send it uncompressed")
	case starts("\xff\xfe", "\xfe\xff", "{\x00", "\x00{"):
		return invalid("the body is UTF-16; send UTF-8")
	case starts("--"):
		return invalid("the body is a multipart form; send a JSON object")
	case starts("%7B", "%7b"):
		return invalid("the body is percent-encoded, as a form is; send the JSON object as it is")
	case starts("'"):
		return invalid("the body is still in single quotes, which Windows's shell does not remove; send a JSON object")
	case starts("{"):
		return invalid("the body is not UTF-8")
	case hasValue && !bytes.ContainsAny(name, "\"<[ \n"):
		return invalid("the body is a form, with the field %.40q; send a JSON object", name)
	}
	return invalid("the body must be a JSON object, but it starts with %.1q", body)
}
