package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
)

// childVariable turns this program into a child: it holds "scenario:child".
const childVariable = "TIMER_BENCH_CHILD"

// A child is another process that runs one of the scenario's children.
type child struct {
	cmd    *exec.Cmd
	stdin  io.Closer
	stdout *bufio.Reader
}

// spawn starts the scenario's child of that name. It is killed at clean-up.
func (b *bench) spawn(name string, args ...string) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(b.ctx, self, args...)
	cmd.Env = append(os.Environ(), childVariable+"="+b.scenario+":"+name)
	return b.adopt(cmd)
}

// adopt starts any program as a child.
func (b *bench) adopt(cmd *exec.Cmd) (*child, error) {
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	c := &child{cmd: cmd, stdin: stdin, stdout: bufio.NewReader(stdout)}
	b.cleanup(c.kill)
	return c, nil
}

// readLine waits for the next line that the child prints.
func (c *child) readLine() (string, error) {
	text, err := c.stdout.ReadString('\n')
	if err != nil {
		return "", fmt.Errorf("the child process ended early: %w", err)
	}
	return strings.TrimSpace(text), nil
}

// wait returns the child's figures once it has ended.
func (c *child) wait() (figures, error) {
	rest, err := io.ReadAll(c.stdout)
	if err != nil {
		return nil, err
	}
	if err := c.cmd.Wait(); err != nil {
		return nil, fmt.Errorf("the child process failed: %w", err)
	}
	text := strings.TrimSpace(string(rest))
	var got figures
	err = json.Unmarshal([]byte(text[strings.LastIndexByte(text, '\n')+1:]), &got)
	return got, err
}

// stop ends the child's context and waits for its figures.
func (c *child) stop() (figures, error) {
	_ = c.stdin.Close() // a child that has already ended says so in wait
	return c.wait()
}

// kill ends the child at once, as kill -9 does.
func (c *child) kill() {
	_ = c.cmd.Process.Kill()
	_ = c.cmd.Wait()
}

// runChild is main in a child process.
func runChild(role string, args []string) error {
	scenarioName, name, _ := strings.Cut(role, ":")
	var body childFunc
	for _, sc := range scenarios() {
		if sc.name == scenarioName {
			body = sc.children[name]
		}
	}
	if body == nil {
		return fmt.Errorf("scenario %q has no child called %q", scenarioName, name)
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		cancel()
	}()
	got, err := body(ctx, args)
	if err != nil {
		return fmt.Errorf("%s: %w", role, err)
	}
	return json.NewEncoder(os.Stdout).Encode(got)
}
