//go:build unix

package faults

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/timer/timer/e2e/internal/history"
	"github.com/timer/timer/e2e/internal/workload"
	"github.com/timer/timer/internal/child"
)

var listening = regexp.MustCompile(`listening addr=(\S+) `)

// A process is a node or an instance of timerd, through all its restarts.
type process struct {
	name    string
	log     *history.Log
	dir     string
	output  string // the file
	env     []string
	program string
	skew    time.Duration // of its clock
	args    func() []string
	reading sync.WaitGroup // its output

	mu      sync.Mutex
	running *child.Process
	orders  io.Writer
	addr    string // where timerd listens
	starts  int
}

// clock returns the file that sets the process's clock.
func (p *process) clock() string { return filepath.Join(p.dir, clockFile) }

func (p *process) start() error {
	output, err := os.OpenFile(p.output, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	before, err := p.log.Events()
	if err != nil {
		return errors.Join(err, output.Close())
	}
	instance := filepath.Base(p.output)
	p.log.Add(history.Event{Op: history.Waits, Process: p.name, ID: instance})
	said, stderr, err := os.Pipe()
	if err != nil {
		return errors.Join(err, output.Close())
	}
	defer stderr.Close()
	p.reading.Go(func() { p.copyOutput(output, said, instance) })
	cmd := exec.Command(program(p.program), p.args()...)
	// With one thread, whatever holds up a run also holds up the goroutine that records stalls.
	cmd.Env = []string{"GOMAXPROCS=1", "PROCESS=" + p.name}
	cmd.Env, cmd.Dir = append(cmd.Env, p.env...), p.dir
	cmd.Stdout, cmd.Stderr = stderr, stderr
	orders, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	running, err := child.Start(cmd)
	if err != nil {
		return err
	}
	p.mu.Lock()
	p.running, p.orders = running, orders
	p.starts++
	p.mu.Unlock()
	if p.name == workload.Timerd {
		return p.awaitAddress()
	}
	return p.awaitStart(len(before))
}

// awaitStart waits until the process says that it has started, from a position in the history on.
// Before that, SIGTERM would kill it, and nobody would record that it is slow.
func (p *process) awaitStart(from int) error {
	const pause = 20 * time.Millisecond
	for range patience / pause {
		events, err := p.log.Events()
		if err != nil || slices.ContainsFunc(events[from:], func(e history.Event) bool { return e.Op == history.Started && e.Process == p.name }) {
			return err
		}
		time.Sleep(pause)
	}
	return fmt.Errorf("%s does not start; see %s", p.name, p.output)
}

// copyOutput keeps what the process says until it ends, and records what its store says about replicas.
func (p *process) copyOutput(file, said *os.File, instance string) {
	defer file.Close()
	defer said.Close()
	for lines := bufio.NewReader(said); ; {
		line, err := lines.ReadString('\n')
		_, _ = file.WriteString(line) // awaitAddress notices a file that cannot be written
		switch {
		case err != nil:
			return
		case strings.Contains(line, "no replica confirms"):
			p.log.Add(history.Event{Op: history.StopsWaiting, Process: p.name, ID: instance})
		case strings.Contains(line, "a replica confirms"):
			p.log.Add(history.Event{Op: history.Waits, Process: p.name, ID: instance})
		}
	}
}

func (p *process) awaitAddress() error {
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		output, err := os.ReadFile(p.output)
		if found := listening.FindAllSubmatch(output, -1); len(found) == p.starts {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.addr = string(found[p.starts-1][1])
			return nil
		}
		if err != nil || time.Now().After(deadline) {
			return fmt.Errorf("timerd does not listen; see %s", p.output)
		}
	}
}

func (p *process) current() *child.Process {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.running
}

// address is empty while timerd is down, so that nothing is sent to a port that it has given up.
func (p *process) address() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.addr
}

// tell gives the process an order. One that is dead needs none.
func (p *process) tell(order workload.Order) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, _ = fmt.Fprintln(p.orders, order)
}

// retire returns the running process, which is about to be ended.
func (p *process) retire() *child.Process {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.addr = ""
	return p.running
}

func (p *process) kill() {
	p.retire().Kill()
	p.reading.Wait()
}

// terminate sends SIGTERM, and records a Flaw unless the process then exits with status 0.
func (p *process) terminate() {
	defer p.log.Add(history.Event{Op: history.Stopped, Process: p.name, Since: history.Now()})
	running := p.retire()
	running.Terminate()
	defer time.AfterFunc(patience, running.Kill).Stop()
	if err := running.Wait(); err != nil {
		p.log.Add(history.Event{Op: history.Flaw, Process: p.name, Error: "after SIGTERM: " + err.Error()})
	}
	p.reading.Wait()
}
