package queue

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/script"
)

// Get returns a task, or ErrNotFound.
func (q *Queue) Get(ctx context.Context, id string) (Task, error) {
	if err := q.check(Spec{ID: id}); err != nil {
		return Task{}, err
	}
	found, err := q.fetch(ctx, []string{id}, 0)
	if err != nil {
		return Task{}, err
	}
	if found[0].err == nil && found[0].State == "" {
		return Task{}, q.Wrap(id, ErrNotFound)
	}
	return found[0].Task, found[0].err
}

// List streams the tasks in a state whose ids have the prefix, in no set order.
// It misses none that stays in that state meanwhile. A damaged task comes as its
// ID with an error, and the list goes on; an error with no ID ends it.
func (q *Queue) List(ctx context.Context, state State, prefix string) iter.Seq2[Task, error] {
	// A scan repeats its latest ids when the set shrinks.
	const remembered = 4096
	return func(yield func(Task, error) bool) {
		recent, older := make(map[string]bool), map[string]bool(nil)
		for cursor := "0"; ; {
			page, err := q.list(ctx, "scan", state, cursor, prefix)
			if err == nil && len(page) == 0 {
				err = q.Wrap("", errReply)
			}
			if err != nil {
				yield(Task{}, err)
				return
			}
			if len(recent) > remembered {
				recent, older = make(map[string]bool), recent
			}
			ids := slices.DeleteFunc(page[1:], func(id string) bool {
				repeated := recent[id] || older[id]
				recent[id] = true
				return repeated
			})
			if cursor = page[0]; !q.stream(ctx, state, ids, 0, yield) || cursor == "0" {
				return
			}
		}
	}
}

// Page streams up to limit (at most 1,000) tasks in a state, after skipping
// offset of them. Waiting tasks come soonest first, running ones by the end of
// their lease, and dead ones latest first. Unless clip is 0, payloads are cut
// to that many bytes. Errors are as for [Queue.List].
func (q *Queue) Page(ctx context.Context, state State, offset, limit, clip int) iter.Seq2[Task, error] {
	return func(yield func(Task, error) bool) {
		if offset < 0 || limit < 1 || limit > 1000 || offset+limit < 0 {
			yield(Task{}, q.invalid("", "a page of %d tasks from %d; the limit is 1000", limit, offset))
			return
		}
		ids, err := q.list(ctx, "page", state, strconv.Itoa(offset), strconv.Itoa(offset+limit-1))
		if err != nil {
			yield(Task{}, err)
			return
		}
		q.stream(ctx, state, ids, clip, yield)
	}
}

func (q *Queue) list(ctx context.Context, verb string, state State, args ...string) ([]string, error) {
	if state != Waiting && state != Running && state != Dead {
		return nil, q.invalid("", "the state %q is not waiting, running or dead", state)
	}
	c, err := q.control(ctx, q.surveys, 0, append([]string{verb, string(state)}, args...)...)
	return c.list, err
}

// stream yields those of the ids that are in the state, and reports whether it
// got to the end.
func (q *Queue) stream(ctx context.Context, state State, ids []string, clip int, yield func(Task, error) bool) bool {
	for len(ids) > 0 {
		found, err := q.fetch(ctx, ids[:min(len(ids), 1000)], clip)
		if err != nil {
			yield(Task{}, err)
			return false
		}
		for _, f := range found {
			if (f.err != nil || f.State == state) && !yield(f.Task, f.err) {
				return false
			}
		}
		ids = ids[len(found):]
	}
	return true
}

// fetched is what an id holds: a task, damage, or nothing and so no State.
type fetched struct {
	Task
	err error
}

// fetch reads as many of the first ids as fit in a reply, and at least one.
func (q *Queue) fetch(ctx context.Context, ids []string, clip int) ([]fetched, error) {
	fields, err := q.fetchFields(ctx, ids, clip)
	if err != nil {
		return nil, q.Wrap("", err)
	}
	found := make([]fetched, len(fields)/3)
	for i := range found {
		id, text, score := ids[i], fields[3*i], fields[3*i+1]
		var r record
		var err error
		if text != "" {
			r, err = decodeRecord(id, text)
		} else if due, notWaiting := strconv.ParseFloat(score, 64); notWaiting == nil {
			r.State, r.Due = Waiting, time.UnixMicro(int64(due))
		}
		r.ID, r.Payload = id, fields[3*i+2]
		if q.Space == HTTP {
			r.Payload, _, _ = strings.Cut(r.Payload, "\x00")
		}
		found[i] = fetched{r.Task, q.Wrap(id, err)}
	}
	return found, nil
}

// fetchFields returns the extra of fetch.lua.
func (q *Queue) fetchFields(ctx context.Context, ids []string, clip int) ([]string, error) {
	f := &fetch{ids: ids, clip: clip}
	for len(f.fields) == 0 { // others in its flight may have filled the reply
		if err := q.fetches.Do(ctx, q.shard, f); err != nil {
			return nil, q.explain(err)
		}
	}
	return f.fields, nil
}

// errSuperseded says that a claimed task is no longer the one that was claimed.
var errSuperseded = errors.New("the task was cancelled or replaced")

// loadPayload reads the payload of a claim, if the script withheld it. Payloads are
// read one at a time, since the link may be too slow for more.
func (q *Queue) loadPayload(ctx context.Context, c *Claim) error {
	if !c.withheld {
		return nil
	}
	select {
	case q.loading <- struct{}{}:
		defer func() { <-q.loading }()
	case <-ctx.Done():
		return ctx.Err()
	}
	fields, err := q.fetchFields(ctx, []string{c.ID}, 0)
	if err != nil {
		return fmt.Errorf("reading the payload: %w", err)
	}
	if r, err := decodeRecord(c.ID, fields[0]); err != nil || r.phase != phaseRunning || r.token != c.Token {
		return errSuperseded
	}
	c.Payload, c.withheld = fields[2], false
	return nil
}

//go:embed fetch.lua
var fetchLua string

var fetchScript = script.Repeatable(queueLua, fetchLua)

// A fetch is a call of fetch.lua.
type fetch struct {
	ids    []string
	clip   int // a fetch that sets it flies alone
	fields []string
}

func (q *Queue) fetchProtocol() batch.Protocol[*fetch] {
	return batch.Protocol[*fetch]{
		Script: fetchScript,
		Encode: func(r *script.Request, fetches []*fetch) {
			q.begin(r)
			r.Int(int64(fetches[0].clip))
			for _, f := range fetches {
				for _, id := range f.ids {
					r.Text(id)
				}
			}
		},
		Decode: func(r script.Reply, fetches []*fetch) error {
			if len(r.Extra) == 0 || len(r.Extra)%3 != 0 {
				return errReply
			}
			for _, f := range fetches {
				n := min(3*len(f.ids), len(r.Extra))
				f.fields, r.Extra = r.Extra[:n], r.Extra[n:]
			}
			return nil
		},
		Size: func(f *fetch) (items, bytes int) {
			if f.clip > 0 {
				return batch.MaxItems, 0
			}
			return len(f.ids), 0
		},
	}
}
