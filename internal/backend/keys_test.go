package backend_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/testrig/redistest"
)

func TestShardsAreEvenlySpacedOverClusterSlots(t *testing.T) {
	client := redistest.Start(t, "--cluster-enabled", "yes").Client()
	b := backend.New(client, backend.Config{Prefix: "p"})
	for shard := range backend.Shards {
		slot, err := client.ClusterKeySlot(t.Context(), b.Key(backend.Shard(shard), "part", "}{name}")).Result()
		require.NoError(t, err)
		assert.InDelta(t, (float64(shard)+0.5)*16384/float64(backend.Shards), slot, 5)
	}
}

func TestNamesSpreadEvenlyOverShards(t *testing.T) {
	for _, pattern := range []string{"user:%d", "%d", "%08x@example.com"} {
		var counts [backend.Shards]int
		for i := range 1000 * backend.Shards {
			counts[backend.ShardOf(fmt.Sprintf(pattern, i))]++
		}
		for _, count := range counts {
			assert.InDelta(t, 1000, count, 150, pattern)
		}
	}
}
