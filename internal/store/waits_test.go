package store_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/memredis"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/tasks"
)

func eachClient(t *testing.T, test func(t *testing.T, kind clientKind)) {
	t.Helper()
	t.Parallel()
	for name, kind := range clientKinds() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, kind)
		})
	}
}

func TestEveryCallEndsWithItsContext(t *testing.T) {
	eachClient(t, func(t *testing.T, kind clientKind) {
		for _, lasts := range []time.Duration{milli, 300 * milli} {
			inBubble(t, func(t *testing.T, server *memredis.Server) {
				p := connect(t, server.Options(), kind)
				p.prepare()
				p.faults.Silence()
				for want, end := range map[error]func() (context.Context, context.CancelFunc){
					context.DeadlineExceeded: func() (context.Context, context.CancelFunc) { return context.WithTimeout(t.Context(), lasts) },
					context.Canceled: func() (context.Context, context.CancelFunc) {
						ctx, cancel := context.WithCancel(t.Context())
						time.AfterFunc(lasts, cancel)
						return ctx, cancel
					},
				} {
					ctx, cancel := end()
					p.together(ctx, allCalls(), func(name string, err error, took time.Duration) {
						assert.ErrorIs(t, err, want, name)
						assert.LessOrEqual(t, took, lasts+50*milli, name)
					})
					cancel()
				}
			})
		}
	})
}

func TestCallsLeaveAFrozenServerAtTheirDeadline(t *testing.T) {
	eachClient(t, func(t *testing.T, kind clientKind) {
		server := redistest.Start(t)
		p := connect(t, at(server), kind)
		p.prepare()
		server.Freeze()
		ctx, cancel := context.WithTimeout(t.Context(), 300*milli)
		defer cancel()
		p.together(ctx, allCalls(), func(name string, err error, took time.Duration) {
			assert.ErrorIs(t, err, context.DeadlineExceeded, name)
			assert.Less(t, took, 5*time.Second, "%s waited for the client's own time-out", name)
		})
		server.Thaw()
		assert.NoError(t, p.Ping(t.Context()))
	})
}

func TestAHookThatBlocksHoldsUpNoCaller(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, server *memredis.Server) {
		p := newProcess(t, redis.NewClient(server.Options()))
		allow := claims()["Allow"]
		require.NoError(t, ignoring(p.RateLimit("warm").OnceEvery(t.Context(), time.Hour, succeed)))
		require.True(t, p.inside().Backend().CanExecDirect(), "this version of go-redis keeps its hooks elsewhere")

		p.client.AddHook(hook(func([]redis.Cmder) { time.Sleep(time.Hour) }))
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, allow(ctx, p), context.DeadlineExceeded)
		assert.Equal(t, time.Second, time.Since(began))
		require.ErrorIs(t, allow(t.Context(), p), backend.ErrSilent)
		assert.Equal(t, time.Second+backend.MaxSilence, time.Since(began))
	})
}

func TestACallWithoutADeadlineGivesUpOnSilence(t *testing.T) {
	eachClient(t, func(t *testing.T, kind clientKind) {
		inBubble(t, func(t *testing.T, server *memredis.Server) {
			p := connect(t, server.Options(), kind)
			p.prepare()
			p.faults.Silence()
			p.together(context.Background(), allCalls(), func(name string, err error, took time.Duration) {
				assert.Error(t, err, name)
				assert.LessOrEqual(t, took, backend.MaxSilence+time.Second, name)
			})
		})
	})
}

// A caller that is near Redis makes its first send itself. The answers are the same
// when that send has to be given up.
func TestALoneCallersAnswersSurviveHesitations(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, server *memredis.Server) {
		p := connect(t, server.Options(), byDefault())
		for i, delay := range []time.Duration{0, 10 * milli, 30 * milli, time.Second} {
			limit := p.RateLimit(strconv.Itoa(i)).Burst(3)
			for n, want := range []bool{true, true, true, false} {
				p.faults.Delay(delay * time.Duration(n%2))
				ok, _, err := limit.Allow(t.Context(), time.Hour)
				require.NoError(t, err)
				assert.Equal(t, want, ok, "call %d, with replies %v late", n, delay)
			}
			time.Sleep(2 * time.Minute)
		}
	})
}

