package wake_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/internal/wake"
)

func newHub(t *testing.T, client *redis.Client) *wake.Hub {
	t.Helper()
	b := backend.New(client, backend.Config{Logger: slog.New(slog.DiscardHandler)})
	t.Cleanup(b.Stop)
	return wake.NewHub(b)
}

type inbox chan string

func listen(t *testing.T, hub *wake.Hub, channel, subject string) inbox {
	t.Helper()
	messages := make(inbox, 1000)
	t.Cleanup(hub.Listen(channel, subject, func(message string) { messages <- message }))
	return messages
}

// await skips hints that messages were missed, unless it waits for one.
func (in inbox) await(t *testing.T, want string) {
	t.Helper()
	for timeout := time.After(testrig.Patience); ; {
		select {
		case got := <-in:
			if got != "" || want == "" {
				require.Equal(t, want, got)
				return
			}
		case <-timeout:
			require.Fail(t, "no message", "wanted %q", want)
		}
	}
}

func subscribers(t *testing.T, client *redis.Client, channel string, want int64) {
	t.Helper()
	testrig.Until(t, "the subscribers of "+channel, func() bool { return client.PubSubNumSub(t.Context(), channel).Val()[channel] == want })
}

func TestListenersShareASubscriptionThatEndsWithTheLast(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		client, ctx := r.Client(), t.Context()
		hub := newHub(t, client)
		for range 2 {
			stop := hub.Listen("brief", "", func(string) {})
			subscribers(t, client, "brief", 1)
			stop()
			subscribers(t, client, "brief", 0)
		}

		all, onlyB := listen(t, hub, "one", ""), listen(t, hub, "one", "b")
		all.await(t, "")
		other := listen(t, hub, "two", "")
		other.await(t, "")
		subscribers(t, client, "one", 1)
		assert.EqualValues(t, 1, client.Publish(ctx, "one", "a").Val())
		client.Publish(ctx, "one", "b")
		client.Publish(ctx, "two", "c")
		all.await(t, "a")
		all.await(t, "b")
		onlyB.await(t, "b")
		other.await(t, "c")
	})
}

func TestABrokenOrSilentSubscriptionIsNoticedAndRestored(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*redistest.Faults){"cut": (*redistest.Faults).Cut, "silent": (*redistest.Faults).Silence} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
				client, faults := r.Faulty()
				in, admin := listen(t, newHub(t, client), "one", ""), r.Client()
				in.await(t, "")
				fault(faults)
				in.await(t, "")
				faults.Heal()
				testrig.Until(t, "a message", func() bool {
					require.NoError(t, admin.Publish(t.Context(), "one", "a").Err())
					return len(in) > 0 && <-in == "a"
				})
			})
		})
	}
}

func TestListenersPollWhenPubSubIsDenied(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t).Client()
	require.NoError(t, client.Do(t.Context(), "acl", "setuser", "default", "-@pubsub").Err())
	in := listen(t, newHub(t, client), "one", "a")
	for range 5 {
		in.await(t, "")
	}
}
