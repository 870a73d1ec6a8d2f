package queue

import (
	"context"
	"slices"

	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/script"
	"github.com/timer/timer/internal/store"
)

// A Sizer measures payloads without reading them, for a caller that has to find room first.
type Sizer struct{ calls *batch.Batcher[*sizeCall] }

// A sizeCall is a call of sizes.lua.
type sizeCall struct {
	key, id string
	bytes   int64
}

// NewSizer returns a Sizer for any queues of the store.
func NewSizer(s *store.Store) *Sizer {
	return &Sizer{batch.New(s.Sender(), batch.Protocol[*sizeCall]{
		Script: script.Repeatable(lua("sizes")),
		Encode: func(r *script.Request, calls []*sizeCall) {
			for _, c := range calls {
				r.Key(c.key)
				r.Text(c.id)
			}
		},
		Decode: func(r script.Reply, calls []*sizeCall) error {
			if len(r.Extra) != len(calls) {
				return errReply
			}
			for i, c := range calls {
				c.bytes = number(r.Extra[i])
			}
			return nil
		},
	})}
}

// PayloadSize returns the bytes in a task's payload, or 0 if there is no such task.
func (s *Sizer) PayloadSize(ctx context.Context, q *Queue, id string) (int64, error) {
	c := &sizeCall{key: q.keys[slices.Index(parts[:], "payloads")], id: id}
	if err := s.calls.Do(ctx, q.shard, c); err != nil {
		return 0, q.Wrap("", err)
	}
	return c.bytes, nil
}
