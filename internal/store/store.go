// Package store joins the mechanisms that one timer.Store shares. The public
// type is defined as this one, so that other packages of the module can convert
// to it and users see none of it.
package store

import (
	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/index"
	"github.com/timer/timer/internal/lease"
	"github.com/timer/timer/internal/script"
	"github.com/timer/timer/internal/turn"
	"github.com/timer/timer/internal/wake"
)

// Store is the inside of a timer.Store.
type Store struct {
	backend *backend.Backend
	sender  *script.Sender
	keeper  *lease.Keeper
	hub     *wake.Hub
	turns   *turn.Turns
	queues  *index.Index
	pings   *batch.Batcher[backend.Shard]
}

// New returns a Store. It does not touch Redis.
func New(client redis.UniversalClient, config backend.Config) *Store {
	b := backend.New(client, config)
	sender := script.NewSender(b)
	keeper := lease.NewKeeper(sender)
	hub := wake.NewHub(b)
	return &Store{
		backend: b, sender: sender, keeper: keeper, hub: hub,
		turns: turn.New(sender, keeper, hub), queues: index.Queues(sender), pings: newPings(sender),
	}
}

// Backend returns the client, keys and settings.
func (s *Store) Backend() *backend.Backend { return s.backend }

// Sender returns what a batcher sends its script calls through.
func (s *Store) Sender() *script.Sender { return s.sender }

// Keeper returns what renews the store's leases.
func (s *Store) Keeper() *lease.Keeper { return s.keeper }

// Hub returns the wake-up subscription.
func (s *Store) Hub() *wake.Hub { return s.hub }

// Turns returns the turn records.
func (s *Store) Turns() *turn.Turns { return s.turns }

// Queues returns the index of queues.
func (s *Store) Queues() *index.Index { return s.queues }
