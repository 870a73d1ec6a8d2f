package timer

import (
	"context"
	"time"

	"github.com/timer/timer/internal/alarm"
	"github.com/timer/timer/internal/run"
)

// A source is where a timer's runs come from: this process, or Redis. It decides
// what runs when, retries included, and the timer does the calling. Its methods are
// called with the timer's lock, and never block.
type source interface {
	// start plans the first run.
	start(now alarm.Instant)
	// sleep is told that the timer is free. It returns when to claim next, or
	// that no run is left.
	sleep(now alarm.Instant) (until alarm.Instant, more bool)
	// claim returns the attempt to make now, if there is one, with a context
	// below parent. The timer then makes it, and calls finish.
	claim(parent context.Context, clock *clock, now alarm.Instant) attempt
	// finish is told how that attempt ended.
	finish(r result, now alarm.Instant)

	// next returns when the next slot or retry runs, or zero.
	next(clock *clock) time.Time
	pause()
	resume(now alarm.Instant)
	runNow(now alarm.Instant)

	// stop is called in place of sleep once the timer has ended. It reports
	// whether the source has wound up; if not, it has the timer call again.
	stop() (done bool)
	// close frees what the source holds.
	close()
}

type clock = alarm.Clock[Timer]

// An attempt is one call of the callback. The zero value is none.
type attempt struct {
	ctx  *run.Context
	info *run.Info // of ctx
	late time.Duration
}

// newAttempt returns an attempt whose info is for the caller to fill in.
func newAttempt(parent context.Context, late time.Duration) attempt {
	ctx, info := run.Blank(parent)
	return attempt{ctx, info, late}
}

// A result is how an attempt ended.
type result struct {
	outcome  run.Outcome
	err      error
	stopping bool // the timer had ended by then
}

func (t *Timer) source() source {
	if t.nodeWide != nil {
		return t.nodeWide
	}
	return (*inProcess)(&t.plan)
}
