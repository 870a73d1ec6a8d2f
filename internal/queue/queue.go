// Package queue keeps tasks in Redis, and hands each to one holder at a time.
// Payloads are bytes to it, held in strings so that nobody can change one that is
// still being sent.
//
// A task may run more than once, if its holder dies or loses Redis. It never
// runs before it is due, and is never dropped without being asked.
//
// This package is the store: typed calls, and the scripts behind them. Package
// worker waits for tasks and runs them. lua/layout.lua describes what is stored.
package queue

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/lease"
	"github.com/timer/timer/internal/script"
	"github.com/timer/timer/internal/store"
)

// MaxPayload is the size, in bytes, of the largest payload that a user may give.
const MaxPayload = 1 << 20

var (
	// ErrNotFound says that a queue has no task with the id.
	ErrNotFound = errors.New("no such task")

	errReply = errors.New("unexpected script result")

	// errNeedsKeys says that a call did nothing, because the queue has changed to
	// format 2 and the call had only the keys of format 1.
	errNeedsKeys = errors.New("the queue has changed its format")
)

// A Space is a set of queue names. It is part of the stored keys.
type Space string

// The spaces.
const (
	Tasks Space = "tasks" // queues that Go programs name
	HTTP  Space = "http"  // the server's
)

// shown returns the part of a payload that others than its holder may see. Outside
// [Tasks], what follows a NUL byte is secret, so no page or command can show it.
func (s Space) shown(payload string) string {
	if s != Tasks {
		payload, _, _ = strings.Cut(payload, "\x00")
	}
	return payload
}

// A Ref names a queue.
type Ref struct {
	Space Space
	Name  string
}

// parts are a queue's keys, in the order that layout.lua takes them.
var parts = [...]string{
	"meta", "payloads", "records", "waiting", "running", "dead", "parked",
	"stuck", "done", "laned", "order", "lanes", "ready", "resting", "oldest", "places", "idle", "repeating",
}

// format1Parts is how many of them the tasks of format 1 need.
const format1Parts = 7

// A Queue is a handle on one queue. It holds nothing while it is not in use.
// Calls share round trips only if they go through the same Queue.
type Queue struct {
	Ref
	store   *store.Store
	backend *backend.Backend
	scripts *scripts
	shard   backend.Shard
	keys    [len(parts)]string
	channel string

	hasFormat1 atomic.Bool  // it had format 1 at the last call
	listeners  atomic.Int64 // through this handle

	edits    *batch.Batcher[*edit]
	lookups  *batch.Batcher[*lookup]
	fetches  *batch.Batcher[*fetch]
	surveys  *batch.Batcher[*control]
	controls *batch.Batcher[*control]
	chores   *batch.Batcher[*control]
	renewer  *lease.Renewer
	loading  chan struct{} // full while a withheld payload is being read
}

// Open returns a handle on a queue. It does not touch Redis, and leaves
// checking the name to its caller.
func Open(s *store.Store, ref Ref) *Queue { return openWith(s, ref, usualScripts()) }

func openWith(s *store.Store, ref Ref, scripts *scripts) *Queue {
	b := s.Backend()
	q := &Queue{
		Ref: ref, store: s, backend: b, scripts: scripts, shard: backend.ShardOf(ref.Name),
		channel: b.Channel(string(ref.Space) + ":" + ref.Name),
		loading: make(chan struct{}, 1),
	}
	for i, part := range parts {
		q.keys[i] = b.Key(q.shard, string(ref.Space)+"."+part, ref.Name)
	}
	q.edits = batch.New(s.Sender(), q.editProtocol())
	q.lookups = batch.New(s.Sender(), q.lookupProtocol())
	q.fetches = batch.New(s.Sender(), q.fetchProtocol())
	q.surveys = batch.New(s.Sender(), q.controlProtocol(scripts.survey))
	q.controls = batch.New(s.Sender(), q.controlProtocol(scripts.control))
	q.chores = batch.New(s.Sender(), q.controlProtocol(scripts.chore))
	q.renewer = q.newRenewer()
	return q
}

// Backend returns the settings and the log of the queue's store.
func (q *Queue) Backend() *backend.Backend { return q.backend }

// addKeys adds the keys, and the channel. Each key costs time, so a call that can
// do without those of format 2 leaves them out.
func (q *Queue) addKeys(r *script.Request, allKeys bool) {
	keys := q.keys[:]
	if !allKeys {
		keys = keys[:format1Parts]
	}
	for _, key := range keys {
		r.Key(key)
	}
	r.Text(q.channel)
}

// readStatus notes the status that a reply starts with. It returns the rest, and
// whether the queue has yet to be entered in the index.
func (q *Queue) readStatus(r script.Reply) (rest string, notIndexed bool, err error) {
	if len(r.Text) < 2 {
		return "", false, errReply
	}
	q.hasFormat1.Store(r.Text[0] == '1')
	if r.Text[1] == '!' {
		return "", false, errNeedsKeys
	}
	return r.Text[2:], r.Text[1] == '?', nil
}

// send makes a call, again if it lacked keys.
func send[C any](ctx context.Context, q *Queue, batcher *batch.Batcher[C], call C) error {
	err := batcher.Do(ctx, q.shard, call)
	for errors.Is(err, errNeedsKeys) {
		err = batcher.Do(ctx, q.shard, call)
	}
	if err != nil {
		return q.explain(err)
	}
	return nil
}

// Wrap says which queue and, unless id is empty, which task an error is about.
func (q *Queue) Wrap(id string, err error) error {
	switch {
	case err == nil:
		return nil
	case id == "":
		return fmt.Errorf("tasks: queue %q: %w", q.Name, err)
	}
	return fmt.Errorf("tasks: queue %q: task %q: %w", q.Name, id, err)
}

// Invalidf returns a backend.ErrInvalid about the queue or, with an id, a task.
func (q *Queue) Invalidf(id, format string, args ...any) error {
	return q.Wrap(id, fmt.Errorf("%w: %s", backend.ErrInvalid, fmt.Sprintf(format, args...)))
}

// explain turns a script's complaint about stored data into ErrDamaged.
func (q *Queue) explain(err error) error {
	if _, answered := errors.AsType[redis.Error](err); !answered {
		return err
	}
	if _, why, found := strings.Cut(err.Error(), "UNREADABLE "); found {
		return fmt.Errorf("%w: %s", backend.ErrDamaged, why)
	}
	if strings.Contains(err.Error(), "WRONGTYPE") {
		return fmt.Errorf("%w: one of the keys %q has the wrong type",
			backend.ErrDamaged, q.backend.Key(q.shard, string(q.Space)+".*", q.Name))
	}
	return err
}

// micros returns d in microseconds, rounded up so that nothing is early.
func micros(d time.Duration) int64 {
	n := d.Microseconds()
	if d%time.Microsecond > 0 {
		n++
	}
	return n
}

// duration returns so many microseconds, or the longest duration if that is less.
func duration(micros int64) time.Duration {
	return time.Duration(min(micros, math.MaxInt64/1000)) * time.Microsecond
}
