// Package backend holds what every mechanism needs to reach Redis: the client,
// the layout of keys, Redis's clock, the log, and the count of running work.
package backend

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/run"
)

// ErrDamaged marks stored data that this version cannot read. Such data is
// never overwritten.
var ErrDamaged = errors.New("unreadable data in Redis")

// Config is a store's settings.
type Config struct {
	Prefix   string
	LeaseTTL time.Duration
	Logger   *slog.Logger // nil is slog.Default, whatever that is at the time
	Observer run.Observer // nil is none
}

// Cluster is the part of redis.ClusterClient that the mechanisms use.
type Cluster interface {
	MasterForKey(ctx context.Context, key string) (*redis.Client, error)
	ForEachMaster(ctx context.Context, fn func(context.Context, *redis.Client) error) error
	ReloadState(ctx context.Context)
}

// Backend is one store's view of Redis. Its exported fields do not change.
type Backend struct {
	Config
	Client  redis.UniversalClient
	Cluster Cluster // nil unless Client is a Cluster client

	stems   [len(tags)]string
	life    life
	outages throttle

	eviction      atomic.Bool // its policy is known, or is being asked for
	evictionTries atomic.Int32
}

// New returns a Backend. It does not touch Redis.
func New(client redis.UniversalClient, config Config) *Backend {
	b := &Backend{Config: config, Client: client}
	b.Cluster, _ = client.(Cluster)
	for i, tag := range tags {
		b.stems[i] = fmt.Sprintf("%s:{%s}:", config.Prefix, tag)
	}
	return b
}

// Closed reports whether err says that the client was closed, so that trying
// again is pointless.
func Closed(err error) bool { return errors.Is(err, redis.ErrClosed) }

// Answered reports whether err came from Redis rather than the connection.
func Answered(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}