func TestWorkResumesWhenTheOpenConnectionsGoSilent(t *testing.T) {
	eachClient(t, func(t *testing.T, kind clientKind) {
		resumes := func(t *testing.T, p, other *process) {
			var slots, handled atomic.Int32
			_, err := timer.Every(t.Context(), 100*milli, func(context.Context) error {
				slots.Add(1)
				return nil
			}, timer.NodeWide(p.Store, "job"))
			require.NoError(t, err)
			stop := p.work(p.queue("q"), func(context.Context, task) error {
				handled.Add(1)
				return nil
			})
			q := other.queue("q")
			require.NoError(t, q.After(t.Context(), "before", 0, nil))
			testrig.Until(t, "work to begin", func() bool { return slots.Load() > 0 && handled.Load() == 1 })

			p.faults.Strand()
			before := slots.Load()
			require.NoError(t, q.After(t.Context(), "after", 0, nil))
			testrig.Until(t, "the timer to resume", func() bool { return slots.Load() > before+1 })
			testrig.Until(t, "the worker to resume", func() bool { return handled.Load() >= 2 })
			stop()
		}
		inBubble(t, func(t *testing.T, server *memredis.Server) {
			resumes(t, connect(t, server.Options(), kind), newProcess(t, redis.NewClient(server.Options())))
		})
	})
}

func TestSilentConnectionsLeaveThePoolOfAClientWithoutTimeouts(t *testing.T) {
	t.Parallel()
	options := at(redistest.Start(t))
	options.PoolSize = 1
	p := connect(t, options, clientKinds()["no time-outs"])
	q, handled := p.queue("q"), make(chan string, 1)
	require.NoError(t, q.After(t.Context(), "id", time.Second, nil))
	p.faults.Strand()
	p.work(q, func(_ context.Context, got task) error {
		handled <- got.ID
		return nil
	})
	assert.Equal(t, "id", <-handled)
}

// through makes a client wrap each of its connections.
func through(wrap func(net.Conn) net.Conn) func(*redis.Options) {
	return func(o *redis.Options) {
		dial := o.Dialer
		if dial == nil {
			dial = new(net.Dialer).DialContext
		}
		o.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := dial(ctx, network, addr)
			if err != nil {
				return nil, err
			}
			return wrap(conn), nil
		}
	}
}

// mutable is a connection whose replies can be held back.
type mutable struct {
	net.Conn
	muted *atomic.Int32 // how many more connections are to go silent at their next request
	sound chan struct{} // closed to let them speak again
	mute  atomic.Bool
}

func (c *mutable) Write(p []byte) (int, error) {
	if c.muted.Add(-1) >= 0 {
		c.mute.Store(true)
	}
	return c.Conn.Write(p)
}

func (c *mutable) Read(p []byte) (int, error) {
	if c.mute.Load() {
		<-c.sound
	}
	return c.Conn.Read(p)
}

func TestASilentConnectionHoldsUpOnlyTheCallsOnIt(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		var muted atomic.Int32
		sound := make(chan struct{})
		p := newProcess(t, wrapped{r.Client(noTimeouts, through(func(conn net.Conn) net.Conn {
			return &mutable{Conn: conn, muted: &muted, sound: sound}
		}))})
		q := p.queue("q")
		var held sync.WaitGroup
		var returned atomic.Int32
		for i := range 2 {
			muted.Store(1)
			held.Go(func() {
				assert.NoError(t, q.After(t.Context(), strconv.Itoa(i), time.Hour, nil))
				returned.Add(1)
			})
			testrig.Until(t, "a connection to go silent", func() bool { return muted.Load() == 0 })
		}

		began := time.Now()
		for i := range 20 {
			require.NoError(t, q.After(t.Context(), fmt.Sprint("other", i), time.Hour, nil))
		}
		assert.Zero(t, returned.Load())
		if !r.Real {
			assert.LessOrEqual(t, time.Since(began), 200*milli)
		}
		close(sound)
		held.Wait()
	})
}

func TestAPutThatTimedOutDoesNotOvertakeALaterCall(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		client := r.Client()
		p := newProcess(t, client)
		q := p.queue("q")
		require.NoError(t, q.After(t.Context(), "id", time.Hour, []byte("first")))

		// The client's hook keeps a copy of the put, as a slow network would.
		copies, lost := make(chan []any, 1), make(chan struct{})
		var keep atomic.Bool
		keep.Store(true)
		client.AddHook(hook(func(cmds []redis.Cmder) {
			if keep.Swap(false) {
				copies <- cmds[0].Args()
				<-lost
			}
		}))
		ctx, cancel := context.WithCancel(t.Context())
		failed := make(chan error)
		go func() { failed <- q.After(ctx, "id", time.Hour, []byte("second")) }()
		late := <-copies
		cancel()
		require.ErrorIs(t, <-failed, context.Canceled)

		require.NoError(t, q.After(t.Context(), "id", time.Hour, []byte("third")))
		require.NoError(t, r.Client().Do(t.Context(), late...).Err())
		close(lost)
		got, err := q.Get(t.Context(), "id")
		require.NoError(t, err)
		assert.Equal(t, "third", string(got.Payload))
	})
}

