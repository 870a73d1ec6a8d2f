package batch

import (
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/backend"
)

//go:embed once.lua
var once string

// A Script is Lua source behind once.lua, which says what it may use.
type Script struct {
	source, hash any // strings, boxed once
}

// NewScript joins the given sources into one script.
func NewScript(sources ...string) Script {
	source := once + "\n" + strings.Join(sources, "\n")
	return Script{source, redis.NewScript(source).Hash()}
}

// A Request collects the keys and arguments of one script call.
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
	Text  string   // from apply
	Extra []string // from expand, which returns an array of strings
}

// errVoid is the answer to a call that did not take effect, and never will.
var errVoid = errors.New("the script call was abandoned")

func parseReply(cmd *redis.Cmd, sent time.Time) (Reply, error) {
	parts, err := cmd.Slice()
	if err != nil {
		return Reply{}, err
	}
	if len(parts) < 2 {
		return Reply{}, errVoid
	}
	now, isInt := parts[0].(int64)
	text, isText := parts[1].(string)
	if !isInt || !isText {
		return Reply{}, fmt.Errorf("unexpected script result %.100q", fmt.Sprint(parts))
	}
	reply := Reply{Stamp: backend.Stamp{Now: time.UnixMicro(now), Sent: sent, Received: time.Now()}, Text: text}
	if len(parts) > 2 {
		extra, _ := parts[2].([]any)
		reply.Extra = make([]string, len(extra))
		for i, item := range extra {
			reply.Extra[i], _ = item.(string)
		}
	}
	return reply, nil
}
