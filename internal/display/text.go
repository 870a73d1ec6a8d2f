// Package display puts jobs, times and users' text into the words that the
// command line and the dashboard share.
package display

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Hidden reports whether r is invisible, or acts on a terminal or on the text
// around it. The two joiners are not counted: emoji and Persian need them.
func Hidden(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7f
	}
	return r != '\u200c' && r != '\u200d' && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp)
}

// Text makes s one printable line. Hidden characters and bytes that are not
// UTF-8 become the escapes of a Go string: \n, \x1b, \u202e, \xff. It does not
// escape markup.
func Text(s string) string { return escape(s, Hidden) }

// Lines is Text, except that it keeps line breaks and tabs.
func Lines(s string) string {
	return escape(s, func(r rune) bool { return r != '\n' && r != '\t' && Hidden(r) })
}

// ValidUTF8 is Text for the bytes that are not UTF-8 alone.
func ValidUTF8(s string) string { return escape(s, func(rune) bool { return false }) }

func escape(s string, hidden func(rune) bool) string {
	var out []byte
	copied := 0
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		if r == utf8.RuneError && size == 1 || hidden(r) {
			quoted := strconv.QuoteToASCII(s[i : i+size])
			out = append(append(out, s[copied:i]...), quoted[1:len(quoted)-1]...)
			copied = i + size
		}
		i += size
	}
	if copied == 0 {
		return s
	}
	return string(append(out, s[copied:]...))
}

// Unescape undoes Text, so that a name can be typed as it was shown. A
// backslash that starts no escape stays.
func Unescape(s string) string {
	var out []byte
	for s != "" {
		r, multibyte, rest, err := strconv.UnquoteChar(s, 0)
		switch {
		case s[0] != '\\' || err != nil:
			out = append(out, s[0])
			rest = s[1:]
		case multibyte:
			out = utf8.AppendRune(out, r)
		default:
			out = append(out, byte(r)) //nolint:gosec // not multibyte, so below 256
		}
		s = rest
	}
	return string(out)
}

// Clip is Text cut to n characters, of which the last is then an ellipsis. Its
// cost depends on n, not on the length of s.
func Clip(s string, n int) string {
	s = Text(s[:min(len(s), (n+1)*utf8.UTFMax)])
	if utf8.RuneCountInString(s) <= n {
		return s
	}
	return string([]rune(s)[:max(n-1, 0)]) + "…"
}

// Payload is a whole payload as printable lines. JSON is indented, unless it
// is nested so deeply that the margins would dwarf it.
func Payload(payload []byte) string {
	var indented bytes.Buffer
	if !isShallow(payload) || json.Indent(&indented, payload, "", "  ") != nil {
		return Lines(string(payload))
	}
	return Lines(strings.TrimSpace(indented.String()))
}

func isShallow(text []byte) bool {
	const deepest = 16
	depth, quoted := 0, false
	for i := 0; i < len(text) && depth <= deepest; i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == '[' || c == '{'):
			depth++
		case !quoted && (c == ']' || c == '}'):
			depth--
		}
	}
	return depth <= deepest
}

// Count writes n with a comma between thousands.
func Count[N int | int64](n N) string {
	s := strconv.FormatInt(int64(n), 10)
	for i := len(s) - 3; i > 0 && s[i-1] != '-'; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// Plural is "1 task" or "1,200 tasks", for a noun that takes an s.
func Plural[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return Count(n) + " " + noun + "s"
}
