package backend

import (
	"context"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// silentCluster returns a client without time-outs, whose one node takes connections and says nothing.
func silentCluster(t *testing.T, slots func(context.Context) ([]redis.ClusterSlot, error)) *redis.ClusterClient {
	client := redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: []string{"127.0.0.1:1"}, ReadTimeout: -1, ClusterSlots: slots,
		Dialer: func(context.Context, string, string) (net.Conn, error) {
			near, _ := net.Pipe()
			return near, nil
		},
	})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestASilentNodeDoesNotHoldUpTheSearchForMastersForGood(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		b, began := New(silentCluster(t, nil), Config{}), time.Now()
		_, err := b.Locate(t.Context(), 0)
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		assert.Equal(t, socketTimeout, time.Since(began))
	})
}

func TestNodesThatAClientKnewBeforeItsStoresAreBoundedOnce(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		client := silentCluster(t, func(context.Context) ([]redis.ClusterSlot, error) {
			return []redis.ClusterSlot{{End: 16383, Nodes: []redis.ClusterNode{{Addr: "127.0.0.1:1"}}}}, nil
		})
		node, err := client.MasterForKey(t.Context(), "k")
		require.NoError(t, err)
		hooks := len(hooksOf(node).Load().hooks)
		for range 3 {
			New(client, Config{})
		}
		assert.Len(t, hooksOf(node).Load().hooks, hooks+1)
		require.ErrorIs(t, node.ClusterShards(t.Context()).Err(), os.ErrDeadlineExceeded)
	})
}
