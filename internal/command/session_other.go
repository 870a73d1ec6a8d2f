//go:build !unix

package command

import (
	"syscall"
	"time"
)

// Without sessions NewRunner fails, so nothing else here is called.
const supported = false

func machineClock() time.Duration { return 0 }

type session int

func ownSession() *syscall.SysProcAttr { return nil }

func (session) signal(syscall.Signal) {}

func (session) alive() bool { return false }

func (session) reap() {}
