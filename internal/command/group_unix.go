//go:build unix

package command

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
)

const supported = true

// A group is the id of a process group.
type group int

func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func (g group) signal(s syscall.Signal) {
	_ = syscall.Kill(-int(g), s) // it fails if the group has gone
}

// alive reports whether the group has a process that can still act.
func (g group) alive() bool {
	return !errors.Is(syscall.Kill(-int(g), 0), syscall.ESRCH) && !g.onlyZombies()
}

// reap collects the group's orphans, which come to this process if it is the first of a
// container. The group's leader must have been waited for.
func (g group) reap() {
	for {
		if pid, _ := syscall.Wait4(-int(g), nil, syscall.WNOHANG, nil); pid <= 0 {
			return
		}
	}
}

// onlyZombies matters where the first process of a container collects no orphans.
func (g group) onlyZombies() bool {
	if runtime.GOOS != "linux" {
		return false
	}
	files, _ := filepath.Glob("/proc/[0-9]*/stat")
	zombies := 0
	for _, file := range files {
		stat, _ := os.ReadFile(file) // "pid (name) state parent group ...", or nothing if it has gone
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		if len(fields) < 3 || string(fields[2]) != strconv.Itoa(int(g)) {
			continue
		}
		if string(fields[0]) != "Z" {
			return false
		}
		zombies++
	}
	return zombies > 0
}
