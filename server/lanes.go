package server

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/backoff"
	"github.com/timer/timer/internal/delivery"
	"github.com/timer/timer/internal/webhook"
)

const (
	// A lane may have so many claims for each place of a host, over all servers. One server
	// sends half a host's places at once; the others are at hand, or are being recorded.
	claimsPerHostPlace = 2

	// limitCheckEvery is how often a server looks whether Redis has lost that limit.
	limitCheckEvery = time.Minute
)

// laneOf returns the lane of a delivery: its endpoint's, or without a URL its category's.
func laneOf(id, url string) (string, error) {
	if category, _, isCallback := delivery.SplitCallbackID(id); isCallback && url == "" {
		return delivery.CategoryLane(category), nil
	}
	target, err := webhook.ParseTarget(url)
	if err != nil {
		return "", err
	}
	return delivery.EndpointOf(target).Lane(), nil
}

// limitLanes bounds the deliveries that each lane has claimed. It keeps a limit that is stored
// unless it is to replace it, and in any case an operator's limit on starts.
func (s *Server) limitLanes(ctx context.Context, replace bool) error {
	running := claimsPerHostPlace * s.config.PerHost
	_, limit, err := s.deliveries.Limits(ctx)
	if err != nil || limit.Running == running || limit.Running > 0 && !replace {
		return err
	}
	limit.Running = running
	return s.deliveries.SetLimits(ctx, nil, &limit)
}

// tendLanes migrates what format 1 parked, and then keeps the lanes' limit until ctx ends.
// The queue must have its limit, after which a released server can park no more.
func (s *Server) tendLanes(ctx context.Context) {
	s.retryUntilDone(ctx, func() error { return s.freeParked(ctx) })
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(limitCheckEvery):
			s.retryUntilDone(ctx, func() error { return s.limitLanes(ctx, false) })
		}
	}
}

// freeParked makes the deliveries that format 1 parked due again. Like all that it stored,
// they have no lane until they are claimed.
func (s *Server) freeParked(ctx context.Context) error {
	if _, err := s.deliveries.FreeParked(ctx); err != nil {
		return err
	}
	_, err := backend.Ask(ctx, s.backend, func(ctx context.Context, c redis.Cmdable) backend.Command[int64] {
		return c.Del(ctx, delivery.SharedKey(s.backend, "backlogs")) // it named what they were parked for
	})
	return err
}

// retryUntilDone calls try until it succeeds, ctx ends or the client is closed.
func (s *Server) retryUntilDone(ctx context.Context, try func() error) {
	backoff.Policy{First: 20 * time.Millisecond, Max: time.Second}.Retry(ctx, func() (done bool) {
		err := try()
		if err == nil || ctx.Err() != nil || backend.Closed(err) {
			return true
		}
		s.backend.LogOutage(err)
		return false
	})
}
