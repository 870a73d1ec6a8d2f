package script

import (
	"crypto/rand"
	"sync"
	"time"

	"github.com/timer/timer/internal/backend"
)

// RecordTTL is how long Redis keeps a resend record; once.lua has it too. It is
// far longer than resends go on, so that one that is slow to arrive still finds it.
const RecordTTL = time.Minute

// A sequence numbers calls, one at a time. Its resend record in Redis has the
// reply to the last one that wrote, which is how a resend is told from a new call.
type sequence struct {
	key    any // a string, boxed once
	number int64
}

// sequences holds those that no call is using. So Redis has only as many records
// as there have lately been calls at once.
type sequences struct {
	mu   sync.Mutex
	idle [backend.AllShards + 1][]sequence
}

// next returns a sequence of the shard, at a number that it has not had.
func (ss *sequences) next(b *backend.Backend, shard backend.Shard) sequence {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	idle := ss.idle[shard]
	if len(idle) == 0 {
		return sequence{key: b.Key(shard, "resend", rand.Text()[:16]), number: 1}
	}
	s := idle[len(idle)-1]
	ss.idle[shard] = idle[:len(idle)-1]
	s.number++
	return s
}

func (ss *sequences) release(shard backend.Shard, s sequence) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.idle[shard] = append(ss.idle[shard], s)
}
