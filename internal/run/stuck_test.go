package run

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestACallbackIsStuckItsPatienceAfterItsContextEnded(t *testing.T) {
	t.Parallel()
	const never = time.Hour
	tests := map[string]struct {
		timeout, cancel, parent, returns time.Duration
		want                             []time.Duration
	}{
		"a long run is not":         {0, never, never, 10 * time.Minute, nil},
		"after Cancel":              {0, time.Second, never, time.Minute, []time.Duration{16 * time.Second}},
		"after its parent's end":    {0, never, 2 * time.Second, time.Minute, []time.Duration{17 * time.Second}},
		"after its Timeout":         {3 * time.Second, never, never, time.Minute, []time.Duration{18 * time.Second}},
		"once, after the first end": {30 * time.Second, 5 * time.Second, 40 * time.Second, 2 * time.Minute, []time.Duration{20 * time.Second}},
		"not if it returns in time": {time.Second, 2 * time.Second, 3 * time.Second, 15 * time.Second, nil},
		"not after it has returned": {time.Minute, 2 * time.Second, 3 * time.Second, time.Second, nil},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				var reports []time.Duration
				watch := &Watch{Patience: 15 * time.Second, Stuck: func(info Info, err error) {
					assert.Equal(t, "job", info.Name)
					assert.ErrorIs(t, err, ErrStuck)
					reports = append(reports, time.Since(began))
				}}
				parent, cancel := context.WithCancel(t.Context())
				c := New(parent, Info{Name: "job"})
				time.AfterFunc(test.cancel, func() { c.Cancel(context.Canceled) })
				time.AfterFunc(test.parent, func() {
					cancel()
					c.ParentEnded()
				})
				c.Call(Spec{Timeout: test.timeout, Watch: watch}, func(context.Context) error {
					time.Sleep(test.returns)
					return nil
				}, func(Outcome, error) {})
				time.Sleep(2 * never)
				assert.Equal(t, test.want, reports)
			})
		})
	}
}

func TestTheEndOfARunWaitsForItsReport(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c, reported := New(t.Context(), Info{}), false
		c.Cancel(context.Canceled)
		watch := &Watch{Patience: time.Second, Stuck: func(Info, error) {
			c.Cancel(context.Canceled)
			time.Sleep(time.Minute)
			reported = true
		}}
		c.Call(Spec{Watch: watch}, func(context.Context) error {
			time.Sleep(2 * time.Second)
			return nil
		}, func(Outcome, error) { assert.True(t, reported) })
	})
}

func TestAWatchAllocatesNothingForARunThatReturns(t *testing.T) {
	allocations := func(watch *Watch) float64 {
		return testing.AllocsPerRun(100, func() {
			New(context.Background(), Info{}).Call(Spec{Watch: watch}, func(context.Context) error { return nil }, func(Outcome, error) {})
		})
	}
	assert.InDelta(t, allocations(nil), allocations(&Watch{Patience: time.Second}), 0)
}
