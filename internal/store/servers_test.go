package store_test

import (
	"context"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/backend"
	"github.com/timer/timer/internal/memredis"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
)

// startSlotted returns a Cluster of one node, which keeps keys in slots behind one
// address as hosted services do.
func startSlotted(t *testing.T) *redistest.Server {
	t.Helper()
	server := redistest.Start(t, "--cluster-enabled", "yes")
	admin := server.Client()
	require.NoError(t, admin.ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
	testrig.Until(t, "the node to serve", func() bool { return admin.Exists(t.Context(), "key").Err() == nil })
	return server
}

func TestOneEndpointWithSlotsWorksWithAnyClient(t *testing.T) {
	eachClient(t, func(t *testing.T, kind clientKind) {
		server := startSlotted(t)
		connect(t, at(server), kind, timer.LeaseTTL(testrig.LeaseTTL)).useEverything()

		// Whichever call a store makes first finds that out.
		for name, first := range map[string]call{"Jobs": reads()["Jobs"], "Allow": claims()["Allow"], "After": changes()["After"], "Ping": changes()["Ping"]} {
			assert.NoError(t, first(t.Context(), connect(t, at(server), kind)), name)
		}
	})
}

func TestAClusterWorksWithItsOwnClientAndTellsOthersSo(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 0)
	unbounded := cluster.Options()
	unbounded.ReadTimeout, unbounded.WriteTimeout = -1, -1
	for name, client := range map[string]redis.UniversalClient{
		"wrapped":      wrapped{redis.NewClusterClient(cluster.Options())},
		"no time-outs": redis.NewClusterClient(unbounded),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			newProcess(t, client, timer.Prefix(name), timer.LeaseTTL(testrig.LeaseTTL)).useEverything()
		})
	}

	for _, kind := range []clientKind{byDefault(), clientKinds()["wrapped"]} {
		p := connect(t, at(cluster.Servers[0]), kind)
		assert.ErrorContains(t, p.Ping(t.Context()), "redis.NewClusterClient")
		var err error
		for i := 0; err == nil && i < 100; i++ {
			_, _, err = p.RateLimit(strconv.Itoa(i)).Allow(t.Context(), time.Hour)
		}
		assert.ErrorContains(t, err, "redis.NewClusterClient")
	}
}

func jobNames(t *testing.T, p *process) (names []string) {
	t.Helper()
	for status, err := range p.Jobs(t.Context()) {
		require.NoError(t, err)
		names = append(names, status.Name)
	}
	return names
}

func TestSentinelIsWaitedForAndAnEmptyReplicaDeletesNothing(t *testing.T) {
	t.Parallel()
	sentinel := redistest.StartSentinel(t)
	master, replica := sentinel.Servers[0].Client(), sentinel.Servers[1].Client()
	options := sentinel.Options()
	options.RouteRandomly = true
	p := newProcess(t, redis.NewFailoverClusterClient(options))
	plain := newProcess(t, redis.NewFailoverClient(sentinel.Options()))
	for _, each := range []*process{p, plain} {
		each.putUntilWaiting()
	}
	require.NoError(t, ignoring(p.SlidingWindow("job").Advance(t.Context(), time.Hour, passWindow)))

	// The entry is old enough to be pruned, and the replica has lost everything.
	index := master.Keys(t.Context(), "*:index:jobs").Val()[0]
	require.NoError(t, master.HSet(t.Context(), index, "window:job", 1).Err())
	testrig.Until(t, "the replica to have that", func() bool { return replica.HGet(t.Context(), index, "window:job").Val() == "1" })
	require.NoError(t, replica.ConfigSet(t.Context(), "replica-read-only", "no").Err())
	require.NoError(t, replica.FlushAll(t.Context()).Err())
	for range 30 {
		require.Equal(t, []string{"job"}, jobNames(t, p))
		runs, err := p.Job(timer.KindWindow, "job").Runs(t.Context())
		require.NoError(t, err)
		require.Len(t, runs, 1)
		require.NoError(t, ignoring(p.queue("q").Get(t.Context(), "confirmed")))
	}
}

func TestAJobThatIsInUseReturnsToTheIndex(t *testing.T) {
	t.Parallel()
	use := func(t *testing.T, p *process) {
		require.NoError(t, ignoring(p.Scheduled("schedule").DailyAt(t.Context(), "9:00", succeed)))
		require.NoError(t, ignoring(p.SlidingWindow("window").Advance(t.Context(), time.Hour, passWindow)))
	}
	start := func(t *testing.T, p *process) {
		_, err := timer.Every(t.Context(), 10*time.Second, succeed, timer.NodeWide(p.Store, "timer"))
		require.NoError(t, err)
	}
	lose := func(t *testing.T, p *process) {
		testrig.Until(t, "three jobs", func() bool { return len(jobNames(t, p)) == 3 })
		require.NoError(t, p.client.Del(t.Context(), p.client.Keys(t.Context(), "*:index:jobs").Val()...).Err())
	}
	t.Run("in the same process", func(t *testing.T) {
		inBubble(t, func(t *testing.T, server *memredis.Server) {
			p := newProcess(t, redis.NewClient(server.Options()))
			start(t, p)
			use(t, p)
			lose(t, p)
			time.Sleep(80 * time.Second)
			use(t, p)
			testrig.Until(t, "all to return", func() bool { return len(jobNames(t, p)) == 3 })
		})
	})
	t.Run("in another", func(t *testing.T) {
		redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
			for _, p := range []*process{newProcess(t, r.Client()), newProcess(t, r.Client())} {
				start(t, p)
				use(t, p)
				lose(t, p)
			}
		})
	})
}

