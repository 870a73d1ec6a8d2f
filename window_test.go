package timer_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/timertest"
)

// advance returns the windows of one call, which must succeed.
func advance(t *testing.T, w timer.SlidingWindow, width time.Duration) (windows []string) {
	t.Helper()
	n, err := w.Advance(t.Context(), width, func(_ context.Context, start, end time.Time) error {
		windows = append(windows, start.Format("15:04")+"-"+end.Format("15:04"))
		return nil
	})
	require.NoError(t, err)
	require.Len(t, windows, n)
	return windows
}

var noon1999 = time.Date(1999, 12, 31, 12, 0, 0, 0, time.UTC)

func TestWindowsCatchUpFromTheLatestCompleteOne(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := timertest.NewStore(t).SlidingWindow("n")
		time.Sleep(12*time.Hour + time.Minute)
		assert.Equal(t, []string{"11:55-12:00"}, advance(t, w, 5*time.Minute))
		assert.Empty(t, advance(t, w, 5*time.Minute))
		time.Sleep(31 * time.Minute)
		assert.Equal(t, []string{"12:00-12:05", "12:05-12:10", "12:10-12:15", "12:15-12:20", "12:20-12:25", "12:25-12:30"},
			advance(t, w, 5*time.Minute))
	})
}

func TestWindowsEndOnMultiplesOfTheirWidth(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		client := r.Client()
		w := storeOn(t, client).SlidingWindow("n").From(noon1999.Add(7 * time.Minute)).MaxWindows(2)
		assert.Equal(t, []string{"12:07-12:10", "12:10-12:15"}, advance(t, w, 5*time.Minute))
		assert.Equal(t, []string{"12:15-13:00", "13:00-14:00"}, advance(t, w, time.Hour))
		require.NoError(t, w.MoveTo(t.Context(), noon1999))
		assert.Equal(t, []string{"12:00-13:00", "13:00-14:00"}, advance(t, w, time.Hour))
		assert.EqualValues(t, -1, client.PTTL(t.Context(), keyOf(t, client, "window:n")).Val(), "it never expires")
	})
}

func TestANewWindowsStartIsStoredBeforeItRuns(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		w := storeOn(t, r.Client()).SlidingWindow("n")
		var starts []time.Time
		for attempt := 1; attempt <= 3; attempt++ {
			n, err := w.Advance(t.Context(), 10*time.Millisecond, func(ctx context.Context, start, end time.Time) error {
				starts = append(starts, start)
				assert.Equal(t, attempt, timer.RunFrom(ctx).Attempt)
				assert.Equal(t, end, timer.RunFrom(ctx).Planned)
				return errJob
			})
			assert.Same(t, errJob, err)
			assert.Zero(t, n)
			time.Sleep(30 * time.Millisecond)
		}
		assert.Equal(t, []time.Time{starts[0], starts[0], starts[0]}, starts)
	})
}

func TestACallRunsOnlyWindowsThatWereCompleteAndPastTheirLag(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		const width, lag = 20 * time.Millisecond, time.Second
		from := time.Now().Add(-lag - 5*width)
		var began time.Time
		n, err := storeOn(t, r.Client()).SlidingWindow("n").From(from).Lag(lag).Advance(t.Context(), width,
			func(_ context.Context, start, end time.Time) error {
				if began.IsZero() {
					began = time.Now()
					assert.True(t, start.Equal(from))
				}
				assert.False(t, end.Add(lag).After(began))
				time.Sleep(2 * width)
				return nil
			})
		require.NoError(t, err)
		assert.GreaterOrEqual(t, n, 5)
	})
}

func TestAdvanceByFollowsLocalDaysThroughAClockChange(t *testing.T) {
	t.Parallel()
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	midnight, err := timer.Daily("00:00", berlin)
	require.NoError(t, err)
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		s := storeOn(t, r.Client())
		var hours []float64
		measure := func(_ context.Context, start, end time.Time) error {
			assert.Zero(t, start.Hour())
			hours = append(hours, end.Sub(start).Hours())
			return nil
		}
		_, err := s.SlidingWindow("n").From(time.Date(1999, 3, 27, 0, 0, 0, 0, berlin)).MaxWindows(3).AdvanceBy(t.Context(), midnight, measure)
		require.NoError(t, err)
		assert.Equal(t, []float64{24, 23, 24}, hours)

		n, err := s.SlidingWindow("new").AdvanceBy(t.Context(), midnight, measure)
		require.NoError(t, err)
		assert.Equal(t, 1, n)
	})
}

func TestMoveToWinsOverARunningWindow(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		w := storeOn(t, r.Client()).SlidingWindow("n").From(noon1999).MaxWindows(2)
		n, err := w.Advance(t.Context(), time.Hour, func(ctx context.Context, _, _ time.Time) error {
			require.NoError(t, w.MoveTo(ctx, noon1999.Add(5*time.Hour)))
			assert.Empty(t, advance(t, w, time.Hour), "the lease still stands")
			return nil
		})
		require.NoError(t, err)
		assert.Zero(t, n)
		assert.Equal(t, []string{"17:00-18:00", "18:00-19:00"}, advance(t, w, time.Hour))
	})
}

func TestAdvanceStopsBetweenWindowsWhenItsContextEnds(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		w := storeOn(t, r.Client()).SlidingWindow("n").From(noon1999)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		n, err := w.Advance(ctx, time.Hour, func(context.Context, time.Time, time.Time) error {
			cancel()
			return nil
		})
		require.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, 1, n)
		assert.Equal(t, []string{"13:00-14:00"}, advance(t, w.MaxWindows(1), time.Hour))
	})
}

func TestWindowsTileTimeUnderAnyMixOfCallers(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
			var (
				mu       sync.Mutex
				position = time.Date(1990, 1, 1, 0, 0, 0, 123, time.UTC)
				from     = position
				windows  int
				recorded int
				callers  sync.WaitGroup
			)
			for caller := range uint64(4) {
				random := rand.New(rand.NewPCG(seed, caller))
				client, faults := r.Faulty()
				callers.Go(func() {
					for range 15 {
						faults.DropReplies(random.IntN(3))
						width := time.Duration(1 + random.Int64N(int64(48*time.Hour)))
						// A new store for each call is a restart.
						w := storeOn(t, client).SlidingWindow("n").From(from).MaxWindows(1 + random.IntN(4))
						n, err := w.Advance(t.Context(), width, func(_ context.Context, start, end time.Time) error {
							mu.Lock()
							defer mu.Unlock()
							assert.Equal(t, position, start, "seed %d", seed)
							assert.Zero(t, end.UnixNano()%int64(width))
							assert.True(t, end.After(start) && end.Sub(start) <= width)
							if random.IntN(4) == 0 {
								return errJob
							}
							position = end
							windows++
							return nil
						})
						if err != nil {
							assert.Same(t, errJob, err)
						}
						mu.Lock()
						recorded += n
						mu.Unlock()
						time.Sleep(time.Millisecond)
					}
				})
			}
			callers.Wait()
			assert.Positive(t, windows)
			assert.Equal(t, windows, recorded)
		})
	}
}
