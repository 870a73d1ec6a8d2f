package queue

import (
	"context"
	"encoding/base64"
	"strconv"
	"strings"
	"time"

	"github.com/timer/timer/internal/batch"
)

// Take claims up to limit tasks that are due now, and at most 256. Nobody
// renews their lease: a task comes back, as often as it takes, unless it is
// finished or acknowledged in time.
func (q *Queue) Take(ctx context.Context, limit int, lease time.Duration) ([]Claim, error) {
	if err := q.checkClaim(ctx, limit, lease); err != nil {
		return nil, err
	}
	s := &step{want: min(limit, batch.MaxItems), lease: lease}
	if err := q.poller.do(ctx, s); err != nil {
		return nil, q.Wrap("", err)
	}
	return q.polled(ctx, s), nil
}

// Next is like [Queue.Take], but waits until it has a task, ctx ends, or Redis
// fails. Callers are served in turn, and many cost Redis no more than one.
func (q *Queue) Next(ctx context.Context, limit int, lease time.Duration) ([]Claim, error) {
	if err := q.checkClaim(ctx, limit, lease); err != nil {
		return nil, err
	}
	// A busy queue is served without a subscription.
	if !q.poller.watched() {
		if claims, err := q.Take(ctx, limit, lease); err != nil || len(claims) > 0 {
			return claims, err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer q.backend.Join(cancel)()
	w, leave := q.poller.listen()
	defer leave()
	for {
		s, err := q.poller.next(ctx, ctx, w, min(limit, batch.MaxItems), lease)
		if err != nil {
			return nil, q.Wrap("", err)
		}
		if claims := q.polled(ctx, s); len(claims) > 0 {
			return claims, nil
		}
	}
}

// polled returns the claims of a poller's step that have their payloads. The others
// go back behind the tasks that are due, and the notices to the log.
func (q *Queue) polled(ctx context.Context, s *step) []Claim {
	var unread []Claim
	claims := s.claims[:0]
	for _, c := range s.claims {
		if q.loadPayload(ctx, &c) == nil {
			claims = append(claims, c)
		} else {
			unread = append(unread, c)
		}
	}
	if len(unread) > 0 || len(s.notices) > 0 {
		q.backend.Go(func() {
			_, _ = q.poller.end(context.Background(), endAll(unread, endAfter("snooze", 0, ""))) // or else their leases lapse
			q.poller.reportAll(s.notices)
		})
	}
	return claims
}

func (q *Queue) checkClaim(ctx context.Context, limit int, lease time.Duration) error {
	if limit < 1 || lease <= 0 {
		return q.invalid("", "a claim of %d tasks for %v; both must be positive", limit, lease)
	}
	return q.Wrap("", ctx.Err())
}

// Finish deletes claimed tasks, unless someone else has taken them over.
func (q *Queue) Finish(claims ...Claim) error {
	_, err := q.poller.end(context.Background(), endAll(claims, endDone))
	return err
}

// HandBack returns claimed tasks to their place, at no cost in attempts.
func (q *Queue) HandBack(claims ...Claim) error {
	_, err := q.poller.end(context.Background(), endAll(claims, endBack))
	return err
}

// Bury makes a claimed task dead.
func (q *Queue) Bury(c Claim, why error) error {
	_, err := q.poller.end(context.Background(), []ending{{c.ID, c.Token, endDead(why)}})
	return err
}

// Receipt returns URL-safe text with which any process can [Queue.Ack] the claim.
func (c Claim) Receipt() string {
	return strconv.FormatInt(c.Token, 10) + "." + base64.RawURLEncoding.EncodeToString([]byte(c.ID))
}

// Ack finishes the claims that the receipts stand for, and returns how many
// still held their lease. It ignores the others. If any text is not a receipt
// at all, it returns backend.ErrInvalid and finishes none.
func (q *Queue) Ack(ctx context.Context, receipts ...string) (acked int, err error) {
	endings := make([]ending, len(receipts))
	for i, receipt := range receipts {
		digits, encoded, _ := strings.Cut(strings.TrimSpace(receipt), ".")
		token, ok := integer(digits, 18, false)
		id, err := base64.RawURLEncoding.DecodeString(encoded)
		if !ok || err != nil || q.check(Spec{ID: string(id)}) != nil {
			return 0, q.invalid("", "%.40q is not a receipt", receipt)
		}
		endings[i] = ending{string(id), token, endAck}
	}
	return q.poller.end(ctx, endings)
}
