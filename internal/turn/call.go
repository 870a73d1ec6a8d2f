package turn

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/script"
)

// The first character of a line of a script's reply; see turn.lua.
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
