package wake

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/backoff"
)

const (
	connectWithin = 4 * time.Second
	pingAfter     = 5 * time.Second // of silence
	pongWithin    = 2 * time.Second
)

var (
	resubscribePauses = backoff.Policy{First: 25 * time.Millisecond, Max: 800 * time.Millisecond}

	errSilent = errors.New("the subscription went silent")
)

// subscribe keeps a subscription standing until ctx ends.
func (h *Hub) subscribe(ctx context.Context, changed <-chan struct{}) {
	hadGap := false
	for ctx.Err() == nil {
		resubscribePauses.Retry(ctx, func() (lasted bool) {
			if hadGap {
				for _, channel := range h.wanted() {
					h.deliver(channel, "")
				}
			}
			began := time.Now()
			err := h.receive(ctx, changed)
			hadGap = true
			if redis.HasErrorPrefix(err, "NOPERM") {
				h.deniedOnce.Do(func() {
					h.backend.Log().Warn("timer: Redis denies pub/sub, so changes take up to a second to arrive", "error", err)
				})
			}
			return time.Since(began) > pingAfter
		})
	}
}

// receive serves one connection until it fails or ctx ends. go-redis would
// reconnect by itself, but it notices neither silence nor a refusal. Any of its
// calls can block for ever, so this goroutine makes none.
func (h *Hub) receive(ctx context.Context, changed <-chan struct{}) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sub := h.backend.ClientFor(backend.Route{}).Subscribe(ctx)
	c := connection{hub: h, sub: sub, heard: make(chan struct{}, 1), ping: make(chan struct{}, 1), failed: make(chan error, 2)}
	h.backend.Go(func() { c.failed <- c.write(ctx, changed) })

	silence := time.NewTimer(connectWithin)
	defer silence.Stop()
	awaitsAnswer := true // to the subscription, or to a ping
	for {
		select {
		case <-c.heard:
			awaitsAnswer = false
			silence.Reset(pingAfter)
		case <-silence.C:
			if awaitsAnswer {
				return errSilent
			}
			awaitsAnswer = true
			silence.Reset(pongWithin)
			signal(c.ping)
		case err := <-c.failed:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// A connection is one try at a subscription, with a goroutine for each direction.
type connection struct {
	hub         *Hub
	sub         *redis.PubSub
	heard, ping chan struct{}
	failed      chan error
}

func (c connection) write(ctx context.Context, changed <-chan struct{}) error {
	// Closing is what interrupts a read.
	defer func() { _ = c.sub.Close() }()
	have := make(map[string]bool)
	err := c.updateChannels(ctx, have)
	if err != nil || len(have) == 0 {
		return err
	}
	c.hub.backend.Go(func() { c.failed <- c.read(ctx) })
	for err == nil && ctx.Err() == nil {
		select {
		case <-changed:
			err = c.updateChannels(ctx, have)
		case <-c.ping:
			err = c.sub.Ping(ctx)
		case <-ctx.Done():
		}
	}
	return err
}

// updateChannels brings the subscribed channels, have, in line with the wanted ones.
func (c connection) updateChannels(ctx context.Context, have map[string]bool) error {
	var add, drop []string
	for channel := range have {
		have[channel] = false
	}
	for _, channel := range c.hub.wanted() {
		if _, ok := have[channel]; !ok {
			add = append(add, channel)
		}
		have[channel] = true
	}
	for channel, wanted := range have {
		if !wanted {
			drop = append(drop, channel)
			delete(have, channel)
		}
	}
	if len(add) > 0 {
		if err := c.sub.Subscribe(ctx, add...); err != nil {
			return err
		}
	}
	if len(drop) > 0 {
		return c.sub.Unsubscribe(ctx, drop...)
	}
	return nil
}

func (c connection) read(ctx context.Context) error {
	for {
		received, err := c.sub.Receive(ctx)
		if err != nil {
			return err
		}
		switch m := received.(type) {
		case *redis.Message:
			c.hub.deliver(m.Channel, m.Payload)
		case *redis.Subscription:
			c.hub.deliver(m.Channel, "")
		}
		signal(c.heard)
	}
}
