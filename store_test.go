package timer_test

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/store"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
)

func TestMain(m *testing.M) { testrig.Main(m) }

var errJob = errors.New("the job failed")

func succeed(context.Context) error { return nil }
func fail(context.Context) error    { return errJob }

func exitGoroutine(context.Context) error {
	runtime.Goexit()
	return nil
}

func passWindow(context.Context, time.Time, time.Time) error { return nil }

// storeOn returns a store whose work is stopped when the test ends.
func storeOn(t *testing.T, client redis.UniversalClient, opts ...timer.StoreOption) *timer.Store {
	t.Helper()
	s, err := timer.NewStore(client, opts...)
	require.NoError(t, err)
	t.Cleanup((*store.Store)(s).Backend().Stop)
	return s
}

// keyOf returns the one key that ends in suffix.
func keyOf(t *testing.T, client *redis.Client, suffix string) string {
	t.Helper()
	keys, err := client.Keys(t.Context(), "*}:"+suffix).Result()
	require.NoError(t, err)
	require.Len(t, keys, 1)
	return keys[0]
}

// multiples is a Schedule with a slot at each multiple of its value.
type multiples time.Duration

func (m multiples) Next(after time.Time) time.Time {
	return after.Truncate(time.Duration(m)).Add(time.Duration(m))
}

type storeLog struct{ testrig.Output }

func (l *storeLog) option() timer.StoreOption {
	return timer.Logger(slog.New(slog.NewTextHandler(l, nil)))
}

// A helperCall is a call that runs fn on its first use of a name, and not on
// its second.
type helperCall func(ctx context.Context, s *timer.Store, name string, fn timer.Func) (ran bool, err error)

var helperCalls = map[timer.Kind]helperCall{
	timer.KindRateLimit: func(ctx context.Context, s *timer.Store, name string, fn timer.Func) (bool, error) {
		return s.RateLimit(name).OnceEvery(ctx, time.Hour, fn)
	},
	timer.KindSchedule: func(ctx context.Context, s *timer.Store, name string, fn timer.Func) (bool, error) {
		status, err := s.Job(timer.KindSchedule, name).Status(ctx)
		if errors.Is(err, timer.ErrNoJob) {
			if _, err := s.Scheduled(name).At(ctx, multiples(1), succeed); err != nil {
				return false, err
			}
			time.Sleep(time.Millisecond)
		}
		if !status.LastSuccess.IsZero() {
			return s.Scheduled(name).At(ctx, multiples(1e6*time.Hour), fn)
		}
		return s.Scheduled(name).At(ctx, multiples(1), fn)
	},
	timer.KindWindow: func(ctx context.Context, s *timer.Store, name string, fn timer.Func) (ran bool, err error) {
		_, err = s.SlidingWindow(name).Advance(ctx, 20*365*24*time.Hour, func(ctx context.Context, _, _ time.Time) error {
			ran = true
			return fn(ctx)
		})
		return ran, err
	},
}

// eachHelper runs a test for each helper, on miniredis and on a real server.
func eachHelper(t *testing.T, test func(t *testing.T, r *redistest.Redis, kind timer.Kind, call helperCall)) {
	t.Helper()
	t.Parallel()
	for kind, call := range helperCalls {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			redistest.Each(t, func(t *testing.T, r *redistest.Redis) { test(t, r, kind, call) })
		})
	}
}

func TestNewStoreNamesWhatIsWrong(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:1"})
	ring := redis.NewRing(&redis.RingOptions{})
	defer func() { require.NoError(t, errors.Join(client.Close(), ring.Close())) }()

	for _, c := range []struct {
		client redis.UniversalClient
		opt    timer.StoreOption
		want   string
	}{
		{nil, timer.Prefix("p"), "not nil"},
		{(*redis.Client)(nil), timer.Prefix("p"), "not nil"},
		{ring, timer.Prefix("p"), "Ring"},
		{client, timer.Prefix(""), "Prefix is empty"},
		{client, timer.Prefix("{app}"), "brace"},
		{client, timer.LeaseTTL(0), "LeaseTTL 0s"},
		{client, timer.LeaseTTL(-time.Second), "LeaseTTL -1s"},
		{client, nil, "StoreOption is nil"},
	} {
		_, err := timer.NewStore(c.client, c.opt)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestAnyTextIsANameOfItsOwn(t *testing.T) {
	t.Parallel()
	names := []string{"a", "A", "a ", "}", "{a}", "a:b", "a\nb", "\x00", "\xff", "*", "日本", strings.Repeat("n", 512)}
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		stores := []*timer.Store{storeOn(t, r.Client()), storeOn(t, r.Client(), timer.Prefix("other"))}
		for _, want := range []bool{true, false} {
			for _, s := range stores {
				for kind, call := range helperCalls {
					for _, name := range names {
						ran, err := call(t.Context(), s, name, succeed)
						require.NoError(t, err)
						require.Equal(t, want, ran, "%s %q", kind, name)
					}
				}
			}
		}
	})
}

func TestBadHelperInputIsRefusedBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		client, ctx := r.Client(), t.Context()
		s := storeOn(t, client)
		limit, daily, window := s.RateLimit("n"), s.Scheduled("n"), s.SlidingWindow("n")
		ran := func(_ bool, err error) error { return err }
		allowed := func(_ bool, _ time.Duration, err error) error { return err }
		advanced := func(_ int, err error) error { return err }
		for want, err := range map[string]error{
			"name is empty":           ran(s.RateLimit("").OnceEvery(ctx, time.Second, succeed)),
			"513 bytes":               ran(s.Scheduled(strings.Repeat("n", 513)).DailyAt(ctx, "9:00", succeed)),
			"period 0s":               ran(limit.OnceEvery(ctx, 0, succeed)),
			"period -1s":              allowed(limit.Allow(ctx, -time.Second)),
			"Burst(0)":                allowed(limit.Burst(0).Allow(ctx, time.Second)),
			"callback is nil":         ran(limit.OnceEvery(ctx, time.Second, nil)),
			"24:00":                   ran(daily.DailyAt(ctx, "24:00", succeed)),
			"noonish":                 ran(daily.DailyAt(ctx, "noonish", succeed)),
			"9":                       ran(daily.WeeklyAt(ctx, "10:00", 9, succeed)),
			"schedule is nil":         ran(daily.At(ctx, nil, succeed)),
			"width 0s":                advanced(window.Advance(ctx, 0, passWindow)),
			"Lag(-1s)":                advanced(window.Lag(-time.Second).Advance(ctx, time.Second, passWindow)),
			"MaxWindows(-1)":          advanced(window.MaxWindows(-1).Advance(ctx, time.Second, passWindow)),
			"From(":                   advanced(window.From(time.Unix(1e12, 0)).Advance(ctx, time.Second, passWindow)),
			"MoveTo(0001":             window.MoveTo(ctx, time.Time{}),
			"a Store from NewStore":   allowed(timer.RateLimit{}.Allow(ctx, time.Second)),
			`"queue" is not a kind`:   s.Job(timer.KindQueue, "n").Pause(ctx),
			`window "n": the callbac`: advanced(window.Advance(ctx, time.Second, nil)),
		} {
			assert.ErrorContains(t, err, want)
		}
		assert.Zero(t, client.DBSize(ctx).Val())
	})
}

func TestOnlySuccessSpendsAHelpersTurn(t *testing.T) {
	eachHelper(t, func(t *testing.T, r *redistest.Redis, _ timer.Kind, call helperCall) {
		s, ctx := storeOn(t, r.Client()), t.Context()
		var tokens []int64
		try := func(fn timer.Func) (bool, error) {
			return call(ctx, s, "n", func(ctx context.Context) error {
				tokens = append(tokens, timer.RunFrom(ctx).Token)
				return fn(ctx)
			})
		}

		ran, err := try(fail)
		assert.True(t, ran)
		assert.Same(t, errJob, err)

		assert.PanicsWithValue(t, "boom", func() { _, _ = try(func(context.Context) error { panic("boom") }) })

		var exited sync.WaitGroup
		exited.Go(func() { _, _ = try(exitGoroutine) })
		exited.Wait()

		for _, want := range []bool{true, false} {
			ran, err = try(succeed)
			require.NoError(t, err)
			assert.Equal(t, want, ran)
		}
		assert.Len(t, tokens, 4)
		assert.IsIncreasing(t, tokens)
	})
}

func TestSuccessIsRecordedAfterTheContextEnds(t *testing.T) {
	eachHelper(t, func(t *testing.T, r *redistest.Redis, _ timer.Kind, call helperCall) {
		s := storeOn(t, r.Client())
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		ran, err := call(ctx, s, "n", func(ctx context.Context) error {
			cancel()
			<-ctx.Done()
			return nil
		})
		require.NoError(t, err)
		assert.True(t, ran)

		_, err = call(ctx, s, "other", succeed)
		require.ErrorIs(t, err, context.Canceled)

		ran, err = call(t.Context(), s, "n", succeed)
		require.NoError(t, err)
		assert.False(t, ran)
	})
}

