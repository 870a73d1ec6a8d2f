package lease_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/lease"
	"github.com/timer/timer/internal/run"
)

const ttl = 20 * time.Second

var errDown = errors.New("down")

type renewFunc func() (lost, err error)

func (f renewFunc) Renew(context.Context) (lost, err error) { return f() }

func start(t *testing.T, age time.Duration, renew renewFunc) (*lease.Keeper, *run.Context, error) {
	t.Helper()
	b, k, ctx := backend.New(nil, backend.Config{LeaseTTL: ttl}), new(lease.Keeper), run.New(context.Background(), run.Info{})
	t.Cleanup(func() {
		k.Stop()
		b.Stop()
	})
	return k, ctx, k.Start(b, renew, time.Now().Add(-age), ctx)
}

func TestARunEndsBeforeAnUnprovenLeaseLapses(t *testing.T) {
	for name, renew := range map[string]renewFunc{
		"refused": func() (_, _ error) { return nil, errDown },
		"silent":  func() (_, _ error) { time.Sleep(time.Hour); return nil, errDown },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				_, ctx, err := start(t, time.Second, renew)
				require.NoError(t, err)
				<-ctx.Done()
				assert.Equal(t, 17*time.Second, time.Since(began))
				assert.ErrorIs(t, context.Cause(ctx), run.ErrLeaseLost)
			})
		})
	}
}

func TestASilentRenewalDoesNotHoldUpTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		_, ctx, err := start(t, 0, func() (_, _ error) {
			if calls.Add(1)%3 != 0 {
				time.Sleep(time.Minute)
				return nil, errDown
			}
			return nil, nil
		})
		require.NoError(t, err)
		time.Sleep(time.Hour)
		assert.NoError(t, ctx.Err())
	})
}

func TestCheckPassesOnTheReasonForALoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k, ctx, err := start(t, 0, func() (_, _ error) { return context.Canceled, nil })
		require.NoError(t, err)
		k.Check()
		synctest.Wait()
		assert.Equal(t, context.Canceled, ctx.Cause())
	})
}

func TestAStaleGrantIsProvenBeforeItsRunBegins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, _, err := start(t, ttl, func() (_, _ error) { return run.ErrLeaseLost, nil })
		require.ErrorIs(t, err, run.ErrLeaseLost)

		_, ctx, err := start(t, ttl, func() (_, _ error) { return nil, nil })
		require.NoError(t, err)
		time.Sleep(2 * ttl)
		assert.NoError(t, ctx.Err())
	})
}

func TestFinishTriesWhileTheLeaseLasts(t *testing.T) {
	for outage, want := range map[time.Duration]error{ttl / 2: nil, ttl: errDown} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			k, _, err := start(t, 0, func() (_, _ error) { return nil, errDown })
			require.NoError(t, err)
			assert.Equal(t, want, k.Finish(func() error {
				if time.Since(began) < outage {
					return errDown
				}
				return nil
			}))
			assert.Less(t, time.Since(began), ttl)
		})
	}
}