func TestWorkAndTimersEndSoonAfterTheirGraceWithoutRedis(t *testing.T) {
	const grace = time.Second
	test := func(t *testing.T, p *process, freeze func(), limit time.Duration) {
		ctx, cancel := context.WithCancel(t.Context())
		started := make(chan struct{}, 2)
		block := func(ctx context.Context) error {
			started <- struct{}{}
			<-ctx.Done()
			return ctx.Err()
		}
		var ending sync.WaitGroup
		require.NoError(t, p.queue("busy").After(ctx, "id", 0, nil))
		require.NoError(t, p.queue("claiming").After(ctx, "id", 500*milli, nil))
		for _, name := range []string{"busy", "claiming"} {
			ending.Go(func() {
				assert.NoError(t, p.queue(name).Work(ctx, func(ctx context.Context, _ task) error {
					if name == "claiming" {
						return tasks.Snooze(10 * milli)
					}
					return block(ctx)
				}, tasks.Grace(grace)))
			})
		}
		for name, fn := range map[string]timer.Func{"busy": block, "claiming": succeed} {
			tm, err := timer.Every(ctx, 50*milli, fn, timer.NodeWide(p.Store, name), timer.Grace(grace))
			require.NoError(t, err)
			ending.Go(func() { <-tm.Done() })
		}
		<-started
		<-started
		freeze()
		time.Sleep(600 * milli)
		began := time.Now()
		cancel()
		ending.Wait()
		assert.LessOrEqual(t, time.Since(began), limit)
	}
	eachClient(t, func(t *testing.T, kind clientKind) {
		inBubble(t, func(t *testing.T, server *memredis.Server) {
			p := connect(t, server.Options(), kind)
			test(t, p, p.faults.Silence, grace+3*time.Second)
		})
		server := redistest.Start(t)
		test(t, connect(t, at(server), kind), server.Freeze, 9*time.Second) // less than two of the client's time-outs
	})
}

func TestReadsAndRenewalsLeaveNoResendRecord(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		client := r.Client()
		p := newProcess(t, client, timer.LeaseTTL(testrig.LeaseTTL))
		p.prepare()
		var scripts, recorded atomic.Int32
		require.NoError(t, ignoring(p.RateLimit("n").OnceEvery(t.Context(), time.Hour, func(ctx context.Context) error {
			client.AddHook(hook(func(cmds []redis.Cmder) {
				scripts.Add(1)
				if strings.Contains(fmt.Sprint(cmds[0].Args()[3]), ":resend:") {
					recorded.Add(1)
				}
			}))
			testrig.Until(t, "two renewals", func() bool { return scripts.Load() >= 2 })
			p.together(ctx, reads(), func(name string, err error, _ time.Duration) { assert.NoError(t, err, name) })
			assert.Zero(t, recorded.Load())
			return nil
		})))
	})
}

// slowLink is a connection that shares a bandwidth with others.
type slowLink struct {
	net.Conn
	wire     *wire
	deadline time.Time
}

// A wire carries 100 Mbit/s towards the client.
type wire struct {
	mu      sync.Mutex
	freeAt  time.Time
	carried int
}

func (c *slowLink) SetReadDeadline(t time.Time) error {
	c.deadline = t
	return c.Conn.SetReadDeadline(t)
}

func (c *slowLink) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p[:min(len(p), 64<<10)])
	w := c.wire
	w.mu.Lock()
	if now := time.Now(); w.freeAt.Before(now) {
		w.freeAt = now
	}
	w.freeAt = w.freeAt.Add(time.Duration(n) * 80 * time.Nanosecond)
	w.carried += n
	arrives := w.freeAt
	w.mu.Unlock()
	time.Sleep(time.Until(arrives))
	if !c.deadline.IsZero() && arrives.After(c.deadline) {
		return 0, &net.OpError{Op: "read", Err: os.ErrDeadlineExceeded}
	}
	return n, err
}

