package turn

import (
	"context"
	_ "embed"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/batch"
)

//go:embed index.lua
var indexSource string

// An index lists the names that are not rate limits. Entries are batched, since
// thousands of names may begin at once, and with a connection each they would
// leave none for renewals.
type index struct {
	backend.Index
	entries *batch.Batcher[backend.Entry]
}

func newIndex(b *backend.Backend, lanes *batch.Lanes) index {
	jobs := b.Index("jobs")
	return index{jobs, batch.New(lanes, batch.Protocol[backend.Entry]{
		Script: batch.NewScript(indexSource),
		Encode: func(r *batch.Request, entries []backend.Entry) {
			r.Key(jobs.Key)
			for _, e := range entries {
				r.Text(e.Field())
				r.Int(e.Entered.UnixMicro())
			}
		},
		Decode: func(batch.Reply, []backend.Entry) error { return nil },
	})}
}

// Enter adds an entry, or renews it.
func (x index) Enter(ctx context.Context, e backend.Entry) error {
	return x.entries.Do(ctx, x.Shard, e)
}
