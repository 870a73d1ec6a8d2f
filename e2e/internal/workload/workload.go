// Package workload describes the work that the fault harness runs, for the processes that do it
// and for the checker that judges it.
package workload

import "time"

const (
	// Lease is the store's LeaseTTL.
	Lease = 2 * time.Second
	// Timeout bounds each dial, read and write of a node's Redis client.
	Timeout = time.Second
	// Resume is how soon after a fault every job must have run again.
	Resume = 8 * time.Second
	// RushFor is how long a node obeys Rush.
	RushFor = 400 * time.Millisecond
	// Burst is the burst of Limit.
	Burst = 3

	// User is the Redis account of every process.
	User = "timer"
	// Password is its password.
	Password = "secret"
	// ACL is all that it may do.
	ACL = "~timer:* resetchannels &timer:* &__sentinel__:hello +@read +@write +@scripting +@connection +@pubsub +time +info +wait +cluster|shards +cluster|slots +cluster|nodes"

	// Timerd is the process name of all instances of timerd.
	Timerd = "timerd"
)

// A Job is one name in the store.
type Job struct {
	Name   string
	Period time.Duration
	Work   time.Duration // how long a run takes
}

const ms = time.Millisecond

// The jobs.
var (
	EverySlot = Job{"every-slot", 250 * ms, 20 * ms}   // a timer with CatchUpAll
	Latest    = Job{"latest", 300 * ms, 100 * ms}      // a timer with no options
	Long      = Job{"long", 1000 * ms, Lease + 200*ms} // a timer whose lease is always held, and needs renewing
	Careful   = Job{"careful", 400 * ms, 200 * ms}     // a timer with AtMostOnce
	Edited    = Job{"edited", 400 * ms, 20 * ms}       // a calendar timer whose schedule changes with each deploy
	OneShot   = Job{"one-shot", 4000 * ms, 500 * ms}

	OnceEvery = Job{"once-every", 300 * ms, 100 * ms}
	Limit     = Job{"limit", 200 * ms, 0}
	Scheduled = Job{"scheduled", 500 * ms, 100 * ms}
	Window    = Job{"window", 400 * ms, 100 * ms} // its width changes with each deploy

	Tasks    = Job{"tasks", 250 * ms, 50 * ms} // each node adds one per period
	Webhooks = Job{"webhooks", 250 * ms, 0}    // through timerd
	Polls    = Job{"polls", 250 * ms, 0}       // through timerd
)

// The timers that only a node with Extras runs. The checker knows no rules for them.
var (
	Retried  = Job{"retried", 600 * ms, 20 * ms}  // its first attempts fail
	Doomed   = Job{"doomed", 900 * ms, 20 * ms}   // all its attempts fail
	Operated = Job{"operated", 200 * ms, 20 * ms} // orders pause it and run it
)

// What Retried and Doomed give to Retry.
const (
	Attempts   = 3
	FirstPause = 200 * ms
)

// Extras returns those timers.
func Extras() []Job { return []Job{Retried, Doomed, Operated} }

// The order Probe is for a queue and a task in it.
const (
	Probed     = "probed"
	ProbedTask = "plain"
)

// Recurring returns the jobs that never run out of work.
func Recurring() []Job {
	return []Job{EverySlot, Latest, Long, Careful, Edited, OnceEvery, Limit, Scheduled, Window, Tasks, Webhooks, Polls}
}

// Nodes returns the names of the nodes. A node keeps its name when it is restarted.
func Nodes() []string { return []string{"node1", "node2", "node3"} }

// A Node is the configuration of one process.
type Node struct {
	Name    string
	History string // the file
	Seed    uint64
	Deploy  int           // how many rolling restarts there have been
	Skew    time.Duration // of its time.Now
	Extras  bool

	Addrs      []string
	MasterName string // for Sentinel
	Cluster    bool
}

// An Order is a line on a node's standard input.
type Order string

// The orders. The first seven are for its network.
const (
	DropReplies    Order = "drop-replies"
	DelayReplies   Order = "delay-replies"
	SilenceReplies Order = "silence-replies"
	Silence        Order = "silence"
	Strand         Order = "strand"
	Cut            Order = "cut"
	Heal           Order = "heal"
	Rush           Order = "rush"  // add and cancel tasks at a high rate, for RushFor
	Drain          Order = "drain" // add no more tasks
	Stop           Order = "stop"  // end all work, look for leaks, and say Idle

	// A node says when it has obeyed one of these.
	PauseJob  Order = "pause"   // the job Operated
	ResumeJob Order = "resume"  // the same
	RunJob    Order = "run-now" // the same
	Survey    Order = "survey"  // read all that an operator can
	Probe     Order = "probe"   // make every call on the queue Probed
)
