package queue

import (
	"context"
	"time"

	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/script"
)

// A lookup is a call of lookup.lua: what is needed to work out a repeating task's slots.
type lookup struct {
	ids     []string
	records []string
	now     time.Time
}

// lookUp reads Redis's clock, and the records of at most [batch.MaxItems] tasks.
func (q *Queue) lookUp(ctx context.Context, ids ...string) (*lookup, error) {
	l := &lookup{ids: ids}
	if err := send(ctx, q, q.lookups, l); err != nil {
		return nil, q.Wrap("", err)
	}
	return l, nil
}

// record returns the nth record, which is zero if there is none or it cannot be read.
func (l *lookup) record(n int) (record, error) {
	if l.records[n] == "" {
		return record{}, nil
	}
	return decodeRecord(l.ids[n], l.records[n])
}

func (q *Queue) lookupProtocol() batch.Protocol[*lookup] {
	return batch.Protocol[*lookup]{
		Script: q.scripts.lookup,
		Encode: func(r *script.Request, lookups []*lookup) {
			q.addKeys(r, false)
			for _, l := range lookups {
				for _, id := range l.ids {
					r.Text(id)
				}
			}
		},
		Decode: func(r script.Reply, lookups []*lookup) error {
			for _, l := range lookups {
				if len(r.Extra) < len(l.ids) {
					return errReply
				}
				l.records, l.now = r.Extra[:len(l.ids)], r.Now
				r.Extra = r.Extra[len(l.ids):]
			}
			return nil
		},
		Size: func(l *lookup) (items, bytes int) { return len(l.ids), 0 },
	}
}
