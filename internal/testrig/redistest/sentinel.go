package redistest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"
)

// MasterName is what the sentinels of a Sentinel call their master.
const MasterName = "main"

// These are how many milliseconds of a master's silence make it count as dead.
const quickDownAfter, patientDownAfter = "1000", "60000"

// Sentinel is a master and a replica, watched by three sentinels.
type Sentinel struct {
	Servers   []*Server // the first is the master until a failover
	Sentinels []*Server
}

// LaunchSentinel starts the set and waits until it can fail over, which it does after a second. The
// args go to master and replica.
func LaunchSentinel(dir string, args ...string) (*Sentinel, error) {
	return launchSentinel(dir, quickDownAfter, args)
}

// StartSentinel is to LaunchSentinel as Start is to Launch. It takes no stall of the machine for the
// death of the master, until FailOverQuickly.
func StartSentinel(t testing.TB, args ...string) *Sentinel {
	t.Helper()
	needRedisItself(t, "Sentinel")
	return start(t, func(dir string) (*Sentinel, error) { return launchSentinel(dir, patientDownAfter, args) })
}

// FailOverQuickly makes the sentinels fail over after a second, or after a minute again.
func (s *Sentinel) FailOverQuickly(quickly bool) error {
	downAfter := patientDownAfter
	if quickly {
		downAfter = quickDownAfter
	}
	var errs []error
	for _, sentinel := range s.Sentinels {
		errs = append(errs, sentinel.do("SENTINEL", "SET", MasterName, "down-after-milliseconds", downAfter).Err())
	}
	return errors.Join(errs...)
}

func launchSentinel(dir, downAfter string, args []string) (*Sentinel, error) {
	s := &Sentinel{}
	if err := s.launch(dir, downAfter, args); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Sentinel) launch(dir, downAfter string, args []string) (err error) {
	s.Servers, err = launchMany(dir, 2, args)
	if err != nil {
		return err
	}
	master := s.Servers[0]
	if err := s.Servers[1].do("REPLICAOF", "127.0.0.1", master.port).Err(); err != nil {
		return err
	}
	// A sentinel that misses the replica at its first look does not look again for ten seconds.
	if err := await("the replica to catch up", s.Servers[1].replicating); err != nil {
		return err
	}
	config := fmt.Appendf(nil, `sentinel monitor %[1]s 127.0.0.1 %[2]s 2
sentinel down-after-milliseconds %[1]s %[3]s
sentinel failover-timeout %[1]s 3000
`, MasterName, master.port, downAfter)
	for i := range 3 {
		file := filepath.Join(dir, "sentinel-"+strconv.Itoa(i)+".conf")
		if err := os.WriteFile(file, config, 0o600); err != nil {
			return err
		}
		sentinel, err := launch(dir, []string{file, "--sentinel"})
		if err != nil {
			return err
		}
		s.Sentinels = append(s.Sentinels, sentinel)
	}
	return s.Settle()
}

// Options returns new options for redis.NewFailoverClient.
func (s *Sentinel) Options() *redis.FailoverOptions {
	return &redis.FailoverOptions{MasterName: MasterName, SentinelAddrs: addrs(s.Sentinels)}
}

// Master returns the server that all the sentinels take for the master, or nil while they disagree.
func (s *Sentinel) Master() *Server {
	for _, server := range s.Servers {
		if all(s.Sentinels, func(sentinel *Server) bool {
			addr, _ := sentinel.do("SENTINEL", "GET-MASTER-ADDR-BY-NAME", MasterName).StringSlice()
			return slices.Contains(addr, server.port)
		}) {
			return server
		}
	}
	return nil
}

// Settle waits until there is one master, its replica has caught up, and the sentinels know both and each other.
func (s *Sentinel) Settle() error {
	return await("the sentinels to agree", func() bool {
		master := s.Master()
		return master != nil && master.isMaster() &&
			all(s.Servers, func(server *Server) bool { return server == master || server.replicating() }) &&
			all(s.Sentinels, func(sentinel *Server) bool {
				return sentinel.says("sentinels=3", "INFO", "sentinel") &&
					sentinel.says("flags slave ", "SENTINEL", "REPLICAS", MasterName)
			})
	})
}

// AwaitSuccessor waits until the replica has taken over from a master that is dead or frozen.
func (s *Sentinel) AwaitSuccessor(old *Server) error {
	return await("a new master", func() bool {
		master := s.Master()
		return master != nil && master != old
	})
}

// Rejoin restarts a former master as the replica of its successor.
func (s *Sentinel) Rejoin(old *Server) error {
	master := s.Servers[0]
	if master == old {
		master = s.Servers[1]
	}
	// Left alone it would come back as a second master, until the sentinels correct it.
	if err := old.restart("--replicaof", "127.0.0.1", master.port); err != nil {
		return err
	}
	return s.Settle()
}

// Close kills every process.
func (s *Sentinel) Close() { closeAll(slices.Concat(s.Sentinels, s.Servers)) }
