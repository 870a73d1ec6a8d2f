package store_test

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/script"
	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/tasks"
)

const (
	logWaiting = "a replica confirms each change"
	logStopped = "no replica confirms"
)

func (p *process) waitStates() []script.WaitState { return p.inside().Sender().WaitStates() }

// putUntilWaiting goes on until the store waits for replicas.
func (p *process) putUntilWaiting() {
	p.t.Helper()
	testrig.Until(p.t, "a replica to confirm", func() bool {
		p.put("confirmed")
		return slices.Equal(p.waitStates(), []script.WaitState{script.Waiting})
	})
}

func (p *process) put(id string) {
	p.t.Helper()
	require.NoError(p.t, p.queue("q").After(p.t.Context(), id, time.Hour, nil))
}

// lostInACrash puts and cancels tasks while the master dies, and returns how many of
// the acknowledged changes the replica lacks.
func lostInACrash(t *testing.T, servers *pair, p *process, lag time.Duration) (lost int) {
	t.Helper()
	servers.lag.Store(int64(lag))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	q := p.queue("q")
	var acknowledged sync.Map // whether each id exists
	var count atomic.Int32
	var callers sync.WaitGroup
	for g := range 16 {
		callers.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				id := strconv.Itoa(g) + "-" + strconv.Itoa(i)
				if q.After(ctx, id, time.Hour, nil) != nil {
					return
				}
				if i%2 == 1 && ignoring(q.Cancel(ctx, id)) != nil {
					return
				}
				acknowledged.Store(id, i%2 == 0)
				count.Add(1)
			}
		})
	}
	testrig.Until(t, "some changes", func() bool { return count.Load() >= 100 })
	servers.crash()
	cancel()
	callers.Wait()

	heir := newProcess(t, redis.NewClient(at(servers.replica))).queue("q")
	acknowledged.Range(func(id, exists any) bool {
		err := ignoring(heir.Get(t.Context(), id.(string)))
		require.True(t, err == nil || errors.Is(err, tasks.ErrNotFound), err)
		if exists != (err == nil) {
			lost++
		}
		return true
	})
	return lost
}

func TestAcceptedWorkSurvivesACrashWithTheReplicaBehind(t *testing.T) {
	eachClient(t, func(t *testing.T, kind clientKind) {
		servers := startPair(t)
		p := connect(t, servers.options(), kind)
		assert.Zero(t, lostInACrash(t, servers, p, 50*milli))
		assert.Zero(t, p.log.Count(logStopped))
	})
}

func TestWaitingForNoReplicasNeverWaits(t *testing.T) {
	t.Parallel()
	servers := startPair(t)
	p := connect(t, servers.options(), byDefault(), timer.WaitForReplicas(0))
	before := waitCalls(t, servers.admin)
	p.put("id")
	assert.Equal(t, before, waitCalls(t, servers.admin))
	assert.Positive(t, lostInACrash(t, servers, p, never))
}

func TestACallThatWasResentStillWaitsForTheReplica(t *testing.T) {
	t.Parallel()
	servers := startPair(t)
	p := connect(t, servers.options(), byDefault())
	p.putUntilWaiting()
	servers.lag.Store(int64(100 * milli))
	heir := newProcess(t, redis.NewClient(at(servers.replica))).queue("q")
	for drops := range 3 {
		p.faults.DropReplies(drops)
		added, err := p.queue("q").Add(t.Context(), tasks.Spec[[]byte]{ID: strconv.Itoa(drops), After: time.Hour})
		require.NoError(t, err)
		assert.True(t, added)
		assert.NoError(t, ignoring(heir.Get(t.Context(), strconv.Itoa(drops))), "after %d lost replies", drops)
	}
	assert.Equal(t, 3, p.faults.Dropped())
}

func TestOnlyChangesOfWorkWaitForReplicas(t *testing.T) {
	t.Parallel()
	servers := startPair(t)
	p := connect(t, servers.options(), byDefault(), timer.WaitForReplicas(1), timer.LeaseTTL(testrig.LeaseTTL))
	p.prepare()
	q := p.queue("work")
	require.NoError(t, q.After(t.Context(), "id", 0, nil))

	servers.loseReplica((*redistest.Server).Freeze)
	before := waitCalls(t, servers.admin)
	for _, calls := range []map[string]call{reads(), claims()} {
		p.together(t.Context(), calls, func(name string, err error, _ time.Duration) { assert.NoError(t, err, name) })
	}
	renewing, renewed := context.WithCancel(t.Context())
	defer renewed()
	p.client.AddHook(hooks{pipeline: func([]redis.Cmder) { renewed() }})
	stop := p.work(q, func(context.Context, task) error {
		<-renewing.Done()
		return nil
	})
	testrig.Until(t, "the task to finish", func() bool { return errors.Is(ignoring(q.Get(t.Context(), "id")), tasks.ErrNotFound) })
	stop()
	assert.Equal(t, before, waitCalls(t, servers.admin))

	p.together(t.Context(), changes(), func(name string, err error, _ time.Duration) {
		assert.ErrorContains(t, err, "may have taken effect, but too few replicas have confirmed it: 0 of 1", name)
	})
	assert.NoError(t, ignoring(p.queue("q").Get(t.Context(), "new")))
}

