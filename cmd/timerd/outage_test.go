//go:build unix

package main

import (
	"net/http"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/child"
	"github.com/timer/timer/internal/testrig/redistest"
)

// asMain makes the test binary stand in for the program.
const asMain = "AS_TIMERD_MAIN"

// startProcess runs the program until it is killed or the test ends.
func startProcess(t *testing.T, env []string, args ...string) (*child.Process, *serveOutput) {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	cmd, out := exec.Command(self, args...), &serveOutput{}
	cmd.Env, cmd.Stderr = slices.Concat(os.Environ(), env, []string{asMain + "=1"}), out
	process, err := child.Start(cmd)
	require.NoError(t, err)
	t.Cleanup(process.Kill)
	return process, out
}

func TestAnOutageIsLoggedOnceHoweverOftenRedisIsTried(t *testing.T) {
	t.Parallel()
	node := redistest.Start(t)
	node.Kill()
	_, out := startProcess(t, nil, "serve", "--redis", node.Addr(), "--listen", "127.0.0.1:0")

	for range 3 {
		status, _ := httpCall("GET", "http://"+out.addr(t)+"/health", "")
		require.Equal(t, http.StatusServiceUnavailable, status)
	}
	out.await(t, "Redis does not answer")
	assert.NotContains(t, out.String(), "failed to dial")
	assert.LessOrEqual(t, out.Count("ERROR"), 1, out)
}
