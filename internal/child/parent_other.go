//go:build !linux

package child

import "os/exec"

// dieWithParent does nothing: only Linux has a signal for the death of a parent.
func dieWithParent(*exec.Cmd) {}
