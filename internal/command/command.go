// Package command runs shell commands that must not outlive their leases.
//
// A command is a session of processes, and lasts until the last of that has gone. This process
// ends it when its context ends. In case this process is killed or frozen, a guard
// process knows when each lease may lapse, and ends the commands in its place. A program
// that leaves its session, as setsid does, is out of reach of both.
package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/timer/timer/internal/backoff"
	"github.com/timer/timer/internal/child"
	"github.com/timer/timer/internal/run"
)

// These are not durations: the lease's TTL is divided by them. A run's context ends a
// tenth of it before the lapse.
const (
	tellEvery     = 60 // the guard hears of the lease's renewals this often
	termBefore    = 14 // it sends SIGTERM this long before the lapse, if nobody has
	killBefore    = 20 // and SIGKILL follows this long before
	killAfterTerm = 3  // but no later than this after SIGTERM, so that no run counts as stuck
)

// startWhenTold holds a command back until the guard knows of it.
const startWhenTold = `read -r _ <&3 && exec "$@" 3<&-`

// leftoverPauses lie between the looks for what a command has left in the background.
var leftoverPauses = backoff.Policy{First: 5 * time.Millisecond, Max: time.Second / 2}

// A Command is one run of a shell command.
type Command struct {
	Shell, Text string
	Input       string
	Env         []string
	Dir         string

	// Output gets each line of its standard output and error. A long line comes in parts.
	Output func(line string)
	// Lapse returns the time before which its lease cannot lapse, while that is being kept.
	Lapse func() (at time.Time, kept bool)
}

// A Runner runs commands whose leases have one TTL.
type Runner struct {
	ttl   time.Duration
	guard *guardLink
}

// NewRunner starts the guard: this program with the given arguments, which must make it
// call [Guard]. Close the Runner once its commands have ended.
func NewRunner(leaseTTL time.Duration, guardArgs ...string) (*Runner, error) {
	if !supported {
		return nil, errors.New("commands run only on Unix, since they need its sessions and signals")
	}
	guard := &guardLink{args: guardArgs}
	if err := guard.start(); err != nil {
		return nil, err
	}
	return &Runner{ttl: leaseTTL, guard: guard}, nil
}

// Close ends the guard.
func (r *Runner) Close() { r.guard.close() }

// Run runs a command to its end. If that is no exit with 0, the error has the code or the
// signal, and the end of the output. When ctx ends, the command gets SIGTERM, and then SIGKILL.
func (r *Runner) Run(ctx context.Context, c Command) error {
	lapse, kept := c.Lapse()
	if !kept || ctx.Err() != nil {
		return cmp.Or(context.Cause(ctx), run.ErrLeaseLost)
	}
	p, err := r.start(c, lapse)
	if err != nil {
		return fmt.Errorf("the command did not start: %w", err)
	}
	stopped := r.supervise(ctx, p, c, lapse)
	_ = r.guard.tell(p.session, deadlines{}) // a guard that cannot be told has gone
	if stopped {
		// After a freeze the guard is ahead of ctx, whose cause tells a lost run from a failed one.
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}

	err = p.shell.Wait()
	switch {
	case stopped && err == nil:
		err = errors.New("stopped before its end") // whatever it says, its work is not done
	case stopped:
		err = fmt.Errorf("stopped before its end: %w", err)
	}
	tail := p.output.tail()
	switch {
	case err == nil || tail == "":
		return err
	case strings.Contains(tail, "\n"):
		return fmt.Errorf("%w\n%s", err, tail)
	}
	return fmt.Errorf("%w: %s", err, tail)
}

// A process is a command that has started.
type process struct {
	shell   *child.Process
	session session
	output  *output
}

func (r *Runner) start(c Command, lapse time.Time) (*process, error) {
	startReader, startWriter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer startReader.Close()
	defer startWriter.Close()
	outputReader, outputWriter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer outputWriter.Close()
	p := &process{output: readOutput(outputReader, c.Output)}

	cmd := exec.Command("/bin/sh", "-c", startWhenTold, "sh", c.Shell, "-c", c.Text)
	cmd.Env = c.Env
	cmd.Dir = c.Dir
	cmd.SysProcAttr = ownSession()
	cmd.Stdout = outputWriter
	cmd.Stderr = outputWriter
	cmd.ExtraFiles = []*os.File{startReader}
	if c.Input != "" {
		cmd.Stdin = strings.NewReader(c.Input)
	}
	p.shell, err = child.Start(cmd)
	if err != nil {
		return nil, err
	}
	p.session = session(cmd.Process.Pid)

	limits := r.deadlinesFor(lapse)
	err = r.guard.tell(p.session, limits)
	if err == nil && !time.Now().Before(limits.term) {
		err = run.ErrLeaseLost // this process has been frozen
	}
	if err == nil {
		_, err = startWriter.WriteString("\n")
	}
	if err != nil {
		p.shell.Kill()
		_ = r.guard.tell(p.session, deadlines{})
		return nil, err
	}
	return p, nil
}

func (r *Runner) deadlinesFor(lapse time.Time) deadlines {
	return deadlines{term: lapse.Add(-r.ttl / termBefore), kill: lapse.Add(-r.ttl / killBefore)}
}

// supervise waits for the end of the session, and reports whether that was
// brought about, here or by the guard.
func (r *Runner) supervise(ctx context.Context, p *process, c Command, lapse time.Time) (stopped bool) {
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		<-p.shell.Done()
		leftoverPauses.Retry(context.Background(), func() (done bool) {
			p.session.reap()
			return !p.session.alive()
		})
		p.session.reap()
	}()
	tick := time.NewTicker(r.ttl / tellEvery)
	defer tick.Stop()

	var killBy time.Time // set with SIGTERM
	for ended := ctx.Done(); ; {
		select {
		case <-gone:
			byGuard := !time.Now().Before(r.deadlinesFor(lapse).term)
			return stopped || byGuard
		case <-tick.C:
		case <-ended:
			ended = nil
			stopped = p.session.alive()
			killBy = time.Now().Add(r.ttl / killAfterTerm)
			if errors.Is(context.Cause(ctx), run.ErrLeaseLost) {
				killBy = time.Now().Add(r.ttl / killBefore) // another may have the lease already
			}
			p.session.signal(syscall.SIGTERM)
		}

		if renewed, kept := c.Lapse(); kept {
			lapse = renewed
		}
		limits := r.deadlinesFor(lapse)
		if !killBy.IsZero() {
			limits.term = time.Time{}
			if killBy.Before(limits.kill) {
				limits.kill = killBy
			}
		}
		if !time.Now().Before(limits.kill) {
			p.session.signal(syscall.SIGKILL)
		}
		_ = r.guard.tell(p.session, limits) // the next tick tries again
	}
}
