//go:build linux

package cron

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/child"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
)

// script notes that a slot has started, and whether beside an earlier attempt. If it is the
// first to find the file "hang", it then hangs, in a shell and a child of that which both
// ignore SIGTERM.
const script = `for pid in $(cat "$1.pids" 2>/dev/null); do
	grep -qs ') [^Z] ' /proc/$pid/stat && echo "$1" >>overlaps
done
echo "$1 $TIMER_SLOT" >>started
mv hang taken 2>/dev/null || exit 0
trap '' TERM
sleep 600 &
echo "$$ $!" >"$1.pids"
echo "$2 $$ $!" >pids && mv pids hanging
wait
`

// A rig is three hosts with one crontab. That has a line for each second of the minute,
// in a zone that is so many seconds behind UTC, so that a test need not last minutes.
type rig struct {
	t     *testing.T
	dir   string
	store *timer.Store
	hosts map[int]*child.Process // by pid
}

func lineOf(slot time.Time) string { return fmt.Sprint("second-", slot.Second()) }

// zoneFile is a zone of one offset, in the format of RFC 8536.
func zoneFile(offset int32) []byte {
	file := append([]byte("TZif"), make([]byte, 16)...)
	for _, n := range []int32{0, 0, 0, 0, 1, 4, offset} {
		file = binary.BigEndian.AppendUint32(file, uint32(n))
	}
	return append(file, "\x00\x00TST\x00"...)
}

func newRig(t *testing.T, program string, args ...string) *rig {
	server := redistest.Start(t)
	store, err := timer.NewStore(server.Client())
	require.NoError(t, err)
	r := &rig{t: t, dir: t.TempDir(), store: store, hosts: map[int]*child.Process{}}

	var crontab strings.Builder
	for second := range int32(60) {
		name := fmt.Sprint("second-", second)
		r.write(name, string(zoneFile(-second)))
		// timeout puts the script in a process group apart from the shell's.
		fmt.Fprintf(&crontab, "CRON_TZ=%s\n# name: %[1]s\n* * * * * timeout 1h sh script %[1]s $PPID; exit\n", name)
	}
	r.write("crontab", crontab.String())
	r.write("script", script)

	log, err := os.Create(filepath.Join(r.dir, "log"))
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(r.read("log"))
		}
		_ = log.Close()
	})
	for range 3 {
		cmd := exec.Command(program, append([]string{"cron", "crontab", "--redis", server.Addr(), "--lease-ttl", "6s", "--grace", "200ms", "--log-level", "warn"}, args...)...)
		cmd.Dir, cmd.Env, cmd.Stderr = r.dir, append(os.Environ(), "ZONEINFO="+r.dir), log
		host, err := child.Start(cmd)
		require.NoError(t, err)
		t.Cleanup(host.Kill)
		r.hosts[cmd.Process.Pid] = host
	}
	testrig.Until(r.t, "every line to be in the store", func() (done bool) {
		lines := 0
		for _, err := range store.Jobs(t.Context()) {
			require.NoError(t, err)
			lines++
		}
		return lines == 60
	})
	return r
}

func (r *rig) write(name, text string) {
	require.NoError(r.t, os.WriteFile(filepath.Join(r.dir, name), []byte(text), 0o600))
}

func (r *rig) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(r.dir, name))
	return string(text)
}

// strike makes the next command hang, does harm to its host, and waits until nothing is
// left of the command.
func (r *rig) strike(harm func(*child.Process)) *child.Process {
	r.write("hang", "")
	testrig.Until(r.t, "a command to hang", func() bool { return r.read("hanging") != "" })
	var host, shell, sleep int
	_, err := fmt.Sscan(r.read("hanging"), &host, &shell, &sleep)
	require.NoError(r.t, err)
	require.NoError(r.t, os.Remove(filepath.Join(r.dir, "hanging")))
	hangUps := strings.Count(r.read("log"), "SIGHUP")
	require.NoError(r.t, syscall.Kill(host, syscall.SIGHUP))
	testrig.Until(r.t, "SIGHUP to be ignored", func() bool { return strings.Count(r.read("log"), "SIGHUP") > hangUps })
	require.True(r.t, alive(shell) && alive(sleep))

	harm(r.hosts[host])
	testrig.Until(r.t, "the command to end", func() bool { return !alive(shell) && !alive(sleep) })
	return r.hosts[host]
}

func alive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

// outcomes waits for the end of a slot, and returns those of its attempts, newest first.
func (r *rig) outcomes(slot time.Time, mustSucceed bool) (outcomes []timer.Outcome) {
	testrig.Until(r.t, fmt.Sprint("the slot of ", slot), func() bool {
		runs, err := r.store.Job(timer.KindTimer, lineOf(slot)).Runs(r.t.Context())
		require.NoError(r.t, err)
		outcomes = nil
		for _, run := range runs {
			if run.Slot.Equal(slot) {
				outcomes = append(outcomes, run.Outcome)
			}
		}
		return len(outcomes) > 0 && (!mustSucceed || outcomes[0] == timer.OutcomeOK)
	})
	return outcomes
}

func (r *rig) starts(slot time.Time) int {
	told := slot.In(time.FixedZone("", -slot.Second())).Format(time.RFC3339)
	return strings.Count(r.read("started"), lineOf(slot)+" "+told+"\n")
}

func TestThreeHostsRunEachSlotOnceWhileOneIsKilledOneFrozenAndOneStopped(t *testing.T) {
	program := filepath.Join(t.TempDir(), "timerd")
	built, err := exec.CommandContext(t.Context(), "go", "build", "-C", "../../cmd/timerd", "-o", program).CombinedOutput()
	require.NoError(t, err, "%s", built)

	for _, rerun := range []bool{false, true} {
		flag := fmt.Sprint("--rerun=", rerun)
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, program, flag)
			first := time.Now().Truncate(time.Second).Add(time.Second)
			r.outcomes(first, true)

			r.strike((*child.Process).Kill)
			r.strike((*child.Process).Freeze).Thaw()
			assert.NoError(t, r.strike((*child.Process).Terminate).Wait())

			struck := 0
			for slot, last := first, time.Now().Add(2*time.Second); slot.Before(last); slot = slot.Add(time.Second) {
				outcomes := r.outcomes(slot, rerun)
				if slices.Equal(outcomes, []timer.Outcome{timer.OutcomeOK}) {
					assert.Equal(t, 1, r.starts(slot), slot)
					continue
				}
				// On a slow machine a fault may also catch the slot beside the one it was aimed at.
				assert.LessOrEqual(t, r.starts(slot), len(outcomes), slot)
				if rerun {
					outcomes = outcomes[1:]
				} else {
					assert.Len(t, outcomes, 1, slot)
				}
				assert.Subset(t, []timer.Outcome{timer.OutcomeLost, timer.OutcomeCancelled}, outcomes, slot)
				struck += len(outcomes)
			}
			assert.GreaterOrEqual(t, struck, 3)
			assert.Empty(t, r.read("overlaps"), "a command has outlived its lease")
		})
	}
}
