//go:build unix

package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer/e2e/internal/history"
	"github.com/timer/timer/e2e/internal/workload"
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/testrig/redistest"
)

type topology string

const (
	single   topology = "single"
	sentinel topology = "sentinel"
	cluster  topology = "cluster"
)

// servers is the Redis of one run.
type servers struct {
	dir       string
	servers   []*redistest.Server // those that hold data
	clients   map[*redistest.Server]*redis.Client
	sentinel  *redistest.Sentinel
	sentinels []*redis.Client
	cluster   *redistest.Cluster
	close     func()

	replicated interface { // the one of those two that is set
		AwaitSuccessor(old *redistest.Server) error
		Rejoin(old *redistest.Server) error
		Settle() error
	}

	node    workload.Node                    // how a node connects
	deposed atomic.Pointer[redistest.Server] // from the start of a failover until rejoin
}

func launchServers(topology topology, dir string) (s *servers, err error) {
	args := strings.Fields(fmt.Sprintf("--user %s on >%s %s", workload.User, workload.Password, workload.ACL))
	s = &servers{dir: dir, clients: map[*redistest.Server]*redis.Client{}}
	switch topology {
	case single:
		if err := errors.Join(os.MkdirAll(dir, 0o750), setClock(s.clock(), 0)); err != nil {
			return nil, err
		}
		// Without fsync every write reaches the kernel before its reply, which is all that kill -9 needs.
		server, err := redistest.Launch(dir, append(args, "--appendonly", "yes", "--appendfsync", "no")...)
		if err != nil {
			return nil, err
		}
		s.servers, s.close, s.node.Addrs = []*redistest.Server{server}, server.Close, []string{server.Addr()}
	case sentinel:
		if s.sentinel, err = redistest.LaunchSentinel(dir, args...); err != nil {
			return nil, err
		}
		s.servers, s.close, s.replicated = s.sentinel.Servers, s.sentinel.Close, s.sentinel
		s.node.Addrs, s.node.MasterName = s.sentinel.Options().SentinelAddrs, redistest.MasterName
	case cluster:
		if s.cluster, err = redistest.LaunchCluster(dir, 1, args...); err != nil {
			return nil, err
		}
		s.servers, s.close, s.replicated = s.cluster.Servers, s.cluster.Close, s.cluster
		s.node.Addrs, s.node.Cluster = s.cluster.Options().Addrs, true
	}
	for _, server := range s.servers {
		s.clients[server] = server.Client()
	}
	if s.sentinel != nil {
		for _, server := range s.sentinel.Sentinels {
			client := server.Client()
			// After a stall of 2 s a sentinel would do nothing for 30 s, and then find the replica too old.
			// Redis 6.2 cannot be told otherwise.
			_ = client.Do(context.Background(), "SENTINEL", "DEBUG", "tilt-period", 1).Err()
			s.sentinels = append(s.sentinels, client)
		}
	}
	if err := s.allowFailover(nil); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// allowFailover lets one replica take over, or for nil none. That keeps a stalled machine from
// bringing about failovers of its own.
func (s *servers) allowFailover(replica *redistest.Server) (err error) {
	ctx, downAfter := context.Background(), 10*patience
	if replica != nil {
		downAfter = time.Second
	}
	for _, client := range s.sentinels {
		err = errors.Join(err, client.Do(ctx, "SENTINEL", "SET", redistest.MasterName, "down-after-milliseconds", downAfter.Milliseconds()).Err())
	}
	if s.cluster != nil && replica != nil {
		return s.clients[replica].ConfigSet(ctx, "cluster-replica-no-failover", "no").Err()
	}
	if s.cluster != nil {
		return s.everywhere("CONFIG", "SET", "cluster-replica-no-failover", "yes")
	}
	return err
}

// clock returns the file that sets the clock of a single server.
func (s *servers) clock() string { return filepath.Join(s.dir, clockFile) }

// url says to timerd how to connect.
func (s *servers) url() string {
	u := url.URL{Scheme: "redis", Host: s.node.Addrs[0], User: url.UserPassword(workload.User, workload.Password)}
	query := url.Values{"addr": s.node.Addrs[1:]}
	if s.sentinel != nil {
		u.User = nil
		query.Set("master_name", s.node.MasterName)
		query.Set("username", workload.User)
		query.Set("password", workload.Password)
	}
	if s.node.Timeouts == workload.NoTimeouts {
		query.Set("read_timeout", "-1")
		query.Set("write_timeout", "-1")
	}
	u.RawQuery = query.Encode()
	return u.String()
}

func (s *servers) everywhere(command ...any) (err error) {
	for _, client := range s.clients {
		err = errors.Join(err, client.Do(context.Background(), command...).Err())
	}
	return err
}

func (s *servers) unreachable() []string {
	if err := s.everywhere("PING"); err != nil {
		return []string{err.Error()}
	}
	return nil
}

func (s *servers) replication(server *redistest.Server, item string) string {
	return s.clients[server].InfoMap(context.Background(), "replication").Item("Replication", item)
}

// offset returns how much of the replication stream a server has.
func (s *servers) offset(server *redistest.Server) int {
	n, _ := strconv.Atoi(s.replication(server, "master_repl_offset")) // 0 if it does not answer
	return n
}

// watch records a server's stalls, and its promotion, unless the harness has brought them about.
func (s *servers) watch(server *redistest.Server, log *history.Log, stop <-chan struct{}) {
	role := s.replication(server, "role")
	log.WatchStalls(stop, "redis", 100*time.Millisecond, func() bool {
		was, asked, deposed := role, history.Now(), s.deposed.Load()
		role = cmp.Or(s.replication(server, "role"), was)
		if deposed = cmp.Or(deposed, s.deposed.Load()); was == "slave" && role == "master" && deposed == nil {
			time.Sleep(workload.Lease) // while clients still write to the old master
			since := asked.Add(-2 * workload.Lease)
			log.Add(history.Event{Op: history.Fault, Name: "unplanned-failover", Effect: history.Forgets, Start: since, Since: since})
		}
		return server != deposed
	})
}

func (s *servers) slotOf(job workload.Job) int {
	key := backend.New(nil, backend.Config{}).Key(backend.ShardOf(job.Name), "", "")
	return int(s.clients[s.servers[0]].ClusterKeySlot(context.Background(), key).Val())
}

func (s *servers) masterOf(job workload.Job) *redistest.Server {
	if s.cluster != nil {
		return s.cluster.Owner(s.slotOf(job))
	}
	return s.sentinel.Master()
}

func (s *servers) replicaOf(master *redistest.Server) *redistest.Server {
	for _, server := range s.servers {
		if master != nil && master.Addr() == "127.0.0.1:"+s.replication(server, "master_port") {
			return server
		}
	}
	return nil
}

// rejoin brings the master that a failover has deposed, if any, back as a replica.
func (s *servers) rejoin() error {
	old := s.deposed.Load()
	if old == nil {
		return nil
	}
	defer s.deposed.Store(nil)
	return s.replicated.Rejoin(old)
}

// denials returns what the ACL has refused.
func (s *servers) denials() (refused []string) {
	for _, client := range s.clients {
		entries, err := client.Do(context.Background(), "ACL", "LOG").Slice()
		if err != nil || len(entries) > 0 {
			refused = append(refused, fmt.Sprint(entries, err))
		}
	}
	return refused
}

// channels returns the library's channels that somebody listens to.
func (s *servers) channels() (names []string) {
	for _, client := range s.clients {
		names = append(names, client.PubSubChannels(context.Background(), "timer:*").Val()...)
	}
	return names
}

// lasting matches the keys of which there is a fixed number for each name, however much work was done.
var lasting = regexp.MustCompile(`^timer:\{\w+}:((timer|schedule|window|leader)(-runs|-annex)?:|index:|\w+\.meta:|tasks\.\w+:` + workload.Repeating + `$|http1:(queues|categories)$)`)

// leftoverKeys returns the keys that should be gone once every task is done: all but the lasting
// ones and those that expire within two minutes.
func (s *servers) leftoverKeys() (left []string) {
	ctx := context.Background()
	for _, client := range s.clients {
		keys, err := client.Keys(ctx, "*").Result()
		if err != nil {
			return []string{err.Error()}
		}
		for _, key := range keys {
			if lasting.MatchString(key) {
				continue
			}
			// A Cluster replica refuses, and leaves the verdict to its master.
			if ttl := client.PTTL(ctx, key).Val(); ttl == -1 || ttl > 2*time.Minute {
				left = append(left, key)
			}
		}
	}
	return left
}
