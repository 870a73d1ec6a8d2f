// Node is one process of the fault harness. It runs every kind of work on a shared store, writes
// what it does to the history, and takes orders on its standard input.
//
// It is also built on the released library, so it uses nothing newer.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/timer/timer"
	"github.com/timer/timer/e2e/internal/history"
	"github.com/timer/timer/e2e/internal/workload"
	"github.com/timer/timer/internal/redistest"
	"github.com/timer/timer/tasks"
)

type node struct {
	workload.Node
	log        *history.Log
	network    *redistest.Faults
	client     redis.UniversalClient
	store      *timer.Store
	working    sync.WaitGroup
	draining   atomic.Bool
	queue      *tasks.Queue[errand]
	tasksAdded atomic.Int64
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	terminated, release := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer release()
	n := &node{network: redistest.NewFaults(nil)}
	if err := json.Unmarshal([]byte(os.Args[1]), &n.Node); err != nil {
		return err
	}
	if skew := time.Now().Round(0).Sub(history.Now()); (skew - n.Skew).Abs() > 30*time.Second {
		return fmt.Errorf("the clock is off by %v, not by %v", skew, n.Skew)
	}
	if n.log, err = history.Open(n.History, n.Name); err != nil {
		return err
	}
	go n.watchStalls()

	n.client = redis.NewUniversalClient(&redis.UniversalOptions{
		Addrs: n.Addrs, MasterName: n.MasterName, IsClusterMode: n.Cluster,
		Username: workload.User, Password: workload.Password,
		Dialer: n.network.Dial, DialTimeout: workload.Timeout, ReadTimeout: workload.Timeout,
		PoolSize: 20, ContextTimeoutEnabled: n.Seed%2 == 0, Protocol: 2 + int(n.Seed/2%2),
	})
	if n.store, err = timer.NewStore(n.client, timer.LeaseTTL(workload.Lease)); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(terminated)
	defer stop()
	if err := n.startTimers(ctx); err != nil {
		return err
	}
	if n.Extras {
		if err := n.startExtras(ctx); err != nil {
			return err
		}
	}
	n.startHelpers(ctx)
	if err := n.startTasks(ctx); err != nil {
		return err
	}
	go n.obey(ctx, stop)

	<-terminated.Done()
	n.working.Wait()
	return nil
}

func (n *node) watchStalls() {
	n.log.WatchStalls(nil, "", 25*time.Millisecond, func() bool { return true })
}

func (n *node) obey(ctx context.Context, stop func()) {
	counted := 0
	for orders := bufio.NewScanner(os.Stdin); orders.Scan(); {
		switch order := workload.Order(orders.Text()); order {
		case workload.DropReplies:
			n.network.DropEvery(n.random("drops"), 0.2)
		case workload.DelayReplies:
			n.network.Delay(workload.Lease / 3)
		case workload.SilenceReplies:
			n.network.SilenceReplies()
		case workload.Silence:
			n.network.Silence()
		case workload.Strand:
			n.network.Strand()
		case workload.Cut:
			n.network.Cut()
		case workload.Heal:
			n.network.Heal()
			n.log.Add(history.Event{Op: history.Dropped, Count: n.network.Dropped() - counted})
			counted = n.network.Dropped()
		case workload.Rush:
			go n.rush(ctx)
		case workload.Drain:
			n.draining.Store(true)
		case workload.Stop:
			stop()
			n.working.Wait()
			n.lookForLeaks()
			n.log.Add(history.Event{Op: history.Idle})
		default:
			n.operate(ctx, order)
		}
	}
}

// random returns the node's seeded generator for one purpose.
func (n *node) random(purpose string) *rand.Rand {
	var seed [32]byte
	copy(seed[:], fmt.Sprint(n.Seed, purpose))
	return rand.New(rand.NewChaCha8(seed))
}

// lookForLeaks adds a Flaw unless the library lets go of its goroutines and connections.
func (n *node) lookForLeaks() {
	var leak string
	for range 200 {
		if leak = n.leak(); leak == "" {
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
	n.log.Add(history.Event{Op: history.Flaw, Error: leak})
}

// harnessFrame matches the parts of a stack trace that name the module but are not the library.
var harnessFrame = regexp.MustCompile(`(?m)^\t.*|.*/timer/(e2e|internal/redistest|internal/memredis).*`)

func (n *node) leak() string {
	stacks := make([]byte, 1<<20)
	for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
		if strings.Contains(harnessFrame.ReplaceAllString(stack, ""), "github.com/timer/timer") {
			return "a goroutine is left: " + stack
		}
	}
	if pool := n.client.PoolStats(); pool.TotalConns != pool.IdleConns {
		return fmt.Sprintf("%d connections are still in use", pool.TotalConns-pool.IdleConns)
	}
	return ""
}
