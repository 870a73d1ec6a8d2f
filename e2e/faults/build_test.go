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
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"
)

// Go reads the clock without the C library, so no preloaded library can skew it. The programs are
// built on a copy of package time whose Now adds the seconds in this variable.
const skewVariable = "CLOCK_SKEW"

const skewSource = `package time

import "syscall"

var skew = func() int64 {
	text, _ := syscall.Getenv("` + skewVariable + `")
	seconds, _ := atoi(text)
	return int64(seconds)
}()
`

// releasedCommit is the version that must run side by side with this one.
const releasedCommit = "30d1c7e"

// The programs that a node can be.
const currentNode, releasedNode = "node", "released-node"

// programs is the folder that holds node and timerd.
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
	return errors.Join(compile("../internal/node", currentNode), compile("../../cmd/timerd", "timerd"))
}

func compile(dir, name string) error {
	return execute("go", "build", "-C", dir, "-overlay", program("overlay.json"), "-o", program(name))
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
		os.RemoveAll(sources),
		os.CopyFS(sources, os.DirFS("../internal")),
		compile(filepath.Join(sources, "node"), releasedNode))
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

// writeOverlay writes the skewed package time, and overlay.json, which describes it to go build.
func writeOverlay() error {
	found, err := exec.Command("go", "list", "-f", "{{.Dir}}", "time").Output()
	if err != nil {
		return err
	}
	dir := strings.TrimSpace(string(found))
	source, err := os.ReadFile(filepath.Join(dir, "time.go"))
	if err != nil {
		return err
	}
	// A node refuses to start if this has missed its mark.
	const reading = "sec, nsec, mono := runtimeNow()\n"
	source = bytes.Replace(source, []byte(reading), []byte(reading+"sec += skew\n"), 1)
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {
		filepath.Join(dir, "time.go"): program("time.go"),
		filepath.Join(dir, "skew.go"): program("skew.go"),
	}})
	return errors.Join(err,
		os.WriteFile(program("time.go"), source, 0o600),
		os.WriteFile(program("skew.go"), []byte(skewSource), 0o600),
		os.WriteFile(program("overlay.json"), overlay, 0o600))
}
