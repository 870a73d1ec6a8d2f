package command

import (
	"bufio"
	"bytes"
	"io"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

const (
	// maxLine is the most that is passed on as one line.
	maxLine = 8 << 10
	// tailBytes is how much of the output goes into an error. With the exit status, it fits
	// the 400 bytes that a job's history keeps.
	tailBytes = 300
	// drainWait is how long the output is waited for once the command has ended. A program
	// that has left the session may keep it open for good.
	drainWait = time.Second
)

// An output passes on the lines that a command prints, and keeps the last of them.
type output struct {
	drained chan struct{}

	mu   sync.Mutex
	last []byte
}

// readOutput reads from to its end, in the background, and closes it.
func readOutput(from io.ReadCloser, each func(line string)) *output {
	o := &output{drained: make(chan struct{})}
	go func() {
		defer close(o.drained)
		defer from.Close()
		lines := bufio.NewScanner(from)
		lines.Split(splitLines)
		for lines.Scan() {
			o.keep(lines.Bytes())
			each(strings.TrimRight(lines.Text(), "\r\n"))
		}
	}()
	return o
}

// splitLines gives lines with their endings, and cuts a long one between two characters.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexByte(data[:min(len(data), maxLine+1)], '\n') + 1
	switch {
	case end > 0:
	case len(data) > maxLine:
		end = maxLine
		for end > maxLine-utf8.UTFMax && !utf8.RuneStart(data[end]) {
			end--
		}
	case atEOF && len(data) > 0:
		end = len(data)
	default:
		return 0, nil, nil
	}
	return end, data[:end], nil
}

func (o *output) keep(line []byte) {
	if len(bytes.TrimSpace(line)) == 0 {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.last = append(o.last, line...)
	if over := len(o.last) - 2*tailBytes; over > 0 {
		o.last = o.last[:copy(o.last, o.last[over:])]
	}
}

// tail returns the last of the output, without its blank lines. The command must have ended.
func (o *output) tail() string {
	select {
	case <-o.drained:
	case <-time.After(drainWait):
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	text := strings.TrimSpace(strings.ReplaceAll(string(o.last), "\r\n", "\n"))
	if len(text) > tailBytes {
		return "..." + strings.ToValidUTF8(text[len(text)-tailBytes:], "")
	}
	return text
}
