package turn

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/script"
)

// runsKept is what swap.lua trims the history to, now and then.
const runsKept = 20

//go:embed history.lua
var historyLua string

// A history is a call of history.lua.
type history struct {
	key    string
	values []string
}

func historyProtocol() batch.Protocol[*history] {
	return batch.Protocol[*history]{
		Script: script.Repeatable(historyLua),
		Encode: func(r *script.Request, alone []*history) {
			r.Key(alone[0].key)
			r.Int(runsKept - 1)
		},
		Decode: func(r script.Reply, alone []*history) error {
			alone[0].values = r.Extra
			return nil
		},
		Size: batch.Unshared[*history],
	}
}

// Runs returns the history, newest first. It includes a run whose lease has lapsed,
// which is stored only when some process next comes for the turn.
func (t Turn) Runs(ctx context.Context) ([]Run, error) {
	runs, err := t.storedRuns(ctx)
	if err != nil {
		return nil, err
	}
	// This comes second, so that a run which is stored meanwhile is not there twice.
	r, err := t.look(ctx)
	switch {
	case errors.Is(err, backend.ErrDamaged):
		return runs, nil
	case err != nil:
		return nil, err
	case r.state == nil || r.held():
		return runs, nil
	}
	if crash := r.noteCrash(); crash != nil {
		runs = append([]Run{*crash}, runs[:min(len(runs), runsKept-1)]...)
	}
	return runs, nil
}

func (t Turn) storedRuns(ctx context.Context) ([]Run, error) {
	key := t.historyKey()
	h := &history{key: key}
	if err := t.turns.histories.Do(ctx, t.shard(), h); errors.Is(err, backend.ErrDamaged) {
		return nil, fmt.Errorf("%w: key %q has the wrong type", backend.ErrDamaged, key)
	} else if err != nil {
		return nil, err
	}
	runs := make([]Run, len(h.values))
	for i, value := range h.values {
		if json.Unmarshal([]byte(value), &runs[i]) != nil {
			return nil, fmt.Errorf("%w: key %q holds a damaged run that starts with %.32q", backend.ErrDamaged, key, value)
		}
	}
	return runs, nil
}
