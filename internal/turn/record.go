package turn

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/run"
)

// A record is what Redis held for a name at the time of its stamp.
type record struct {
	backend.Stamp
	revision, token int64
	until           time.Time // of the lease; zero once it is freed
	body            string
	state           *state   // the body, decoded; nil for a new name or a rate limit
	rate            [3]int64 // a rate limit's body, decoded

	annex     annex
	annexText string // as it is stored
	annexRead bool
}

// held reports whether a run has the lease.
func (r *record) held() bool { return r.until.After(r.Now) && !r.backingOff() }

// reserved reports whether the lease has a time but no token, so that nobody can
// renew it. That is so after an interruption, and during a back-off, which a process
// that does not read the annex takes for a run.
func (r *record) reserved() bool { return r.token == 0 && !r.until.IsZero() }

// backingOff reports whether an attempt has failed, and the next has not begun.
func (r *record) backingOff() bool { return r.reserved() && r.annex.Retry != nil }

// interrupted returns the run whose lease has been revoked, if it is the last to have had it.
func (r *record) interrupted() *interruption {
	if !r.reserved() || r.backingOff() {
		return nil
	}
	return r.annex.Interrupted
}

var errFormat = errors.New("not a record of format 1")

// parseRecord reads a record's header. An empty value is a missing record.
func parseRecord(value string) (*record, error) {
	if value == "" {
		return &record{}, nil
	}
	rest, ok := strings.CutPrefix(value, "1 ")
	var numbers [3]int64
	if ok {
		rest, ok = cutNumbers(rest, numbers[:])
	}
	if !ok {
		return nil, errFormat
	}
	r := &record{revision: numbers[0], token: numbers[1], body: rest}
	if numbers[2] != 0 {
		r.until = time.UnixMicro(numbers[2])
	}
	return r, nil
}

// cutNumbers reads numbers as the script writes them, each followed by a space.
func cutNumbers(text string, numbers []int64) (rest string, ok bool) {
	for i := range numbers {
		var field string
		field, text, ok = strings.Cut(text, " ")
		n, err := strconv.ParseUint(field, 10, 62)
		if !ok || err != nil || len(field) > 1 && field[0] == '0' {
			return "", false
		}
		numbers[i] = int64(n)
	}
	return text, true
}

// read decodes a whole record, without its annex.
func (t Turn) read(value string, stamp backend.Stamp) (*record, error) {
	r, err := parseRecord(value)
	if err != nil {
		return nil, damaged(t.key(), value)
	}
	r.Stamp = stamp
	r.Now = r.Now.UTC()
	sound := true
	switch {
	case r.body == "":
	case t.kind == run.RateLimit:
		rest, ok := cutNumbers(r.body+" ", r.rate[:])
		sound = ok && rest == ""
	default:
		r.state = decodeState(r.body)
		sound = r.state != nil
	}
	if !sound {
		return nil, damaged(t.key(), value)
	}
	return r, nil
}
