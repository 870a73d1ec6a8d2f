package main

import (
	"bufio"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/child"
	"github.com/timer/timer/internal/testrig/redistest"
)

const asMain = "FIRST_EXAMPLE_TEST"

// TestMain lets the test binary stand in for the program.
func TestMain(m *testing.M) {
	if os.Getenv(asMain) != "" {
		main()
		return
	}
	m.Run()
}

func TestTwoCopiesPrintEachSlotOnce(t *testing.T) {
	server := redistest.Start(t)
	self, err := os.Executable()
	require.NoError(t, err)
	printed, out, err := os.Pipe()
	require.NoError(t, err)
	defer printed.Close()
	for range 2 {
		cmd := exec.Command(self)
		cmd.Env, cmd.Stdout = append(os.Environ(), asMain+"=1", "REDIS_ADDR="+server.Addr()), out
		process, err := child.Start(cmd)
		require.NoError(t, err)
		defer process.Kill()
	}
	require.NoError(t, out.Close())

	lines, last := bufio.NewScanner(printed), ""
	for range 2 {
		require.True(t, lines.Scan())
		assert.Regexp(t, `^only one process runs \d\d:\d\d:\d\d$`, lines.Text())
		assert.NotEqual(t, last, lines.Text())
		last = lines.Text()
	}
}
