package script

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/internal/backend"
)

// A waitPlan is the arguments of WAIT. The zero value is none.
type waitPlan struct {
	replicas int
	within   time.Duration
}

var (
	// errUnconfirmed is the error of a call that has run, and has yet to be sent
	// with a WAIT that is answered.
	errUnconfirmed = errors.New("the write reached the master, but is not known to have reached a replica")

	errTooFewReplicas = errors.New("the write may have taken effect, but too few replicas have confirmed it")
)

// exchangeConfirmed is exchange for calls that need replicas. A call that needs one
// more round trip for that is left with errUnconfirmed.
func (s *Sender) exchangeConfirmed(ctx context.Context, route backend.Route, calls []*Call) {
	wait, askInfo := s.replicas.plan(route)
	if wait.replicas > 0 {
		// A caller's deadline must not cut the wait short, or the store would never
		// learn that no replica keeps up. The caller leaves all the same.
		s.exchangeAndWait(context.WithoutCancel(ctx), route, calls, wait, askInfo)
		return
	}
	if !askInfo {
		s.exchangeUnconfirmed(ctx, route, calls, helpNone)
		return
	}
	s.exchangeUnconfirmed(ctx, route, calls, helpInfo)
	if ran := succeeded(calls); len(ran) > 0 && s.replicas.noteInfo(route, ran[0].Reply.replication) {
		failAll(ran, errUnconfirmed)
	}
}

// exchangeAndWait sends calls, and then WAIT. That counts only the
// writes of its own connection.
func (s *Sender) exchangeAndWait(ctx context.Context, route backend.Route, calls []*Call, plan waitPlan, askInfo bool) {
	help := helpWrite
	if askInfo {
		help = helpInfo
	}
	wait := redis.NewCmd(ctx, "wait", plan.replicas, plan.within.Milliseconds())
	cmds := append(commands(ctx, calls, help), noResend{wait})
	began := time.Now()
	if err := s.backend.ExecInOrder(ctx, route, cmds, confirmWithin); refused(err) {
		s.exchangeUnconfirmed(ctx, route, calls, help)
		wait.SetErr(err)
	} else if err != nil {
		failAll(calls, err)
	} else {
		keepReplies(cmds[:len(calls)])
		s.receive(calls, cmds)
	}
	ran := succeeded(calls)
	if len(ran) == 0 {
		return
	}
	if askInfo {
		s.replicas.noteInfo(route, ran[0].Reply.replication)
	}
	failAll(ran, s.judgeWait(route, ran[0], wait, plan, time.Since(began)))
}

// keepReplies undoes go-redis's giving the error of a pipeline's last command to those
// that were answered before it.
func keepReplies(cmds []redis.Cmder) {
	for _, cmd := range cmds {
		if result, _ := cmd.(noResend).Val().([]any); len(result) > 0 {
			cmd.SetErr(nil)
		}
	}
}

// judgeWait returns the error, if any, for the calls that went before a WAIT, of
// which c is one.
func (s *Sender) judgeWait(route backend.Route, c *Call, wait *redis.Cmd, plan waitPlan, took time.Duration) error {
	confirmed, err := wait.Int()
	var why string
	switch {
	case err == nil && confirmed >= plan.replicas:
		s.replicas.noteConfirmed(route)
		return nil
	case err == nil:
		why = fmt.Sprintf("%d of %d answered within %v", confirmed, plan.replicas, plan.within)
	case refused(err):
		why = "Redis refuses to wait: " + err.Error()
	default:
		// The master may have gone, and the write with it, so the call is sent again.
		// A client whose time-out is shorter than the wait gets its second in parts.
		if errors.Is(err, os.ErrDeadlineExceeded) && took < 2*confirmWithin {
			c.waited += took
		}
		if c.waited < plan.within {
			return fmt.Errorf("%w: %w", errUnconfirmed, err)
		}
		why = fmt.Sprintf("none answered within %v", plan.within)
	}
	if s.backend.Replicas != nil {
		return fmt.Errorf("%w: %s", errTooFewReplicas, why)
	}
	s.replicas.stopWaiting(route, c.Reply.replication != "", why, refused(err))
	if err != nil && !refused(err) {
		return errUnconfirmed // one more send shows that the master is still there
	}
	return nil
}

// refused reports whether err says that Redis will not wait for this user at all,
// rather than that the server has stopped being the master.
func refused(err error) bool {
	return backend.Answered(err) && !redis.IsReadOnlyError(err) &&
		!hasPrefix(err, "UNBLOCKED", "LOADING", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "MOVED", "ASK ") &&
		!strings.Contains(err.Error(), "with replica instances")
}

func succeeded(calls []*Call) []*Call {
	return slices.DeleteFunc(slices.Clone(calls), func(c *Call) bool { return c.Err != nil })
}
