// Package workload describes the work that the fault harness runs, for the processes that do it
// and for the checker that judges it.
package workload

import "time"

const (
	// Lease is the store's LeaseTTL.
	Lease = 2 * time.Second
	// RushFor is how long a node obeys Rush.
	RushFor = 400 * time.Millisecond
	// Burst is the burst of Limit.
	Burst = 3
	// QuotaSize is what Quota gives in a period.
	QuotaSize = 10
	// LaneBurst is how many tasks a node puts in one lane at once.
	LaneBurst = 6
	// Snooze is for how long a task of Lanes snoozes its lane, now and then.
	Snooze = time.Second
	// Snoozed is the error with which the history shows that.
	Snoozed = "snoozed"
	// LeaseLost is the error with which it shows timer.ErrLeaseLost.
	LeaseLost = "lease lost"
	// Repeating is the queue of the repeating tasks.
	Repeating = "repeating"

	// User is the Redis account of every process.
	User = "timer"
	// Password is its password.
	Password = "secret"
	// ACL is all that it may do.
	ACL = "~timer:* resetchannels &timer:* &__sentinel__:hello +@read +@write +@scripting +@connection +@pubsub +time +info +wait +cluster|shards +cluster|slots +cluster|nodes"

	// Timerd is the process name of all instances of timerd serve.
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

// The jobs that the released library cannot do.
var (
	Lanes  = Job{"lanes", 3000 * ms, 300 * ms} // each node adds a burst per period, and a task without a lane
	Quota  = Job{"quota", 1000 * ms, 0}
	Leader = Job{"leader", 0, Long.Work}

	EverySlotTask = Job{"every-slot-task", 500 * ms, 20 * ms} // a repeating task with CatchUpAll
	FlakyTask     = Job{"flaky-task", 1000 * ms, 20 * ms}     // one on a cron spec, whose first attempts fail
	LongTask      = Job{"long-task", 1000 * ms, Long.Work}    // one whose lease is always held

	Cron      = Job{"cron", 2000 * ms, 2 * Lease}         // the lines of a crontab, which between them have this period
	CronRerun = Job{"cron-rerun", Cron.Period, Cron.Work} // the same with --rerun
)

// Policies returns those of them that nodes do.
func Policies() []Job { return []Job{Lanes, Quota, Leader, EverySlotTask, FlakyTask, LongTask} }

// A QueueLimit converts to tasks.Limit.
type QueueLimit struct {
	Running, Starts int
	Per             time.Duration
}

// The limits of Lanes. Its bursts meet each of the four.
var (
	Total   = QueueLimit{Running: 3, Starts: 7, Per: 500 * ms}
	PerLane = QueueLimit{Running: 2, Starts: 4, Per: 500 * ms}
)

// The timers that only a node with Extras runs. The checker knows no rules for them.
var (
	Retried  = Job{"retried", 1000 * ms, 20 * ms} // its first attempts fail
	Doomed   = Job{"doomed", 1400 * ms, 20 * ms}  // all its attempts fail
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

// Recurring returns the jobs of every version that never run out of work.
func Recurring() []Job {
	return []Job{EverySlot, Latest, Long, Careful, Edited, OnceEvery, Limit, Scheduled, Window, Tasks, Webhooks, Polls}
}

// Nodes returns the names of the nodes. A node keeps its name when it is restarted.
func Nodes() []string { return []string{"node1", "node2", "node3"} }

// CronHosts returns the names of the instances of timerd cron.
func CronHosts() []string { return []string{"cron1", "cron2"} }

// Timeouts says how a Redis client bounds its dials, reads and writes.
type Timeouts string

// The settings.
const (
	ShortTimeouts   Timeouts = "short" // a second, for nodes
	DefaultTimeouts Timeouts = "default"
	NoTimeouts      Timeouts = "no"
)

// Resume returns how soon after a fault every job must have run again.
func (t Timeouts) Resume() time.Duration {
	if t == ShortTimeouts {
		return 8 * time.Second
	}
	return 2*time.Second + 12*time.Second + Lease // as docs/guarantees.md adds it up
}

// A Node is the configuration of one process.
type Node struct {
	Name     string
	History  string // the file
	Seed     uint64
	Deploy   int // how many rolling restarts there have been
	Extras   bool
	Policies bool
	Timeouts Timeouts

	Addrs      []string
	MasterName string // for Sentinel
	Cluster    bool
}

// An Order is a line on a node's standard input.
type Order string

// The orders, beside those of package network.
const (
	HoldReports    Order = "hold-reports"    // block every OnError
	ReleaseReports Order = "release-reports" // let them return
	Rush           Order = "rush"            // add and cancel tasks at a high rate, for RushFor
	Drain          Order = "drain"           // add no more tasks
	Stop           Order = "stop"            // end all work, look for leaks, and say Idle

	// A node says when it has obeyed one of these.
	PauseJob  Order = "pause"   // the job Operated
	ResumeJob Order = "resume"  // the same
	RunJob    Order = "run-now" // the same
	Survey    Order = "survey"  // read all that an operator can
	Probe     Order = "probe"   // make every call on the queue Probed
)
