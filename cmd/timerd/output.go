package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/alecthomas/kong"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/display"
	"github.com/timer/timer/internal/queue"
)

// format is the flag that chooses between tables and JSON.
type format struct {
	JSON bool `help:"Print JSON instead of a table."`
}

// text is a string that need not be UTF-8. Both kong and encoding/json would
// replace its stray bytes, and so make two names one.
type text string

func (t *text) Decode(ctx *kong.DecodeContext) error {
	token, err := ctx.Scan.PopValue("text")
	*t = text(token.String())
	return err
}

//nolint:unparam // encoding.TextMarshaler has the error
func (t text) MarshalText() ([]byte, error) { return []byte(display.ValidUTF8(string(t))), nil }

// jsonTime is t for JSON: in UTC, or null if it is zero.
func jsonTime(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC())
}

// marshal returns v as one line of JSON that is safe to show in a terminal.
func marshal[T any](v T) (string, error) {
	var raw bytes.Buffer
	encoder := json.NewEncoder(&raw)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return "", err
	}
	line := strings.TrimSuffix(raw.String(), "\n")
	if !strings.ContainsFunc(line, display.Hidden) {
		return line, nil
	}
	var safe strings.Builder
	for _, r := range line {
		if !display.Hidden(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	return safe.String(), nil
}

// printObject prints v as indented JSON.
func printObject[T any](c *console, v T) error {
	line, err := marshal(v)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(c.out, display.Payload([]byte(line)))
	return err
}

// A listing says how items are printed, in a table and in JSON.
type listing[T, J any] struct {
	header []string
	row    func(T) []cell
	object func(T) J
}

// print prints items as they come, and returns how many there were. After an
// error a JSON array stays open, so that nobody takes it for the whole.
func (l listing[T, J]) print(c *console, f format, items iter.Seq2[T, error]) (n int, err error) {
	if f.JSON {
		return l.printArray(c, items)
	}
	t := newTable(c.out, l.header...)
	for item, err := range items {
		if err == nil {
			err = t.row(l.row(item)...)
		}
		if err != nil {
			return t.rows, cmp.Or(err, t.flush())
		}
	}
	return t.rows, t.flush()
}

func (l listing[T, J]) printArray(c *console, items iter.Seq2[T, error]) (n int, err error) {
	out, before := bufio.NewWriter(c.out), "[\n  "
	for item, err := range items {
		var line string
		if err == nil {
			line, err = marshal(l.object(item))
		}
		if err == nil {
			_, err = out.WriteString(before + line)
		}
		if err != nil {
			return n, cmp.Or(err, out.Flush())
		}
		n++
		before = ",\n  "
	}
	end := "\n]\n"
	if n == 0 {
		end = "[]\n"
	}
	_, _ = out.WriteString(end) // Flush repeats the error
	return n, out.Flush()
}

// each yields items that are already at hand.
func each[T any](items []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}

// atMost stops items after n of them, unless n is 0.
func atMost[T any](n int, items iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		count := 0
		for item, err := range items {
			count++
			if !yield(item, err) || count == n {
				return
			}
		}
	}
}

// remark prints a line for the reader that is no part of the result, so that
// it stays out of a pipe. JSON comes without remarks.
func (f format) remark(c *console, line string) {
	if !f.JSON {
		_, _ = fmt.Fprintln(c.err, display.Text(line))
	}
}

// A changeReport is what a command that changes something has done.
type changeReport struct {
	Name   text        `json:"name"`
	Kind   timer.Kind  `json:"kind,omitzero"`
	Space  queue.Space `json:"space,omitzero"`
	ID     text        `json:"id,omitzero"`
	Action string      `json:"action"`
	Was    queue.State `json:"was,omitzero"`
	Count  *int        `json:"count,omitzero"`
}

// printChange prints a report as JSON, or else the sentences that tell it.
func (f format) printChange(c *console, o changeReport, sentences string) error {
	if f.JSON {
		return printObject(c, o)
	}
	_, err := fmt.Fprintln(c.out, display.Text(sentences))
	return err
}
