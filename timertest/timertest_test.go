package timertest_test

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/tasks"
	"github.com/timer/timer/timertest"
)

func TestMain(m *testing.M) { testrig.Main(m) }

func TestAWeekOfNightlyRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := timertest.NewStore(t)
		nightly, err := timer.Daily("02:30", time.UTC)
		require.NoError(t, err)

		var runs atomic.Int32
		_, err = timer.At(t.Context(), nightly, func(context.Context) error {
			runs.Add(1)
			return nil
		}, timer.NodeWide(store, "backup"))
		require.NoError(t, err)

		time.Sleep(7 * 24 * time.Hour)
		assert.EqualValues(t, 7, runs.Load())
	})
}

func TestAnotherReplicaTakesOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := timertest.NewServer()
		defer server.Close()

		started := make(chan *timer.Store)
		for _, replica := range []*timer.Store{server.Store(), server.Store()} {
			_, err := timer.New(t.Context(), time.Minute, func(ctx context.Context) error {
				started <- replica
				<-ctx.Done()
				return ctx.Err()
			}, timer.NodeWide(replica, "import"), timer.OnError(func(error) {}))
			require.NoError(t, err)
		}

		first := <-started
		server.Disconnect(first)
		assert.NotSame(t, first, <-started)
	})
}

func TestReconnectEndsAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := timertest.NewServer()
		defer server.Close()
		store := server.Store()
		server.Disconnect(store)
		_, _, err := store.RateLimit("n").Allow(t.Context(), time.Hour)
		require.ErrorContains(t, err, "disconnected")

		server.Reconnect(store)
		ok, _, err := store.RateLimit("n").Allow(t.Context(), time.Hour)
		require.NoError(t, err)
		assert.True(t, ok)
	})
}

func TestCloseStopsWhatStillRunsAndWaits(t *testing.T) {
	for _, cut := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			server := timertest.NewServer()
			store := server.Store(timer.Logger(slog.New(slog.DiscardHandler)))
			var returned atomic.Int32
			linger := func(ctx context.Context) error {
				<-ctx.Done()
				time.Sleep(time.Minute)
				returned.Add(1)
				return ctx.Err()
			}
			_, err := timer.Every(context.Background(), time.Second, linger, timer.NodeWide(store, "n"))
			require.NoError(t, err)
			queue, err := tasks.New[int](store, "n")
			require.NoError(t, err)
			require.NoError(t, queue.After(t.Context(), "id", 0, 1))
			go func() {
				_ = queue.Work(context.Background(), func(ctx context.Context, _ tasks.Task[int]) error { return linger(ctx) })
			}()

			time.Sleep(2 * time.Second)
			if cut {
				server.Disconnect(store)
			}
			server.Close()
			assert.EqualValues(t, 2, returned.Load())
			server.Close()
		})
	}
}

func TestABadOptionPanics(t *testing.T) {
	server := timertest.NewServer()
	defer server.Close()
	assert.Panics(t, func() { server.Store(timer.LeaseTTL(-1)) })
}

// After enough failed dials, go-redis starts a goroutine that would outlive the bubble.
func TestATestMayEndInALongOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := timertest.NewServer()
		defer server.Close()
		store := server.Store()
		server.Disconnect(store)
		for range 5000 {
			_, _, err := store.RateLimit("n").Allow(t.Context(), time.Second)
			require.ErrorContains(t, err, "disconnected")
		}
		synctest.Wait()
	})
}
