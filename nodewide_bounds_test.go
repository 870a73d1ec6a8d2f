package timer_test

import (
	"context"
	"regexp"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/memredis"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
)

// These tests are about what node-wide timers may cost: in time, places, goroutines and writes.

func TestDoneDoesNotWaitLongForASilentRedis(t *testing.T) {
	tests := map[string]struct {
		work    timer.Func
		silence time.Duration
		want    time.Duration // from the end of the context
	}{
		"while it claims":  {succeed, 500 * milli, 2 * time.Second},
		"while it records": {lasting(500 * milli), 1200 * milli, 2 * time.Second},
		"after its grace":  {untilCancelled, 1200 * milli, 3 * time.Second},
		"while it is idle": {succeed, 1900 * milli, 0},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			onEmbedded(t, func(t *testing.T, _ *memredis.Server, client *redis.Client, faults *redistest.Faults) {
				tr := newTrace(t)
				tm := tr.every(time.Second, test.work, process(t, client), timer.Grace(time.Second))
				tr.until(test.silence)
				faults.Silence()
				tr.until(1950 * milli)
				tr.stop()
				<-tm.Done()
				assert.Equal(t, test.want, time.Since(tr.began)-1950*milli)
				faults.Cut()
			})
		})
	}
}

func TestALeaseThatIsGrantedAfterTheEndIsHandedBack(t *testing.T) {
	onEmbedded(t, func(t *testing.T, _ *memredis.Server, client *redis.Client, faults *redistest.Faults) {
		tr := newTrace(t)
		tm := tr.every(time.Hour, succeed, process(t, client))
		tr.until(time.Hour - milli)
		faults.Delay(100 * milli)
		tr.until(time.Hour + 150*milli)
		tm.Cancel()
		<-tm.Done()
		assert.Empty(t, tr.seen())
		faults.Heal()

		tr.every(time.Hour, succeed, process(t, client))
		tr.until(time.Hour + 2*time.Second)
		assert.Equal(t, []int{1}, tr.attempts())
		assert.Empty(t, tr.reported())
	})
}

func TestWaitingForRedisHoldsNoPlaceOfAGroup(t *testing.T) {
	for name, silence := range map[string]time.Duration{"claiming": 0, "recording": 1001 * milli} {
		t.Run(name, func(t *testing.T) {
			onEmbedded(t, func(t *testing.T, _ *memredis.Server, client *redis.Client, faults *redistest.Faults) {
				group := timer.InGroup(timer.NewGroup(timer.MaxConcurrent(2)))
				shared, local, store := newTrace(t, group), newTrace(t, group), storeOn(t, client)
				for i := range 3 {
					shared.every(time.Second, lasting(10*milli), timer.NodeWide(store, strconv.Itoa(i)))
				}
				local.every(100*milli, succeed)
				local.until(silence)
				faults.Silence()
				local.until(time.Minute)
				assert.Len(t, local.seen(), 600)
				faults.Cut()
			})
		})
	}
}

func TestAGroupClaimsNoMoreThanItCanRun(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		fn, release := hang(t)
		group, store := timer.InGroup(timer.NewGroup(timer.MaxConcurrent(2))), s.store()
		var timers []*timer.Timer
		for i := range 10 {
			timers = append(timers, s.once(0, fn, timer.NodeWide(store, strconv.Itoa(i)), group))
		}
		s.awaitRuns(2)

		other, otherStore := newTrace(t), s.store()
		for i := range 6 {
			other.once(0, succeed, timer.NodeWide(otherStore, strconv.Itoa(i)))
		}
		other.awaitRuns(4)
		assert.Len(t, s.seen(), 2)
		release()
		awaitDone(t, timers...)
		assert.Equal(t, 10, len(s.seen())+len(other.seen()))
		assert.Empty(t, s.reported())
	})
}

