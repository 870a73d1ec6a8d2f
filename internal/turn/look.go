package turn

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/script"
)

//go:embed look.lua
var lookLua string

// A look is a call of look.lua for one name, and then its answer.
type look struct {
	turn Turn
	ttl  int64 // in ms; if not 0, the record's life starts anew

	stamp backend.Stamp
	value string
}

func lookProtocol() batch.Protocol[*look] {
	return batch.Protocol[*look]{Script: script.Repeatable(recordLua, lookLua), Encode: encodeLooks, Decode: decodeLooks}
}

func encodeLooks(r *script.Request, looks []*look) {
	r.Int(int64(len(looks)))
	for _, l := range looks {
		r.Key(l.turn.key())
	}
	for i, l := range looks {
		if l.ttl > 0 {
			r.Key(l.turn.historyKey())
			r.Int(int64(i + 1))
			r.Int(l.ttl)
		}
	}
}

func decodeLooks(r script.Reply, looks []*look) error {
	if len(r.Extra) != len(looks) {
		return fmt.Errorf("the script returned %d of %d records", len(r.Extra), len(looks))
	}
	for i, l := range looks {
		l.stamp, l.value = r.Stamp, r.Extra[i]
	}
	return nil
}

// look reads the record. With a ttl, in ms, it also starts its life anew.
func (t Turn) look(ctx context.Context, ttl int64) (*record, error) {
	l := &look{turn: t, ttl: ttl}
	if err := t.turns.looks.Do(ctx, t.shard(), l); err != nil {
		return nil, err
	}
	return t.read(l.value, l.stamp)
}

// lookAsOwner is look for a process that has the job, and so keeps it listed.
func (t Turn) lookAsOwner(ctx context.Context, ttl int64) (*record, error) {
	r, err := t.look(ctx, ttl)
	if err == nil && r.state != nil {
		t.turns.index.Restore(t.entry(r.Now))
	}
	return r, err
}
