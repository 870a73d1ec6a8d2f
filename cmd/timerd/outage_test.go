//go:build unix

package main

import (
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/child"
	"github.com/timer/timer/internal/testrig/redistest"
)

// asMain makes the test binary stand in for the program.
const asMain = "AS_TIMERD_MAIN"

func TestAnOutageIsLoggedOnceHoweverOftenRedisIsTried(t *testing.T) {
	t.Parallel()
	node := redistest.Start(t)
	node.Kill()
	self, err := os.Executable()
	require.NoError(t, err)
	cmd, out := exec.Command(self, "serve", "--redis", node.Addr(), "--listen", "127.0.0.1:0"), &serveOutput{}
	cmd.Env, cmd.Stderr = append(os.Environ(), asMain+"=1"), out
	process, err := child.Start(cmd)
	require.NoError(t, err)
	defer process.Kill()

	for range 3 {
		status, _ := httpCall("GET", "http://"+out.addr(t)+"/health", "")
		require.Equal(t, http.StatusServiceUnavailable, status)
	}
	out.await(t, "Redis does not answer")
	assert.NotContains(t, out.String(), "failed to dial")
	assert.LessOrEqual(t, strings.Count(out.String(), "ERROR"), 1, out)
}
