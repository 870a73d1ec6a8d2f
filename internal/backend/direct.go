package backend

import (
	"reflect"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// directTimeout is the longest that a direct command takes. It stays below the 50 ms
// by which a call may outlast its context. Each has at least half of it.
const directTimeout = 40 * time.Millisecond

// A directClient is a copy of a plain client, on the same pool, that heeds deadlines.
type directClient struct {
	client   *redis.Client
	hooks    *atomic.Pointer[hookList] // of the original
	deadline SharedDeadline
}

// hookList mirrors the start of what go-redis keeps about a client's hooks.
type hookList struct{ hooks []redis.Hook }

// CanExecDirect reports whether [Backend.ExecDirect] may be used. It may not if the
// client runs any code of its owner's, which could block.
func (b *Backend) CanExecDirect() bool {
	return b.direct != nil && len(b.direct.hooks.Load().hooks) == 0
}

// ExecDirect sends one command, and gives up within moments if Redis hesitates. So a
// caller may use it on its own goroutine.
func (b *Backend) ExecDirect(cmd redis.Cmder) {
	_ = b.direct.client.Process(b.direct.deadline.Context(), cmd) // it keeps its own error
}

// newDirectClient returns nil for a client that is not plain enough.
func newDirectClient(client redis.UniversalClient) *directClient {
	plain, ok := client.(*redis.Client)
	if !ok || !takesDeadlines(plain) {
		return nil
	}
	o, hooks := plain.Options(), hooksOf(plain)
	if hooks == nil || o.Limiter != nil || o.OnConnect != nil || o.OTelRecorder != nil ||
		o.CredentialsProvider != nil || o.CredentialsProviderContext != nil || o.StreamingCredentialsProvider != nil {
		return nil
	}
	copied := plain.WithTimeout(directTimeout) // it has options of its own
	copied.Options().ContextTimeoutEnabled = true
	return &directClient{client: copied, hooks: hooks, deadline: SharedDeadline{Timeout: directTimeout, SharedFor: directTimeout / 2}}
}

// hooksOf finds a client's hooks, which can be added at any time and for which
// go-redis has no accessor. It returns nil if they are not kept as it expects.
func hooksOf(client *redis.Client) *atomic.Pointer[hookList] {
	state := reflect.ValueOf(client).Elem().FieldByName("state")
	if !state.IsValid() || state.Type().String() != "*atomic.Pointer[github.com/redis/go-redis/v9.hooksState]" {
		return nil
	}
	load, _ := state.Type().MethodByName("Load")
	if first := load.Type.Out(0).Elem().Field(0); first.Type != reflect.TypeFor[[]redis.Hook]() {
		return nil
	}
	return (*atomic.Pointer[hookList])(state.UnsafePointer())
}
