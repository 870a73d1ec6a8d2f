package server

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/delivery"
	"github.com/timer/timer/internal/script"
	"github.com/timer/timer/internal/store"
)

var (
	//go:embed catalog.lua
	catalogWriteLua string
	//go:embed catalog_read.lua
	catalogReadLua string
)

const (
	// A name counts against its limit for inUseFor after its last use, of which
	// a process tells Redis every noteEvery.
	inUseFor  = 24 * time.Hour
	noteEvery = time.Hour

	// clockGoodFor is how long a reading of Redis's clock is used.
	clockGoodFor = 10 * time.Second
)

// The catalog is what the servers share apart from their queues: the
// categories' handlers, the names in use, and Redis's clock.
type catalog struct {
	reads  *batch.Batcher[*catalogCall]
	writes *batch.Batcher[*catalogCall] // which replicas confirm
	shard  backend.Shard
	clock  atomic.Pointer[backend.Stamp]

	mu    sync.RWMutex
	noted map[usedName]time.Time
}

type usedName struct{ kind, name string }

// catalogArgs are the arguments of one call of catalog.lua.
type catalogArgs struct {
	verb, name, value string
	limit             int
}

type catalogCall struct {
	catalogArgs
	index   int // among its flight's distinct arguments
	status  byte
	handler string
}

var errAtLimit = errors.New("at the limit")

func newCatalog(s *store.Store) *catalog {
	c := &catalog{shard: delivery.SharedShard(), noted: map[usedName]time.Time{}}
	var keys []string
	for _, name := range []string{"handlers", "categories", "queues"} {
		keys = append(keys, delivery.SharedKey(s.Backend(), name))
	}
	protocol := batch.Protocol[*catalogCall]{
		Encode: func(r *script.Request, calls []*catalogCall) {
			for _, key := range keys {
				r.Key(key)
			}
			r.Int(inUseFor.Milliseconds())
			// A burst of deliveries asks for one handler many times.
			indexes := make(map[catalogArgs]int)
			for _, call := range calls {
				var repeated bool
				call.index, repeated = indexes[call.catalogArgs]
				if repeated {
					continue
				}
				call.index = len(indexes)
				indexes[call.catalogArgs] = call.index
				r.Text(call.verb)
				r.Text(call.name)
				r.Text(call.value)
				r.Int(int64(call.limit))
			}
		},
		Decode: func(r script.Reply, calls []*catalogCall) error {
			c.clock.Store(new(r.Stamp))
			for _, call := range calls {
				switch {
				case call.index < len(r.Text):
					call.status = r.Text[call.index]
				case call.index < len(r.Extra):
					call.handler = r.Extra[call.index]
				default:
					return fmt.Errorf("%w: the catalog answered %.40q", backend.ErrDamaged, r.Text)
				}
			}
			return nil
		},
	}
	protocol.Script = script.Repeatable(catalogReadLua)
	c.reads = batch.New(s.Sender(), protocol)
	protocol.Script = script.Confirmed(catalogWriteLua)
	c.writes = batch.New(s.Sender(), protocol)
	return c
}

func (c *catalog) do(ctx context.Context, batcher *batch.Batcher[*catalogCall], args catalogArgs) (handler string, err error) {
	call := catalogCall{catalogArgs: args}
	if err := batcher.Do(ctx, c.shard, &call); err != nil {
		return "", err
	}
	switch call.status {
	case 'l':
		return "", errAtLimit
	case 'f':
		return "", backend.ErrFull
	}
	return call.handler, nil
}

// handler returns the category's handler as it is now, or "".
func (c *catalog) handler(ctx context.Context, category string) (string, error) {
	return c.do(ctx, c.reads, catalogArgs{verb: "get", name: category})
}

// setHandler removes the handler if url is empty.
func (c *catalog) setHandler(ctx context.Context, category, url string) error {
	_, err := c.do(ctx, c.writes, catalogArgs{verb: "set", name: category, value: url, limit: maxCategories})
	if errors.Is(err, errAtLimit) {
		return refuse(http.StatusTooManyRequests, "the limit of %d categories with a handler is reached; free one with DELETE /handler/CATEGORY", maxCategories)
	}
	return err
}

// use counts a "category" or a "queue" as in use, unless that passes the limit.
func (c *catalog) use(ctx context.Context, kind, name string, limit int) error {
	key := usedName{kind, name}
	c.mu.RLock()
	noted := c.noted[key]
	c.mu.RUnlock()
	if time.Since(noted) < noteEvery {
		return nil
	}
	_, err := c.do(ctx, c.writes, catalogArgs{verb: "use", name: name, value: kind, limit: limit})
	if errors.Is(err, errAtLimit) {
		return refuse(http.StatusTooManyRequests, "the limit of %d %s names in use is reached; a name is free a day after its last new task", limit, kind)
	}
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.noted) > 2*(maxCategories+maxQueues) {
		clear(c.noted)
	}
	c.noted[usedName{kind, strings.Clone(name)}] = time.Now() // the name is part of a request, which may be long
	return nil
}

// now returns a time that Redis's clock has reached, seldom with a round trip.
func (c *catalog) now(ctx context.Context) (time.Time, error) {
	if stamp := c.clock.Load(); stamp == nil || time.Since(stamp.Received) > clockGoodFor {
		if _, err := c.do(ctx, c.reads, catalogArgs{verb: "clock"}); err != nil {
			return time.Time{}, err
		}
	}
	return c.clock.Load().Earliest(), nil
}
