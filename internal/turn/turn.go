// Package turn decides whose turn it is. Each name has one record in Redis: how
// far the work has got, who holds the lease, and a fencing token.
//
// A rate limit or a quota is decided inside the script, in one round trip. Slots,
// windows and leaders are decided in Go: look at the record and at Redis's clock,
// decide, and swap the record if nobody else has meanwhile.
package turn

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/gate"
	"github.com/timer/timer/internal/index"
	"github.com/timer/timer/internal/lease"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/script"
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
	backend  *backend.Backend
	keeper   *lease.Keeper
	renewer  *lease.Renewer
	hub      *wake.Hub
	index    *index.Index
	channel  string
	host     string
	refusals *refusals
	claims   *gate.Gate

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
		backend:   b,
		keeper:    keeper,
		renewer:   newRenewer(b.LeaseTTL),
		hub:       hub,
		index:     index.Jobs(sender),
		channel:   b.Channel("jobs"),
		host:      host + ":" + strconv.Itoa(os.Getpid()),
		refusals:  newRefusals(),
		claims:    gate.New(maxClaims),
		looks:     batch.New(sender, lookProtocol()),
		histories: batch.New(sender, historyProtocol()),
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

// Claims returns the gate through which the store's timers make their claims.
func (t *Turns) Claims() *gate.Gate { return t.claims }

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

// The first character of a line of the script's reply.
const (
	done       = '+'
	current    = '='
	notYet     = '-'
	heldUntil  = '#'
	notYours   = 'x'
	full       = '!'
	unreadable = '?'
	badAnnex   = '&'
)

// A call is one verb of a script, and then its answer.
type call struct {
	Turn
	verb string
	args []string

	stamp  backend.Stamp
	status byte
	text   string
	ahead  time.Duration // of a rate limit or a quota whose clock was wrong
}

func (t *Turns) encode(r *script.Request, calls []*call) {
	r.Int(t.backend.LeaseTTL.Microseconds())
	for _, c := range calls {
		r.Key(c.key())
		if strings.HasPrefix(c.verb, "swap+log") || c.verb == "swap+annex" {
			r.Key(c.historyKey())
		}
		if c.verb == "swap+annex" {
			r.Key(c.annexKey())
		}
		r.Text(c.verb)
		for _, arg := range c.args {
			r.Text(arg)
		}
	}
}

func decode(r script.Reply, calls []*call) error {
	rest, records := r.Text, r.Extra
	for _, c := range calls {
		var line string
		line, rest, _ = strings.Cut(rest, "\n")
		if note, ok := strings.CutPrefix(line, "@"); ok {
			note, line, _ = strings.Cut(note, " ")
			written, _ := strconv.ParseInt(note, 10, 64) // it only goes into a report
			c.ahead = time.UnixMicro(written).Sub(r.Now)
		}
		if line == "" {
			return fmt.Errorf("the script answered too few of %d calls", len(calls))
		}
		c.stamp = r.Stamp
		c.status = line[0]
		c.text = line[1:]
		if c.status == current {
			if len(records) == 0 {
				return fmt.Errorf("the script returned too few records for %d calls", len(calls))
			}
			c.text = records[0]
			records = records[1:]
		}
	}
	return nil
}

// do runs one verb. The answers that mean the same for every verb become errors.
func (t Turn) do(ctx context.Context, batcher *batch.Batcher[*call], verb string, args ...string) (*call, error) {
	c := &call{Turn: t, verb: verb, args: args}
	if err := batcher.Do(ctx, t.shard(), c); err != nil {
		return nil, err
	}
	switch c.status {
	case notYours:
		return nil, run.ErrLeaseLost
	case full:
		return nil, backend.ErrFull
	case unreadable:
		return nil, damaged(t.key(), c.text)
	case badAnnex:
		return nil, damaged(t.annexKey(), "WRONGTYPE")
	}
	return c, nil
}

// damaged explains a value, or the start of one, that cannot be read.
func damaged(key, value string) error {
	version, _, _ := strings.Cut(value, " ")
	why := fmt.Sprintf("holds a damaged record that starts with %.32q", value)
	if version == "WRONGTYPE" {
		why = "has the wrong type"
	} else if n, err := strconv.ParseUint(version, 10, 8); err == nil && n > 1 {
		why = fmt.Sprintf("has format %d, which needs a newer version of this library", n)
	}
	return fmt.Errorf("%w: key %q %s", backend.ErrDamaged, key, why)
}

// abandoned frees a lease that was granted to a caller who had gone. If that
// fails too, the lease lapses.
func (t *Turns) abandoned(c *call) {
	if c.status != done {
		return
	}
	switch {
	case c.verb == "claim":
		t.backend.Go(func() { _ = c.release(context.Background(), c.text, false) })
	case strings.HasPrefix(c.verb, "swap") && action(c.args[0]).grants():
		t.backend.Go(func() {
			if header, err := parseRecord(c.text); err == nil {
				_, _ = c.endLease(context.Background(), nil, header.token, handBack)
			}
		})
	}
}

// micros rounds a positive duration up to microseconds.
func micros(d time.Duration) int64 { return int64((d-1)/time.Microsecond + 1) }

func itoa(n int64) string { return strconv.FormatInt(n, 10) }
