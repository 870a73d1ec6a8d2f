package command

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"syscall"
)

// members lists the session's processes, if /proc is there to tell.
func (s session) members() (members []member, listed bool) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		listed = true
		if id, _, _ := syscall.RawSyscall(syscall.SYS_GETSID, uintptr(pid), 0, 0); id != uintptr(s) {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat") // "pid (name) state parent group ..."
		var state string
		var parent, group int
		if _, err := fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent, &group); err == nil && group > 1 {
			members = append(members, member{pid: pid, group: group, zombie: state == "Z"})
		}
	}
	return members, listed
}
