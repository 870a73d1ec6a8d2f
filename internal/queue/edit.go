package queue

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/script"
)

// How many tasks of one Put share a script call: plain ones, and those that may each
// change a lane or two.
const maxPlainPut, maxLanePut = 1000, 128

// A Spec is a task to schedule: At or After, not both. Neither means now.
type Spec struct {
	ID      string
	Payload string
	At      time.Time
	After   time.Duration
	Lane    string
	MaxWait time.Duration
	Repeat  *Repeat // nil runs it once
	Paused  bool    // the put also pauses it; false ends no pause

	// Trace is the context of the call that puts it. If that is empty, the store's
	// tracer takes it from the call.
	Trace string

	verbatim string // if set, the due time and the options for edit.lua
}

// Put creates or replaces tasks. If any is invalid it writes none. One that cannot be
// put over what is stored fails alone. After any other error, some may have been written.
// The caller must not use specs afterwards.
func (q *Queue) Put(ctx context.Context, specs ...Spec) error {
	repeating := false
	for _, s := range specs {
		if err := q.check(s); err != nil {
			return err
		}
		repeating = repeating || s.Repeat != nil
	}
	q.addTrace(ctx, specs)
	if repeating {
		return q.putMixed(ctx, specs)
	}
	return q.putOnce(ctx, specs)
}

// putOnce puts tasks that do not repeat.
func (q *Queue) putOnce(ctx context.Context, specs []Spec) (refusal error) {
	for len(specs) > 0 {
		n := q.fitInOneCall(specs)
		_, err := q.edit(ctx, "put", specs[:n])
		if err != nil && !isRefusal(err) {
			return err
		}
		refusal = cmp.Or(refusal, err)
		specs = specs[n:]
	}
	return refusal
}

// isRefusal reports whether a put's error comes of what is stored under an id. The put
// goes on then, or that task would keep the same others from being put at every try.
func isRefusal(err error) bool {
	return errors.Is(err, backend.ErrDamaged) || errors.Is(err, backend.ErrInvalid)
}

// addTrace gives the specs the trace of the call, if the store has a tracer.
func (q *Queue) addTrace(ctx context.Context, specs []Spec) {
	if q.backend.Tracer == nil {
		return
	}
	trace := q.backend.Tracer.Carry(ctx)
	for i := range specs {
		specs[i].Trace = cmp.Or(specs[i].Trace, trace)
	}
}

// fitInOneCall returns how many of the first specs share a script call.
func (q *Queue) fitInOneCall(specs []Spec) int {
	most, bytes := maxPlainPut, 0
	for i, s := range specs {
		if !s.isPlain() || !q.isPlain.Load() {
			most = maxLanePut
		}
		bytes += s.size()
		if i > 0 && (i >= most || bytes > batch.MaxBytes) {
			return i
		}
	}
	return len(specs)
}

// Add creates a task, unless one with its id is waiting, running or done.
func (q *Queue) Add(ctx context.Context, spec Spec) (added bool, err error) {
	if err := q.check(spec); err != nil {
		return false, err
	}
	specs := []Spec{spec}
	q.addTrace(ctx, specs)
	if spec.Repeat != nil {
		return q.addRepeating(ctx, specs[0])
	}
	was, err := q.editOne(ctx, "add", specs[0])
	return err == nil && (was == "" || was == Dead), err
}

// Reset makes a task due in d, with no attempts spent. That is a repeating one's next slot.
func (q *Queue) Reset(ctx context.Context, id string, d time.Duration) (was State, err error) {
	return q.change(ctx, "reset", Spec{ID: id, After: d})
}

// Revive makes a task due now, with no attempts spent, if it is dead.
func (q *Queue) Revive(ctx context.Context, id string) (was State, err error) {
	return q.change(ctx, "revive", Spec{ID: id})
}

// Retry is like [Queue.Revive], for a task that is dead or waiting.
func (q *Queue) Retry(ctx context.Context, id string) (was State, err error) {
	return q.change(ctx, "retry", Spec{ID: id})
}

// Expedite makes a task due now and marks it Early, with no attempts spent. It
// leaves a task alone whose latest version is already running.
func (q *Queue) Expedite(ctx context.Context, id string) (was State, err error) {
	return q.change(ctx, "expedite", Spec{ID: id})
}

// Cancel deletes a task. If it has a run, that is cancelled and its lease is renewed no more.
func (q *Queue) Cancel(ctx context.Context, id string) (was State, err error) {
	return q.change(ctx, "cancel", Spec{ID: id})
}

// change edits a task that must exist, and not be done.
func (q *Queue) change(ctx context.Context, verb string, spec Spec) (State, error) {
	if err := q.check(spec); err != nil {
		return "", err
	}
	was, err := q.editOne(ctx, verb, spec)
	if err == nil && (was == "" || was == Done) {
		return "", q.Wrap(spec.ID, ErrNotFound)
	}
	return was, err
}

func (q *Queue) editOne(ctx context.Context, verb string, spec Spec) (was State, err error) {
	answers, err := q.edit(ctx, verb, []Spec{spec})
	switch answers {
	case "w":
		was = Waiting
	case "r":
		was = Running
	case "d":
		was = Dead
	case "k":
		was = Done
	}
	return was, err
}

