package turn

import (
	"context"
	"encoding/json"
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
}

func (r *record) held() bool { return r.until.After(r.Now) }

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

// read decodes a whole record.
func (t Turn) read(value string, stamp backend.Stamp) (*record, error) {
	r, err := parseRecord(value)
	if err != nil {
		return nil, t.damaged(value)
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
		return nil, t.damaged(value)
	}
	return r, nil
}

// An action is what a change does to the lease.
type action string

const (
	keep   action = "keep"
	take   action = "take"   // one that is free or has lapsed
	retake action = "retake" // one's own, with a new token
	free   action = "free"   // one's own
	revoke action = "break"  // free one that has lapsed
)

func (a action) grants() bool { return a == take || a == retake }

// keepTTL leaves a record's expiry as it is.
const keepTTL = -1

// A change is a write of the record's state, and what goes with it. A nil
// state forgets the name.
type change struct {
	lease  action
	ttl    int64 // in ms; 0 is for ever
	entry  *Run  // for the history
	notify bool  // wake the name's timers everywhere
	edit   bool  // it is someone's order, not a claim or a result, so replicas confirm it
	report error // for the caller, if the change is made
}

// update lets decide edit the record's state, and stores the result. If the
// record has changed meanwhile, it calls decide again with the newer one. It
// starts from r, or from a look if r is nil, and returns the record as it left
// it, with the change that was made, if any.
func (t Turn) update(ctx context.Context, r *record, decide func(*record) (*change, error)) (*record, *change, error) {
	var err error
	if r == nil {
		r, err = t.look(ctx, 0)
	}
	for err == nil {
		var (
			ch      *change
			swapped bool
		)
		if ch, err = decide(r); ch == nil || err != nil {
			return r, nil, err
		}
		if r, swapped, err = t.swap(ctx, r, ch); swapped {
			return r, ch, nil
		}
	}
	return nil, nil, err
}

func (t Turn) swap(ctx context.Context, r *record, ch *change) (_ *record, swapped bool, err error) {
	body, ttl := "", "keep"
	if r.state != nil {
		if body = r.state.encode(); r.body == "" {
			if err := t.turns.index.Enter(ctx, t.entry(r.Now)); err != nil {
				return nil, false, err
			}
		}
	}
	if ch.ttl != keepTTL {
		ttl = itoa(ch.ttl)
	}
	// Most swaps need neither the history nor a wake-up, and each argument costs.
	verb, args := "swap", append(make([]string, 0, 7), string(ch.lease), itoa(r.revision), ttl, body)
	if ch.entry != nil || body == "" {
		var entry []byte
		if ch.entry != nil {
			if entry, err = json.Marshal(ch.entry); err != nil {
				return nil, false, err
			}
		}
		verb, args = "swap+log", append(args, string(entry))
	}
	if ch.notify && t.kind == run.Timer {
		verb, args = verb+"+wake", append(args, t.turns.channel, t.name)
	}

	batcher := t.turns.swaps
	if ch.edit {
		batcher = t.turns.edits
	}
	c, err := t.do(ctx, batcher, verb, args...)
	if err != nil {
		return nil, false, err
	}
	next, err := t.read(c.text, c.stamp)
	if err != nil || c.status == current {
		return next, false, err
	}
	next.body, next.state = body, r.state
	return next, true, nil
}
