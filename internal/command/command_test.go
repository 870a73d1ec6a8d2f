//go:build unix

package command

import (
	"context"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/run"
	"github.com/timer/timer/internal/testrig"
)

func TestMain(m *testing.M) {
	if os.Args[len(os.Args)-1] == "guard" {
		_ = Guard(os.Stdin)
		return
	}
	m.Run()
}

func newRunner(t *testing.T, ttl time.Duration) *Runner {
	t.Helper()
	r, err := NewRunner(ttl, "guard")
	require.NoError(t, err)
	t.Cleanup(r.Close)
	return r
}

// printed collects a command's lines.
type printed struct {
	mu    sync.Mutex
	lines []string
}

func (p *printed) add(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lines = append(p.lines, line)
}

func (p *printed) all() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lines
}

// session waits for the first line, which is the shell's $$.
func (p *printed) session(t *testing.T) session {
	t.Helper()
	testrig.Until(t, "the first line", func() bool { return len(p.all()) > 0 })
	id, err := strconv.Atoi(p.all()[0])
	require.NoError(t, err)
	return session(id)
}

// shell returns a command whose lease is always far from its lapse.
func shell(text string) (Command, *printed) {
	out := &printed{}
	return Command{Shell: "/bin/sh", Text: text, Output: out.add, Lapse: func() (time.Time, bool) { return time.Now().Add(time.Hour), true }}, out
}

func background(ctx context.Context, r *Runner, c Command) <-chan error {
	ended := make(chan error, 1)
	go func() { ended <- r.Run(ctx, c) }()
	return ended
}

func TestACommandGetsItsInputAndGivesItsOutputByLine(t *testing.T) {
	t.Parallel()
	c, out := shell(`cat; echo "$A" >&2; printf 'dos\r\n\n'; pwd; printf unended`)
	c.Input, c.Env, c.Dir = "one\ntwo\n", []string{"A= b ", "PATH=" + os.Getenv("PATH")}, "/"
	require.NoError(t, newRunner(t, time.Minute).Run(t.Context(), c))
	assert.Equal(t, []string{"one", "two", " b ", "dos", "", "/", "unended"}, out.all())
}

func TestAFailureHasItsCodeAndTheEndOfItsOutput(t *testing.T) {
	t.Parallel()
	r := newRunner(t, time.Minute)
	for text, want := range map[string]string{
		"exit 3":                         `^exit status 3$`,
		"echo no disk >&2; echo; exit 4": `^exit status 4: no disk$`,
		"seq 5000; exit 1":               `^exit status 1\n\.\.\.[\d\n]{290,300}\n5000$`,
		"kill -KILL $$":                  `^signal: killed$`,
		"no-such-program":                `^exit status 127: .*no-such-program.*not found$`,
	} {
		c, _ := shell(text)
		err := r.Run(t.Context(), c)
		require.Error(t, err)
		assert.Regexp(t, want, err.Error())
	}
}

func TestEndlessOutputCostsBoundedMemory(t *testing.T) {
	const enough = 100 << 20
	live := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var total, grown atomic.Int64
	c, _ := shell(`yes €€€€€€€€€€€€€€€€€€€€€€€€€€€€€€ | tr -d '\n'`)
	before := live()
	c.Output = func(line string) {
		if ctx.Err() == nil && (len(line) > maxLine || !utf8.ValidString(line[len(line)-6:])) {
			t.Errorf("a line of %d bytes ends in %q", len(line), line[len(line)-6:])
		}
		if total.Add(int64(len(line))) > enough && ctx.Err() == nil {
			grown.Store(live() - before)
			cancel()
		}
	}
	err := newRunner(t, time.Minute).Run(ctx, c)
	require.Error(t, err)
	assert.Less(t, len(err.Error()), 400)
	assert.Less(t, grown.Load(), int64(1<<20))
}

func TestACommandLastsAsLongAsWhatItLeavesInTheBackground(t *testing.T) {
	t.Parallel()
	file := t.TempDir() + "/done"
	c, _ := shell("(sleep 0.2; touch " + file + ") >/dev/null 2>&1 &")
	require.NoError(t, newRunner(t, time.Minute).Run(t.Context(), c))
	assert.FileExists(t, file)
}

