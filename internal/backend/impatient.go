package backend

import (
	"reflect"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// impatience bounds one write and one read of the impatient client. Together they
// stay below the 50 ms by which a call may outlast its context.
const impatience = 20 * time.Millisecond

// impatient is a copy of a plain client, on the same pool, with very short time-outs.
type impatient struct {
	client *redis.Client
	hooks  *atomic.Pointer[hookList] // of the original
}

// hookList mirrors the start of what go-redis keeps about a client's hooks.
type hookList struct{ hooks []redis.Hook }

// Impatient returns a client whose commands end at once when their context does or
// Redis hesitates, so that a caller may use it on its own goroutine. It returns nil
// if the store's client runs any code of its owner's, which could block.
func (b *Backend) Impatient() *redis.Client {
	if b.impatient.client == nil || len(b.impatient.hooks.Load().hooks) > 0 {
		return nil
	}
	return b.impatient.client
}

func newImpatient(client redis.UniversalClient) impatient {
	plain, ok := client.(*redis.Client)
	if !ok {
		return impatient{}
	}
	o, hooks := plain.Options(), hooksOf(plain)
	if hooks == nil || o.Limiter != nil || o.OnConnect != nil || o.OTelRecorder != nil ||
		o.CredentialsProvider != nil || o.CredentialsProviderContext != nil || o.StreamingCredentialsProvider != nil {
		return impatient{}
	}
	return impatient{plain.WithTimeout(impatience), hooks}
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