func TestCallsThatShareAFlightShareTheWait(t *testing.T) {
	t.Parallel()
	servers := startPair(t)
	servers.lag.Store(int64(50 * milli))
	p := connect(t, servers.options(), byDefault())
	p.put("warm")
	q, before := p.queue("q"), waitCalls(t, servers.admin)
	var callers sync.WaitGroup
	for i := range 200 {
		callers.Go(func() { assert.NoError(t, q.After(t.Context(), strconv.Itoa(i), time.Hour, nil)) })
	}
	callers.Wait()
	assert.Less(t, waitCalls(t, servers.admin)-before, 40)
}

func TestTheStoreStopsWaitingUntilAReplicaKeepsUpAgain(t *testing.T) {
	t.Parallel()
	hasty := func(o *redis.Options) { o.ReadTimeout = 400 * milli }
	for name, kind := range map[string]clientKind{
		"default":                      byDefault(),
		"a short time-out":             {hasty, byDefault().wrap},
		"wrapped and a short time-out": {hasty, clientKinds()["wrapped"].wrap},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers := startPair(t)
			p := connect(t, servers.options(), kind)
			p.putUntilWaiting()
			before := p.replicaNews()
			require.NotEmpty(t, before)
			assert.Equal(t, logWaiting, before[len(before)-1])

			servers.loseReplica((*redistest.Server).Freeze)
			began := time.Now()
			p.put("unconfirmed")
			assert.GreaterOrEqual(t, time.Since(began), 990*milli)
			assert.Equal(t, []script.WaitState{script.Stopped}, p.waitStates())
			surveys := 0
			p.client.AddHook(hook(func(cmds []redis.Cmder) {
				if slices.Contains(cmds[0].Args(), "info") {
					surveys++
				}
				assert.False(t, surveys <= 2 && cmds[len(cmds)-1].Name() == "wait", "it still waits")
			}))
			testrig.Until(t, "more looks at the replica", func() bool {
				p.put("not waited for")
				return surveys > 2
			})
			assert.Equal(t, append(before, logStopped), p.replicaNews())

			servers.replica.Thaw()
			p.putUntilWaiting()
			assert.Equal(t, append(before, logStopped, logWaiting), p.replicaNews())
		})
	}
}

// replicaNews returns what the log has said of replicas, and holds that nothing is said twice in a row.
func (p *process) replicaNews() []string {
	p.t.Helper()
	news := regexp.MustCompile(logWaiting+"|"+logStopped).FindAllString(p.log.String(), -1)
	assert.Equal(p.t, slices.Compact(slices.Clone(news)), news)
	return news
}

func TestAServerWithoutReplicasCostsNothingUntilItHasOne(t *testing.T) {
	t.Parallel()
	servers := startMaster(t)
	p := connect(t, servers.options(), byDefault())
	p.put("warm")
	q, roundTrips := p.queue("q"), 0
	p.client.AddHook(hook(func([]redis.Cmder) { roundTrips++ }))
	for i := range 100 {
		require.NoError(t, q.After(t.Context(), strconv.Itoa(i), time.Hour, nil))
	}
	assert.Equal(t, 100, roundTrips)
	assert.Zero(t, waitCalls(t, servers.admin))
	assert.Zero(t, p.log.Count("replica"))
	assert.Equal(t, []script.WaitState{script.NoReplicas}, p.waitStates())

	servers.attachReplica(t)
	testrig.Until(t, "waiting to begin", func() bool {
		p.put("id")
		return p.log.Count(logWaiting) == 1
	})
}

// asUser returns options for an account that may do all but what the rules deny.
func asUser(t *testing.T, server *redistest.Server, rules string) *redis.Options {
	t.Helper()
	name := "user" + strings.Join(strings.Fields(rules), "")
	require.NoError(t, server.Client().ACLSetUser(t.Context(), name, strings.Fields("on >secret ~* &* +@all "+rules)...).Err())
	return &redis.Options{Addr: server.Addr(), Username: name, Password: "secret"}
}