func TestTheEndOfTheContextBringsSIGTERMToTheWholeGroup(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	c, out := shell(`(trap 'echo tidied; exit 0' TERM; echo $$; while :; do sleep 0.05; done) 2>/dev/null &`)
	ended := background(ctx, newRunner(t, time.Hour), c)
	g := out.session(t)
	cancel()
	assert.ErrorContains(t, <-ended, "stopped before its end")
	assert.Contains(t, out.all(), "tidied")
	assert.False(t, g.alive())
}

func TestSIGKILLFollowsSoonerIfTheLeaseIsLost(t *testing.T) {
	t.Parallel()
	for cause, ttl := range map[error]time.Duration{context.Canceled: 600 * time.Millisecond, run.ErrLeaseLost: 4 * time.Second} {
		ctx, cancel := context.WithCancelCause(t.Context())
		c, out := shell(`trap '' TERM; echo $$; sleep 600 & sleep 600`)
		ended := background(ctx, newRunner(t, ttl), c)
		g, asked := out.session(t), time.Now()
		cancel(cause)
		assert.ErrorContains(t, <-ended, "signal: killed")
		assert.GreaterOrEqual(t, time.Since(asked), 200*time.Millisecond)
		assert.False(t, g.alive())
	}
}

func TestBothSignalsComeAfterTheContextEndsAndBeforeTheLapse(t *testing.T) {
	t.Parallel()
	r, lapse := &Runner{ttl: 15 * time.Second}, time.Now()
	contextEnds, d := lapse.Add(-r.ttl/10), r.deadlinesFor(lapse)
	assert.True(t, d.term.After(contextEnds.Add(r.ttl/tellEvery)), "the guard must have time to hear of the last renewal")
	assert.True(t, d.term.Before(d.kill) && d.kill.Before(lapse))
}

func TestNothingStartsWithoutALease(t *testing.T) {
	t.Parallel()
	r := newRunner(t, time.Minute)
	for _, kept := range []bool{false, true} {
		c, out := shell("echo ran")
		c.Lapse = func() (time.Time, bool) { return time.Now(), kept }
		assert.ErrorIs(t, r.Run(t.Context(), c), run.ErrLeaseLost)
		assert.Empty(t, out.all())
	}
}

func TestTheGuardEndsACommandWhoseRunnerHangs(t *testing.T) {
	t.Parallel()
	c, out := shell(`trap 'exit 0' TERM; echo $$; sleep 600 & wait`)
	thaw, calls := make(chan struct{}), 0
	c.Lapse = func() (time.Time, bool) {
		if len(out.all()) == 0 {
			return time.Now().Add(time.Hour), true
		}
		calls++
		if calls > 1 {
			<-thaw
			return time.Time{}, false
		}
		return time.Now().Add(500 * time.Millisecond), true
	}
	ended := background(t.Context(), newRunner(t, time.Second), c)
	g := out.session(t)
	testrig.Until(t, "the command to end", func() bool { return !g.alive() })
	close(thaw)
	assert.ErrorContains(t, <-ended, "stopped before its end")
}

func TestAGuardThatDiesIsReplacedAndKillsWhenItsOrdersEnd(t *testing.T) {
	t.Parallel()
	r := newRunner(t, time.Second)
	guard := func() *os.Process {
		r.guard.mu.Lock()
		defer r.guard.mu.Unlock()
		return r.guard.process
	}
	c, out := shell(`echo $$; sleep 600; :`)
	ended := background(t.Context(), r, c)
	g, first := out.session(t), guard()
	require.NoError(t, first.Signal(syscall.SIGKILL))
	testrig.Until(t, "a new guard", func() bool { return guard() != first })
	assert.True(t, g.alive())

	r.guard.mu.Lock() // no more is told, as by a process that has died
	require.NoError(t, r.guard.orders.Close())
	testrig.Until(t, "the command to end", func() bool { return !g.alive() })
	r.guard.mu.Unlock()
	assert.True(t, strings.HasPrefix((<-ended).Error(), "signal: killed"))
}
