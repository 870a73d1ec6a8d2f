package turn

import (
	"context"
	"encoding/json"
	"time"

	"github.com/timer/timer/internal/run"
)

// An action is what a change does to the lease.
type action string

const (
	keep        action = "keep"
	take        action = "take"    // one that is free or has lapsed
	retake      action = "retake"  // one's own or a back-off's, with a new token
	free        action = "free"    // one's own or a back-off's
	breakLapsed action = "break"   // free one that has lapsed
	reserve     action = "reserve" // one's own, for nobody, until a given time
	revoke      action = "revoke"  // take its token away
	shorten     action = "shorten" // make it last one TTL from now
)

func (a action) grants() bool { return a == take || a == retake }

// taking returns the action that takes a lease which is not held.
func (r *record) taking() action {
	if r.backingOff() {
		return retake
	}
	return take
}

// clearing returns the action that frees a lease which is not held.
func (r *record) clearing() action {
	if r.backingOff() {
		return free
	}
	return breakLapsed
}

// keepTTL leaves a record's expiry as it is.
const keepTTL = -1

// A change is a write of the record's state and annex, and what goes with it. A nil
// state forgets the name.
type change struct {
	lease  action
	until  time.Time // for reserve
	ttl    int64     // in ms; 0 is for ever
	entry  *Run      // for the history
	notify bool      // wake the name's timers everywhere
	edit   bool      // it is someone's order, not a claim or a result, so replicas confirm it

	// The rest is for the caller, if the change is made.
	report error
	again  bool      // it only clears the way, so decide once more
	due    time.Time // since when the run that it begins has been
}

// A decider edits a record, and returns the change to store, if any.
type decider func(*record) (*change, error)

// update lets decide edit the record, and stores the result. If the record has
// changed meanwhile, it calls decide again with the newer one. It starts from r, or
// from a look if r is nil, and returns the record as it left it, with the change
// that was made, if any.
func (t Turn) update(ctx context.Context, r *record, decide decider) (*record, *change, error) {
	for {
		var err error
		if r == nil || !r.annexRead && r.needsAnnex() {
			r, err = t.look(ctx)
			if err != nil {
				return nil, nil, err
			}
		}
		ch, err := decide(r)
		if ch == nil || err != nil {
			return r, nil, err
		}
		if !r.annexRead && !r.annex.empty() {
			r = nil // writing it unread could lose what is there
			continue
		}
		next, swapped, err := t.swap(ctx, r, ch)
		switch {
		case err != nil:
			return nil, nil, err
		case swapped:
			return next, ch, nil
		case r.annexText != "":
			r = nil // the newer record has come without its annex
		default:
			r = next
		}
	}
}

// updateFully is update until a change does more than clear the way. It returns the
// reports of all of them, also with an error.
func (t Turn) updateFully(ctx context.Context, r *record, decide decider) (_ *record, _ *change, reports []error, _ error) {
	for {
		next, ch, err := t.update(ctx, r, decide)
		if ch != nil && ch.report != nil {
			reports = append(reports, ch.report)
		}
		if ch == nil || !ch.again {
			return next, ch, reports, err
		}
		r = next
	}
}

// swap returns the record as it is afterwards, whether or not it was swapped.
func (t Turn) swap(ctx context.Context, r *record, ch *change) (_ *record, swapped bool, err error) {
	body := ""
	if r.state != nil {
		body = r.state.encode()
	}
	if body != "" && r.body == "" {
		if err := t.turns.index.Enter(ctx, t.entry(r.Now)); err != nil {
			return nil, false, err
		}
	}
	if ch.lease != keep && ch.lease != revoke && ch.lease != shorten {
		r.annex.Interrupted = nil
	}
	r.dropVoid()
	annexText, err := r.annex.encode()
	if err != nil {
		return nil, false, err
	}
	verb, args, err := t.swapArguments(r, ch, body, annexText)
	if err != nil {
		return nil, false, err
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
	next.body = body
	next.state = r.state
	next.annex = r.annex
	next.annexText = annexText
	next.annexRead = r.annexRead
	return next, true, nil
}

// swapArguments returns the shortest verb of swap.lua that makes a change. Most need neither
// the history, the annex nor a wake-up, and each argument costs.
func (t Turn) swapArguments(r *record, ch *change, body, annexText string) (verb string, args []string, err error) {
	ttl := "keep"
	if ch.ttl != keepTTL {
		ttl = itoa(ch.ttl)
	}
	entry := "none"
	if body == "" {
		entry = "" // which deletes the history
	} else if ch.entry != nil {
		text, err := json.Marshal(ch.entry)
		if err != nil {
			return "", nil, err
		}
		entry = string(text)
	}
	channel := ""
	if ch.notify && (t.kind == run.Timer || t.kind == run.Leader) {
		channel = t.turns.channel
	}

	verb = "swap"
	args = append(make([]string, 0, 7), string(ch.lease), itoa(r.revision), ttl, body)
	if annexText != r.annexText || ch.lease == reserve {
		return "swap+annex", append(args, entry, annexText, itoa(ch.until.UnixMicro()), channel, t.name), nil
	}
	if entry != "none" {
		verb += "+log"
		args = append(args, entry)
	}
	if channel != "" {
		verb += "+wake"
		args = append(args, channel, t.name)
	}
	return verb, args, nil
}
