//go:build !unix

package command

import "syscall"

// Without process groups NewRunner fails, so nothing else here is called.
const supported = false

type group int

func ownGroup() *syscall.SysProcAttr { return nil }

func (group) signal(syscall.Signal) {}

func (group) alive() bool { return false }

func (group) reap() {}