func TestLargeTasksOnASlowLinkHoldUpNoOthers(t *testing.T) {
	t.Parallel()
	// Within the shorter time-out, not even one large payload can arrive.
	for timeout, large := range map[time.Duration]int32{250 * milli: 8, 50 * milli: 0} {
		t.Run(timeout.String(), func(t *testing.T) {
			t.Parallel()
			redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
				producer, link := newProcess(t, r.Client()).queue("q"), new(wire)
				for i := range 108 {
					payload := []byte("tiny")
					if i < 8 {
						payload = make([]byte, 1<<20)
					}
					require.NoError(t, producer.After(t.Context(), strconv.Itoa(i), 0, payload))
				}
				p := newProcess(t, r.Client(func(o *redis.Options) { o.ReadTimeout = timeout },
					through(func(conn net.Conn) net.Conn { return &slowLink{Conn: conn, wire: link} })))
				var whole, tiny atomic.Int32
				stop := p.work(p.queue("q"), func(_ context.Context, got task) error {
					switch len(got.Payload) {
					case 1 << 20:
						whole.Add(1)
					case len("tiny"):
						tiny.Add(1)
					default:
						t.Errorf("task %s has %d bytes", got.ID, len(got.Payload))
					}
					return nil
				})
				testrig.Until(t, "the tasks to run", func() bool { return whole.Load() >= large && tiny.Load() >= 100 })
				stop()
				if !r.Real && large > 0 {
					link.mu.Lock()
					defer link.mu.Unlock()
					assert.Less(t, link.carried, 32<<20)
				}
			})
		})
	}
}

// noDeadlines is a connection like an SSH tunnel's.
type noDeadlines struct{ net.Conn }

func (noDeadlines) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (noDeadlines) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }

func TestAClientThatSetsNoDeadlinesIsGivenNone(t *testing.T) {
	t.Parallel()
	options := startPair(t).options()
	options.ReadTimeout, options.WriteTimeout = -2, -2
	through(func(conn net.Conn) net.Conn { return noDeadlines{conn} })(options)
	p := newProcess(t, redis.NewClient(options))
	p.prepare()
	p.together(t.Context(), allCalls(), func(name string, err error, _ time.Duration) { assert.NoError(t, err, name) })
	assert.Equal(t, 1, p.log.Count(logWaiting))
}

// narrow is a connection that cannot send anything large in time.
type narrow struct{ net.Conn }

func (c narrow) Write(p []byte) (int, error) {
	if len(p) > 100<<10 {
		return 0, &net.OpError{Op: "write", Err: os.ErrDeadlineExceeded}
	}
	return c.Conn.Write(p)
}

func TestAPutThatIsTooLargeForTheLinkHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		q := newProcess(t, r.Client(through(func(conn net.Conn) net.Conn { return narrow{conn} }))).queue("q")
		require.ErrorIs(t, q.After(t.Context(), "large", 0, make([]byte, 700<<10)), os.ErrDeadlineExceeded)
		assert.NoError(t, q.After(t.Context(), "small", 0, nil))
	})
}

func TestALoneCallerIsNotHeldByADialThatHangs(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, server *memredis.Server) {
		options := server.Options()
		faults := redistest.NewFaults(options.Dialer)
		defer faults.Close()
		options.DialTimeout = time.Minute
		options.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := faults.Dial(ctx, network, addr)
			if err != nil {
				<-ctx.Done()
			}
			return conn, err
		}
		p := newProcess(t, redis.NewClient(options))
		q := p.queue("q")
		require.NoError(t, ignoring(q.Stats(t.Context())))
		faults.Cut()
		var callers sync.WaitGroup
		for range 3 {
			callers.Go(func() {
				began := time.Now()
				assert.Error(t, ignoring(q.Stats(context.Background())))
				assert.LessOrEqual(t, time.Since(began), backend.MaxSilence+time.Second)
			})
		}
		callers.Wait()
		time.Sleep(5 * time.Minute) // for the dials to end
	})
}

func TestGivingUpOnOneConnectionFailsNoOtherCall(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, server *memredis.Server) {
		client := redis.NewClient(server.Options())
		p := newProcess(t, client)
		p.put("warm")
		var calls, failures atomic.Int32
		client.AddHook(hook(func([]redis.Cmder) {
			if calls.Add(1) == 1 {
				time.Sleep(time.Minute)
			}
			time.Sleep(100 * milli)
		}))
		q := p.queue("q")
		var callers sync.WaitGroup
		for i := range 500 {
			callers.Go(func() {
				if q.After(t.Context(), strconv.Itoa(i), time.Hour, nil) != nil {
					failures.Add(1)
				}
			})
			time.Sleep(31 * milli)
		}
		callers.Wait()
		assert.EqualValues(t, 1, failures.Load())
	})
}
