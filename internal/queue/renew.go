package queue

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/timer/timer/internal/lease"
	"github.com/timer/timer/internal/script"
)

//go:embed renew.lua
var renewLua string

var renewScript = script.Repeatable(queueLua, renewLua)

// errCancelled is the cause of a run whose task was cancelled. It keeps its lease
// until it returns, so that a new task with its id cannot overlap it.
var errCancelled = fmt.Errorf("tasks: the task was cancelled: %w", context.Canceled)

func (q *Queue) newRenewer() *lease.Renewer {
	return &lease.Renewer{
		Script: renewScript,
		Encode: func(r *script.Request, claims []lease.Claim) {
			q.begin(r)
			r.Int(micros(q.backend.LeaseTTL))
			for _, c := range claims {
				r.Text(c.ID)
				r.Int(c.Token)
			}
		},
		Cancelled: errCancelled,
	}
}
