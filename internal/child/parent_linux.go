package child

import (
	"os/exec"
	"syscall"
)

// dieWithParent also gives the child a process group of its own. A frozen process in its parent's
// group can get SIGHUP when the shell that started the parent exits.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