func TestALeaseIsRenewedUntilTheCallbackReturns(t *testing.T) {
	const ttl = testrig.LeaseTTL
	eachHelper(t, func(t *testing.T, r *redistest.Redis, _ timer.Kind, call helperCall) {
		a, b := storeOn(t, r.Client(), timer.LeaseTTL(ttl)), storeOn(t, r.Client())
		ran, err := call(t.Context(), a, "n", func(ctx context.Context) error {
			for range 6 { // which is longer than one renewal lasts
				time.Sleep(ttl / 4)
				ran, err := call(ctx, b, "n", succeed)
				require.NoError(t, err)
				require.False(t, ran)
			}
			return ctx.Err()
		})
		require.NoError(t, err)
		assert.True(t, ran)
	})
}

func TestAHolderThatIsCutOffStopsFirstAndThenChangesNothing(t *testing.T) {
	eachHelper(t, func(t *testing.T, r *redistest.Redis, _ timer.Kind, call helperCall) {
		client, faults := r.Faulty()
		a, b := storeOn(t, client, timer.LeaseTTL(testrig.LeaseTTL)), storeOn(t, r.Client())
		ran, err := call(t.Context(), a, "n", func(former context.Context) error {
			faults.Cut()
			testrig.Until(t, "the takeover", func() bool {
				ran, _ := call(t.Context(), b, "n", func(ctx context.Context) error {
					if r.Real {
						<-former.Done() // after a stall, the holder and its heir wake together
					}
					assert.ErrorIs(t, context.Cause(former), timer.ErrLeaseLost)
					assert.Greater(t, timer.RunFrom(ctx).Token, timer.RunFrom(former).Token)
					return errJob
				})
				return ran
			})
			faults.Heal()
			return nil
		})
		assert.True(t, ran)
		require.ErrorIs(t, err, timer.ErrLeaseLost)

		ran, err = call(t.Context(), b, "n", succeed)
		require.NoError(t, err)
		assert.True(t, ran, "the former holder's success must not spend the turn")
	})
}

func TestTokensRiseAfterTheRecordIsLost(t *testing.T) {
	eachHelper(t, func(t *testing.T, r *redistest.Redis, _ timer.Kind, call helperCall) {
		client := r.Client()
		s := storeOn(t, client)
		var tokens []int64
		for range 3 {
			_, err := call(t.Context(), s, "n", func(ctx context.Context) error {
				tokens = append(tokens, timer.RunFrom(ctx).Token)
				return client.FlushAll(ctx).Err()
			})
			require.ErrorIs(t, err, timer.ErrLeaseLost)
			time.Sleep(time.Millisecond)
		}
		assert.Len(t, tokens, 3)
		assert.IsIncreasing(t, tokens)
	})
}

func TestLostRepliesChangeNoHelpersAnswer(t *testing.T) {
	eachHelper(t, func(t *testing.T, r *redistest.Redis, _ timer.Kind, call helperCall) {
		client, faults := r.Faulty()
		s := storeOn(t, client)
		client.AddHook(&beforeScripts{fn: func(mode string) {
			if mode == "first" {
				faults.DropReplies(1)
			}
		}})
		for _, want := range []bool{true, false} {
			ran, err := call(t.Context(), s, "n", succeed)
			require.NoError(t, err)
			assert.Equal(t, want, ran)
		}
	})
}

func TestHelpersSurviveScriptFlush(t *testing.T) {
	eachHelper(t, func(t *testing.T, r *redistest.Redis, _ timer.Kind, call helperCall) {
		client, admin := r.Client(), r.Client()
		s := storeOn(t, client)
		client.AddHook(&beforeScripts{fn: func(string) { admin.ScriptFlush(context.Background()) }})
		var callers sync.WaitGroup
		for i := range 20 {
			callers.Go(func() {
				ran, err := call(t.Context(), s, strings.Repeat("n", i+1), succeed)
				assert.NoError(t, err)
				assert.True(t, ran)
			})
		}
		callers.Wait()
	})
}

// beforeScripts calls fn before each script call, with how it is being sent.
type beforeScripts struct{ fn func(mode string) }

