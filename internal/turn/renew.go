package turn

import (
	_ "embed"
	"time"

	"github.com/timer/timer/internal/lease"
	"github.com/timer/timer/internal/script"
)

//go:embed renew.lua
var renewLua string

// newRenewer returns what renews the leases of all names. A lease's ID is its record's key.
func newRenewer(ttl time.Duration) *lease.Renewer {
	return &lease.Renewer{
		Cancelled: ErrInterrupted,
		Script:    script.Repeatable(recordLua, renewLua),
		Encode: func(r *script.Request, refs []lease.Ref) {
			r.Int(ttl.Microseconds())
			for _, ref := range refs {
				r.Key(ref.ID)
				r.Int(ref.Token)
			}
		},
	}
}

// Lapse returns the local time before which the lease with this token cannot lapse, if
// this process is keeping it.
func (t Turn) Lapse(token int64) (at time.Time, kept bool) {
	return t.turns.keeper.Lapse(t.key(), token)
}
