// Package server offers durable delays over HTTP: callbacks by category and
// key, as rosbit/delay-tasks does, and jobs for long-polling or webhooks, as
// tkyshm/delay does. The command timerd runs it, and an application can embed
// it. docs/http.md and openapi.yaml describe the routes.
//
// Delivery is at least once: a receiver that must not act twice remembers the
// Webhook-Id header. A Server keeps no state of its own, so any number can
// share a store.
package server

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/access"
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/delivery"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/store"
	"github.com/timer/timer/internal/webhook"
	"github.com/timer/timer/internal/worker"
)

// The limits that docs/http.md states.
const (
	maxBody       = 2 << 20
	maxPayload    = queue.MaxPayload
	maxEnvelope   = 64 << 10 // what may be wrapped around a payload
	maxName       = 200
	maxKey        = 256
	maxReceipts   = 32_768
	maxEvent      = 1024
	maxCategories = 10_000
	maxQueues     = 1000
)

// A Server is an [http.Handler] that takes tasks and jobs, and with
// [Server.Run] delivers them. It bounds the time that a body or a reply takes;
// give its [http.Server] a ReadHeaderTimeout to bound the rest.
type Server struct {
	config  Config
	store   *store.Store
	backend *backend.Backend
	checker access.Checker
	mux     *http.ServeMux
	catalog *catalog
	polls   *polls
	memory  *memory
	sizer   *queue.Sizer

	deadline backend.SharedDeadline // of requests' calls to Redis

	deliveries *queue.Queue // callbacks and webhook jobs
	places     *places
	noHandlers backend.Throttle // of warnings
	nodes      *webhook.Nodes
	client     *webhook.Client
}

// New returns a Server on the store. It does not touch Redis.
func New(on *timer.Store, config Config) (*Server, error) {
	if on == nil {
		return nil, backend.Invalidf("server: New needs a Store, not nil")
	}
	config, err := config.complete()
	if err != nil {
		return nil, backend.Invalidf("server: %w", err)
	}
	inside := (*store.Store)(on)
	memory := newMemory(config.Memory)
	s := &Server{
		store:      inside,
		memory:     memory,
		sizer:      queue.NewSizer(inside),
		config:     config,
		backend:    inside.Backend(),
		checker:    access.New(config.Token),
		deadline:   backend.SharedDeadline{Timeout: redisTimeout, SharedFor: time.Second},
		catalog:    newCatalog(inside),
		polls:      newPolls(inside, queue.Rules{MaxAttempts: config.MaxAttempts, KeepDead: config.KeepDead}, &memory.replies),
		places:     &places{perHost: config.PerHost, overall: config.Concurrency, memory: &memory.deliveries, hosts: map[string]*hostPlaces{}},
		deliveries: queue.Open(inside, delivery.Queue()),
		nodes:      webhook.NewNodes(inside.Backend(), config.RedisAddrs),
	}
	guard, err := webhook.NewGuard(config.AllowHosts, s.nodes.Contains)
	if err != nil {
		return nil, backend.Invalidf("server: %w", err)
	}
	s.client, err = webhook.NewClient(webhook.Config{
		Guard: guard, Secret: config.Secret, TLS: config.TLS, Timeout: config.Timeout,
		PerHost: config.PerHost, Overall: config.Concurrency,
	})
	if err != nil {
		return nil, backend.Invalidf("server: %w", err)
	}
	s.mux = s.routes()
	return s, nil
}

// Run delivers callbacks and webhooks until ctx ends, and outlives Redis
// outages. Then it ends the open polls and refuses new ones, gives deliveries
// their grace, hands back the rest and returns nil. Call it once. It returns an
// error if the store's client is closed.
func (s *Server) Run(ctx context.Context) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer s.client.Close()
	wg.Go(func() { s.nodes.Watch(ctx) })
	wg.Go(func() {
		<-ctx.Done()
		s.polls.close()
	})
	s.retryUntilDone(ctx, func() error { return s.limitLanes(ctx, true) })
	wg.Go(func() { s.tendLanes(ctx) })

	settings := worker.Defaults()
	settings.Concurrency = s.config.Concurrency
	settings.MaxAttempts = s.config.MaxAttempts
	settings.Grace = s.config.Grace
	settings.KeepDead = s.config.KeepDead
	settings.NeverAlone = true
	return worker.Work(ctx, s.deliveries, settings, s.deliver)
}
