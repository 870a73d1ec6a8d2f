// Package turn decides whose turn it is. Each name has one record in Redis: how
// far the work has got, who holds the lease, and a fencing token.
//
// A rate limit is decided inside the script, in one round trip. Slots and
// windows need calendars, so they are decided in Go: look at the record and at
// Redis's clock, decide, and swap the record if nobody else has meanwhile.
package turn

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/wake"
)

var (
	//go:embed turn.lua
	turnSource string
	//go:embed rate.lua
	rateSource string
	//go:embed swap.lua
	swapSource string
)

var errFull = errors.New("OOM: Redis is full and takes no new names")

// Turns is the turn records of one store.
type Turns struct {
	backend  *backend.Backend
	hub      *wake.Hub
	index    index
	channel  string
	host     string
	rates    *batch.Batcher[*call]
	swaps    *batch.Batcher[*call]
	renewals *batch.Batcher[*call] // apart, so that they wait behind nothing
	refusals *refusals
}

// New returns the Turns of a store.
func New(b *backend.Backend, lanes *batch.Lanes, hub *wake.Hub) *Turns {
	host, _ := os.Hostname()
	t := &Turns{
		backend:  b,
		hub:      hub,
		index:    newIndex(b, lanes),
		channel:  b.Channel("jobs"),
		host:     host + ":" + strconv.Itoa(os.Getpid()),
		refusals: newRefusals(),
	}
	batcher := func(source string) *batch.Batcher[*call] {
		script := batch.NewScript(turnSource, source)
		return batch.New(lanes, batch.Protocol[*call]{Script: script, Encode: t.encode, Decode: decode, Abandoned: t.abandoned})
	}
	t.rates, t.swaps, t.renewals = batcher(rateSource), batcher(swapSource), batcher(swapSource)
	return t
}

// A Turn is the record of one name.
type Turn struct {
	turns *Turns
	kind  run.Kind
	name  string
}

// Turn returns the record of a name, which the caller has checked.
func (t *Turns) Turn(kind run.Kind, name string) Turn { return Turn{t, kind, name} }

func (t Turn) key() string {
	return t.turns.backend.Key(backend.ShardOf(t.name), string(t.kind), t.name)
}

func (t Turn) historyKey() string {
	return t.turns.backend.Key(backend.ShardOf(t.name), string(t.kind)+"-runs", t.name)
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
)

// A call is one verb of a script, and then its answer.
type call struct {
	Turn
	verb string
	args []string

	stamp  backend.Stamp
	status byte
	text   string
}

func (t *Turns) encode(r *batch.Request, calls []*call) {
	r.Int(t.backend.LeaseTTL.Microseconds())
	// Looks go last, where the script needs no verb for them.
	verbs := 0
	for i, c := range calls {
		if c.verb != "look" {
			calls[verbs], calls[i] = c, calls[verbs]
			verbs++
		}
	}
	for i, c := range calls {
		if r.Key(c.key()); i >= verbs {
			continue
		}
		if c.verb == "touch" || strings.HasPrefix(c.verb, "swap+log") {
			r.Key(c.historyKey())
		}
		r.Text(c.verb)
		for _, arg := range c.args {
			r.Text(arg)
		}
	}
}

func decode(r batch.Reply, calls []*call) error {
	rest, records := r.Text, r.Extra
	for _, c := range calls {
		line := string(current)
		if c.verb != "look" {
			line, rest, _ = strings.Cut(rest, "\n")
		}
		if line == "" {
			return fmt.Errorf("the script answered too few of %d calls", len(calls))
		}
		c.stamp, c.status, c.text = r.Stamp, line[0], line[1:]
		if c.status == current {
			if len(records) == 0 {
				return fmt.Errorf("the script returned too few records for %d calls", len(calls))
			}
			c.text, records = records[0], records[1:]
		}
	}
	return nil
}

// do runs one verb. The answers that mean the same for every verb become errors.
func (t Turn) do(ctx context.Context, verb string, args ...string) (*call, error) {
	c := &call{Turn: t, verb: verb, args: args}
	batcher := t.turns.swaps
	switch verb {
	case "allow", "claim", "release":
		batcher = t.turns.rates
	case "renew":
		batcher = t.turns.renewals
	}
	if err := batcher.Do(ctx, backend.ShardOf(t.name), c); err != nil {
		return nil, err
	}
	switch c.status {
	case notYours:
		return nil, run.ErrLeaseLost
	case full:
		return nil, errFull
	case unreadable:
		return nil, t.damaged(c.text)
	}
	return c, nil
}

// damaged explains a value, or the start of one, that cannot be read.
func (t Turn) damaged(value string) error {
	version, _, _ := strings.Cut(value, " ")
	why := fmt.Sprintf("holds a damaged record that starts with %.32q", value)
	if version == "WRONGTYPE" {
		why = "has the wrong type"
	} else if n, err := strconv.ParseUint(version, 10, 8); err == nil && n > 1 {
		why = fmt.Sprintf("has format %d, which needs a newer version of this library", n)
	}
	return fmt.Errorf("%w: key %q %s", backend.ErrDamaged, t.key(), why)
}

// abandoned frees a lease that was granted to a caller who had gone. If that
// fails too, the lease lapses.
func (t *Turns) abandoned(c *call) {
	if c.status != done {
		return
	}
	switch {
	case c.verb == "claim":
		t.backend.Go(func() { _ = c.release(c.text, false) })
	case strings.HasPrefix(c.verb, "swap") && action(c.args[0]).grants():
		t.backend.Go(func() {
			if header, err := parseRecord(c.text); err == nil {
				_, _ = c.conclude(nil, header.token, handBack)
			}
		})
	}
}

func itoa(n int64) string { return strconv.FormatInt(n, 10) }
