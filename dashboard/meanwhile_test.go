package dashboard_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/dashboard"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/tasks"
)

// An interloper is a client's hook that changes something between two of its script calls.
type interloper struct {
	callsLeft atomic.Int64
	change    atomic.Pointer[func()]
}

func (*interloper) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*interloper) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (i *interloper) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "evalsha" && i.callsLeft.Add(-1) == 0 {
			(*i.change.Load())()
		}
		return next(ctx, cmd)
	}
}

// A race is a press, what happens during it, and what must be true after both.
type race struct{ press, meanwhile, check func() }

// betweenAllCalls runs a race once for each script call of its press, with the change just
// before that call. Each has a new name, and the store is not the dashboard's.
func betweenAllCalls(t *testing.T, prepare func(t *testing.T, store *timer.Store, b *browser, name string) race) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		hook, client := new(interloper), r.Client()
		client.AddHook(hook)
		store, b := newStore(t, r.Client()), newBrowser(t, dashboard.New(newStore(t, client)))
		for call := int64(1); ; call++ {
			race := prepare(t, store, b, fmt.Sprint("at-call-", call))
			changed := make(chan struct{})
			hook.change.Store(new(func() {
				defer close(changed)
				race.meanwhile()
			}))
			hook.callsLeft.Store(call)
			race.press()
			if hook.callsLeft.Swap(0) > 0 {
				require.Greater(t, call, int64(3), "a press takes its id, reads and acts")
				race.meanwhile()
				race.check()
				return
			}
			<-changed
			race.check()
		}
	})
}

// beginRun returns once call has reached its callback. End lets that succeed, and returns the call's error.
func beginRun(t *testing.T, call func(timer.Func) error) (end func() error) {
	begun, release, result := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	go func() {
		result <- call(func(context.Context) error {
			close(begun)
			<-release
			return nil
		})
	}()
	select {
	case <-begun:
	case err := <-result:
		assert.Fail(t, "no run began", "%v", err)
		result <- err
	}
	return func() error {
		close(release)
		return <-result
	}
}

func TestInterruptSparesARunThatBeginsDuringThePress(t *testing.T) {
	t.Parallel()
	for kind, call := range map[string]func(*timer.Store, string, timer.Func) error{
		"window": func(store *timer.Store, name string, fn timer.Func) error {
			window := store.SlidingWindow(name).From(time.Now().Add(-time.Hour)).MaxWindows(1)
			_, err := window.Advance(context.Background(), time.Minute, func(ctx context.Context, _, _ time.Time) error { return fn(ctx) })
			return err
		},
		"ratelimit": func(store *timer.Store, name string, fn timer.Func) error {
			for {
				if ran, err := store.RateLimit(name).OnceEvery(context.Background(), time.Millisecond, fn); ran || err != nil {
					return err
				}
				time.Sleep(time.Millisecond)
			}
		},
	} {
		t.Run(kind, func(t *testing.T) {
			betweenAllCalls(t, func(t *testing.T, store *timer.Store, b *browser, name string) race {
				run := func(fn timer.Func) error { return call(store, name, fn) }
				endFirst := beginRun(t, run)
				b.open("?view=job&kind=" + kind + "&name=" + name).press("Interrupt")
				var first error
				var endSecond func() error
				return race{
					press: func() { b.press("Yes, interrupt") },
					meanwhile: func() {
						first = endFirst()
						endSecond = beginRun(t, run)
					},
					check: func() {
						require.NoError(t, endSecond(), name)
						if first == nil {
							assert.Contains(t, b.text(), "had ended by itself", name)
						} else {
							assert.ErrorIs(t, first, timer.ErrInterrupted, name)
						}
					},
				}
			})
		})
	}
}

func TestForgetEndsNoPauseThatBeginsDuringThePress(t *testing.T) {
	betweenAllCalls(t, func(t *testing.T, store *timer.Store, b *browser, name string) race {
		addSchedule(t, store, name, succeed)
		job := store.Job(timer.KindSchedule, name)
		b.open("?view=job&kind=schedule&name=" + name).press("Forget")
		var pausing error
		return race{
			press:     func() { b.press("Yes, forget") },
			meanwhile: func() { pausing = job.Pause(t.Context()) },
			check: func() {
				status, err := job.Status(t.Context())
				assert.Equal(t, pausing == nil, status.Paused, "%s: %v, and then %v", name, pausing, err)
			},
		}
	})
}

func TestEndingALanesSnoozeEndsNoPauseThatBeginsDuringThePress(t *testing.T) {
	betweenAllCalls(t, func(t *testing.T, store *timer.Store, b *browser, name string) race {
		q := newQueue(t, store, name)
		addToLane(t, q, "acme", 1)
		handleOne(t, q, tasks.SnoozeLane(time.Hour))
		b.open("?view=lane&kind=tasks&lane=acme&name=" + name)
		return race{
			press:     func() { b.press("End snooze") },
			meanwhile: func() { assert.NoError(t, q.PauseLane(t.Context(), "acme")) },
			check: func() {
				var paused []bool
				for lane, err := range q.Lanes(t.Context()) {
					require.NoError(t, err)
					paused = append(paused, lane.Paused)
				}
				assert.Equal(t, []bool{true}, paused, name)
			},
		}
	})
}
