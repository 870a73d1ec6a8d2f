package redistest

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/timer/timer/internal/testrig"
)

// launchMany starts n servers that replicate without delay, each in a folder of its own. With an
// error it returns those that it did start.
func launchMany(dir string, n int, args []string) ([]*Server, error) {
	args = append([]string{"--repl-diskless-sync", "no", "--repl-ping-replica-period", "1"}, args...)
	var servers []*Server
	for i := range n {
		s, err := Launch(filepath.Join(dir, strconv.Itoa(i)), args...)
		if err != nil {
			return servers, err
		}
		servers = append(servers, s)
	}
	return servers, nil
}

func closeAll(servers []*Server) {
	for _, s := range servers {
		s.Close()
	}
}

func addrs(servers []*Server) []string {
	list := make([]string, len(servers))
	for i, s := range servers {
		list[i] = s.Addr()
	}
	return list
}

func all(servers []*Server, holds func(*Server) bool) bool {
	return !slices.ContainsFunc(servers, func(s *Server) bool { return !holds(s) })
}

func await(what string, done func() bool) error {
	for deadline := time.Now().Add(testrig.Patience); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %v for %s", testrig.Patience, what)
		}
	}
	return nil
}
