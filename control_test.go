package timer_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
)

// The second is exact on the fake clock. On a real server, where the machine may
// be busy, the test shows that no replica waits for its next look, an hour away.
func TestControlReachesEveryReplicaWithinASecond(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		var (
			ctx      = t.Context()
			job      = storeOn(t, r.Client()).Job(timer.KindTimer, "sync")
			runs     atomic.Int32
			replicas []*timer.Timer
		)
		for range 3 {
			tm, err := timer.Every(ctx, 24*time.Hour, func(context.Context) error {
				runs.Add(1)
				return nil
			}, timer.NodeWide(storeOn(t, r.Client()), "sync"), timer.SubInterval(time.Hour))
			require.NoError(t, err)
			replicas = append(replicas, tm)
		}
		everywhere := func(holds func(next time.Time) bool) func() bool {
			return func() bool {
				return holds(replicas[0].Next()) && holds(replicas[1].Next()) && holds(replicas[2].Next())
			}
		}
		testrig.Until(t, "the start", everywhere(func(next time.Time) bool { return !next.IsZero() }))
		slot := replicas[0].Next()

		for _, step := range []struct {
			name    string
			act     func(context.Context) error
			reached func() bool
		}{
			{"pause", job.Pause, everywhere(time.Time.IsZero)},
			{"run now, while paused", job.RunNow, func() bool { return !statusOf(t, job).LastSuccess.IsZero() }},
			{"resume", job.Resume, everywhere(func(next time.Time) bool { return next.Sub(slot).Abs() < 500*time.Millisecond })},
			{"run now", job.RunNow, func() bool { return runs.Load() == 2 && !statusOf(t, job).Running }},
			{"forget", job.Forget, everywhere(func(next time.Time) bool { return next.Sub(slot) > 500*time.Millisecond })},
		} {
			time.Sleep(200 * time.Millisecond) // all sleep again, and a new start gives a later slot
			began := time.Now()
			require.NoError(t, step.act(ctx), step.name)
			testrig.Until(t, step.name, step.reached)
			if !r.Real {
				assert.Less(t, time.Since(began), time.Second, step.name)
			}
		}
		assert.EqualValues(t, 2, runs.Load(), "each request ran in one replica")
		history, err := job.Runs(ctx)
		require.NoError(t, err)
		assert.Empty(t, history)
	})
}
