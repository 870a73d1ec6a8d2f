package child

import (
	"os/exec"
	"syscall"
)

// dieWithParent also gives the child a process group of its own, unless cmd says otherwise. A
// frozen process in its parent's group can get SIGHUP when the shell that started the parent exits.
func dieWithParent(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
}
