package main

import (
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/testrig/redistest"
)

const asMain = "NODEWIDE_EXAMPLE_TEST"

// TestMain lets the test binary stand in for the program.
func TestMain(m *testing.M) {
	if os.Getenv(asMain) != "" {
		main()
		return
	}
	m.Run()
}

func runExample(t *testing.T, url string) (string, error) {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), self)
	cmd.Env = append(os.Environ(), asMain+"=1", "REDIS_URL="+url)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func checkTakeover(t *testing.T, url string) {
	t.Helper()
	out, err := runExample(t, url)
	require.NoError(t, err, out)
	finished := regexp.MustCompile(`slot (\d+) .* (ran it|finished it)`).FindAllStringSubmatch(out, -1)
	require.GreaterOrEqual(t, len(finished), 7, out)
	for i, line := range finished {
		assert.Equal(t, strconv.Itoa(i+1), line[1], out)
	}
	takeover := regexp.MustCompile(`slot (\d+)  attempt 1  process (\w).*KILLED.*\nslot (\d+)  attempt 2  process (\w).*took it over`).FindStringSubmatch(out)
	require.NotNil(t, takeover, out)
	assert.Equal(t, takeover[1], takeover[3])
	assert.NotEqual(t, takeover[2], takeover[4])
}

func TestOnTheEmbeddedRedis(t *testing.T) {
	t.Parallel()
	checkTakeover(t, "")
}

func TestOnARealRedis(t *testing.T) {
	t.Parallel()
	checkTakeover(t, "redis://"+redistest.Start(t).Addr())
}

func TestBadURLKeepsItsPassword(t *testing.T) {
	t.Parallel()
	out, err := runExample(t, "redis://user:secret@127.0.0.1:port")
	require.Error(t, err)
	assert.Contains(t, out, "REDIS_URL")
	assert.NotContains(t, out, "secret")
}