func TestALeaseIsKeptWhileItWaitsForAPlace(t *testing.T) {
	tests := map[string]struct {
		maxLateness time.Duration
		want        []time.Duration
	}{
		"and then runs":          {0, []time.Duration{time.Hour + time.Minute + 250*milli}},
		"unless that's too late": {30 * time.Second, nil},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			onEmbedded(t, func(t *testing.T, _ *memredis.Server, client *redis.Client, faults *redistest.Faults) {
				group := timer.InGroup(timer.NewGroup(timer.MaxConcurrent(1)))
				tr, store := newTrace(t, group), storeOn(t, client)
				tr.every(time.Hour, succeed, timer.NodeWide(store, "job"), timer.MaxLateness(test.maxLateness))
				newTrace(t, group).once(time.Hour+250*milli, lasting(time.Minute))
				tr.until(time.Hour - milli)
				faults.Delay(100 * milli)
				tr.until(time.Hour + 50*time.Second)
				assert.True(t, statusOf(t, store.Job(timer.KindTimer, "job")).Running)
				tr.until(time.Hour + 2*time.Minute)
				assert.Equal(t, test.want, tr.started())
				assert.Equal(t, 1-len(test.want), tr.reportsOf("MaxLateness"))
				faults.Heal()
			})
		})
	}
}

// It counts the process's goroutines, so it does not run in parallel.
func TestManyTimersWaitForRedisWithFewGoroutines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := memredis.New()
		t.Cleanup(server.Close)
		faults, options := redistest.NewFaults(server.Dial), server.Options()
		t.Cleanup(faults.Close)
		faults.Silence()
		options.Dialer = faults.Dial
		client := redis.NewClient(options)
		t.Cleanup(func() { _ = client.Close() })

		tr, store, before := newTrace(t), storeOn(t, client), runtime.NumGoroutine()
		var timers []*timer.Timer
		for i := range 10_000 {
			timers = append(timers, tr.every(time.Hour, succeed, timer.NodeWide(store, strconv.Itoa(i))))
		}
		tr.until(time.Second)
		assert.Less(t, runtime.NumGoroutine()-before, 1200)
		tr.stop()
		for _, tm := range timers {
			<-tm.Done()
		}
		assert.Equal(t, 3*time.Second, time.Since(tr.began))
		faults.Cut()
	})
}

func TestIdleTimersWriteNothing(t *testing.T) {
	t.Parallel()
	t.Run("for hours", func(t *testing.T) {
		onEmbedded(t, func(t *testing.T, _ *memredis.Server, client *redis.Client, _ *redistest.Faults) {
			tr := newTrace(t)
			tr.every(48*time.Hour, succeed, process(t, client), timer.SubInterval(10*time.Minute))
			lifeLost := func(at time.Duration) time.Duration {
				tr.until(at)
				return 39*24*time.Hour - client.PTTL(t.Context(), keyOf(t, client, "timer:job")).Val()
			}
			assert.InDelta(t, 23*time.Hour, lifeLost(23*time.Hour), float64(time.Minute))
			assert.InDelta(t, time.Hour, lifeLost(25*time.Hour), float64(time.Minute), "once a day keeps the record")
		})
	})
	t.Run("on a real server", func(t *testing.T) {
		t.Parallel()
		client, tr := redistest.Start(t).Client(), newTrace(t)
		var looks atomic.Int32
		client.AddHook(&beforeScripts{fn: func(string) { looks.Add(1) }})
		awaitNext(t, tr.every(24*time.Hour, succeed, process(t, client), timer.SubInterval(5*milli)))
		changes := func() string {
			info, err := client.Info(context.Background(), "persistence").Result()
			require.NoError(t, err)
			return regexp.MustCompile(`rdb_changes_since_last_save:\d+`).FindString(info)
		}
		before, looked := changes(), looks.Load()
		testrig.Until(t, "more looks", func() bool { return looks.Load() > looked+20 })
		assert.Equal(t, before, changes())
	})
}
