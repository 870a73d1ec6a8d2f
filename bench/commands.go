package main

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// commands times the real program, from its start to its first byte of output.
func commands() scenario {
	return scenario{
		name:  "ops/commands",
		about: "the time to each command's first output, in a full store",
		run: func(b *bench) error {
			program, err := b.buildTimerd()
			if err != nil {
				return err
			}
			for _, f := range b.fullnesses() {
				if _, err := b.fill(f); err != nil {
					return err
				}
				if err := timeCommands(b, program, f); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

// buildTimerd returns the path of the program.
func (b *bench) buildTimerd() (string, error) {
	program := filepath.Join(b.dir, "timerd.exe")
	build := exec.CommandContext(b.ctx, "go", "build", "-C", "..", "-o", program, "./cmd/timerd")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building timerd, which needs bench/ as the working directory: %w\n%s", err, out)
	}
	return program, nil
}

func timeCommands(b *bench, program string, f fullness) error {
	// A command that uses something up gets the round's own, by its number.
	for _, line := range []string{
		"jobs list",
		"jobs list --json",
		"jobs show " + filledJob,
		"jobs pause " + filledSchedule,
		"jobs resume " + filledSchedule,
		"jobs run " + filledSchedule,
		"jobs forget job-000#",
		"tasks list",
		"tasks list " + filledQueue,
		"tasks list " + filledQueue + " --state waiting --json",
		"tasks show " + filledQueue + " " + filledTask,
		"tasks retry " + filledQueue + " dead-#",
		"tasks cancel " + filledQueue + " task-#",
		"tasks pause " + filledQueue,
		"tasks resume " + filledQueue,
		"next 02:30 --zone Europe/Berlin",
	} {
		round := 9
		got, err := b.alternate(side{us, func() (figures, error) {
			round++
			took, err := firstOutput(b, program, strings.ReplaceAll(line, "#", fmt.Sprint(round)))
			return figures{"first": float64(took)}, err
		}})
		if err != nil {
			return err
		}
		b.report(row{work: f.String() + ": " + line, unit: nanoseconds, ours: got[us]["first"], target: atMost(float64(200 * time.Millisecond))})
	}

	// This one can be done only once, and its work grows with the dead.
	line := "tasks retry " + filledQueue + " --all"
	took, err := firstOutput(b, program, line)
	b.report(row{work: f.String() + ": " + line, unit: nanoseconds, ours: float64(took), target: atMost(float64(200 * time.Millisecond))})
	return err
}

// firstOutput runs a command until it prints a result.
func firstOutput(b *bench, program, line string) (time.Duration, error) {
	var complaint bytes.Buffer
	cmd := exec.CommandContext(b.ctx, program, append(strings.Fields(line), "--redis", b.server.Addr())...)
	cmd.Stderr = &complaint
	out, err := cmd.StdoutPipe()
	if err != nil {
		return 0, err
	}
	began := time.Now()
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	_, err = out.Read(make([]byte, 1))
	took := time.Since(began)
	_ = cmd.Process.Kill() // it may have a million lines to go
	_ = cmd.Wait()
	if err != nil {
		return 0, fmt.Errorf("timerd %s printed no result: %s", line, &complaint)
	}
	return took, nil
}
