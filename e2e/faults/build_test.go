//go:build unix

package faults

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"
)

// releasedCommit is the version that must run side by side with this one.
const releasedCommit = "30d1c7e"

// The programs that a node can be.
const currentNode, releasedNode = "node", "released-node"

// programs is the folder that holds what TestMain has built.
var programs string

func program(name string) string { return filepath.Join(programs, name) }

func TestMain(m *testing.M) {
	logging.Disable() // the harness's own clients meet dead servers all the time
	var err error
	if programs, err = os.MkdirTemp("", "timer-programs-"); err == nil {
		if err = build(); err == nil {
			m.Run()
		}
	}
	if err := errors.Join(err, os.RemoveAll(programs)); err != nil {
		log.Fatal(err)
	}
}

func build() error {
	if err := writeOverlay(); err != nil {
		return err
	}
	return errors.Join(
		compile("../internal/node", currentNode), compile("../internal/command", "command"), compile("../../cmd/timerd", "timerd"),
		wrapRedis())
}

func compile(dir, name string, flags ...string) error {
	return execute("go", append([]string{"build", "-C", dir, "-overlay", program("overlay.json"), "-o", program(name)}, flags...)...)
}

// wrapRedis gives a server whose folder has a clock file that clock. The folder is its last argument.
func wrapRedis() error {
	if runtime.GOOS != "linux" {
		return nil
	}
	const variable = "TIMER_REDIS_SERVER"
	script := fmt.Sprintf(`#!/bin/sh
for dir; do :; done
cd "$dir" && [ -e %s ] && export LD_PRELOAD=%q
exec %q "$@"
`, clockFile, program("skew.so"), cmp.Or(os.Getenv(variable), "redis-server"))
	return errors.Join(
		execute("cc", "-shared", "-fPIC", "-o", program("skew.so"), "testdata/skew.c"),
		os.WriteFile(program("redis-server"), []byte(script), 0o700), //nolint:gosec // it is a program
		os.Setenv(variable, program("redis-server")))
}

func execute(name string, args ...string) error {
	cmd := exec.Command(name, args...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", cmd, err, output)
	}
	return nil
}

// buildReleased builds today's node on the released library, which it takes from git's history.
var buildReleased = sync.OnceValue(func() error {
	tree, archive := program("released"), program("released.tar")
	if err := execute("git", "-C", "../..", "archive", "-o", archive, releasedCommit); err != nil {
		return fmt.Errorf("%w: %w", errNoHistory, err)
	}
	sources := filepath.Join(tree, "e2e", "internal")
	return cmp.Or(
		os.Mkdir(tree, 0o750),
		execute("tar", "-xf", archive, "-C", tree),
		// The node's network comes from the test rig, which lay elsewhere then.
		os.Mkdir(filepath.Join(tree, "internal", "testrig"), 0o750),
		os.Rename(filepath.Join(tree, "internal", "redistest"), filepath.Join(tree, "internal", "testrig", "redistest")),
		os.RemoveAll(sources),
		os.CopyFS(sources, os.DirFS("../internal")),
		compile(filepath.Join(sources, "node"), releasedNode, "-tags", "released"))
})

var errNoHistory = errors.New("the released commit is not in this checkout's history")

// needReleased builds the program releasedNode. Without the commit the test is skipped, unless $CI is set.
func needReleased(t *testing.T) {
	t.Helper()
	err := buildReleased()
	if errors.Is(err, errNoHistory) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	require.NoError(t, err)
}

// writeOverlay writes overlay.json, which tells go build of the harness's two changes to the
// programs: a clock that it can set, and for timerd a network that it can break.
func writeOverlay() error {
	found, err := exec.Command("go", "list", "-f", "{{.Dir}}", "time", "github.com/timer/timer", ".").Output()
	if err != nil {
		return err
	}
	dirs := strings.Split(string(found), "\n")
	clock, library, here := dirs[0], dirs[1], dirs[2]
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {
		clock + "/time.go":                       program("time.go"),
		clock + "/skew.go":                       here + "/testdata/skew.go",
		library + "/cmd/timerd/redis.go":         program("redis.go"),
		library + "/cmd/timerd/harness.go":       here + "/testdata/timerd.go",
		library + "/internal/history/history.go": here + "/../internal/history/history.go",
		library + "/internal/network/network.go": here + "/../internal/network/network.go",
	}})
	return errors.Join(err,
		copyWithLine(clock+"/time.go", "sec, nsec, mono := runtimeNow()\n", "sec, nsec = skewed(sec, nsec)\n", 1),
		copyWithLine(library+"/cmd/timerd/redis.go", "o.ContextTimeoutEnabled = true\n", "o.Dialer = harnessDialer()\n", 3),
		os.WriteFile(program("overlay.json"), overlay, 0o600))
}

// copyWithLine copies a source to the programs' folder, with a line added after the first n of a mark.
func copyWithLine(path, mark, line string, n int) error {
	source, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if bytes.Count(source, []byte(mark)) < n {
		return fmt.Errorf("%s no longer has %d of the line %q", path, n, mark)
	}
	return os.WriteFile(program(filepath.Base(path)), bytes.Replace(source, []byte(mark), []byte(mark+line), n), 0o600)
}
