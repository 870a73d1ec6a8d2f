//go:build unix

package command

import (
	"errors"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const supported = true

// machineClock reads a clock that all processes share, and that never steps.
func machineClock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // it fails only for an unknown clock
	return time.Duration(now.Nano())
}

// A session is all the processes of one command, by the id of its shell. That is also
// the id of its first process group. Programs such as timeout start further ones.
type session int

// ownSession also takes the terminal away, so that a prompt fails instead of waiting.
func ownSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// A member is one process of a session.
type member struct {
	pid, group int
	zombie     bool
}

// signal signals each of the session's groups once.
func (s session) signal(signal syscall.Signal) {
	_ = syscall.Kill(-int(s), signal) // it fails if the group has gone
	signalled := map[int]bool{int(s): true}
	members, _ := s.members()
	for _, m := range members {
		if !signalled[m.group] {
			signalled[m.group] = true
			_ = syscall.Kill(-m.group, signal)
		}
	}
}

// alive reports whether the session has a process that can still act.
func (s session) alive() bool {
	// One look can miss a process whose parent forks it and exits.
	for range 2 {
		members, listed := s.members()
		if !listed {
			return !errors.Is(syscall.Kill(-int(s), 0), syscall.ESRCH)
		}
		for _, m := range members {
			if !m.zombie {
				return true
			}
		}
	}
	return false
}

// reap collects the session's orphans, which come to this process if it is the first of a
// container. The shell must have been waited for.
func (s session) reap() {
	members, _ := s.members()
	for _, m := range members {
		_, _ = syscall.Wait4(m.pid, nil, syscall.WNOHANG, nil) // it fails for the children of others
	}
}
