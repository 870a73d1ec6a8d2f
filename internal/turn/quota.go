package turn

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/script"
	"github.com/timer/timer/internal/strict"
)

const (
	// MaxQuota keeps a quota's sums among the whole numbers that Lua holds exactly.
	MaxQuota = 1_000_000_000_000_000
	// MaxPer does so for its times.
	MaxPer = 100 * 365 * 24 * time.Hour

	// QuotaKind names a quota in errors and keys. It is no kind of job.
	QuotaKind = "quota"
)

//go:embed quota.lua
var quotaLua string

// A Decision is a quota's answer. It converts to timer.Decision.
type Decision struct {
	OK                     bool
	Remaining              int
	RetryAfter, ResetAfter time.Duration
}

// A spending is a call of quota.lua, and then its answer.
type spending struct {
	call
	question
}

func (s *spending) key() string {
	return s.turns.backend.Key(s.shard(), QuotaKind+"-"+itoa(micros(s.period)), s.name)
}

func (t *Turns) quotaProtocol() batch.Protocol[*spending] {
	return batch.Protocol[*spending]{
		Script: script.Once(turnLua, strict.Lua, quotaLua),
		Encode: func(r *script.Request, spendings []*spending) {
			r.Int(t.backend.LeaseTTL.Microseconds())
			for _, s := range spendings {
				r.Key(s.key())
				r.Text(strconv.Itoa(s.limit) + " " + itoa(micros(s.period)) + " " + itoa(min(int64(s.cost), MaxQuota+1)))
			}
		},
		Decode: func(r script.Reply, spendings []*spending) error {
			calls := make([]*call, len(spendings))
			for i, s := range spendings {
				calls[i] = &s.call
			}
			return decode(r, calls)
		},
	}
}

// Spend takes cost from a quota of n in any span of per, if all of it fits.
func (t Turn) Spend(ctx context.Context, n int, per time.Duration, cost int) (Decision, error) {
	if err := ctx.Err(); err != nil {
		return Decision{}, err
	}
	asked, refusals := question{name: t.name, period: per, limit: n, cost: cost}, t.turns.refusals
	if cost > 0 {
		if d, ok := refusals.recall(asked); ok {
			return asked.final(d), nil
		}
	}
	s := &spending{call: call{Turn: t}, question: asked}
	if err := t.turns.quotas.Do(ctx, t.shard(), s); err != nil {
		return Decision{}, t.Wrap(err)
	}
	d, unchangedFor, err := s.decision()
	if err != nil {
		return Decision{}, t.Wrap(err)
	}
	t.log(s.reports()...)
	if !d.OK {
		refusals.remember(asked, s.stamp, d, unchangedFor)
	} else if cost > 0 {
		refusals.forget(t.name, func(q question) bool { return q.cost > 0 && q.period == per }) // they tell of more than is left
	}
	return asked.final(d), nil
}

// final corrects the wait of a cost that no wait makes room for.
func (q question) final(d Decision) Decision {
	if q.cost > q.limit {
		d.RetryAfter = MaxPer
	}
	return d
}

// decision reads the answer. A refusal comes with how long it is until anything is back.
func (s *spending) decision() (d Decision, unchangedFor time.Duration, err error) {
	var numbers [4]int64
	given := numbers[:]
	switch s.status {
	case full:
		return d, 0, backend.ErrFull
	case unreadable:
		return d, 0, damaged(s.key(), s.text)
	case done:
		given = numbers[:2]
	}
	if _, ok := cutNumbers(s.text+" ", given); !ok {
		return d, 0, fmt.Errorf("%w: key %q holds counts that do not add up", backend.ErrDamaged, s.key())
	}
	spent, reset, retry, unchanged := numbers[0], numbers[1], numbers[2], numbers[3]
	if spent == 0 {
		unchanged = refusalTTL.Microseconds()
	}
	return Decision{
		OK: s.status == done, Remaining: int(max(int64(s.limit)-spent, 0)),
		RetryAfter: time.Duration(retry) * time.Microsecond, ResetAfter: time.Duration(reset) * time.Microsecond,
	}, time.Duration(unchanged) * time.Microsecond, nil
}

// AwaitQuota spends cost as soon as it fits, unless that would be after ctx's deadline.
func (t Turn) AwaitQuota(ctx context.Context, n int, per time.Duration, cost int) error {
	for {
		d, err := t.Spend(ctx, n, per, cost)
		if d.OK || err != nil {
			return err
		}
		if deadline, ok := ctx.Deadline(); ok && d.RetryAfter >= time.Until(deadline) {
			return t.Wrap(fmt.Errorf("a cost of %d has to wait %v, which is too long: %w", cost, d.RetryAfter.Round(time.Millisecond), context.DeadlineExceeded))
		}
		sleep(ctx, d.RetryAfter, nil)
	}
}
