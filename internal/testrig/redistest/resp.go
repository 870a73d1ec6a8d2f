package redistest

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"strconv"
)

// readMessage appends one RESP2 or RESP3 value to buf. It returns nil with an error.
func readMessage(r *bufio.Reader, buf []byte) ([]byte, error) {
	line, err := r.ReadBytes('\n')
	if err != nil {
		return nil, err
	}
	buf = append(buf, line...)
	n, _ := strconv.Atoi(string(bytes.TrimSpace(line[1:])))
	switch line[0] {
	case '$', '=', '!':
		if n >= 0 {
			start := len(buf)
			buf = append(buf, make([]byte, n+len("\r\n"))...)
			if _, err := io.ReadFull(r, buf[start:]); err != nil {
				return nil, err
			}
		}
	case '%':
		n *= 2
		fallthrough
	case '*', '~', '>':
		for range n {
			buf, err = readMessage(r, buf)
			if err != nil {
				return nil, err
			}
		}
	}
	return buf, nil
}

// readCommand reads an array of strings that is not empty.
func readCommand(r *bufio.Reader) (command []string, err error) {
	message, err := readMessage(r, nil)
	if err != nil {
		return nil, err
	}
	_, rest, _ := bytes.Cut(message, []byte("\r\n"))
	for bytes.HasPrefix(rest, []byte("$")) {
		header, body, _ := bytes.Cut(rest, []byte("\r\n"))
		n, _ := strconv.Atoi(string(header[1:]))
		command = append(command, string(body[:n]))
		rest = body[n+len("\r\n"):]
	}
	if len(command) == 0 {
		return nil, fmt.Errorf("%q is no command", message)
	}
	return command, nil
}

func encodeCommand(command []string) []byte {
	message := fmt.Appendf(nil, "*%d\r\n", len(command))
	for _, arg := range command {
		message = fmt.Appendf(message, "$%d\r\n%s\r\n", len(arg), arg)
	}
	return message
}

func isError(reply []byte) bool { return bytes.HasPrefix(reply, []byte("-")) }
