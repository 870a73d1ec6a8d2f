package main

import (
	"bufio"
	"io"
	"os"
	"strings"
	"time"

	"github.com/rivo/uniseg"
	"golang.org/x/term"

	"github.com/timer/timer/internal/display"
)

const (
	// measuredRows is how many rows a table holds back, to size its columns.
	measuredRows = 500
	// widestColumn keeps one long name from pushing every other row apart.
	widestColumn = 48
	// A note is cut to what is left of the terminal's line, within these bounds.
	shortestNote, longestNote = 24, 120
)

// A colour is the parameter of a terminal's SGR sequence.
type colour string

const (
	plain  colour = ""
	faint  colour = "2"
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
	cyan   colour = "36"
)

// A cell is any text: the table makes it printable.
type cell struct {
	text   string
	colour colour
	right  bool // aligned so, as a number is
	note   bool // may be cut short
}

func word(text string) cell             { return cell{text: text} }
func tinted(c colour, text string) cell { return cell{text: text, colour: c} }
func note(text string) cell             { return cell{text: text, note: true} }
func number(n int) cell                 { return cell{text: display.Count(n), right: true} }

// relativeCell is t relative to now, or a dash if it is zero.
func relativeCell(t, now time.Time) cell {
	if t.IsZero() {
		return tinted(faint, "-")
	}
	return word(display.Relative(t, now))
}

// localTime is t in the local zone, which is the one that the reader's logs and
// clock are likely to show.
func localTime(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }

// localAndRelative is t both ways, or "never".
func localAndRelative(t, now time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return localTime(t) + "  (" + display.Relative(t, now) + ")"
}

// A table prints aligned rows. Unlike a tabwriter it streams, and knows how
// wide characters are. Without rows it prints nothing.
type table struct {
	out      *bufio.Writer
	header   []string
	held     [][]cell
	widths   []int
	rows     int
	coloured bool
	columns  int // of the terminal; 0 if there is none
}

func newTable(w io.Writer, header ...string) *table {
	t := &table{out: bufio.NewWriter(w), header: header}
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		t.columns, _, _ = term.GetSize(int(f.Fd()))
		t.coloured = os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "" && os.Getenv("TERM") != "dumb"
	}
	return t
}

// row adds a row. If it fails, so does flush.
func (t *table) row(cells ...cell) error {
	t.rows++
	if t.rows == 1 && t.header != nil {
		titles := make([]cell, len(t.header))
		for i, title := range t.header {
			titles[i] = cell{text: title, colour: faint, right: i < len(cells) && cells[i].right}
		}
		t.hold(titles)
	}
	t.hold(cells)
	if len(t.held) >= measuredRows {
		return t.flush()
	}
	return nil
}

// field adds a label and a value that may have several lines. An empty value
// adds nothing.
func (t *table) field(label string, value cell) {
	for line := range strings.Lines(value.text) {
		line = strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    ")
		_ = t.row(tinted(faint, label), tinted(value.colour, line))
		label = ""
	}
}

func (t *table) hold(cells []cell) {
	for i := range cells {
		if i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		if c := &cells[i]; !c.note {
			c.text = display.Text(c.text)
			if w := width(c.text); w <= widestColumn {
				t.widths[i] = max(t.widths[i], w)
			}
		}
	}
	t.held = append(t.held, cells)
}

func (t *table) write(cells []cell) {
	const gap = 2
	at, start := 0, 0 // of the cursor, and of the cell's column
	for i, c := range cells {
		if c.note {
			c.text = display.Clip(c.text, t.room(max(start, at+gap)))
		}
		if c.text != "" {
			w, from := width(c.text), start
			if c.right {
				from += t.widths[i] - w
			}
			if i > 0 {
				from = max(from, at+gap)
			}
			if t.coloured && c.colour != plain {
				c.text = "\x1b[" + string(c.colour) + "m" + c.text + "\x1b[0m"
			}
			_, _ = t.out.WriteString(strings.Repeat(" ", max(from-at, 0)))
			_, _ = t.out.WriteString(c.text)
			at = from + w
		}
		start += t.widths[i] + gap
	}
	_ = t.out.WriteByte('\n')
}

// room returns how long a note may be that starts in the given column.
func (t *table) room(column int) int {
	if t.columns == 0 {
		return longestNote
	}
	return min(max(t.columns-column, shortestNote), longestNote)
}

func (t *table) flush() error {
	for _, cells := range t.held {
		t.write(cells)
	}
	t.held = t.held[:0]
	return t.out.Flush()
}

func width(s string) int {
	for i := range len(s) {
		if s[i] > '~' {
			return uniseg.StringWidth(s)
		}
	}
	return len(s)
}
