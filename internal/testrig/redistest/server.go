package redistest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/child"
	"github.com/timer/timer/internal/testrig"
)

// Ports, and Cluster's bus ports 10,000 above them, lie below the range that the system gives to
// outgoing connections, so that a killed server finds its port free when it restarts.
const firstPort, portCount = 11000, 10000

var errPortTaken = errors.New("the port is taken")

// Server is a redis-server process on a loopback port. It saves nothing unless told to.
type Server struct {
	dir   string
	port  string
	args  []string
	front *luaFront // or nil

	// reservation is the same port for UDP. It keeps the servers of other test processes
	// off the port while this one is killed.
	reservation net.PacketConn

	mu      sync.Mutex
	process *child.Process
	clients []*redis.Client
}

// Launch starts the program named by $TIMER_REDIS_SERVER, or else redis-server, with its files in
// dir, and waits until it serves. The args are its own, such as "--appendonly", "yes".
func Launch(dir string, args ...string) (*Server, error) {
	if isKvrocks() {
		return launch(dir, append([]string{"--log-dir", "stdout", "--workers", "2"}, args...))
	}
	return launch(dir, append([]string{"--save", ""}, args...))
}

func program() string { return cmp.Or(os.Getenv("TIMER_REDIS_SERVER"), "redis-server") }

func isKvrocks() bool { return strings.HasPrefix(filepath.Base(program()), "kvrocks") }

// needRedisItself skips the test on Kvrocks, which is set up in its own way.
func needRedisItself(t testing.TB, what string) {
	t.Helper()
	if isKvrocks() {
		t.Skip("Kvrocks does not have Redis's", what)
	}
}

func launch(dir string, args []string) (*Server, error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, err
	}
	for tries := 1; ; tries++ {
		s := &Server{dir: dir, port: strconv.Itoa(firstPort + rand.IntN(portCount)), args: args}
		err := s.reserveAndStart()
		if err == nil {
			return s, nil
		}
		if !errors.Is(err, errPortTaken) || tries == 20 {
			return nil, err
		}
	}
}

func (s *Server) reserveAndStart() (err error) {
	s.reservation, err = net.ListenPacket("udp", net.JoinHostPort("127.0.0.1", s.port))
	if err != nil {
		return fmt.Errorf("%w: %w", errPortTaken, err)
	}
	err = s.Restart()
	if err != nil {
		_ = s.reservation.Close()
	}
	return err
}

// Start is Launch for a test, which closes the server when it ends. Without the program the test
// is skipped, unless $CI or $TIMER_REDIS_SERVER is set. With $TIMER_LUA54 set it is StartOnLua54,
// but for a server on a Unix socket.
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	if len(args) > 0 {
		needRedisItself(t, "settings")
	}
	if os.Getenv("TIMER_LUA54") != "" && !slices.Contains(args, "--unixsocket") {
		return StartOnLua54(t, args...)
	}
	return start(t, func(dir string) (*Server, error) { return Launch(dir, args...) })
}

