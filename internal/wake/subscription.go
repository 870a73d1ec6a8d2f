package wake

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	pingAfter    = 5 * time.Second // of silence
	pongWithin   = 2 * time.Second
	firstBackoff = 25 * time.Millisecond
	maxBackoff   = 800 * time.Millisecond
)

var errSilent = errors.New("the subscription went silent")

// subscribe keeps a subscription standing until ctx ends.
func (h *Hub) subscribe(ctx context.Context, changed <-chan struct{}) {
	for backoff := firstBackoff; ; backoff = min(2*backoff, maxBackoff) {
		began := time.Now()
		err := h.receive(ctx, changed)
		if redis.HasErrorPrefix(err, "NOPERM") {
			h.denied.Do(func() {
				h.backend.Log().Warn("timer: Redis denies pub/sub, so changes take up to a second to arrive", "error", err)
			})
		}
		if time.Since(began) > pingAfter {
			backoff = firstBackoff
		}
		select {
		case <-time.After(backoff):
		case <-ctx.Done():
			return
		}
		for _, channel := range h.wanted() {
			h.deliver(channel, "")
		}
	}
}

// receive serves one connection until it fails or ctx ends. go-redis would
// reconnect by itself, but it notices neither silence nor a refusal.
func (h *Hub) receive(ctx context.Context, changed <-chan struct{}) error {
	sub := h.backend.Client.Subscribe(ctx)
	// Closing is what interrupts a read.
	defer func() { _ = sub.Close() }()

	have := make(map[string]bool)
	if err := h.follow(ctx, sub, have); err != nil || len(have) == 0 {
		return err
	}
	heard, failed := make(chan struct{}, 1), make(chan error, 1)
	h.backend.Go(func() { failed <- h.read(ctx, sub, heard) })

	silence, pinged := time.NewTimer(pongWithin), true
	defer silence.Stop()
	for {
		var err error
		select {
		case <-heard:
			pinged = false
			silence.Reset(pingAfter)
		case <-silence.C:
			if pinged {
				return errSilent
			}
			pinged = true
			silence.Reset(pongWithin)
			err = sub.Ping(ctx)
		case <-changed:
			err = h.follow(ctx, sub, have)
		case err = <-failed:
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
}

// follow brings the subscribed channels, have, in line with the wanted ones.
func (h *Hub) follow(ctx context.Context, sub *redis.PubSub, have map[string]bool) error {
	var add, drop []string
	for channel := range have {
		have[channel] = false
	}
	for _, channel := range h.wanted() {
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
		if err := sub.Subscribe(ctx, add...); err != nil {
			return err
		}
	}
	if len(drop) > 0 {
		return sub.Unsubscribe(ctx, drop...)
	}
	return nil
}

func (h *Hub) read(ctx context.Context, sub *redis.PubSub, heard chan<- struct{}) error {
	for {
		received, err := sub.Receive(ctx)
		if err != nil {
			return err
		}
		switch m := received.(type) {
		case *redis.Message:
			h.deliver(m.Channel, m.Payload)
		case *redis.Subscription:
			h.deliver(m.Channel, "")
		}
		select {
		case heard <- struct{}{}:
		default:
		}
	}
}
