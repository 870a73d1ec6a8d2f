package redistest_test

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/testrig/redistest"
)

func TestSentinelFailsOver(t *testing.T) {
	t.Parallel()
	s := redistest.StartSentinel(t)
	c := redis.NewFailoverClient(s.Options())
	defer c.Close()
	require.NoError(t, c.Set(t.Context(), "k", "v", 0).Err())

	old := s.Master()
	old.Kill()
	require.NoError(t, s.AwaitSuccessor(old))
	successor := s.Servers[1].Client()
	assert.Contains(t, successor.Info(t.Context(), "replication").Val(), "role:master")
	assert.Equal(t, "v", successor.Get(t.Context(), "k").Val())

	// Once both are up, the sentinels are free to fail over again.
	require.NoError(t, s.Rejoin(old))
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

	first.Kill()
	require.NoError(t, cluster.AwaitSuccessor(first))
	require.NoError(t, cluster.Rejoin(first))
	assert.NotSame(t, first, cluster.Owner(slot))
	assert.Equal(t, "v", c.Get(t.Context(), "k").Val())
}
