// Package turn decides whose turn it is. Each name has one record in Redis: how
// far the work has got, who holds the lease, and a fencing token.
//
// A rate limit or a quota is decided inside the script, in one round trip. Slots,
// windows and leaders are decided in Go: look at the record and at Redis's clock,
// decide, and swap the record if nobody else has meanwhile.
package turn

import (
	_ "embed"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/index"
	"github.com/timer/timer/internal/lease"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/script"
	"github.com/timer/timer/internal/semaphore"
	"github.com/timer/timer/internal/wake"
)

var (
	//go:embed record.lua
	recordLua string
	//go:embed turn.lua
	turnLua string
	//go:embed rate.lua
	rateLua string
	//go:embed swap.lua
	swapLua string
)

// maxClaims is how many timers of a store ask Redis at once. It fills two batches of
// looks and two of swaps.
const maxClaims = 4 * batch.MaxItems

// Turns is the turn records of one store.
type Turns struct {
	backend    *backend.Backend
	keeper     *lease.Keeper
	renewer    *lease.Renewer
	hub        *wake.Hub
	index      *index.Index
	channel    string
	host       string
	refusals   *refusals
	claimLimit *semaphore.Semaphore

	looks     *batch.Batcher[*look]
	histories *batch.Batcher[*history]
	quotas    *batch.Batcher[*spending]
	rates     *batch.Batcher[*call]
	rateEdits *batch.Batcher[*call] // those that replicas confirm
	swaps     *batch.Batcher[*call] // claims and results
	edits     *batch.Batcher[*call] // swaps that replicas confirm
}

// New returns the Turns of a store.
func New(sender *script.Sender, keeper *lease.Keeper, hub *wake.Hub) *Turns {
	b := sender.Backend()
	host, _ := os.Hostname()
	t := &Turns{
		backend:    b,
		keeper:     keeper,
		renewer:    newRenewer(b.LeaseTTL),
		hub:        hub,
		index:      index.Jobs(sender),
		channel:    b.Channel("jobs"),
		host:       host + ":" + strconv.Itoa(os.Getpid()),
		refusals:   newRefusals(),
		claimLimit: semaphore.New(maxClaims),
		looks:      batch.New(sender, lookProtocol()),
		histories:  batch.New(sender, historyProtocol()),
	}
	batcher := func(s script.Script) *batch.Batcher[*call] {
		return batch.New(sender, batch.Protocol[*call]{Script: s, Encode: t.encode, Decode: decode, Abandoned: t.abandoned})
	}
	t.quotas = batch.New(sender, t.quotaProtocol())
	t.rates = batcher(script.Once(turnLua, rateLua))
	t.rateEdits = batcher(script.Confirmed(turnLua, rateLua))
	t.swaps = batcher(script.Once(recordLua, turnLua, swapLua))
	t.edits = batcher(script.Confirmed(recordLua, turnLua, swapLua))
	return t
}

// ClaimLimit returns the semaphore in which a timer of the store has a place while it claims.
func (t *Turns) ClaimLimit() *semaphore.Semaphore { return t.claimLimit }

// A Turn is the record of one name.
type Turn struct {
	turns *Turns
	kind  run.Kind
	name  string
}

// Turn returns the record of a name, which the caller has checked.
func (t *Turns) Turn(kind run.Kind, name string) Turn { return Turn{t, kind, name} }

func (t Turn) shard() backend.Shard { return backend.ShardOf(t.name) }

func (t Turn) key() string { return t.turns.backend.Key(t.shard(), string(t.kind), t.name) }

func (t Turn) historyKey() string {
	return t.turns.backend.Key(t.shard(), string(t.kind)+"-runs", t.name)
}

func (t Turn) annexKey() string {
	return t.turns.backend.Key(t.shard(), string(t.kind)+"-annex", t.name)
}

// log reports for a helper, which has no OnError.
func (t Turn) log(reports ...error) {
	for _, err := range reports {
		t.turns.backend.Log().Error("timer: a job needs attention", "kind", string(t.kind), "name", t.name, "error", err)
	}
}

// Wrap makes an error name the turn.
func (t Turn) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("timer: %s %q: %w", t.kind, t.name, err)
}

func (t Turn) entry(entered time.Time) index.Entry {
	return index.Entry{Kind: t.kind, Name: t.name, Entered: entered}
}

// micros rounds a positive duration up to microseconds.
func micros(d time.Duration) int64 { return int64((d-1)/time.Microsecond + 1) }

func itoa(n int64) string { return strconv.FormatInt(n, 10) }
