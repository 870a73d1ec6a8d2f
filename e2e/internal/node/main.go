// Node is one process of the fault harness. It runs every kind of work on a shared store, writes
// what it does to the history, and takes orders on its standard input.
//
// It is also built on the released library, with the tag "released", so only policies.go uses anything newer.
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
	"github.com/timer/timer/e2e/internal/network"
	"github.com/timer/timer/e2e/internal/workload"
	"github.com/timer/timer/tasks"
)

type node struct {
	workload.Node
	log         *history.Log
	link        *network.Link
	reportsHeld atomic.Bool
	client      redis.UniversalClient
	store       *timer.Store
	working     sync.WaitGroup
	draining    atomic.Bool
	queue       *tasks.Queue[errand]
	idsMade     atomic.Int64
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	terminated, release := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer release()
	n := &node{}
	if err := json.Unmarshal([]byte(os.Args[1]), &n.Node); err != nil {
		return err
	}
	n.log, err = history.Open(n.History, n.Name)
	if err != nil {
		return err
	}
	go n.log.WatchOwnStalls()
	n.log.Add(history.Event{Op: history.Started})
	n.link = network.New(n.Seed, func(dropped int) { n.log.Add(history.Event{Op: history.Dropped, Count: dropped}) })

	options := &redis.UniversalOptions{
		Addrs: n.Addrs, MasterName: n.MasterName, IsClusterMode: n.Cluster,
		Username: workload.User, Password: workload.Password, Dialer: n.link.Dial,
		PoolSize: 20, ContextTimeoutEnabled: n.Seed%2 == 0, Protocol: 2 + int(n.Seed/2%2),
	}
	switch n.Timeouts {
	case workload.ShortTimeouts:
		options.DialTimeout, options.ReadTimeout = time.Second, time.Second
	case workload.NoTimeouts:
		options.ReadTimeout, options.WriteTimeout = -1, -1
	}
	n.client = redis.NewUniversalClient(options)
	n.store, err = timer.NewStore(n.client, timer.LeaseTTL(workload.Lease))
	if err != nil {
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
	if n.Policies {
		if err := n.startPolicies(ctx); err != nil {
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

func (n *node) obey(ctx context.Context, stop func()) {
	for orders := bufio.NewScanner(os.Stdin); orders.Scan(); {
		if n.link.Obey(orders.Text()) {
			continue
		}
		switch order := workload.Order(orders.Text()); order {
		case workload.HoldReports, workload.ReleaseReports:
			n.reportsHeld.Store(order == workload.HoldReports)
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

// newID returns a name that no process has used.
func (n *node) newID() string { return fmt.Sprintf("%s-%d-%d", n.Name, os.Getpid(), n.idsMade.Add(1)) }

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
		leak = n.leak()
		if leak == "" {
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
	n.log.Add(history.Event{Op: history.Flaw, Error: leak})
}

// harnessFrame matches the parts of a stack trace that name the module but are not the library.
var harnessFrame = regexp.MustCompile(`(?m)^\t.*|.*/timer/(e2e|internal/testrig/redistest|internal/memredis).*`)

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
