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
	"github.com/timer/timer/internal/index"
	"github.com/timer/timer/internal/lease"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/script"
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

//go:embed serve.lua
var serveLua string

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
	surveys  *batch.Batcher[*control]
	controls *batch.Batcher[*control] // an operator's, which replicas confirm
	chores   *batch.Batcher[*control] // the library's own
	renewer  *lease.Renewer
	poller   *consumer
	loading  chan struct{} // full while a withheld payload is being read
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
	q.edits = batch.New(s.Sender(), q.editProtocol())
	q.fetches = batch.New(s.Sender(), q.fetchProtocol())
	q.surveys = batch.New(s.Sender(), q.controlProtocol(surveyScript))
	q.controls = batch.New(s.Sender(), q.controlProtocol(controlScript))
	q.chores = batch.New(s.Sender(), q.controlProtocol(choreScript))
	q.renewer = q.newRenewer()
	q.loading = make(chan struct{}, 1)
	q.poller = q.newConsumer(limits{}, func(err error) { b.Log().Error("timer: task failed", "error", err) })
	return q
}

// All returns every queue that has held a task or been paused, by name.
func All(ctx context.Context, s *store.Store) ([]Ref, error) {
	entries, err := s.Queues().Entries(ctx)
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
	entry := index.Entry{Kind: run.Kind(q.Space), Name: q.Name, Entered: time.Now()}
	if q.store.Queues().Enter(ctx, entry) == nil {
		_, _ = q.control(ctx, q.chores, 0, "listed")
	}
}

// begin adds what every script starts with.
func (q *Queue) begin(r *script.Request) {
	for _, key := range q.keys {
		r.Key(key)
	}
	r.Text(q.channel)
}

// body returns a reply without its first byte, and whether that byte asks for
// [Queue.enlist].
func body(r script.Reply) (text string, unlisted bool) {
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
