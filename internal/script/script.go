// Package script runs Lua scripts on Redis through any go-redis client. It
// resends a call whose answer is lost, keeps a resent call from taking effect
// twice, and has replicas confirm the calls that need it.
//
// It does not bound how long a client blocks, and it does not coalesce calls.
// Package batch does both.
package script

import (
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/backend"
)

var (
	//go:embed prelude.lua
	preludeLua string
	//go:embed once.lua
	onceLua string
)

// A Script is Lua source behind prelude.lua, and what is promised of its calls.
type Script struct {
	source, hash any // strings, boxed once
	once         bool
	confirmed    bool
}

// Repeatable joins sources into a script that reads, or whose writes may happen
// twice. Its calls leave no resend record.
func Repeatable(sources ...string) Script {
	source := preludeLua + "\n" + strings.Join(sources, "\n")
	return Script{source: source, hash: redis.NewScript(source).Hash()}
}

// Once joins sources into a script behind once.lua. However often a call of it is
// sent, it takes effect at most once and gets the answer that it earned.
func Once(sources ...string) Script {
	s := Repeatable(append([]string{onceLua}, sources...)...)
	s.once = true
	return s
}

// Confirmed is [Once] for a script that puts, changes, pauses or cancels work. A
// call of it is answered only once the replicas have its write.
func Confirmed(sources ...string) Script {
	s := Once(sources...)
	s.confirmed = true
	return s
}

// IsOnce reports whether the script was made by [Once] or [Confirmed].
func (s Script) IsOnce() bool { return s.once }

// IsConfirmed reports whether the script was made by [Confirmed].
func (s Script) IsConfirmed() bool { return s.confirmed }

// A Request collects the keys and arguments of one call. It needs at least one key.
type Request struct {
	keys, args []any
}

// Key appends to the script's own keys.
func (r *Request) Key(key string) { r.keys = append(r.keys, key) }

// Text appends to the script's own arguments.
func (r *Request) Text(s string) { r.args = append(r.args, s) }

// Int appends to the script's own arguments.
func (r *Request) Int(n int64) { r.args = append(r.args, n) }

// A Reply is what a script returned.
type Reply struct {
	backend.Stamp
	Text  string
	Extra []string

	denied      string // why a PUBLISH was refused
	replication string
}

// ErrNotRun says that a call did not take effect and never will, and that nothing
// stands in the way of a new one.
var ErrNotRun = errors.New("the script call was not run")

// parseReply reads the result that prelude.lua describes.
func parseReply(cmd *redis.Cmd, sent time.Time) (Reply, error) {
	parts, err := cmd.Slice()
	if err != nil {
		return Reply{}, err
	}
	if len(parts) == 1 {
		return Reply{}, ErrNotRun
	}
	var fields [5]any
	copy(fields[:], parts)
	now, isInt := fields[0].(int64)
	text, isText := fields[1].(string)
	if !isInt || !isText {
		return Reply{}, fmt.Errorf("unexpected script result %.100q", fmt.Sprint(parts))
	}
	reply := Reply{
		Stamp: backend.Stamp{Now: time.UnixMicro(now), Sent: sent, Received: time.Now()},
		Text:  text, denied: asText(fields[3]), replication: asText(fields[4]),
	}
	if extra, ok := fields[2].([]any); ok {
		reply.Extra = make([]string, len(extra))
		for i, item := range extra {
			reply.Extra[i] = asText(item)
		}
	}
	return reply, nil
}

// asText also takes a number, which is how some servers give a score.
func asText(value any) string {
	switch v := value.(type) {
	case string:
		return v
	case int64:
		return strconv.FormatInt(v, 10)
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	}
	return ""
}
