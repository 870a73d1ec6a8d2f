package delivery_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/delivery"
	"github.com/timer/timer/internal/queue"
	"github.com/timer/timer/internal/store"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/internal/webhook"
)

func TestURLsThatDifferByAnIDShareALane(t *testing.T) {
	t.Parallel()
	seen := map[string]string{}
	for _, same := range [][]string{
		{"http://h.test", "http://H.test:80/", "http://ada:secret@h.test/?secret=1"},
		{"https://h.test"},
		{"http://h.test/orders/17/expire", "http://h.test/orders/ord_a8Kx/expire"},
		{"http://h.test/orders/17/ship"},
		{"http://h.test/hooks/s3-export"},
		{"http://h.test/hooks/send-2fa"},
		{"http://h.test/hooks/order-7", "http://h.test/hooks/u1234", "http://h.test/hooks/4bf9"},
		{"http://h.test/v1/secret"},
		{"http://h.test/v2/secret"},
		{"http://" + strings.Repeat("h", 4000)},
	} {
		lanes := map[string]bool{}
		for _, url := range same {
			target, err := webhook.ParseTarget(url)
			require.NoError(t, err)
			lanes[delivery.EndpointOf(target).Lane()] = true
		}
		require.Len(t, lanes, 1, same)
		for lane := range lanes {
			assert.Empty(t, seen[lane], same)
			assert.NotContains(t, lane, "secret")
			assert.NoError(t, backend.CheckName("the lane", lane))
			seen[lane] = same[0]
		}
	}
	category, ok := delivery.CategoryOf(delivery.CategoryLane("a:80"))
	assert.True(t, ok)
	assert.Equal(t, "a:80", category)
}

func TestATargetIsReadFromAClippedPayloadAndShowsNoPassword(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		client := r.Client()
		on, err := timer.NewStore(client)
		require.NoError(t, err)
		s := (*store.Store)(on)
		require.NoError(t, client.HSet(t.Context(), delivery.SharedKey(s.Backend(), "handlers"), "mail", "http://ada:secret@h.test/").Err())
		longest := "http://h.test/?" + strings.Repeat(`"`, webhook.MaxURL-15)
		for _, c := range []struct {
			id, url string
			want    delivery.Target
		}{
			{"polled", "", delivery.Target{}},
			{"/schedules/default/polled", "", delivery.Target{}},
			{"job", longest, delivery.Target{URL: longest}},
			{"mail/1", "http://ada:secret@own.test/", delivery.Target{URL: "http://ada:xxxxx@own.test/"}},
			{"mail/2", "", delivery.Target{URL: "http://ada:xxxxx@h.test/", Category: "mail"}},
			{"other/1", "", delivery.Target{Category: "other"}},
		} {
			payload := delivery.Envelope{URL: c.url, Event: strings.Repeat("\x01", 1024)}.Seal([]byte(strings.Repeat("1", 100_000)))
			got, err := delivery.TargetOf(t.Context(), s, queue.Task{ID: c.id, Payload: payload[:delivery.MaxHead]})
			require.NoError(t, err)
			assert.Equal(t, c.want, got)
		}
		_, err = delivery.TargetOf(t.Context(), s, queue.Task{ID: "job", Payload: "junk"})
		assert.ErrorIs(t, err, backend.ErrDamaged)
	})
}
