// Package backend holds what every mechanism needs to reach Redis: the client and
// its servers, the layout of keys, Redis's clock, the errors, the log, and the
// count of running work.
package backend

import (
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/run"
)

// Config is a store's settings.
type Config struct {
	Prefix   string
	LeaseTTL time.Duration
	Logger   *slog.Logger // nil is slog.Default, whatever that is at the time
	Observer run.Observer // nil is none
	Tracer   run.Tracer   // nil is none

	// Replicas is how many must confirm a change of work. Nil asks for one, if
	// the master has one that keeps up.
	Replicas *int
}

// Backend is one store's view of Redis. Its exported fields do not change.
type Backend struct {
	Config
	Client  redis.UniversalClient
	Cluster Cluster // nil unless Client shows that it is a Cluster client

	endpoint endpoint // nil unless Client shows that it talks to one address
	direct   *directClient
	slotted  atomic.Bool
	masters  [Shards]atomic.Pointer[redis.Client] // on Cluster, as last located

	stems   [len(tags)]string
	life    life
	outages Throttle

	eviction      atomic.Bool // its policy is known, or is being asked for
	evictionTries atomic.Int32
}

// New returns a Backend. It does not touch Redis.
func New(client redis.UniversalClient, config Config) *Backend {
	b := &Backend{Config: config, Client: client}
	b.Cluster, _ = client.(Cluster)
	b.endpoint, _ = client.(endpoint)
	b.direct = newDirectClient(client)
	boundSurveys(client)
	b.slotted.Store(b.Cluster != nil)
	for i, tag := range tags {
		b.stems[i] = fmt.Sprintf("%s:{%s}:", config.Prefix, tag)
	}
	return b
}
