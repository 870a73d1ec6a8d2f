package turn

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/script"
)

//go:embed look.lua
var lookLua string

// A look is a call of look.lua for one name, and then its answer.
type look struct {
	turn  Turn
	annex bool  // read that too
	ttl   int64 // in ms; if not 0, the record's life starts anew

	stamp            backend.Stamp
	value, annexText string
}

func lookProtocol() batch.Protocol[*look] {
	return batch.Protocol[*look]{Script: script.Repeatable(recordLua, lookLua), Encode: encodeLooks, Decode: decodeLooks}
}

func encodeLooks(r *script.Request, looks []*look) {
	for _, l := range looks {
		r.Key(l.turn.key())
	}
	annexes := 0
	for _, l := range looks {
		if l.annex {
			r.Key(l.turn.annexKey())
			annexes++
		}
	}
	r.Int(int64(len(looks)))
	r.Int(int64(annexes))
	for i, l := range looks {
		if l.ttl > 0 {
			r.Key(l.turn.historyKey())
			r.Key(l.turn.annexKey())
			r.Int(int64(i + 1))
			r.Int(l.ttl)
		}
	}
}

func decodeLooks(r script.Reply, looks []*look) error {
	nextAnnex := len(looks)
	for i, l := range looks {
		if len(r.Extra) < nextAnnex || l.annex && len(r.Extra) == nextAnnex {
			return fmt.Errorf("the script returned too few records for %d names", len(looks))
		}
		l.stamp = r.Stamp
		l.value = r.Extra[i]
		if l.annex {
			l.annexText = r.Extra[nextAnnex]
			nextAnnex++
		}
	}
	return nil
}

func (l *look) do(ctx context.Context) (*record, error) {
	if err := l.turn.turns.looks.Do(ctx, l.turn.shard(), l); err != nil {
		return nil, err
	}
	return l.record()
}

// doAsOwner is do for a process that has the job, and so keeps it listed.
func (l *look) doAsOwner(ctx context.Context) (*record, error) {
	r, err := l.do(ctx)
	if err == nil && r.state != nil {
		l.turn.turns.index.Restore(l.turn.entry(r.Now))
	}
	return r, err
}

// record decodes the answer.
func (l *look) record() (*record, error) {
	r, err := l.turn.read(l.value, l.stamp)
	if err != nil || !l.annex {
		return r, err
	}
	a, sound := decodeAnnex(l.annexText)
	if !sound {
		return nil, damaged(l.turn.annexKey(), l.annexText)
	}
	r.annex = a
	r.annexText = l.annexText
	r.annexRead = true
	r.dropVoid()
	return r, nil
}

// look reads the record with its annex.
func (t Turn) look(ctx context.Context) (*record, error) {
	return (&look{turn: t, annex: t.kind != run.RateLimit}).do(ctx)
}
