package queue

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/script"
)

// An edit is a call of edit.lua. Only a put has more than one spec, and only one of
// tasks that do not repeat may name an id twice.
type edit struct {
	verb  string
	specs []Spec

	offset     int // of its answers in the reply
	answers    string
	notIndexed bool
}

func (q *Queue) editProtocol() batch.Protocol[*edit] {
	return batch.Protocol[*edit]{
		Script: q.scripts.edit,
		Encode: q.encodeEdits,
		Decode: func(r script.Reply, edits []*edit) error {
			text, notIndexed, err := q.readStatus(r)
			if err != nil {
				return err
			}
			for _, e := range edits {
				if len(text) < e.offset+len(e.specs) {
					return errReply
				}
				e.answers, e.notIndexed = text[e.offset:][:len(e.specs)], notIndexed
			}
			if !notIndexed && (strings.HasPrefix(edits[0].verb, "put") || strings.HasPrefix(edits[0].verb, "add")) {
				q.stayIndexed()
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
	largest, allFormat1, oneVerb := 0, true, true
	for _, e := range edits {
		oneVerb = oneVerb && e.verb == edits[0].verb
		for i := range e.specs {
			largest = max(largest, len(e.specs[i].Payload))
			allFormat1 = allFormat1 && e.specs[i].fitsFormat1()
		}
	}
	if !oneVerb {
		edits = slices.Clone(edits)
		slices.SortStableFunc(edits, func(a, b *edit) int { return cmp.Compare(a.verb, b.verb) })
	}
	q.addKeys(r, !allFormat1 || !q.hasFormat1.Load())
	r.Int(int64(largest))
	r.Text(putsKind(edits, allFormat1))
	r.Text(earliestAt(edits))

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
				r.Text(s.dueAndOptions())
			}
		}
		edits = edits[len(section):]
	}
}

// putsKind names the shortcut that may apply to the edits, if they are one section of puts:
// "plain" ones have no options, and "laned" ones have different ids and only a lane.
func putsKind(edits []*edit, allFormat1 bool) string {
	switch verb := edits[0].verb; {
	case verb != "put" && verb != "putRepeating", sectionLength(edits) < len(edits):
		return ""
	case verb == "putRepeating":
		return "repeating"
	case allFormat1:
		return "plain"
	}
	seen := make(map[string]bool, len(edits))
	for _, e := range edits {
		for _, s := range e.specs {
			if !s.hasOnlyALane() || seen[s.ID] {
				return ""
			}
			seen[s.ID] = true
		}
	}
	return "laned"
}

// earliestAt spells the least At of the edits, or is empty. It spares Lua reading each as a number.
func earliestAt(edits []*edit) string {
	var earliest time.Time
	for _, e := range edits {
		for i := range e.specs {
			if at := e.specs[i].At; !at.IsZero() && (earliest.IsZero() || at.Before(earliest)) {
				earliest = at
			}
		}
	}
	if earliest.IsZero() {
		return ""
	}
	return strconv.FormatInt(dueMicros(earliest), 10)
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
