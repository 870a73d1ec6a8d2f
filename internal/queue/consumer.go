package queue

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/timer/timer/internal/batch"
)

// backstop is the longest that a consumer trusts pub/sub to wake it.
const backstop = 15 * time.Second

// A consumer claims tasks and ends their runs. Of all who wait on it, one at a
// time sleeps until the next due time and looks at Redis.
type consumer struct {
	*Queue
	limits limits
	report func(error)
	steps  *batch.Batcher[*step]

	// revoked, if set, is told the token of a cancelled run, or 0 if any may be.
	revoked     func(token int64)
	revocations atomic.Int64

	mu        sync.Mutex
	listeners int
	watch     *watch
}

// A watch is a consumer's subscription, and what it knows while that lasts.
type watch struct {
	stop   func()
	hint   chan struct{}
	turn   chan struct{} // full while someone has the turn to look
	lookAt time.Time     // local; belongs to whoever has the turn
}

func (q *Queue) newConsumer(l limits, report func(error)) *consumer {
	c := &consumer{Queue: q, limits: l, report: report}
	c.steps = batch.New(q.store.Sender(), c.stepProtocol())
	return c
}

// listen keeps the subscription until leave is called.
func (c *consumer) listen() (w *watch, leave func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.listeners++; c.listeners == 1 {
		w := &watch{hint: make(chan struct{}, 1), turn: make(chan struct{}, 1)}
		w.stop = c.store.Hub().Listen(c.channel, "", func(message string) { c.hear(w, message) })
		c.watch = w
	}
	return c.watch, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.listeners--; c.listeners == 0 {
			c.watch.stop()
			c.watch = nil
		}
	}
}

func (c *consumer) watched() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.watch != nil
}

func (c *consumer) hear(w *watch, message string) {
	text, isCancel := strings.CutPrefix(message, "cancel ")
	if c.revoked != nil && (isCancel || message == "") {
		token, _ := strconv.ParseInt(text, 10, 64)
		c.revocations.Add(1)
		c.revoked(token)
	}
	if !isCancel {
		select {
		case w.hint <- struct{}{}:
		default:
		}
	}
}

// next waits until a step has claimed between one and limit tasks, or has news. It
// waits for them until ctx ends, and for Redis until asking does.
func (c *consumer) next(ctx, asking context.Context, w *watch, limit int, lease time.Duration) (*step, error) {
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for {
		if err := w.sleep(ctx); err != nil {
			return nil, err
		}
		w.lookAt = time.Time{}
		s := &step{want: limit, lease: lease}
		if err := c.do(asking, s); err != nil {
			return nil, err
		}
		w.lookAt = time.Now().Add(s.wait)
		if len(s.claims) > 0 || len(s.notices) > 0 {
			return s, nil
		}
	}
}

// sleep returns when it is time to look, and takes the hint if there is one.
func (w *watch) sleep(ctx context.Context) error {
	if wait := time.Until(w.lookAt); wait > 0 {
		alarm := time.NewTimer(wait)
		defer alarm.Stop()
		select {
		case <-alarm.C:
		case <-w.hint:
			w.lookAt = time.Time{} // for the next in line, if ctx has ended too
		case <-ctx.Done():
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case <-w.hint:
	default:
	}
	return nil
}

// do runs a step. Its claims and notices are the caller's to see to, unless it
// returns an error.
func (c *consumer) do(ctx context.Context, s *step) error {
	heard := c.revocations.Load()
	if err := c.steps.Do(ctx, c.shard, s); err != nil {
		return c.explain(err)
	}
	for i := range s.claims {
		s.claims[i].revocations = heard
	}
	// The answer to a resend lists them by id.
	slices.SortFunc(s.claims, func(a, b Claim) int { return cmp.Compare(a.Token, b.Token) })
	if stale := s.stale; len(stale) > 0 {
		c.backend.Go(func() { c.handBack(context.Background(), stale) })
	}
	return nil
}

func (c *consumer) reportAll(notices []error) {
	for _, err := range notices {
		c.report(err)
	}
}

// end records endings, and returns how many of them held their lease.
func (c *consumer) end(ctx context.Context, endings []ending) (held int, err error) {
	for part := range slices.Chunk(endings, batch.MaxItems) {
		s := &step{endings: part}
		if err := c.do(ctx, s); err != nil {
			return held, c.Wrap("", err)
		}
		held += strings.Count(s.answers, string(recorded)) + strings.Count(s.answers, string(superseded))
	}
	return held, nil
}

// handBack frees claims that nobody will run. If it fails, their leases lapse.
func (c *consumer) handBack(ctx context.Context, claims []Claim) {
	if _, err := c.end(ctx, endAll(claims, endBack)); err != nil {
		c.backend.LogOutage(err)
	}
}

func endAll(claims []Claim, how string) []ending {
	endings := make([]ending, len(claims))
	for i, c := range claims {
		endings[i] = ending{c.ID, c.Token, how}
	}
	return endings
}
