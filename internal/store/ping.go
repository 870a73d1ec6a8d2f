package store

import (
	"context"
	_ "embed"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/script"
)

//go:embed ping.lua
var pingLua string

func newPings(sender *script.Sender) *batch.Batcher[backend.Shard] {
	return batch.New(sender, batch.Protocol[backend.Shard]{
		Script: script.Confirmed(pingLua),
		Encode: func(r *script.Request, shards []backend.Shard) {
			r.Key(sender.Backend().Key(shards[0], "ping", ""))
		},
		Decode: func(r script.Reply, _ []backend.Shard) error {
			if r.Text != "" {
				return backend.ErrFull
			}
			return nil
		},
	})
}

// Ping makes a write on every master, as putting a task would.
func (s *Store) Ping(ctx context.Context) error {
	if !s.backend.Slotted() {
		// This call may be the one that finds slots.
		if err := s.pings.Do(ctx, 0, 0); err != nil || !s.backend.Slotted() {
			return err
		}
	}
	shards := make([]backend.Shard, backend.Shards)
	for i := range shards {
		shards[i] = backend.Shard(i)
	}
	return s.pings.DoAll(ctx, shards, func(shard backend.Shard) backend.Shard { return shard })
}
