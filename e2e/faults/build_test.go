//go:build unix

package faults

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9/logging"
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
	overlay, err := writeOverlay()
	if err != nil {
		return err
	}
	for _, dir := range []string{"../internal/node", "../../cmd/timerd"} {
		cmd := exec.Command("go", "build", "-C", dir, "-overlay", overlay, "-o", programs)
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("build %s: %w\n%s", dir, err, output)
		}
	}
	return nil
}

// writeOverlay writes the skewed package time, and returns the file that describes it to go build.
func writeOverlay() (string, error) {
	found, err := exec.Command("go", "list", "-f", "{{.Dir}}", "time").Output()
	if err != nil {
		return "", err
	}
	dir := strings.TrimSpace(string(found))
	source, err := os.ReadFile(filepath.Join(dir, "time.go"))
	if err != nil {
		return "", err
	}
	// A node refuses to start if this has missed its mark.
	const reading = "sec, nsec, mono := runtimeNow()\n"
	source = bytes.Replace(source, []byte(reading), []byte(reading+"sec += skew\n"), 1)
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {
		filepath.Join(dir, "time.go"): program("time.go"),
		filepath.Join(dir, "skew.go"): program("skew.go"),
	}})
	return program("overlay.json"), errors.Join(err,
		os.WriteFile(program("time.go"), source, 0o600),
		os.WriteFile(program("skew.go"), []byte(skewSource), 0o600),
		os.WriteFile(program("overlay.json"), overlay, 0o600))
}