func start[T interface{ Close() }](t testing.TB, launch func(dir string) (T, error)) T {
	t.Helper()
	dir := t.TempDir()
	// The fork of a server that was saving outlives it, and may still write there.
	t.Cleanup(func() {
		testrig.Until(t, "the servers' files to go", func() bool { return os.RemoveAll(dir) == nil })
	})
	servers, err := launch(dir)
	if errors.Is(err, exec.ErrNotFound) && os.Getenv("CI") == "" && !serverIsChosen() {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(servers.Close)
	listAsReal(t)
	return servers
}

// listAsReal adds the test's name to the file $TIMER_LIST_REAL, if that is set.
func listAsReal(t testing.TB) {
	t.Helper()
	path := os.Getenv("TIMER_LIST_REAL")
	if path == "" {
		return
	}
	list, err := os.OpenFile(filepath.Clean(path), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	require.NoError(t, err)
	defer list.Close()
	name, _, _ := strings.Cut(t.Name(), "/")
	_, err = fmt.Fprintln(list, name)
	require.NoError(t, err)
}

// serverIsChosen reports whether the environment asks for tests on a particular server.
func serverIsChosen() bool {
	return os.Getenv("TIMER_REDIS_SERVER") != "" || os.Getenv("TIMER_LUA54") != ""
}

// Addr returns the server's host and port.
func (s *Server) Addr() string {
	if s.front != nil {
		return s.front.listener.Addr().String()
	}
	return net.JoinHostPort("127.0.0.1", s.port)
}

func (s *Server) options() *redis.Options { return &redis.Options{Addr: s.Addr(), DialerRetries: 1} }

// Client returns a new client, which Close closes.
func (s *Server) Client() *redis.Client {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := redis.NewClient(s.options())
	s.clients = append(s.clients, c)
	return c
}

func (s *Server) current() *child.Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process
}

// Kill ends the server as kill -9 does.
func (s *Server) Kill() {
	if p := s.current(); p != nil {
		p.Kill()
	}
}

// Freeze stops the server, with SIGSTOP: it takes connections and answers nothing.
func (s *Server) Freeze() {
	s.current().Freeze()
	// A server with several threads may answer for a moment longer.
	opt := s.options()
	opt.ReadTimeout, opt.MaxRetries = 20*time.Millisecond, -1
	c := redis.NewClient(opt)
	defer c.Close()
	for c.Ping(context.Background()).Err() == nil {
		time.Sleep(time.Millisecond)
	}
}

// Thaw lets a frozen server go on.
func (s *Server) Thaw() { s.current().Thaw() }

// Restart kills the server if it runs, and starts it again with the same port, files and arguments.
func (s *Server) Restart() error { return s.restart() }

func (s *Server) restart(extra ...string) error {
	s.Kill()
	log, err := os.Create(filepath.Join(s.dir, "redis-"+s.port+".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(program(), slices.Concat(s.args, extra)...)
	cmd.Args = append(cmd.Args, "--bind", "127.0.0.1", "--port", s.port, "--dir", s.dir)
	cmd.Stdout, cmd.Stderr = log, log
	p, err := child.Start(cmd)
	if err != nil {
		return fmt.Errorf("start Redis: %w", err)
	}
	s.mu.Lock()
	s.process = p
	s.mu.Unlock()
	if err := awaitReady(p, log.Name()); err != nil {
		p.Kill()
		return fmt.Errorf("start Redis on %s: %w", s.Addr(), err)
	}
	return nil
}

// awaitReady watches the log, since an answer on the port could come from some other server.
func awaitReady(p *child.Process, logFile string) error {
	deadline := time.After(testrig.Patience)
	for ended := false; ; {
		log, err := os.ReadFile(logFile)
		switch {
		case err != nil:
			return err
		case bytes.Contains(log, []byte("Address already in use")):
			return errPortTaken
		case ended:
			return fmt.Errorf("it did not come up:\n%s", log)
		case bytes.Contains(log, []byte("Ready to accept connections")), bytes.Contains(log, []byte("+monitor master")):
			return nil
		}
		select {
		case <-p.Done():
			ended = true
		case <-deadline:
			ended = true
		case <-time.After(3 * time.Millisecond):
		}
	}
}

// Close closes the clients and kills the server.
func (s *Server) Close() {
	s.mu.Lock()
	for _, c := range s.clients {
		_ = c.Close()
	}
	s.clients = nil
	s.mu.Unlock()
	s.Kill()
	_ = s.reservation.Close()
	if s.front != nil {
		s.front.close()
	}
}

// dial returns a client that fails at once and that the caller closes.
func (s *Server) dial() *redis.Client {
	opt := s.options()
	opt.Protocol, opt.MaxRetries, opt.DisableIdentity = 2, -1, true
	return redis.NewClient(opt)
}

// do sends one command on a connection of its own.
func (s *Server) do(args ...any) *redis.Cmd {
	c := s.dial()
	defer c.Close()
	return c.Do(context.Background(), args...)
}

// says reports whether the server is running, and its answer to a command contains text.
func (s *Server) says(text string, command ...any) bool {
	select {
	case <-s.current().Done():
		return false
	default:
		answer, err := s.do(command...).Result()
		return err == nil && strings.Contains(fmt.Sprint(answer), text)
	}
}

func (s *Server) isMaster() bool { return s.says("role:master", "INFO", "replication") }

// replicating reports whether the server is a replica with a copy of its master's data.
func (s *Server) replicating() bool { return s.says("master_link_status:up", "INFO", "replication") }
