package server

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/timer/timer/internal/delivery"
	"github.com/timer/timer/internal/queue"
)

const (
	defaultWait  = 10 * time.Second
	maxWait      = time.Minute
	defaultLimit = 100
	maxLease     = 24 * time.Hour
	minWriteTime = 2 * time.Second
)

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
	p.wait = min(wait, maxWait)
	if !given {
		p.wait = defaultWait
	}
	p.lease, p.leased, err = headerSeconds(h, "X-Delay-Lease")
	if err != nil {
		return p, err
	}
	if p.leased && (p.lease <= 0 || p.lease > maxLease) {
		return p, invalid("X-Delay-Lease must be more than 0 and at most 86400 seconds")
	}
	p.limit = defaultLimit
	if text := strings.TrimSpace(values.Get("limit")); text != "" {
		// Out of range, Atoi returns the nearest int.
		p.limit, _ = strconv.Atoi(text)
		if p.limit < 1 {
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
		if err := discardBody(r); err != nil {
			return err
		}
	}
	// Without receipts, a lease has to outlast the writing of the reply, and the handing back
	// of one that is not taken. Or else that would cost an attempt.
	writeTime := max(s.backend.LeaseTTL, minWriteTime)
	if !poll.leased {
		poll.lease = writeTime + redisTimeout
	}
	// The wait may be longer than the WriteTimeout of the application's server.
	setWriteTimeout(w, poll.wait+clientTimeout)
	w.Header().Set("Cache-Control", "no-store")

	if s.polls.accepting.Err() != nil {
		return refuse(http.StatusServiceUnavailable, "this server is shutting down")
	}
	q := s.polls.queue(name)
	jobs, err := s.awaitJobs(r.Context(), q, poll)
	if err != nil {
		return err
	}
	if jobs.body == nil {
		w.WriteHeader(http.StatusRequestTimeout)
		return nil
	}

	setWriteTimeout(w, writeTime)
	written := r.Context().Err() == nil && writeAll(w, jobs.body)
	s.memory.replies.giveBack(jobs.held)
	switch {
	case !written:
		_, err = q.End(context.Background(), queue.End(queue.HandedBack, jobs.claims...))
	case !poll.leased:
		_, err = q.End(context.Background(), queue.End(queue.Succeeded, jobs.claims...))
	}
	if err != nil {
		s.backend.LogOutage(err) // the jobs come back when their leases lapse
	}
	return nil
}

// polledJobs is the reply to a poll.
type polledJobs struct {
	body   []byte
	claims []queue.Claim // without their payloads
	held   int64         // of the budget
}

// awaitJobs returns no body and no error if the wait ends first.
func (s *Server) awaitJobs(ctx context.Context, q *poller, poll pollRequest) (polledJobs, error) {
	defer s.polls.open.Add(-1)
	if s.polls.open.Add(1) > int64(s.config.MaxPolls) {
		return polledJobs{}, refuse(http.StatusTooManyRequests, "the limit of %d open polls is reached", s.config.MaxPolls)
	}
	for end := time.Now().Add(poll.wait); ; {
		claims, held, err := s.polls.claim(ctx, q, poll, end)
		if len(claims) == 0 {
			return polledJobs{}, err
		}
		body, sound := s.encodeJobs(q, claims, poll.leased)
		err = spendLastAttempts(q, sound)
		if err == nil && len(sound) > 0 {
			return polledJobs{body, sound, held}, nil
		}
		s.memory.replies.giveBack(held)
		if err != nil {
			return polledJobs{}, err
		}
	}
}

// spendLastAttempts counts the attempts that the queue counts only once they begin.
func spendLastAttempts(q *poller, claims []queue.Claim) error {
	var endings []queue.Ending
	for _, c := range claims {
		if c.Alone {
			endings = append(endings, queue.End(queue.Begun, c)...)
		}
	}
	_, err := q.End(context.Background(), endings)
	return err
}

// encodeJobs returns the reply and the claims in it. A damaged job is logged,
// and kept as dead.
func (s *Server) encodeJobs(q *poller, claims []queue.Claim, receipts bool) (body []byte, sound []queue.Claim) {
	body = append(make([]byte, 0, replySize(claims)), '[')
	sound = make([]queue.Claim, 0, len(claims))
	for _, c := range claims {
		e, err := delivery.Open(c.Payload)
		if err != nil {
			_, unburied := q.End(context.Background(), queue.End(queue.Died(err), c))
			s.backend.Log().Error("timer: a job cannot be read", "id", c.ID, "error", errors.Join(err, unburied))
			continue
		}
		if len(sound) > 0 {
			body = append(body, ',')
		}
		body = append(body, `{"uid":`...)
		if name, isSchedule := delivery.ScheduleName(c.ID); isSchedule {
			body = appendString(body, delivery.SlotUID(c.ID, c.Planned))
			body = appendField(body, "schedule", name)
			body = appendField(body, "slot", spellTime(c.Planned.UTC()))
		} else {
			body = appendString(body, c.ID)
		}
		body = appendField(body, "event", e.Event)
		body = appendField(body, "traceparent", e.Parent)
		body = appendField(body, "tracestate", e.State)
		if receipts {
			body = appendField(body, "receipt", receiptOf(c))
		}
		body = append(append(append(body, `,"data":`...), e.Data...), '}')
		c.Payload = ""
		sound = append(sound, c)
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
