// Package queue keeps tasks in Redis, ordered by due time, and hands each to
// one holder at a time. Payloads are bytes to it, held in strings so that
// nobody can change one that is still being sent.
//
// A task may run more than once, if its holder dies or loses Redis. It never
// runs before it is due, and is never dropped without being asked.
//
// Package tasks puts types on top of it, and package server HTTP. queue.lua
// describes what is stored.
package queue

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/store"
)

const (
	// MaxPayload is the size, in bytes, of the largest payload.
	MaxPayload = 1 << 20

	// MaxEnvelope is how much more the server may wrap around one.
	MaxEnvelope = 64 << 10
)

var (
	// ErrNotFound says that a queue has no task with the id.
	ErrNotFound = errors.New("no such task")

	// ErrInvalid marks input that was refused before Redis was touched.
	ErrInvalid = errors.New("invalid input")

	// ErrFull says that Redis has reached maxmemory.
	ErrFull = errors.New("no room for a new task: Redis has reached maxmemory (OOM)")

	errReply = errors.New("unexpected script result")
)

// A Space is a set of queue names. It is part of the stored keys.
type Space string

// The spaces.
const (
	Tasks Space = "tasks" // queues that Go programs name

	// HTTP holds the server's queues. There, what follows a NUL byte in a
	// payload is secret: only a claim has it, so no page or command can show it.
	HTTP Space = "http"
)

// A Ref names a queue.
type Ref struct {
	Space Space
	Name  string
}

//go:embed queue.lua
var queueLua string

//go:embed change.lua
var changeLua string

// parts are a queue's keys, in the order that queue.lua takes them.
var parts = [...]string{"meta", "payloads", "records", "waiting", "running", "dead", "parked"}

// A Queue is a handle on one queue. It holds nothing while it is not in use.
// Calls share round trips, and pollers share their looks at Redis, only if they
// go through the same Queue.
type Queue struct {
	Ref
	store   *store.Store
	backend *backend.Backend
	shard   backend.Shard
	keys    [len(parts)]string
	channel string

	edits    *batch.Batcher[*edit]
	fetches  *batch.Batcher[*fetch]
	controls *batch.Batcher[*control]
	renewals *batch.Batcher[*renewal]
	poller   *consumer
}

// Open returns a handle on a queue. It does not touch Redis, and leaves
// checking the name to its caller.
func Open(s *store.Store, ref Ref) *Queue {
	b := s.Backend()
	q := &Queue{
		Ref: ref, store: s, backend: b, shard: backend.ShardOf(ref.Name),
		channel: b.Channel(string(ref.Space) + ":" + ref.Name),
	}
	for i, part := range parts {
		q.keys[i] = b.Key(q.shard, string(ref.Space)+"."+part, ref.Name)
	}
	q.edits = batch.New(s.Lanes(), q.editProtocol())
	q.fetches = batch.New(s.Lanes(), q.fetchProtocol())
	q.controls = batch.New(s.Lanes(), q.controlProtocol())
	q.renewals = batch.New(s.Lanes(), q.renewProtocol())
	q.poller = q.newConsumer(limits{}, func(err error) { b.Log().Error("timer: task failed", "error", err) })
	return q
}

const indexTitle = "queues"

// All returns every queue that has held a task or been paused, by name.
func All(ctx context.Context, s *store.Store) ([]Ref, error) {
	entries, err := s.Backend().Index(indexTitle).Entries(ctx)
	if err != nil {
		return nil, fmt.Errorf("tasks: listing queues: %w", err)
	}
	refs := make([]Ref, len(entries))
	for i, e := range entries {
		refs[i] = Ref{Space(e.Kind), e.Name}
	}
	return refs, nil
}

// enlist enters the queue in the index. Until that has worked, every script
// asks for it again, so a failure here need not fail the call.
func (q *Queue) enlist(ctx context.Context) {
	entry := backend.Entry{Kind: run.Kind(q.Space), Name: q.Name, Entered: time.Now()}
	if q.backend.Index(indexTitle).Enter(ctx, entry) == nil {
		_ = q.backend.Client.HSet(ctx, q.keys[0], "listed", 1).Err()
	}
}

// begin adds what every script starts with.
func (q *Queue) begin(r *batch.Request) {
	for _, key := range q.keys {
		r.Key(key)
	}
	r.Text(q.channel)
}

// body returns a reply without its first byte, and whether that byte asks for
// [Queue.enlist].
func body(r batch.Reply) (text string, unlisted bool) {
	return r.Text[min(1, len(r.Text)):], strings.HasPrefix(r.Text, "?")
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
