package main

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestATableAlignsWideCharactersAndOutsizedCells(t *testing.T) {
	var out strings.Builder
	long := strings.Repeat("x", widestColumn+1)
	tb := newTable(&out, "NAME", "N", "NOTE")
	tb.columns = 40
	require.NoError(t, tb.row(word("日本語"), number(1200), note("a\tb")))
	require.NoError(t, tb.row(word("e\u0301"), number(7), note(long)))
	require.NoError(t, tb.row(word(long), number(7), note("")))
	require.NoError(t, tb.flush())
	assert.Equal(t, "NAME        N  NOTE\n"+
		"日本語  1,200  a\\tb\n"+
		"e\u0301           7  "+long[:24]+"…\n"+
		long+"  7\n", out.String())
}

func TestColourDoesNotShiftAColumn(t *testing.T) {
	var out strings.Builder
	tb := newTable(&out)
	tb.coloured = true
	require.NoError(t, tb.row(tinted(red, "no"), word("a")))
	require.NoError(t, tb.row(word("yes"), word("b")))
	require.NoError(t, tb.flush())
	assert.Equal(t, "\x1b[31mno\x1b[0m   a\nyes  b\n", out.String())
}

func numberListing() listing[int, int] {
	return listing[int, int]{row: func(n int) []cell { return []cell{number(n)} }, object: func(n int) int { return n }}
}

func TestAnEndlessListStreamsUntilItsReaderLeaves(t *testing.T) {
	for _, f := range []format{{JSON: false}, {JSON: true}} {
		r, w := io.Pipe()
		go func() {
			_, _ = io.CopyN(io.Discard, r, 100)
			_ = r.Close()
		}()
		_, err := numberListing().print(&console{out: w}, f, func(yield func(int, error) bool) {
			for n := 0; yield(n, nil); {
				n++
			}
		})
		assert.ErrorIs(t, err, io.ErrClosedPipe)
	}
}

func TestAListThatBreaksOffIsNotValidJSON(t *testing.T) {
	var out strings.Builder
	gone := errors.New("gone")
	_, err := numberListing().print(&console{out: &out}, format{JSON: true}, func(yield func(int, error) bool) {
		_ = yield(1, nil) && yield(0, gone)
	})
	assert.ErrorIs(t, err, gone)
	assert.Equal(t, "[\n  1", out.String())
}
