package redistest_test

import (
	"context"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
)

func TestSentinelFailsOver(t *testing.T) {
	t.Parallel()
	s := redistest.StartSentinel(t)
	c := redis.NewFailoverClient(s.Options())
	defer c.Close()
	require.NoError(t, c.Set(t.Context(), "k", "v", 0).Err())
	successor := s.Servers[1].Client()
	testrig.Until(t, "the replica to have the key", func() bool { return successor.DBSize(t.Context()).Val() == 1 })

	old := s.Master()
	old.Kill()
	require.NoError(t, s.FailOverQuickly(true))
	require.NoError(t, s.AwaitSuccessor(old))
	require.NoError(t, s.FailOverQuickly(false))
	assert.Contains(t, successor.Info(t.Context(), "replication").Val(), "role:master")
	assert.Equal(t, "v", successor.Get(t.Context(), "k").Val())

	require.NoError(t, s.Rejoin(old))
	assert.Same(t, s.Servers[1], s.Master())
	assert.Equal(t, "v", c.Get(t.Context(), "k").Val())
}

func TestClusterMovesASlotAndFailsOver(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 1)
	c := redis.NewClusterClient(cluster.Options())
	defer c.Close()
	require.NoError(t, c.Set(t.Context(), "k", "v", 0).Err())

	slot := int(c.ClusterKeySlot(t.Context(), "k").Val())
	first := cluster.Owner(0)
	require.NoError(t, cluster.MoveSlot(slot, first, 0))
	assert.Same(t, first, cluster.Owner(slot))

	// A replica serves no key of a slot that it takes for another master's.
	replica := redis.NewClient(&redis.Options{
		Addr:      cluster.Servers[3].Addr(),
		OnConnect: func(ctx context.Context, conn *redis.Conn) error { return conn.ReadOnly(ctx).Err() },
	})
	defer replica.Close()
	testrig.Until(t, "the replica to have the slot", func() bool { return replica.Get(t.Context(), "k").Val() == "v" })

	require.NoError(t, cluster.FailOverQuickly(true))
	first.Kill()
	require.NoError(t, cluster.AwaitSuccessor(first))
	require.NoError(t, cluster.Rejoin(first))
	require.NoError(t, cluster.FailOverQuickly(false))
	assert.Same(t, cluster.Servers[3], cluster.Owner(slot))
	assert.Equal(t, "v", c.Get(t.Context(), "k").Val())
}