func (*beforeScripts) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*beforeScripts) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (h *beforeScripts) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if args := cmd.Args(); strings.HasPrefix(cmd.Name(), "eval") {
			keys, _ := args[2].(int)
			var mode string
			if key, _ := args[3].(string); strings.Contains(key, ":resend:") {
				mode, _ = args[3+keys+1].(string)
			}
			h.fn(mode)
		}
		return next(ctx, cmd)
	}
}

func TestAnUnreachableRedisIsAnErrorAndThenRecovers(t *testing.T) {
	eachHelper(t, func(t *testing.T, r *redistest.Redis, _ timer.Kind, call helperCall) {
		client, faults := r.Faulty()
		s := storeOn(t, client)
		faults.Cut()
		ran, err := call(t.Context(), s, "n", succeed)
		require.Error(t, err)
		assert.False(t, ran)

		faults.Heal()
		ran, err = call(t.Context(), s, "n", func(context.Context) error {
			faults.Cut()
			time.AfterFunc(500*time.Millisecond, faults.Heal)
			return nil
		})
		require.NoError(t, err, "a short outage must not lose the success")
		assert.True(t, ran)

		require.NoError(t, client.Close())
		_, err = call(t.Context(), s, "other", succeed)
		require.ErrorIs(t, err, redis.ErrClosed)
	})
}

func TestUnreadableRecordsFailAloneAndStayAsTheyAre(t *testing.T) {
	eachHelper(t, func(t *testing.T, r *redistest.Redis, kind timer.Kind, call helperCall) {
		client, ctx := r.Client(), t.Context()
		s := storeOn(t, client)
		_, err := call(ctx, s, "bad", succeed)
		require.NoError(t, err)
		key := keyOf(t, client, string(kind)+":bad")

		refused := func(want string) {
			_, err := call(ctx, s, "bad", succeed)
			require.ErrorContains(t, err, want)
			require.ErrorContains(t, err, key)
			require.ErrorContains(t, s.Job(kind, "bad").Forget(ctx), want)
			_, err = call(ctx, s, "good", succeed)
			require.NoError(t, err)
		}
		for value, want := range map[string]string{
			"":               "damaged",
			"rubbish":        "damaged",
			"1 2\n3":         "damaged",
			"1 0 0 0 {":      "damaged",
			"1 0 0 0 null":   "damaged",
			"2 0 0 0 future": "format 2",
		} {
			require.NoError(t, client.Set(ctx, key, value, 0).Err())
			refused(want)
			assert.Equal(t, value, client.Get(ctx, key).Val())
		}
		require.NoError(t, client.Del(ctx, key).Err())
		require.NoError(t, client.RPush(ctx, key, "item").Err())
		refused("wrong type")
		assert.Equal(t, []string{"item"}, client.LRange(ctx, key, 0, -1).Val())
	})
}

func TestAFullRedisRefusesNewNamesButFinishesOldOnes(t *testing.T) {
	t.Parallel()
	for kind, call := range helperCalls {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			client, ctx := redistest.Start(t).Client(), t.Context()
			s := storeOn(t, client, timer.LeaseTTL(testrig.LeaseTTL))
			ran, err := call(ctx, s, "old", func(ctx context.Context) error {
				require.NoError(t, client.ConfigSet(ctx, "maxmemory", "1").Err())
				time.Sleep(testrig.LeaseTTL)
				require.NoError(t, ctx.Err(), "the lease is renewed")
				return errJob
			})
			require.ErrorIs(t, err, errJob)
			assert.True(t, ran)

			ran, err = call(ctx, s, "old", succeed)
			require.NoError(t, err)
			assert.True(t, ran)

			_, err = call(ctx, s, "new", succeed)
			require.ErrorContains(t, err, "OOM")
		})
	}
}

func TestAnEvictionPolicyIsReportedOnce(t *testing.T) {
	t.Parallel()
	for policy, want := range map[string]int{"volatile-lru": 1, "allkeys-random": 1, "noeviction": 0} {
		var log storeLog
		s := storeOn(t, redistest.Start(t, "--maxmemory-policy", policy).Client(), log.option())
		for _, name := range []string{"a", "b", "c"} {
			_, _, err := s.RateLimit(name).Allow(t.Context(), time.Second)
			require.NoError(t, err)
		}
		(*store.Store)(s).Backend().Stop()
		assert.Equal(t, want, log.Count("policy="+policy))
	}
}
