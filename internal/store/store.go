// Package store joins the mechanisms that one timer.Store shares. The public
// type is defined as this one, so that other packages of the module can convert
// to it and users see none of it.
package store

import (
	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/turn"
	"github.com/timer/timer/internal/wake"
)

// Store is the inside of a timer.Store.
type Store struct {
	backend *backend.Backend
	lanes   *batch.Lanes
	hub     *wake.Hub
	turns   *turn.Turns
}

// New returns a Store. It does not touch Redis.
func New(client redis.UniversalClient, config backend.Config) *Store {
	b := backend.New(client, config)
	lanes, hub := batch.NewLanes(b), wake.NewHub(b)
	return &Store{b, lanes, hub, turn.New(b, lanes, hub)}
}

// Backend returns the client, keys and settings.
func (s *Store) Backend() *backend.Backend { return s.backend }

// Lanes returns what a batcher needs.
func (s *Store) Lanes() *batch.Lanes { return s.lanes }

// Hub returns the wake-up subscription.
func (s *Store) Hub() *wake.Hub { return s.hub }

// Turns returns the turn records.
func (s *Store) Turns() *turn.Turns { return s.turns }
