package backend

import (
	"context"
	"runtime"
	"sync"
	"weak"

	"github.com/redis/go-redis/v9"
)

// surveyor is the part of redis.ClusterClient that gives access to the clients of its nodes.
type surveyor interface {
	Options() *redis.ClusterOptions
	OnNewNode(fn func(*redis.Client))
	ForEachShard(ctx context.Context, fn func(context.Context, *redis.Client) error) error
}

// boundedClients has a weak pointer to the options of each client whose surveys are bounded.
var boundedClients sync.Map

// boundSurveys gives a time-out to the commands by which a Cluster client that has none
// finds its masters. It asks one node at a time, so a silent one would keep it from ever
// learning of a failover.
func boundSurveys(client redis.UniversalClient) {
	cluster, ok := client.(surveyor)
	if !ok || cluster.Options().ReadTimeout != 0 || cluster.Options().WriteTimeout < 0 {
		return
	}
	key := weak.Make(cluster.Options())
	if _, done := boundedClients.LoadOrStore(key, true); done {
		return
	}
	runtime.AddCleanup(cluster.Options(), func(key weak.Pointer[redis.ClusterOptions]) { boundedClients.Delete(key) }, key)

	cluster.OnNewNode(func(node *redis.Client) { node.AddHook(surveyHook{node}) })
	// With a context that has ended, it lists the nodes that it knows, or fails if there are none.
	ended, end := context.WithCancel(context.Background())
	end()
	_ = cluster.ForEachShard(ended, func(_ context.Context, node *redis.Client) error {
		node.AddHook(surveyHook{node})
		return nil
	})
}

// A surveyHook sends a node's surveys through a copy of its client that has time-outs.
type surveyHook struct{ node *redis.Client }

// boundedKey marks the context of a command that is on that copy, which has the hook too.
type boundedKey struct{}

func (h surveyHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if !isSurvey(cmd) || ctx.Value(boundedKey{}) != nil {
			return next(ctx, cmd)
		}
		return h.node.WithTimeout(socketTimeout).Process(context.WithValue(ctx, boundedKey{}, true), cmd)
	}
}

func (surveyHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (surveyHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func isSurvey(cmd redis.Cmder) bool {
	switch cmd.(type) {
	case *redis.ClusterShardsCmd, *redis.ClusterSlotsCmd:
		return true
	}
	return false
}
