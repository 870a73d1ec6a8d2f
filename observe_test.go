package timer_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/testrig/redistest"
)

func TestObserversWrapEachHelperRun(t *testing.T) {
	type spanKey struct{}
	eachHelper(t, func(t *testing.T, r *redistest.Redis, kind timer.Kind, call helperCall) {
		var events []string
		observer := func(label string) timer.StoreOption {
			return timer.Observe(func(ctx context.Context, k timer.Kind, _ time.Duration) (context.Context, func(timer.Outcome, error)) {
				events = append(events, label+" "+string(k)+" "+timer.RunFrom(ctx).Name)
				return context.WithValue(ctx, spanKey{}, label), func(outcome timer.Outcome, _ error) {
					events = append(events, label+" "+string(outcome))
				}
			})
		}
		silent := func(context.Context, timer.Kind, time.Duration) (context.Context, func(timer.Outcome, error)) {
			return nil, nil
		}
		s := storeOn(t, r.Client(), observer("outer"), observer("inner"), timer.Observe(silent), timer.Observe(nil))
		_, err := call(t.Context(), s, "n", func(ctx context.Context) error {
			assert.Equal(t, "inner", ctx.Value(spanKey{}))
			return errJob
		})
		require.ErrorIs(t, err, errJob)
		assert.Equal(t, []string{"outer " + string(kind) + " n", "inner " + string(kind) + " n", "inner error", "outer error"}, events)
	})
}
