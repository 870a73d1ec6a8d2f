package worker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/queue"
)

// A Poller claims tasks for callers who run them elsewhere. Nobody renews those leases:
// a task comes back, while it has attempts, unless its ending is recorded in time.
type Poller struct {
	queue   *queue.Queue
	steps   *queue.Stepper
	looking chan struct{} // full while a caller sleeps on the lookTimer or looks

	mu            sync.Mutex
	waiters       int
	looks         *lookTimer // while there are any
	stopListening func()
}

// NewPoller returns a Poller. It holds nothing while nobody waits.
func NewPoller(q *queue.Queue, rules queue.Rules) *Poller {
	p := &Poller{queue: q, looking: make(chan struct{}, 1)}
	p.steps = q.NewStepper(rules, p.logNotices)
	return p
}

// Queue returns the queue that is polled.
func (p *Poller) Queue() *queue.Queue { return p.queue }

// Take claims up to limit tasks that may start now, and at most [queue.MaxClaims].
func (p *Poller) Take(ctx context.Context, limit int, lease time.Duration) ([]queue.Claim, error) {
	if err := p.check(ctx, limit, lease); err != nil {
		return nil, err
	}
	for {
		s := &queue.Step{Want: min(limit, queue.MaxClaims), Lease: lease}
		if err := p.steps.Do(ctx, s); err != nil {
			return nil, p.queue.Wrap("", err)
		}
		// Tasks that are due may be behind more lanes than a step passes over, or behind
		// schedules that had no slot to run.
		stoppedShort := len(s.Claims) == 0 && s.Wait <= 0
		claims, skipped := p.readyClaims(ctx, s)
		if len(claims) > 0 || !stoppedShort && !skipped {
			return claims, nil
		}
	}
}

// Next is like [Poller.Take], but waits until it has a task, ctx ends, or Redis
// fails. Once the wait is over it returns nothing, though it lets a look that has
// begun end. Callers are served in turn, and many cost Redis no more than one.
func (p *Poller) Next(ctx context.Context, wait time.Duration, limit int, lease time.Duration) ([]queue.Claim, error) {
	if err := p.check(ctx, limit, lease); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, wait+backend.ShutdownWait)
	defer cancel()
	waiting, stopWaiting := context.WithTimeout(ctx, wait)
	defer stopWaiting()

	// A busy queue is served without a subscription.
	if !p.hasWaiters() {
		if claims, err := p.Take(ctx, limit, lease); err != nil || len(claims) > 0 {
			return claims, err
		}
	}
	defer p.queue.Backend().Join(cancel)()
	looks := p.join()
	defer p.leave()
	for {
		s := &queue.Step{Want: min(limit, queue.MaxClaims), Lease: lease}
		err := p.lookInTurn(ctx, waiting, looks, s)
		if ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded) && waiting.Err() != nil {
			return nil, nil
		}
		if err != nil {
			return nil, p.queue.Wrap("", err)
		}
		if claims, _ := p.readyClaims(ctx, s); len(claims) > 0 {
			return claims, nil
		}
	}
}

// End records endings, and returns how many of them held their lease.
func (p *Poller) End(ctx context.Context, endings []queue.Ending) (held int, err error) {
	return p.steps.End(ctx, endings)
}

// lookInTurn waits for the callers before it, and then looks until that brings claims or notices.
func (p *Poller) lookInTurn(ctx, waiting context.Context, looks *lookTimer, s *queue.Step) error {
	select {
	case p.looking <- struct{}{}:
		defer func() { <-p.looking }()
	case <-waiting.Done():
		return waiting.Err()
	}
	for len(s.Claims) == 0 && len(s.Notices) == 0 {
		if err := looks.sleep(waiting); err != nil {
			return err
		}
		if err := looks.look(ctx, p.steps, s); err != nil {
			return err
		}
	}
	return nil
}

func (p *Poller) hasWaiters() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.waiters > 0
}

func (p *Poller) join() *lookTimer {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiters++
	if p.waiters == 1 {
		p.looks = newLookTimer(nil)
		p.stopListening = p.queue.Listen(p.looks)
	}
	return p.looks
}

func (p *Poller) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiters--
	if p.waiters == 0 {
		p.stopListening()
		p.looks = nil
		p.stopListening = nil
	}
}

// readyClaims returns the claims of a step that have their slots and payloads, and whether
// any had no slot to run. The others go back behind the tasks that are due, and the
// notices to the log.
func (p *Poller) readyClaims(ctx context.Context, s *queue.Step) (claims []queue.Claim, skipped bool) {
	all := make([]*queue.Claim, len(s.Claims))
	for i := range all {
		all[i] = &s.Claims[i]
	}
	var unread []queue.Claim
	toRun, notices, err := p.steps.ChooseSlots(ctx, all...)
	if err != nil {
		unread = s.Claims
	}
	s.Notices = append(s.Notices, notices...)
	claims = make([]queue.Claim, 0, len(toRun))
	for _, c := range toRun {
		if p.queue.LoadPayload(ctx, c) == nil {
			claims = append(claims, *c)
		} else {
			unread = append(unread, *c)
		}
	}
	if len(unread) > 0 || len(s.Notices) > 0 {
		p.queue.Backend().Go(func() {
			_, _ = p.End(context.Background(), queue.End(queue.Snoozed(0), unread...)) // or else their leases lapse
			p.logNotices(s.Notices)
		})
	}
	return claims, err == nil && len(toRun) < len(all)
}

func (p *Poller) logNotices(notices []queue.Notice) {
	for _, n := range notices {
		logFailure(p.queue, noticeError(p.queue, n))
	}
}

func (p *Poller) check(ctx context.Context, limit int, lease time.Duration) error {
	if limit < 1 || lease <= 0 {
		return p.queue.Invalidf("", "a claim of %d tasks for %v; both must be positive", limit, lease)
	}
	return p.queue.Wrap("", ctx.Err())
}
