package queue

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/lease"
	"github.com/timer/timer/internal/script"
)

// These last errors are also marks; see record.lua.
const (
	reasonLapsed   = "the lease lapsed: the worker died, stalled or lost Redis"
	reasonReserved = "the lease lapsed, and it waits to make its last attempt alone"
)

// ErrCancelled is the cause of a run whose task was cancelled.
var ErrCancelled = fmt.Errorf("tasks: the task was cancelled: %w", context.Canceled)

// ErrSnoozedTooLong is why a [Snoozed] slot is given up; see also fates.lua.
var ErrSnoozedTooLong = errors.New("it was snoozed until its next slot or later")

// A Claim is a task and the lease on it.
type Claim struct {
	Task
	Token int64
	Stamp *backend.Stamp // of the call that granted it

	// Alone says that this is the task's last attempt, and that the one before it
	// lapsed, perhaps because it kills its process. The attempt is not spent until
	// it is [Begun], which its holder does when it runs nothing else.
	Alone bool

	// Planned is a repeating task's slot, once [Stepper.ChooseSlots] has chosen it, or
	// else the due time.
	Planned time.Time

	nextSlot string // as in Ending
	withheld bool   // its payload has yet to be read
}

// Keep renews the lease of a claim, until the task is cancelled. It never blocks.
func (q *Queue) Keep(c *Claim, holder lease.Holder) *lease.Lease {
	return q.store.Keeper().Keep(lease.Ref{Renewer: q.renewer, Shard: q.shard, ID: c.ID, Token: c.Token}, c.Stamp.Sent, holder)
}

// MarkStuck counts a run as stuck, for as long as it holds its task.
func (q *Queue) MarkStuck(ctx context.Context, id string, token int64) error {
	_, err := q.control(ctx, q.chores, 0, "stuck", id, strconv.FormatInt(token, 10))
	return err
}

func (q *Queue) newRenewer() *lease.Renewer {
	return &lease.Renewer{
		Script: q.scripts.renew,
		Encode: func(r *script.Request, claims []lease.Ref) {
			q.addKeys(r, false)
			r.Int(micros(q.backend.LeaseTTL))
			for _, c := range claims {
				r.Text(c.ID)
				r.Int(c.Token)
			}
		},
		Cancelled: ErrCancelled,
	}
}
