//go:build !unix

package command

import "syscall"

// Without sessions NewRunner fails, so nothing else here is called.
const supported = false

type session int

func ownSession() *syscall.SysProcAttr { return nil }

func (session) signal(syscall.Signal) {}

func (session) alive() bool { return false }

func (session) reap() {}
