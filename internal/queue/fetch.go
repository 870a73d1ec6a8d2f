package queue

import (
	"context"
	"errors"
	"fmt"
	"strconv"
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

// fetched is what an id holds: a task, damage, or nothing and so no State.
type fetched struct {
	Task
	err error
}

// fetch reads as many of the first ids as fit in a reply, and at least one.
func (q *Queue) fetch(ctx context.Context, ids []string, clip int) ([]fetched, error) {
	f, err := q.fetchFields(ctx, ids, clip)
	if err != nil {
		return nil, q.Wrap("", err)
	}
	fields := f.fields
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
		if r.State == Done && r.keptUntil <= f.now.UnixMicro() {
			r.State = ""
		}
		r.ID, r.Payload = id, q.Space.shown(fields[3*i+2])
		found[i] = fetched{r.Task, q.Wrap(id, err)}
	}
	return found, nil
}

// fetchFields calls fetch.lua.
func (q *Queue) fetchFields(ctx context.Context, ids []string, clip int) (*fetch, error) {
	f := &fetch{ids: ids, clip: clip}
	for len(f.fields) == 0 { // others in its flight may have filled the reply
		if err := send(ctx, q, q.fetches, f); err != nil {
			return nil, err
		}
	}
	return f, nil
}

// ErrSuperseded says that a claimed task is no longer the one that was claimed.
var ErrSuperseded = errors.New("the task was cancelled or replaced")

// LoadPayload reads the payload of a claim, if the script withheld it. Payloads are
// read one at a time, since the link may be too slow for more.
func (q *Queue) LoadPayload(ctx context.Context, c *Claim) error {
	if !c.withheld {
		return nil
	}
	select {
	case q.loading <- struct{}{}:
		defer func() { <-q.loading }()
	case <-ctx.Done():
		return ctx.Err()
	}
	f, err := q.fetchFields(ctx, []string{c.ID}, 0)
	if err != nil {
		return fmt.Errorf("reading the payload: %w", err)
	}
	if r, err := decodeRecord(c.ID, f.fields[0]); err != nil || r.phase != phaseRunning || r.token != c.Token {
		return ErrSuperseded
	}
	c.Payload, c.withheld = f.fields[2], false
	return nil
}

// A fetch is a call of fetch.lua.
type fetch struct {
	ids    []string
	clip   int // a fetch that sets it flies alone
	fields []string
	now    time.Time
}

func (q *Queue) fetchProtocol() batch.Protocol[*fetch] {
	return batch.Protocol[*fetch]{
		Script: q.scripts.fetch,
		Encode: func(r *script.Request, fetches []*fetch) {
			q.addKeys(r, false)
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
				f.fields, f.now = r.Extra[:n], r.Now
				r.Extra = r.Extra[n:]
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
