package batch_test

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/batch"
	"github.com/timer/timer/internal/script"
	"github.com/timer/timer/internal/testrig/redistest"
)

// The test protocol counts: each call adds one to a key, and gets the new value.
const counting = `
return once(function()
  local values = {}
  writing()
  for i = FIRST_KEY, #KEYS do
    values[#values + 1] = int(call('INCR', KEYS[i]))
  end
  return table.concat(values, ' ')
end)`

type counter struct {
	*batch.Batcher[*int]
	flights, largest atomic.Int64
	abandoned        chan int
}

func newCounter(t *testing.T, client *redis.Client) *counter {
	t.Helper()
	b := backend.New(client, backend.Config{Prefix: "p"})
	t.Cleanup(b.Stop)
	c := &counter{abandoned: make(chan int, 10)}
	c.Batcher = batch.New(script.NewSender(b), batch.Protocol[*int]{
		Script: script.Once(counting),
		Encode: func(r *script.Request, calls []*int) {
			c.flights.Add(1)
			c.largest.Store(max(c.largest.Load(), int64(len(calls))))
			for range calls {
				r.Key("count")
			}
		},
		Decode: func(r script.Reply, calls []*int) (err error) {
			for i, value := range strings.Fields(r.Text) {
				*calls[i], err = strconv.Atoi(value)
			}
			return err
		},
		Abandoned: func(value *int) { c.abandoned <- *value },
	})
	return c
}

func (c *counter) next(ctx context.Context) (int, error) {
	value := new(int)
	if err := c.Do(ctx, 0, value); err != nil {
		return 0, err
	}
	return *value, nil
}

func (c *counter) expect(t *testing.T, want int) {
	t.Helper()
	got, err := c.next(t.Context())
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

// gate holds script calls back until it is opened, and remembers them.
type gate struct {
	open       chan struct{}
	arrived    chan []any
	afterReply bool // it holds them on their way back
}

func newGate(client *redis.Client) *gate {
	g := &gate{open: make(chan struct{}), arrived: make(chan []any, 1000)}
	client.AddHook(g)
	return g
}

func (*gate) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*gate) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (g *gate) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		hold := func() {
			g.arrived <- cmd.Args()
			<-g.open
		}
		switch {
		case !strings.HasPrefix(cmd.Name(), "eval"):
		case g.afterReply:
			defer hold()
		default:
			hold()
		}
		return next(ctx, cmd)
	}
}

// watched is the context of a call, which says when its caller begins to wait.
type watched struct {
	context.Context
	waits func()
}

func (c watched) Done() <-chan struct{} {
	c.waits()
	return c.Context.Done()
}

func TestWaitingCallsShareBoundedFlights(t *testing.T) {
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		const calls = 600
		client := r.Client()
		g, c := newGate(client), newCounter(t, client)
		var (
			callers, waiting sync.WaitGroup
			seen             [calls + 1]atomic.Bool
		)
		waiting.Add(calls)
		for range calls {
			callers.Go(func() {
				value, err := c.next(watched{t.Context(), sync.OnceFunc(waiting.Done)})
				assert.NoError(t, err)
				assert.False(t, seen[value].Swap(true))
			})
		}
		waiting.Wait()
		close(g.open)
		callers.Wait()
		assert.Less(t, c.flights.Load(), int64(calls/10))
		assert.LessOrEqual(t, c.largest.Load(), int64(batch.MaxItems))
	})
}

func TestALostReplyIsGivenAgainWhateverTheClientsSettings(t *testing.T) {
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		client, faults := r.Faulty()
		c := newCounter(t, client)
		for want := 1; want <= 4; want++ {
			faults.DropReplies(want)
			c.expect(t, want)
		}
	})
}

func TestACallThatFailedInDoubtIsAbandonedByTheNext(t *testing.T) {
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		client, faults := r.Faulty()
		c := newCounter(t, client)
		faults.DropReplies(1000)
		_, err := c.next(t.Context())
		require.Error(t, err)

		faults.DropReplies(0)
		faults.Heal()
		c.expect(t, 2)
		assert.Equal(t, 1, <-c.abandoned)
	})
}

func TestACopyThatArrivesLateDoesNothing(t *testing.T) {
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		client := r.Client()
		g, c := newGate(client), newCounter(t, client)
		close(g.open)
		c.expect(t, 1)
		c.expect(t, 2)
		for other := r.Client(); len(g.arrived) > 0; {
			require.NoError(t, other.Do(t.Context(), <-g.arrived...).Err())
		}
		c.expect(t, 3)
	})
}

func TestACallerThatLeavesFailsNobodyElse(t *testing.T) {
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		client := r.Client()
		g, c := newGate(client), newCounter(t, client)
		leaving, leave := context.WithCancel(t.Context())
		var leavers, stayers sync.WaitGroup
		stay := func() {
			_, err := c.next(t.Context())
			assert.NoError(t, err)
		}
		// The first two have flights of their own, and the next flight is shared.
		for range 2 {
			leavers.Go(func() {
				_, err := c.next(leaving)
				assert.ErrorIs(t, err, context.Canceled)
			})
			<-g.arrived
		}
		for range 5 {
			stayers.Go(stay)
		}
		<-g.arrived
		leave()
		leavers.Wait()
		close(g.open)
		stayers.Wait()
		c.expect(t, 6)
	})
}

func TestAResultWhoseCallerHasLeftIsAbandoned(t *testing.T) {
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		client := r.Client()
		c := newCounter(t, client)
		c.expect(t, 1)
		g := &gate{open: make(chan struct{}), arrived: make(chan []any, 1000), afterReply: true}
		client.AddHook(g)
		leaving, leave := context.WithCancel(t.Context())
		left := make(chan error)
		go func() {
			_, err := c.next(leaving)
			left <- err
		}()
		<-g.arrived
		leave()
		assert.ErrorIs(t, <-left, context.Canceled)
		close(g.open)
		assert.Equal(t, 2, <-c.abandoned)
	})
}
