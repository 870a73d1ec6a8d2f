package command

import (
	"context"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAProgramThatStartsAGroupOfItsOwnIsStillPartOfTheCommand(t *testing.T) {
	t.Parallel()
	r := newRunner(t, time.Minute)
	for _, text := range []string{`timeout 1h sh -c 'echo $$; exec sleep 600' | cat`, `timeout 1h sh -c 'echo $$; exec sleep 600' &`} {
		ctx, cancel := context.WithCancel(t.Context())
		c, out := shell(text)
		ended := background(ctx, r, c)
		sleep := strconv.Itoa(int(out.session(t)))
		cancel()
		assert.ErrorContains(t, <-ended, "stopped before its end")
		stat, err := os.ReadFile("/proc/" + sleep + "/stat")
		assert.True(t, err != nil || strings.Contains(string(stat), ") Z "), "%s", stat)
	}
}

func TestADaemonThatLeavesTheSessionIsLeftAlone(t *testing.T) {
	t.Parallel()
	c, out := shell(`setsid sh -c 'echo $$; exec sleep 60' &`)
	require.NoError(t, newRunner(t, time.Minute).Run(t.Context(), c))
	daemon := out.session(t)
	assert.True(t, daemon.alive())
	daemon.signal(syscall.SIGKILL)
}

func TestACommandLeadsASessionAndSoHasNoTerminal(t *testing.T) {
	t.Parallel()
	c, out := shell(`echo $$; cut -d ' ' -f 5-7 /proc/$$/stat`)
	require.NoError(t, newRunner(t, time.Minute).Run(t.Context(), c))
	id := out.all()[0]
	assert.Equal(t, id+" "+id+" 0", out.all()[1], "its group, session and terminal")
}
