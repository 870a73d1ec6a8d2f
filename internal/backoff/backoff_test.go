package backoff_test

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/timer/timer/internal/backoff"
)

var policy = backoff.Policy{First: time.Second, Max: time.Minute}

func TestPausesDoubleUpToTheLimit(t *testing.T) {
	for failures, most := range map[int]time.Duration{1: time.Second, 2: 2 * time.Second, 6: 32 * time.Second, 7: time.Minute, math.MaxInt32: time.Minute} {
		for range 100 {
			assert.InDelta(t, most*3/4, policy.Pause(failures), float64(most/4), "after %d failures", failures)
		}
	}
}

func TestRetryEndsWithSuccessOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tries := 0
		assert.True(t, policy.Retry(t.Context(), func() bool {
			tries++
			return tries == 3
		}))
		assert.Equal(t, 3, tries)

		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		began := time.Now()
		assert.False(t, policy.Retry(ctx, func() bool { return false }))
		assert.Equal(t, time.Hour, time.Since(began))
	})
}
