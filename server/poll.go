package server

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/timer/timer/internal/delivery"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/store"
	"github.com/timer/timer/internal/worker"
)

const (
	defaultWait  = 10 * time.Second
	maxWait      = time.Minute
	defaultLimit = 100
	maxLease     = 24 * time.Hour
	minWriteTime = 2 * time.Second
)

// polls is a server's open polls, and its handles on their queues.
type polls struct {
	store *store.Store
	open  atomic.Int64

	accepting context.Context
	close     context.CancelFunc

	mu     sync.Mutex
	queues map[string]*worker.Poller
}

func newPolls(s *store.Store) *polls {
	p := &polls{store: s, queues: map[string]*worker.Poller{}}
	p.accepting, p.close = context.WithCancel(context.Background())
	return p
}

func (p *polls) queue(name string) *worker.Poller {
	p.mu.Lock()
	defer p.mu.Unlock()
	q := p.queues[name]
	if q == nil {
		// Anyone can poll any name. A handle that is dropped goes on working.
		if len(p.queues) > 2*maxQueues {
			clear(p.queues)
		}
		q = worker.NewPoller(queue.Open(p.store, delivery.PollQueue(name)), queue.Rules{})
		p.queues[name] = q
	}
	return q
}

// A pollRequest is what a client asks of a poll.
type pollRequest struct {
	wait, lease time.Duration
	leased      bool // the client will acknowledge
	limit       int
}

func parsePoll(h http.Header, values url.Values) (p pollRequest, err error) {
	wait, given, err := headerSeconds(h, "X-Delay-Timeout")
	if err != nil {
		return p, err
	}
	if p.wait = min(wait, maxWait); !given {
		p.wait = defaultWait
	}
	if p.lease, p.leased, err = headerSeconds(h, "X-Delay-Lease"); err != nil {
		return p, err
	}
	if p.leased && (p.lease <= 0 || p.lease > maxLease) {
		return p, invalid("X-Delay-Lease must be more than 0 and at most 86400 seconds")
	}
	p.limit = defaultLimit
	if text := strings.TrimSpace(values.Get("limit")); text != "" {
		// Out of range, Atoi returns the nearest int.
		if p.limit, _ = strconv.Atoi(text); p.limit < 1 {
			return p, invalid("limit must be a whole number from 1, not %.40q", text)
		}
	}
	return p, nil
}

func (s *Server) dequeue(w http.ResponseWriter, r *http.Request) error {
	name, values, err := queueName(r)
	if err != nil {
		return err
	}
	poll, err := parsePoll(r.Header, values)
	if err != nil {
		return err
	}
	// Only once the body is read does net/http notice that a client has gone.
	if r.ContentLength != 0 {
		if _, err := readBody(w, r); err != nil {
			return err
		}
	}
	// Without receipts, a lease only has to outlast the writing of the reply.
	writeTime := max(s.backend.LeaseTTL, minWriteTime)
	if !poll.leased {
		poll.lease = writeTime
	}
	// The wait may be longer than the WriteTimeout of the application's server.
	hurry(w, poll.wait+clientTimeout)
	w.Header().Set("Cache-Control", "no-store")

	q := s.polls.queue(name)
	var (
		body  []byte
		sound []queue.Claim
	)
	for end := time.Now().Add(poll.wait); len(sound) == 0; poll.wait = max(time.Until(end), 0) {
		claims, err := s.await(r.Context(), q, poll)
		if err != nil {
			return err
		}
		if len(claims) == 0 {
			w.WriteHeader(http.StatusRequestTimeout)
			return nil
		}
		body, sound = s.encodeJobs(q, claims, poll.leased)
	}

	hurry(w, writeTime)
	switch {
	case r.Context().Err() != nil || !writeAll(w, body):
		_, err = q.End(context.Background(), queue.End(queue.HandedBack, sound...))
	case !poll.leased:
		_, err = q.End(context.Background(), queue.End(queue.Succeeded, sound...))
	}
	if err != nil {
		s.backend.LogOutage(err) // the jobs come back when their leases lapse
	}
	return nil
}

// await returns no claims and no error if the wait ends first.
func (s *Server) await(ctx context.Context, q *worker.Poller, poll pollRequest) ([]queue.Claim, error) {
	if s.polls.accepting.Err() != nil {
		return nil, refuse(http.StatusServiceUnavailable, "this server is shutting down")
	}
	defer s.polls.open.Add(-1)
	if s.polls.open.Add(1) > int64(s.config.MaxPolls) {
		return nil, refuse(http.StatusTooManyRequests, "the limit of %d open polls is reached", s.config.MaxPolls)
	}
	if poll.wait == 0 {
		return q.Take(ctx, poll.limit, poll.lease)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.polls.accepting, cancel)()
	claims, err := q.Next(ctx, poll.wait, poll.limit, poll.lease)
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		err = nil
	}
	return claims, err
}

// encodeJobs returns the reply and the claims in it. A damaged job is logged,
// and kept as dead.
func (s *Server) encodeJobs(q *worker.Poller, claims []queue.Claim, receipts bool) (body []byte, sound []queue.Claim) {
	size := 2
	for _, c := range claims {
		size += len(c.Payload) + 160
	}
	body, sound = append(make([]byte, 0, size), '['), claims[:0]
	for _, c := range claims {
		e, err := delivery.Open(c.Payload)
		if err != nil {
			_, unburied := q.End(context.Background(), queue.End(queue.Died(err), c))
			s.backend.Log().Error("timer: a job cannot be read", "id", c.ID, "error", errors.Join(err, unburied))
			continue
		}
		if sound = append(sound, c); len(sound) > 1 {
			body = append(body, ',')
		}
		body = appendString(append(body, `{"uid":`...), c.ID)
		if e.Event != "" {
			body = appendString(append(body, `,"event":`...), e.Event)
		}
		if receipts {
			body = appendString(append(body, `,"receipt":`...), receiptOf(c))
		}
		body = append(append(append(body, `,"data":`...), e.Data...), '}')
	}
	return append(body, ']'), sound
}

// writeAll reports whether the connection has taken the whole reply.
func writeAll(w http.ResponseWriter, body []byte) bool {
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	if writeJSON(w, http.StatusOK, body) != nil {
		return false
	}
	err := http.NewResponseController(w).Flush()
	return err == nil || errors.Is(err, http.ErrNotSupported)
}