func (q *Queue) edit(ctx context.Context, verb string, specs []Spec) (answers string, err error) {
	e := &edit{verb: verb, specs: specs}
	if err := send(ctx, q, q.edits, e); err != nil {
		return "", q.Wrap("", err)
	}
	if e.unlisted {
		q.enlist(ctx)
	}
	if i := strings.IndexByte(e.answers, 'F'); i >= 0 {
		return "", q.Wrap(specs[i].ID, backend.ErrFull)
	}
	for i, s := range specs {
		switch e.answers[i] {
		case '!':
			return "", q.Wrap(s.ID, errRecord)
		case 'R':
			return "", q.Invalidf(s.ID, "it repeats, and this put has no Repeat; cancel it first to run it only once")
		case '?':
			return "", q.Wrap(s.ID, errScheduleChanged)
		}
	}
	return e.answers, nil
}

func (q *Queue) check(s Spec) error {
	if err := backend.CheckName("the id", s.ID); err != nil {
		return q.Invalidf("", "%v", err)
	}
	switch {
	case len(s.Lane) > backend.MaxName:
		return q.Invalidf(s.ID, "%v", backend.CheckName("the lane", s.Lane))
	case s.MaxWait < 0:
		return q.Invalidf(s.ID, "MaxWait is %v; it must not be negative", s.MaxWait)
	case s.MaxWait != 0 && s.Repeat != nil:
		return q.Invalidf(s.ID, "both MaxWait and Repeat are set; a repeating task is no debounce")
	case s.At.IsZero():
		return nil
	case s.After != 0:
		return q.Invalidf(s.ID, "both At and After are set; choose one")
	case s.At.Year() < 1 || s.At.Year() > 9999:
		return q.Invalidf(s.ID, "the due time is in the year %d, not between 1 and 9999", s.At.Year())
	}
	return nil
}

func (s Spec) size() int { return len(s.ID) + len(s.Payload) + len(s.Lane) + len(s.Trace) }

// isPlain reports whether format 1 can hold the task.
func (s Spec) isPlain() bool {
	return s.Lane == "" && s.MaxWait == 0 && s.Repeat == nil && !s.Paused && s.Trace == ""
}

// when spells the due time and the options for edit.lua.
func (s Spec) when() string {
	if s.verbatim != "" {
		return s.verbatim
	}
	text := make([]byte, 0, 64)
	if s.At.IsZero() {
		text = strconv.AppendInt(append(text, '+'), micros(s.After), 10)
	} else {
		text = strconv.AppendInt(text, s.At.Add(time.Microsecond-1).UnixMicro(), 10)
	}
	if s.MaxWait != 0 {
		text = strconv.AppendInt(append(text, ",m="...), micros(s.MaxWait), 10)
	}
	return string(s.appendFields(text))
}

// appendFields spells the options that any task stores as they are.
func (s Spec) appendFields(text []byte) []byte {
	if s.Lane != "" {
		text = append(append(text, ",l="...), escape(s.Lane)...)
	}
	if s.Trace != "" {
		text = append(append(text, ",t="...), escape(s.Trace)...)
	}
	if s.Paused {
		text = append(text, ",p=1"...)
	}
	return text
}

// An edit is a call of edit.lua. Only a put has more than one spec, and only one of
// tasks that do not repeat may name an id twice.
type edit struct {
	verb  string
	specs []Spec

	offset   int // of its answers in the reply
	answers  string
	unlisted bool
}

func (q *Queue) editProtocol() batch.Protocol[*edit] {
	return batch.Protocol[*edit]{
		Script: q.scripts.edit,
		Encode: q.encodeEdits,
		Decode: func(r script.Reply, edits []*edit) error {
			text, unlisted, err := q.readStatus(r)
			if err != nil {
				return err
			}
			for _, e := range edits {
				if len(text) < e.offset+len(e.specs) {
					return errReply
				}
				e.answers, e.unlisted = text[e.offset:][:len(e.specs)], unlisted
			}
			if !unlisted && (strings.HasPrefix(edits[0].verb, "put") || strings.HasPrefix(edits[0].verb, "add")) {
				q.stayListed()
			}
			return nil
		},
		Size: func(e *edit) (items, bytes int) {
			for _, s := range e.specs {
				bytes += s.size()
			}
			return len(e.specs), bytes
		},
	}
}

// encodeEdits groups the edits by verb. They overlap in time, so any order
// among them is right.
func (q *Queue) encodeEdits(r *script.Request, edits []*edit) {
	largest, allPlain, allPuts := 0, true, true
	for _, e := range edits {
		allPuts = allPuts && e.verb == "put"
		for _, s := range e.specs {
			largest = max(largest, len(s.Payload))
			allPlain = allPlain && s.isPlain()
		}
	}
	q.begin(r, !allPlain || !q.isPlain.Load())
	r.Int(int64(largest))
	if allPlain && allPuts {
		r.Text("plain")
	} else {
		r.Text("")
	}

	if !allPuts {
		edits = slices.Clone(edits)
		slices.SortStableFunc(edits, func(a, b *edit) int { return cmp.Compare(a.verb, b.verb) })
	}
	for offset := 0; len(edits) > 0; {
		section := edits[:sectionLength(edits)]
		start := offset
		for _, e := range section {
			e.offset = offset
			offset += len(e.specs)
		}
		r.Text(section[0].verb)
		r.Int(int64(offset - start))
		for _, e := range section {
			for _, s := range e.specs {
				r.Text(s.ID)
				r.Text(s.Payload)
			}
		}
		for _, e := range section {
			for _, s := range e.specs {
				r.Text(s.when())
			}
		}
		edits = edits[len(section):]
	}
}

// sectionLength returns how many of the first edits can be applied together.
func sectionLength(edits []*edit) int {
	verb, seen := edits[0].verb, make(map[string]bool)
	for i, e := range edits {
		if e.verb != verb {
			return i
		}
		if verb == "put" {
			continue
		}
		for _, s := range e.specs {
			if seen[s.ID] {
				return i
			}
			seen[s.ID] = true
		}
	}
	return len(edits)
}
