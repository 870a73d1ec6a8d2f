package server

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/big"
	"net/http"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// decodeJSON decodes a request's body, whatever its content type, into fields.
func decodeJSON[T any](body []byte) (fields T, err error) {
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	if !bytes.HasPrefix(body, []byte("{")) || bytes.HasPrefix(body, []byte("{\x00")) || !utf8.Valid(body) {
		return fields, notJSON(body)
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
	null            bool // and so not present
}

// UnmarshalJSONFrom implements [json.UnmarshalerFrom].
func (s *scalar) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() == '"' {
		token, err := d.ReadToken()
		*s = scalar{text: token.String(), present: true, quoted: true}
		return err
	}
	value, err := d.ReadValue()
	*s = scalar{text: string(value), present: value.Kind() != 'n', null: value.Kind() == 'n'}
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

// parseKey returns the text of a key, which is a uint64 other than 0 or a short string.
func parseKey(key scalar) (string, error) {
	text := key.text
	if !key.quoted {
		text = wholeNumber(text)
	}
	switch {
	case !key.present:
		return "", invalid("key is missing")
	case text == "0":
		return "", invalid("key must not be 0")
	case key.quoted:
		return text, checkText("key", text, maxKey)
	case text != "":
		return text, nil
	}
	if n, _ := parseNumber(key.text); n >= maxExactFloat && n <= math.MaxUint64 && strings.ContainsAny(key.text, ".eE") {
		return "", invalid("key %.40s may have lost digits as a floating-point number; send all its digits, or a string", key.text)
	}
	return "", invalid("key must be a string or a whole number from 1 to 18446744073709551615, not %.40q", key.text)
}

// maxExactFloat is where a client's floating-point numbers begin to skip whole ones.
const maxExactFloat = 1 << 53

// wholeNumber returns the digits of a uint64, also of one written as 1.0 or 1e3, or else "".
func wholeNumber(text string) string {
	if _, err := strconv.ParseUint(text, 10, 64); err == nil {
		return text
	}
	n, ok := parseNumber(text)
	switch {
	case !ok || len(text) > 64 || n >= maxExactFloat:
		return ""
	case n == 0:
		return "0"
	case n < 1:
		return ""
	}
	if exact, ok := new(big.Rat).SetString(text); ok && exact.IsInt() {
		return exact.Num().String()
	}
	return ""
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
		payload = compact(payload)
		if len(payload) > maxPayload {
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
