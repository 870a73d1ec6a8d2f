package turn

import (
	_ "embed"
	"time"

	"github.com/timer/timer/internal/lease"
	"github.com/timer/timer/internal/script"
)

//go:embed renew.lua
var renewLua string

// newRenewer returns what renews the leases of all names. A claim's ID is its key.
func newRenewer(ttl time.Duration) *lease.Renewer {
	return &lease.Renewer{
		Cancelled: ErrInterrupted,
		Script:    script.Repeatable(recordLua, renewLua),
		Encode: func(r *script.Request, claims []lease.Claim) {
			r.Int(ttl.Microseconds())
			for _, c := range claims {
				r.Key(c.ID)
				r.Int(c.Token)
			}
		},
	}
}

// Lapse returns the local time before which the lease with this token cannot lapse, if
// this process is keeping it.
func (t Turn) Lapse(token int64) (at time.Time, kept bool) {
	return t.turns.keeper.Lapse(t.key(), token)
}
