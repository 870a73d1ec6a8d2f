package server

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// readJSON decodes the request's body, whatever its content type, into fields.
func readJSON[T any](w http.ResponseWriter, r *http.Request) (fields T, err error) {
	body, err := readBody(w, r)
	if err != nil {
		return fields, err
	}
	return decodeJSON[T](body)
}

func readBody(w http.ResponseWriter, r *http.Request) (body []byte, err error) {
	if r.ContentLength > maxBody {
		return nil, bodyTooLarge()
	}
	// Memory follows the bytes that arrive, not those that are announced.
	if r.ContentLength > 0 && r.ContentLength <= 64<<10 {
		body = make([]byte, r.ContentLength)
		_, err = io.ReadFull(r.Body, body)
	} else {
		body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, bodyTooLarge()
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, refuse(http.StatusRequestTimeout, "the body did not arrive in time")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, invalid("the body is shorter than its Content-Length")
	case err != nil:
		return nil, invalid("the body cannot be read: %v", err)
	}
	return body, nil
}

func bodyTooLarge() error {
	return refuse(http.StatusRequestEntityTooLarge, "the body is over the limit of 2 MiB")
}

// decodeJSON takes an empty body for an empty object.
func decodeJSON[T any](body []byte) (fields T, err error) {
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	switch {
	case len(body) == 0:
		return fields, nil
	case !utf8.Valid(body):
		return fields, invalid("the body is not UTF-8")
	case body[0] != '{':
		return fields, invalid("the body must be a JSON object, but it starts with %.1q", body)
	}
	// Version 2 of encoding/json reads a payload once, where version 1 does twice.
	err = json.Unmarshal(body, &fields, leniently)
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fields, invalid("the body is not valid JSON: %v, at byte %d", syntax.Err, syntax.ByteOffset)
	}
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok {
		want := strings.Replace(fmt.Sprint(wrong.GoType), "[]string", "list of strings", 1)
		return fields, invalid("%.40s must be a %s", strings.TrimPrefix(string(wrong.JSONPointer), "/"), want)
	}
	return fields, err
}

// leniently takes whatever the original servers did. It never changes.
var leniently = json.JoinOptions(json.MatchCaseInsensitiveNames(true), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// A scalar is a field that clients write with or without quotes.
type scalar struct {
	text            string
	present, quoted bool
}

// UnmarshalJSONFrom takes null for absent.
func (s *scalar) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() == '"' {
		token, err := d.ReadToken()
		*s = scalar{token.String(), true, true}
		return err
	}
	value, err := d.ReadValue()
	*s = scalar{text: string(value), present: value.Kind() != 'n'}
	return err
}

// boolean is false if s is absent.
func (s scalar) boolean(field string) (bool, error) {
	if !s.present {
		return false, nil
	}
	value, err := strconv.ParseBool(strings.ToLower(strings.TrimSpace(s.text)))
	if err != nil {
		return false, invalid("%s must be true or false, not %.40q", field, s.text)
	}
	return value, nil
}

// checkKey refuses what is neither a uint64 nor a short string, and 0.
func checkKey(key scalar) error {
	switch {
	case !key.present:
		return invalid("key is missing")
	case key.text == "0":
		return invalid("key must not be 0")
	case key.quoted:
		return checkText("key", key.text, maxKey)
	}
	if _, err := strconv.ParseUint(key.text, 10, 64); err != nil {
		return invalid("key must be a string or a whole number from 1 to 18446744073709551615, not %.40q", key.text)
	}
	return nil
}

// checkName refuses what cannot name a category or a queue.
func checkName(what, name string) error {
	if strings.ContainsFunc(name, func(r rune) bool { return r == '/' || unicode.IsControl(r) }) {
		return invalid("%s %.40q has a slash or a control character", what, name)
	}
	return checkText(what, name, maxName)
}

func checkText(what, text string, limit int) error {
	switch {
	case text == "":
		return invalid("%s is empty", what)
	case len(text) > limit:
		return invalid("%s has %d bytes; the limit is %d", what, len(text), limit)
	case strings.ContainsRune(text, utf8.RuneError):
		// Decoding gives every broken sequence this one value, so keys would collide.
		return invalid("%s is not valid Unicode", what)
	}
	return nil
}

// checkPayload returns the JSON to store, which is null if there was none.
func checkPayload(field string, payload jsontext.Value) (jsontext.Value, error) {
	switch {
	case payload == nil:
		return jsontext.Value("null"), nil
	case len(payload) > maxPayload:
		if payload = compact(payload); len(payload) > maxPayload {
			return nil, refuse(http.StatusRequestEntityTooLarge, "%s has %d bytes; the limit is 1 MiB", field, len(payload))
		}
	}
	return payload, nil
}

// compact removes the white space from valid JSON, in place.
func compact(valid jsontext.Value) jsontext.Value {
	_ = valid.Compact()
	return valid
}