func TestADeniedPublishIsReportedOnce(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	for rules, change := range map[string]call{
		"-publish": changes()["After"],
		"resetchannels": func(ctx context.Context, p *process) error {
			return p.Job(timer.KindTimer, "job").Pause(ctx)
		},
	} {
		owner := newProcess(t, redis.NewClient(at(server)), timer.Prefix(rules))
		_, err := timer.Every(t.Context(), time.Hour, succeed, timer.NodeWide(owner.Store, "job"))
		require.NoError(t, err)
		testrig.Until(t, "the job", func() bool { return len(jobNames(t, owner)) == 1 })

		p := connect(t, asUser(t, server, rules), byDefault(), timer.Prefix(rules))
		require.NoError(t, change(t.Context(), p))
		testrig.Until(t, "the report", func() bool { return p.log.Count("denies PUBLISH") > 0 })
		require.NoError(t, p.queue("other").After(t.Context(), "id", 0, nil))
		p.inside().Backend().Stop()
		assert.Equal(t, 1, p.log.Count("denies PUBLISH"))
	}
}

func TestPingSaysWhetherRedisWouldTakeAWrite(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) {
		client, faults := r.Faulty()
		p := newProcess(t, client)
		require.NoError(t, p.Ping(t.Context()))
		faults.Cut()
		assert.Error(t, p.Ping(t.Context()))
	})

	for want, harm := range map[string]func(t *testing.T, admin *redis.Client){
		"OOM": func(t *testing.T, admin *redis.Client) {
			require.NoError(t, admin.ConfigSet(t.Context(), "maxmemory", "1").Err())
		},
		"READONLY": func(t *testing.T, admin *redis.Client) {
			host, port, _ := net.SplitHostPort(redistest.Start(t).Addr())
			require.NoError(t, admin.Do(t.Context(), "REPLICAOF", host, port).Err())
		},
		"NOREPLICAS": func(t *testing.T, admin *redis.Client) {
			require.NoError(t, admin.ConfigSet(t.Context(), "min-replicas-to-write", "1").Err())
		},
		"MISCONF": func(t *testing.T, admin *redis.Client) {
			dir := admin.ConfigGet(t.Context(), "dir").Val()["dir"]
			require.NoError(t, os.MkdirAll(filepath.Join(dir, "dump.rdb", "in the way"), 0o750))
			require.NoError(t, admin.ConfigSet(t.Context(), "save", "3600 1").Err())
			require.NoError(t, admin.BgSave(t.Context()).Err())
			testrig.Until(t, "the save to fail", func() bool { return admin.Set(t.Context(), "key", 1, 0).Err() != nil })
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			p := connect(t, at(server), byDefault())
			require.NoError(t, p.Ping(t.Context()))
			harm(t, server.Client())
			// Redis 6.2.6 lets scripts write without replicas, and so Ping.
			put, ping := p.queue("q").After(t.Context(), "id", 0, nil), p.Ping(t.Context())
			if put == nil && want == "NOREPLICAS" {
				assert.NoError(t, ping)
				return
			}
			assert.ErrorContains(t, ping, want)
			assert.ErrorContains(t, put, want, "a put gives the same reason")
		})
	}
}

func TestPingAsksEveryMasterOfACluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 0)
	p := newProcess(t, redis.NewClusterClient(cluster.Options()))
	for _, master := range cluster.Masters() {
		require.NoError(t, p.Ping(t.Context()))
		admin := master.Client()
		require.NoError(t, admin.ConfigSet(t.Context(), "maxmemory", "1").Err())
		assert.ErrorIs(t, p.Ping(t.Context()), timer.ErrFull)
		require.NoError(t, admin.ConfigSet(t.Context(), "maxmemory", "0").Err())
	}
}

func TestASlotThatIsMovingHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 0)
	ctx, p := t.Context(), newProcess(t, redis.NewClusterClient(cluster.Options()))
	from, to := cluster.Servers[0].Client(), cluster.Servers[1].Client()

	// Names on the first master, by slot.
	names := make(map[int64]string)
	for i := 0; len(names) < 8; i++ {
		name := strconv.Itoa(i)
		slot := from.ClusterKeySlot(ctx, p.inside().Backend().Key(backend.ShardOf(name), "", "")).Val()
		if slot < 16384/3 {
			names[slot] = name
		}
	}
	moving := slices.Min(slices.Collect(maps.Keys(names)))
	allow := func(ctx context.Context, slot int64) error {
		_, _, err := p.RateLimit(names[slot]).Burst(1e6).Allow(ctx, time.Hour)
		return err
	}
	require.NoError(t, allow(ctx, moving))
	require.NoError(t, to.Do(ctx, "CLUSTER", "SETSLOT", moving, "IMPORTING", from.ClusterMyID(ctx).Val()).Err())
	require.NoError(t, from.Do(ctx, "CLUSTER", "SETSLOT", moving, "MIGRATING", to.ClusterMyID(ctx).Val()).Err())
	require.NoError(t, from.Migrate(ctx, "127.0.0.1", strings.Split(cluster.Servers[1].Addr(), ":")[1],
		from.Keys(ctx, "*ratelimit:"+names[moving]).Val()[0], 0, time.Minute).Err())

	waiting, stop := context.WithCancel(ctx)
	var stuck, others sync.WaitGroup
	for range 50 {
		for slot := range names {
			if slot == moving {
				stuck.Go(func() { assert.ErrorIs(t, allow(waiting, slot), context.Canceled, "the others waited for it") })
			} else {
				others.Go(func() { assert.NoError(t, allow(ctx, slot)) })
			}
		}
		time.Sleep(5 * milli)
	}
	others.Wait()
	stop()
	stuck.Wait()
}
