package command

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// guardPatience is how long a guard may leave its pipe full before it is replaced.
const guardPatience = time.Second

// deadlines say when a session gets each signal. A zero time is never.
type deadlines struct{ term, kill time.Time }

// Guard is the guard process. Each line of orders is a session and its deadlines,
// by machineClock, which replace those before. When the orders end, so has the
// process that gave them, and Guard kills every session that still has a deadline.
func Guard(orders io.Reader) error {
	signal.Ignore(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP) // it must be the last to go

	type timers struct{ term, kill *time.Timer }
	guarded := make(map[session]timers)
	defer func() {
		for s, t := range guarded {
			if t.kill.Stop() {
				s.signal(syscall.SIGKILL)
			}
		}
	}()
	lines := bufio.NewScanner(orders)
	for lines.Scan() {
		var s session
		var term, kill int64
		// To kill(2), the groups 0 and 1 are this one and every process.
		if _, err := fmt.Sscan(lines.Text(), &s, &term, &kill); err != nil || s <= 1 {
			return fmt.Errorf("%.40q is no order for the guard", lines.Text())
		}
		if former, ok := guarded[s]; ok {
			former.term.Stop()
			former.kill.Stop()
			delete(guarded, s)
		}
		if kill != 0 {
			guarded[s] = timers{s.signalAt(syscall.SIGTERM, term), s.signalAt(syscall.SIGKILL, kill)}
		}
	}
	return lines.Err()
}

// signalAt sends a signal at a reading of machineClock, unless that is 0.
func (s session) signalAt(signal syscall.Signal, at int64) *time.Timer {
	return time.AfterFunc(time.Duration(at)-machineClock(), func() {
		if at != 0 {
			s.signal(signal)
		}
	})
}

// A guardLink gives orders to a guard process, and replaces one that has gone.
type guardLink struct {
	args []string

	mu      sync.Mutex
	process *os.Process
	orders  *os.File
}

func (l *guardLink) start() error {
	program, err := ownProgram()
	if err != nil {
		return err
	}
	input, orders, err := os.Pipe()
	if err != nil {
		return err
	}
	defer input.Close()
	cmd := exec.Command(program, l.args...)
	// Under another name, it survives a "pkill -f" that is meant for this process.
	cmd.Args[0] = "guard"
	cmd.Env = []string{}
	cmd.Stdin = input
	cmd.SysProcAttr = ownSession()
	if err := cmd.Start(); err != nil {
		_ = orders.Close()
		return fmt.Errorf("starting the process that guards the commands: %w", err)
	}
	go func() { _ = cmd.Wait() }()
	l.process = cmd.Process
	l.orders = orders
	return nil
}

// ownProgram prefers the path that survives an upgrade of the file. A process that is
// started by it also has another name, and so survives "killall timerd".
func ownProgram() (string, error) {
	const running = "/proc/self/exe"
	if _, err := os.Stat(running); err == nil {
		return running, nil
	}
	return os.Executable()
}

// tell sets a session's deadlines. A new guard hears of the other sessions at their next ticks.
func (l *guardLink) tell(s session, d deadlines) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.write(s, d) == nil {
		return nil
	}
	// A guard that is only slow must not take the end of its orders for ours.
	_ = l.process.Kill()
	_ = l.orders.Close()
	if err := l.start(); err != nil {
		return err
	}
	return l.write(s, d)
}

func (l *guardLink) write(s session, d deadlines) error {
	_ = l.orders.SetWriteDeadline(time.Now().Add(guardPatience))
	_, err := fmt.Fprintln(l.orders, int(s), byMachineClock(d.term), byMachineClock(d.kill))
	return err
}

// byMachineClock gives t as a reading of machineClock, or 0 for the zero time.
func byMachineClock(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return int64(machineClock() + time.Until(t))
}

func (l *guardLink) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.orders.Close()
}
