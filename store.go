package timer

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/store"
	"github.com/timer/timer/internal/turn"
)

const (
	defaultPrefix   = "timer"
	defaultLeaseTTL = 15 * time.Second
	minLeaseTTL     = 10 * time.Millisecond
	maxLeaseTTL     = 30 * 24 * time.Hour
)

// A Store is the Redis that processes share their timers, limits, schedules,
// windows and tasks through. Only Redis's clock decides what is due.
//
// It is safe for concurrent use, and calls that overlap share round trips, so
// make one for the process. It needs no closing: it holds goroutines and a
// subscription only while they are in use.
type Store storeState

// storeState keeps the name of an internal package out of the documentation.
type storeState = store.Store

// NewStore returns a Store on a single server, Sentinel or Cluster, with Redis
// 6.2 or later or Valkey. It does not touch Redis. The caller owns the client;
// once that is closed, timers and workers on the store end.
//
// Whatever the client's settings, a call that runs no callback returns when its
// context ends, and gives up on a silent Redis after 12 seconds.
func NewStore(client redis.UniversalClient, opts ...StoreOption) (*Store, error) {
	if v := reflect.ValueOf(client); client == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, backend.Invalidf("timer: NewStore needs a Redis client, not nil")
	}
	if _, ring := client.(interface{ SetAddrs(map[string]string) }); ring {
		return nil, backend.Invalidf("timer: a redis.Ring moves keys when a shard is down, so work would run twice; use a single server, Sentinel or Cluster")
	}
	config := backend.Config{Prefix: defaultPrefix, LeaseTTL: defaultLeaseTTL}
	for _, opt := range opts {
		if opt == nil {
			return nil, backend.Invalidf("timer: a StoreOption is nil")
		}
		opt.configureStore(&config)
		if tracer, ok := opt.(run.Tracer); ok {
			config.Tracer = tracer
		}
	}
	if err := backend.CheckName("Prefix", config.Prefix); err != nil {
		return nil, fmt.Errorf("timer: %w", err)
	}
	if strings.ContainsAny(config.Prefix, "{}") {
		return nil, backend.Invalidf("timer: Prefix %q has a brace, which Cluster reads as a hash tag; leave it out", config.Prefix)
	}
	if config.LeaseTTL < minLeaseTTL || config.LeaseTTL > maxLeaseTTL {
		return nil, backend.Invalidf("timer: LeaseTTL %v is not between %v and 30 days", config.LeaseTTL, minLeaseTTL)
	}
	if n := config.Replicas; n != nil && *n < 0 {
		return nil, backend.Invalidf("timer: WaitForReplicas must not be negative, but is %d", *n)
	}
	return (*Store)(store.New(client, config)), nil
}

// Ping returns nil if Redis would take a write now, on every master. It makes one,
// and waits for replicas as putting a task does. So it fails on a server that is
// read-only, cannot save or is short of replicas, and with [ErrFull] on a full one.
func (s *Store) Ping(ctx context.Context) error {
	if s == nil || s.inside().Turns() == nil {
		return backend.Invalidf("timer: Ping needs a Store from NewStore")
	}
	if err := s.inside().Ping(ctx); err != nil {
		return fmt.Errorf("timer: ping: %w", err)
	}
	return nil
}

func (s *Store) inside() *store.Store { return (*store.Store)(s) }

// turn returns the record of a name, unless the name is bad or one of the
// caller's own checks found a problem.
func (s *Store) turn(kind run.Kind, name string, problems ...error) (turn.Turn, error) {
	if s == nil || s.inside().Turns() == nil {
		return turn.Turn{}, backend.Invalidf("timer: a %s needs a Store from NewStore", kind)
	}
	if err := backend.CheckName("name", name); err != nil {
		return turn.Turn{}, fmt.Errorf("timer: %s %w", kind, err)
	}
	t := s.inside().Turns().Turn(kind, name)
	return t, t.Wrap(backend.Invalid(cmp.Or(problems...)))
}

// A StoreOption is a setting for [NewStore].
type StoreOption interface{ configureStore(*backend.Config) }

type storeOption func(*backend.Config)

func (o storeOption) configureStore(c *backend.Config) { o(c) }

// Prefix starts every key and channel with s and a colon. The default is
// "timer". Stores with different prefixes share nothing.
func Prefix(s string) StoreOption {
	return storeOption(func(c *backend.Config) { c.Prefix = strings.TrimSuffix(s, ":") })
}

// LeaseTTL sets how long a lease lasts between renewals, and so how long the
// work of a crashed process waits for another. The default is 15 seconds. It
// does not limit how long a run takes, but a stall or outage nearly this long
// cancels the run with [ErrLeaseLost].
func LeaseTTL(d time.Duration) StoreOption {
	return storeOption(func(c *backend.Config) { c.LeaseTTL = d })
}

// WaitForReplicas makes every call that puts, changes, pauses or cancels work fail
// unless n replicas confirm its write within a second. It may then have taken
// effect all the same. With 0, no call waits.
//
// By default such a call waits for one replica if the master has any. If none
// confirms within a second, the call succeeds, that is logged, and the store stops
// waiting until one keeps up again. Claims, renewals, results and rate limits never
// wait, since losing them only repeats work.
func WaitForReplicas(n int) StoreOption {
	return storeOption(func(c *backend.Config) { c.Replicas = &n })
}

// Logger sets where the store, and timers and workers on it that have no
// OnError, report errors. The default is [slog.Default].
func Logger(l *slog.Logger) StoreOption {
	return storeOption(func(c *backend.Config) { c.Logger = l })
}
