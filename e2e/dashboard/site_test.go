package dashboard

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/tasks"
)

const token = "open sesame"

// A site is timerd, and an application on the same Redis with one job and one
// queue. The application's tasks die until mended is set.
type site struct {
	timerd string // the program
	url    string
	redis  *redis.Client
	link   *redistest.Proxy // between timerd and Redis
	store  *timer.Store
	mail   *tasks.Queue[string]

	mended     atomic.Bool
	runs, sent atomic.Int32
}

func buildTimerd(t *testing.T) string {
	program := filepath.Join(t.TempDir(), "timerd.exe")
	output, err := exec.Command("go", "build", "-C", "../../cmd/timerd", "-o", program).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return program
}

func newSite(t *testing.T, timerd string) *site {
	server, s := redistest.Start(t), new(site)
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	t.Cleanup(func() { _ = client.Close() })
	s.redis = client
	var err error
	s.store, err = timer.NewStore(client)
	require.NoError(t, err)
	s.link, err = redistest.NewProxy(server.Addr())
	require.NoError(t, err)
	t.Cleanup(func() { s.link.Close() })

	s.startApplication(t)
	s.url = "http://" + serve(t, timerd, s.link.Addr(), token) + "/ui"
	s.timerd = timerd
	testrig.Until(t, "the job to be in the store", func() bool {
		_, err := s.store.Job(timer.KindTimer, "report").Status(t.Context())
		return err == nil
	})
	return s
}

func (s *site) startApplication(t *testing.T) {
	job, err := timer.Every(t.Context(), time.Hour, func(context.Context) error {
		s.runs.Add(1)
		return nil
	}, timer.NodeWide(s.store, "report"))
	require.NoError(t, err)
	s.mail, err = tasks.New[string](s.store, "mail")
	require.NoError(t, err)

	var wg sync.WaitGroup
	t.Cleanup(func() { <-job.Done(); wg.Wait() })
	wg.Go(func() {
		assert.NoError(t, s.mail.Work(t.Context(), func(context.Context, tasks.Task[string]) error {
			if !s.mended.Load() {
				return tasks.Permanent(errors.New("<b>the mailbox is full</b>"))
			}
			s.sent.Add(1)
			return nil
		}, tasks.OnError(func(error) {})))
	})
}

// serve starts timerd, and returns its address.
func serve(t *testing.T, timerd, redisAddr, token string) string {
	cmd := exec.CommandContext(t.Context(), timerd, "serve", "--redis", redisAddr, "--listen", "127.0.0.1:0", "--token", token, "--log-format", "json")
	log, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })

	for lines := bufio.NewScanner(log); lines.Scan(); {
		var entry struct{ Msg, Addr string }
		if json.Unmarshal(lines.Bytes(), &entry) == nil && entry.Msg == "listening" {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return entry.Addr
		}
	}
	require.FailNow(t, "timerd ended before it listened")
	return ""
}

func (s *site) addDeadTask(t *testing.T, id string) {
	require.NoError(t, s.mail.After(t.Context(), id, 0, "Dear Ada"))
	testrig.Until(t, "the task to die", func() bool {
		task, err := s.mail.Get(t.Context(), id)
		return err == nil && task.State == tasks.Dead
	})
}

func (s *site) addJob(t *testing.T, name string) {
	_, err := s.store.Scheduled(name).DailyAt(t.Context(), time.Now().UTC().Add(12*time.Hour).Format("15:04"), func(context.Context) error { return nil })
	require.NoError(t, err)
}

// paused returns the names of the jobs that are paused.
func (s *site) paused(t *testing.T) (names []string) {
	for status, err := range s.store.Jobs(t.Context()) {
		require.NoError(t, err)
		if status.Paused {
			names = append(names, status.Name)
		}
	}
	return names
}

// queue returns one that has no worker.
func (s *site) queue(t *testing.T, name string) *tasks.Queue[string] {
	q, err := tasks.New[string](s.store, name)
	require.NoError(t, err)
	return q
}

func stats(t *testing.T, q *tasks.Queue[string]) tasks.Stats {
	s, err := q.Stats(t.Context())
	require.NoError(t, err)
	return s
}
