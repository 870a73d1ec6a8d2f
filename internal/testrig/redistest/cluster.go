package redistest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer/internal/testrig"
)

const (
	masterCount = 3
	slotCount   = 16384

	// These are how many milliseconds of a server's silence make it count as dead.
	quickNodeTimeout, patientNodeTimeout = "2000", "60000"
)

// Cluster is a Redis Cluster of three masters, each with a third of the hash slots.
type Cluster struct {
	Servers []*Server // the masters and then their replicas, until a failover
}

// LaunchCluster starts a cluster with the given number of replicas for each master, and waits until
// it serves. With replicas, it fails over after two seconds. The args go to every server.
func LaunchCluster(dir string, replicas int, args ...string) (*Cluster, error) {
	own := []string{"--cluster-enabled", "yes", "--cluster-require-full-coverage", "no", "--cluster-allow-replica-migration", "no"}
	if replicas > 0 {
		own = append(own, "--cluster-node-timeout", quickNodeTimeout, "--cluster-replica-validity-factor", "0")
	}
	servers, err := launchMany(dir, masterCount*(1+replicas), append(own, args...))
	c := &Cluster{Servers: servers}
	if err == nil {
		err = c.form()
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// StartCluster is to LaunchCluster as Start is to Launch. It takes no stall of the machine for the
// death of a master, until FailOverQuickly.
func StartCluster(t testing.TB, replicas int, args ...string) *Cluster {
	t.Helper()
	needRedisItself(t, "Cluster")
	// With a short time-out the servers talk more, and so agree sooner.
	args = append([]string{"--cluster-replica-no-failover", "yes"}, args...)
	c := start(t, func(dir string) (*Cluster, error) { return LaunchCluster(dir, replicas, args...) })
	require.NoError(t, c.FailOverQuickly(false))
	return c
}

// FailOverQuickly makes the servers, which all run, fail over after two seconds or not at all.
func (c *Cluster) FailOverQuickly(quickly bool) error {
	timeout, never := patientNodeTimeout, "yes"
	if quickly {
		timeout, never = quickNodeTimeout, "no"
	}
	var errs []error
	for _, s := range c.Servers {
		errs = append(errs,
			s.do("CONFIG", "SET", "cluster-node-timeout", timeout).Err(),
			s.do("CONFIG", "SET", "cluster-replica-no-failover", never).Err())
	}
	return errors.Join(append(errs, c.Settle())...)
}

func (c *Cluster) form() error {
	var errs []error
	for i, s := range c.Servers {
		errs = append(errs, s.do("CLUSTER", "SET-CONFIG-EPOCH", i+1).Err())
	}
	for i, s := range c.Servers[:masterCount] {
		add := []any{"CLUSTER", "ADDSLOTS"}
		for slot := i * slotCount / masterCount; slot < (i+1)*slotCount/masterCount; slot++ {
			add = append(add, slot)
		}
		errs = append(errs, s.do(add...).Err())
	}
	for i, s := range c.Servers {
		for _, other := range c.Servers[:i] {
			errs = append(errs, s.do("CLUSTER", "MEET", "127.0.0.1", other.port).Err())
		}
	}
	for i, s := range c.Servers[masterCount:] {
		master := c.Servers[i%masterCount].id()
		errs = append(errs, await("a replica to meet its master", func() bool {
			return s.says("OK", "CLUSTER", "REPLICATE", master)
		}))
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("form a cluster: %w", err)
	}
	return c.Settle()
}

func (s *Server) id() string {
	id, _ := s.do("CLUSTER", "MYID").Text() // an empty id fails the command that it is given to
	return id
}

// slotMap returns the server's view of who serves each range of slots, or nil if it does not answer.
func (s *Server) slotMap() []redis.ClusterSlot {
	c := s.dial()
	defer c.Close()
	return c.ClusterSlots(context.Background()).Val() //nolint:staticcheck // Redis 6.2 has no CLUSTER SHARDS
}

// Options returns new options for redis.NewClusterClient.
func (c *Cluster) Options() *redis.ClusterOptions {
	return &redis.ClusterOptions{Addrs: addrs(c.Servers)}
}

// Masters returns the running servers that are masters.
func (c *Cluster) Masters() []*Server {
	return slices.DeleteFunc(slices.Clone(c.Servers), func(s *Server) bool { return !s.isMaster() })
}

// Owner returns the master of a hash slot, or nil if it has none that is running.
func (c *Cluster) Owner(slot int) *Server {
	for _, s := range c.Masters() {
		for _, r := range s.slotMap() {
			if r.Start <= slot && slot <= r.End && r.Nodes[0].Addr == s.Addr() {
				return s
			}
		}
	}
	return nil
}

// Settle waits until every server is up, serves or replicates, and knows who serves every slot.
func (c *Cluster) Settle() error {
	return await("the cluster to agree", func() bool {
		masters := addrs(c.Masters())
		return len(masters) == masterCount && all(c.Servers, func(s *Server) bool {
			served := 0
			for _, r := range s.slotMap() {
				if slices.Contains(masters, r.Nodes[0].Addr) && len(r.Nodes) == len(c.Servers)/masterCount {
					served += r.End - r.Start + 1
				}
			}
			return served == slotCount && s.says("cluster_state:ok", "CLUSTER", "INFO") &&
				(slices.Contains(masters, s.Addr()) || s.replicating())
		})
	})
}

// AwaitSuccessor waits until a replica has taken over from a master that is dead or frozen, and
// every other server knows it.
func (c *Cluster) AwaitSuccessor(old *Server) error {
	return await("a new master", func() bool {
		return all(c.Servers, func(s *Server) bool {
			return s == old || !slices.ContainsFunc(s.slotMap(), func(r redis.ClusterSlot) bool { return r.Nodes[0].Addr == old.Addr() })
		})
	})
}

// Rejoin restarts a former master, which becomes the replica of its successor.
func (c *Cluster) Rejoin(old *Server) error {
	if err := old.Restart(); err != nil {
		return err
	}
	return c.Settle()
}

// MoveSlot migrates a hash slot to another master one key at a time, with a pause before each key
// and after the last, so that clients meet the slot half moved.
func (c *Cluster) MoveSlot(slot int, to *Server, pause time.Duration) error {
	from := c.Owner(slot)
	if from == nil || from == to {
		return fmt.Errorf("slot %d has no owner other than %s", slot, to.Addr())
	}
	err := errors.Join(
		to.do("CLUSTER", "SETSLOT", slot, "IMPORTING", from.id()).Err(),
		from.do("CLUSTER", "SETSLOT", slot, "MIGRATING", to.id()).Err())
	for err == nil {
		time.Sleep(pause)
		var keys []string
		keys, err = from.do("CLUSTER", "GETKEYSINSLOT", slot, 1).StringSlice()
		if len(keys) == 0 {
			break
		}
		err = from.do("MIGRATE", "127.0.0.1", to.port, keys[0], 0, testrig.Patience.Milliseconds()).Err()
	}
	for _, s := range slices.Concat([]*Server{to, from}, c.Masters()) {
		if err == nil {
			err = s.do("CLUSTER", "SETSLOT", slot, "NODE", to.id()).Err()
		}
	}
	if err != nil {
		return fmt.Errorf("move slot %d: %w", slot, err)
	}
	return nil
}

// Close kills every process.
func (c *Cluster) Close() { closeAll(c.Servers) }