func TestAServerThatRefusesToWaitIsReported(t *testing.T) {
	t.Parallel()
	servers := startPair(t)
	p := connect(t, asUser(t, servers.master, "-wait"), byDefault())
	p.put("first")
	p.put("second")
	assert.Equal(t, 1, p.log.Count("Redis refuses to wait: NOPERM"))
	assert.Equal(t, []script.WaitState{script.Stopped}, p.waitStates())

	strict := connect(t, asUser(t, servers.master, "-wait"), byDefault(), timer.WaitForReplicas(1))
	assert.ErrorContains(t, strict.Ping(t.Context()), "Redis refuses to wait")
}

func TestWithoutInfoTheStoreFindsReplicasByWaiting(t *testing.T) {
	t.Parallel()
	servers := startMaster(t)
	alone := connect(t, asUser(t, servers.master, "-info"), byDefault())
	alone.put("first")
	waits := waitCalls(t, servers.admin)
	alone.put("second")
	assert.Equal(t, waits, waitCalls(t, servers.admin))
	assert.Equal(t, 1, alone.log.Count("INFO does not say"))

	servers = startPair(t)
	options := asUser(t, servers.master, "-info")
	options.Dialer = servers.options().Dialer
	p := connect(t, options, byDefault())
	assert.Zero(t, lostInACrash(t, servers, p, 50*milli))
	assert.Zero(t, p.log.Count(logStopped))
}

func TestWaitForReplicasFailsWithTooFew(t *testing.T) {
	t.Parallel()
	servers := startPair(t)
	assert.NoError(t, connect(t, servers.options(), byDefault(), timer.WaitForReplicas(1)).Ping(t.Context()))

	servers.waitFor.Store(int64(3 * time.Second)) // enough for the one, and it is waited out
	options := servers.options()
	options.ReadTimeout = testrig.Patience
	two := connect(t, options, byDefault(), timer.WaitForReplicas(2))
	assert.ErrorContains(t, two.queue("q").After(t.Context(), "id", 0, nil), "1 of 2 answered within 1s")
}

func TestEachMasterOfAClusterIsWaitedForOnItsOwn(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 1)
	var frozen atomic.Bool
	client := func() *redis.ClusterClient {
		options := cluster.Options()
		options.Dialer = stretchWaits(func(addr string) time.Duration {
			if frozen.Load() && addr == cluster.Servers[0].Addr() {
				return 0
			}
			return testrig.Patience
		})
		return redis.NewClusterClient(options)
	}
	const queues = 24 // enough to reach every master
	putInEach := func(p *process) (failed int) {
		var failures atomic.Int32
		var callers sync.WaitGroup
		for i := range queues {
			callers.Go(func() {
				if p.queue(strconv.Itoa(i)).After(t.Context(), "id", time.Hour, nil) != nil {
					failures.Add(1)
				}
			})
		}
		callers.Wait()
		return int(failures.Load())
	}
	lenient := newProcess(t, client())
	strict := newProcess(t, client(), timer.WaitForReplicas(1))
	hidden := newProcess(t, wrapped{client()}, timer.WaitForReplicas(1))
	testrig.Until(t, "every replica to confirm", func() bool { return strict.Ping(t.Context()) == nil })
	for _, p := range []*process{lenient, strict, hidden} {
		assert.Zero(t, putInEach(p))
	}
	assert.Equal(t, []script.WaitState{script.Waiting, script.Waiting, script.Waiting}, lenient.waitStates())

	frozen.Store(true)
	cluster.Servers[3].Freeze() // the replica of the first master
	affected := len(cluster.Servers[0].Client().Keys(t.Context(), "*tasks.payloads:*").Val())
	require.Positive(t, affected)
	assert.Equal(t, affected, putInEach(strict))
	assert.Equal(t, affected, putInEach(hidden))
	assert.Zero(t, putInEach(lenient))
	assert.ElementsMatch(t, []script.WaitState{script.Stopped, script.Waiting, script.Waiting}, lenient.waitStates())
}

func TestShortDeadlinesDoNotKeepTheStoreWaitingForADeadReplica(t *testing.T) {
	eachClient(t, func(t *testing.T, kind clientKind) {
		servers := startPair(t)
		p := connect(t, servers.options(), kind)
		p.putUntilWaiting()
		servers.loseReplica((*redistest.Server).Kill)
		q := p.queue("q")
		testrig.Until(t, "a put to succeed", func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), 400*milli)
			defer cancel()
			return q.After(ctx, "id", time.Hour, nil) == nil
		})
		testrig.Until(t, "the report", func() bool { return p.log.Count(logStopped) == 1 })
	})
}
