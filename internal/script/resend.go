package script

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/backoff"
)

const (
	maxSends  = 8               // of one call, unless it waits for a slot or a replica
	resendFor = 8 * time.Second // no resend starts after this
)

var resendPauses = backoff.Policy{First: 2 * time.Millisecond, Max: time.Second / 8}

// finishOrPrepare finishes the calls that are not worth sending again, and returns the
// others, ready for that.
func (s *Sender) finishOrPrepare(calls []*Call, sends int, elapsed time.Duration) (again []*Call) {
	for _, c := range calls {
		if c.Err != nil && sends < s.handleFailure(c) && elapsed < resendFor {
			again = append(again, c)
		} else {
			s.finish(c)
		}
	}
	return again
}

// handleFailure acts on what a call's error shows, and returns how often in all the
// call is worth sending.
func (s *Sender) handleFailure(c *Call) (sends int) {
	const never, asOftenAsFits = 0, 1 << 30
	switch err := c.Err; {
	case errors.Is(err, ErrNotRun), errors.Is(err, errTooFewReplicas), backend.Closed(err):
		return never
	case errors.Is(err, errUnconfirmed):
		c.InDoubt = true
		c.expectCopy()
		return asOftenAsFits
	case hasPrefix(err, "CROSSSLOT") && c.Shard == backend.AllShards:
		s.backend.NoteSlots()
		c.Err, c.InDoubt = ErrNotRun, false // no copy of it can run either
		return never
	case hasPrefix(err, "TRYAGAIN", "ASK "), hasPrefix(err, "MOVED") && s.backend.Cluster != nil:
		s.backend.Reroute()
		return asOftenAsFits // its slot is moving
	case hasPrefix(err, "LOADING", "CLUSTERDOWN", "MASTERDOWN", "MOVED"), redis.IsReadOnlyError(err):
		s.backend.Reroute()
		return maxSends
	case backend.Answered(err):
		return never
	}

	s.backend.Reroute()
	if op, ok := errors.AsType[*net.OpError](c.Err); ok && op.Op == "dial" {
		return never // nothing was sent, and go-redis has already dialled again
	}
	c.InDoubt = c.script.once
	c.expectCopy()
	return maxSends
}

func hasPrefix(err error, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return redis.HasErrorPrefix(err, prefix) })
}

// explain adds what callers branch on, or the way out, to an error from Redis.
func explain(err error) error {
	if err == nil || !backend.Answered(err) {
		return err
	}
	// An error from inside a script has a preamble, which differs between versions.
	switch text := err.Error(); {
	case strings.Contains(text, "OOM command not allowed"):
		return backend.ErrFull
	case strings.Contains(text, "WRONGTYPE"):
		return fmt.Errorf("%w: a key has the wrong type: %w", backend.ErrDamaged, err)
	case hasPrefix(err, "MOVED", "ASK "):
		return fmt.Errorf("the key is on another node of a Redis Cluster, which needs a client from redis.NewClusterClient (for timerd, --redis-cluster): %w", err)
	}
	return err
}

// Unreachable reports whether the error of a call is the connection's, not Redis's answer.
func Unreachable(err error) bool {
	return !backend.Answered(err) && !errors.Is(err, ErrNotRun) && !errors.Is(err, backend.ErrFull) && !errors.Is(err, errTooFewReplicas)
}
