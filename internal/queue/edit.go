package queue

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/script"
)

// maxPut is how many tasks of one Put share a script call.
const maxPut = 1000

// A Spec is a task to schedule: At or After, not both. Neither means now.
type Spec struct {
	ID      string
	Payload string
	At      time.Time
	After   time.Duration
}

// Put creates or replaces tasks. If any is invalid it writes none; after any
// other error, some may have been written.
func (q *Queue) Put(ctx context.Context, specs ...Spec) error {
	for _, s := range specs {
		if err := q.check(s); err != nil {
			return err
		}
	}
	for len(specs) > 0 {
		n, bytes := 1, specs[0].size()
		for ; n < min(len(specs), maxPut) && bytes+specs[n].size() <= batch.MaxBytes; n++ {
			bytes += specs[n].size()
		}
		if _, err := q.edit(ctx, "put", slices.Clone(specs[:n])); err != nil {
			return err
		}
		specs = specs[n:]
	}
	return nil
}

// Add creates a task, unless one with its id is waiting or running.
func (q *Queue) Add(ctx context.Context, spec Spec) (added bool, err error) {
	was, err := q.editOne(ctx, "add", spec)
	return err == nil && was != Waiting && was != Running, err
}

// Reset makes a task due in d, with no attempts spent.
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

// Cancel deletes a task, and cancels the context of its run if it has one.
func (q *Queue) Cancel(ctx context.Context, id string) (was State, err error) {
	return q.change(ctx, "cancel", Spec{ID: id})
}

// change edits a task that must exist.
func (q *Queue) change(ctx context.Context, verb string, spec Spec) (State, error) {
	was, err := q.editOne(ctx, verb, spec)
	if err == nil && was == "" {
		return "", q.Wrap(spec.ID, ErrNotFound)
	}
	return was, err
}

func (q *Queue) editOne(ctx context.Context, verb string, spec Spec) (was State, err error) {
	if err := q.check(spec); err != nil {
		return "", err
	}
	answers, err := q.edit(ctx, verb, []Spec{spec})
	switch answers {
	case "w":
		was = Waiting
	case "r":
		was = Running
	case "d":
		was = Dead
	}
	return was, err
}

func (q *Queue) edit(ctx context.Context, verb string, specs []Spec) (answers string, err error) {
	e := &edit{verb: verb, specs: specs}
	if err := q.edits.Do(ctx, q.shard, e); err != nil {
		return "", q.Wrap("", q.explain(err))
	}
	if e.unlisted {
		q.enlist(ctx)
	}
	for i, s := range specs {
		switch e.answers[i] {
		case '!':
			return "", q.Wrap(s.ID, errRecord)
		case 'F':
			return "", q.Wrap(s.ID, backend.ErrFull)
		}
	}
	return e.answers, nil
}

func (q *Queue) check(s Spec) error {
	if err := backend.CheckName("the id", s.ID); err != nil {
		return q.invalid("", "%v", err)
	}
	limit := MaxPayload
	if q.Space == HTTP {
		limit += MaxEnvelope
	}
	switch {
	case len(s.Payload) > limit:
		return q.invalid(s.ID, "the payload has %d bytes; the limit is %d (1 MiB)", len(s.Payload), limit)
	case s.At.IsZero():
		return nil
	case s.After != 0:
		return q.invalid(s.ID, "both At and After are set; choose one")
	case s.At.Year() < 1 || s.At.Year() > 9999:
		return q.invalid(s.ID, "the due time is in the year %d, not between 1 and 9999", s.At.Year())
	}
	return nil
}

func (q *Queue) invalid(id, format string, args ...any) error {
	return q.Wrap(id, fmt.Errorf("%w: %s", backend.ErrInvalid, fmt.Sprintf(format, args...)))
}

func (s Spec) size() int { return len(s.ID) + len(s.Payload) }

// due spells the due time for put.lua.
func (s Spec) due() string {
	if s.At.IsZero() {
		return string(strconv.AppendInt(append(make([]byte, 0, 24), '+'), micros(s.After), 10))
	}
	return strconv.FormatInt(s.At.Add(time.Microsecond-1).UnixMicro(), 10)
}

//go:embed put.lua
var putLua string

//go:embed edit.lua
var editLua string

var editScript = script.Confirmed(queueLua, serveLua, putLua, changeLua, editLua)

// An edit is a call of edit.lua. Only a put has more than one spec.
type edit struct {
	verb  string
	specs []Spec

	offset   int // of its answers in the reply
	answers  string
	unlisted bool
}

func (q *Queue) editProtocol() batch.Protocol[*edit] {
	return batch.Protocol[*edit]{
		Script: editScript,
		Encode: q.encodeEdits,
		Decode: func(r script.Reply, edits []*edit) error {
			text, unlisted := body(r)
			for _, e := range edits {
				if len(text) < e.offset+len(e.specs) {
					return errReply
				}
				e.answers, e.unlisted = text[e.offset:][:len(e.specs)], unlisted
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
	q.begin(r)
	largest := 0
	for _, e := range edits {
		for _, s := range e.specs {
			largest = max(largest, len(s.Payload))
		}
	}
	r.Int(int64(largest))

	edits = slices.Clone(edits)
	slices.SortStableFunc(edits, func(a, b *edit) int { return cmp.Compare(a.verb, b.verb) })
	for offset := 0; len(edits) > 0; {
		section := edits[:sectionLength(edits)]
		start := offset
		for _, e := range section {
			e.offset, offset = offset, offset+len(e.specs)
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
				r.Text(s.due())
			}
		}
		edits = edits[len(section):]
	}
}

// sectionLength returns how many of the first edits can be applied together.
func sectionLength(edits []*edit) int {
	verb, seen := edits[0].verb, make(map[string]bool)
	for i, e := range edits {
		if e.verb != verb || seen[e.specs[0].ID] {
			return i
		}
		if verb != "put" {
			seen[e.specs[0].ID] = true
		}
	}
	return len(edits)
}
