package main

import "context"

// scenarios lists everything that can be measured, in the order in which it
// runs. To add one, write a file with a function like [baseline] and name it here.
func scenarios() []scenario {
	return []scenario{
		baseline(),
		nodeWideCron(),
		timerRuns(),
		timerCalls(),
		timersMixed(),
		timersBlocking(),
		timersUnderContext(),
		timersAttached(),
		timersOnCron(),
		timersOnOwnSpecs(),
		limitDistinct(),
		limitHot(),
		limitLone(),
		limitVaried(),
		quotaSpeed(),
		quotaMillion(),
		scheduledCalls(),
		windowBackfill(),
		clusterLimits(),
		tasksSchedule(),
		tasksReplica(),
		tasksDrain(),
		tasksLateness(),
		tasksVaried(),
		tasksBacklog(),
		tasksCalls(),
		tasksIdle(),
		tasksCrash(),
		lanesSpeed(),
		lanesFlood(),
		lanesBacklog(),
		lanesMillion(),
		schedulesSpeed(),
		schedulesAtRest(),
		commands(),
		dashboardPages(),
		httpEnqueue(),
		httpDeliver(),
		httpWake(),
		httpIdle(),
		httpHanging(),
		httpMemory(),
		httpRoutes(),
	}
}

// A scenario is a group of measurements that share a Redis server.
type scenario struct {
	// name selects it on the command line. Names with a common start, like
	// "limit/hot" and "limit/lone", can be selected together as "limit".
	name  string
	about string
	run   func(b *bench) error

	// children are the programs that run may start with [bench.spawn].
	children map[string]childFunc
}

// A childFunc is the body of a child process. Its context ends when the parent
// calls [child.stop] or dies. Its figures go to the parent.
type childFunc func(ctx context.Context, args []string) (figures, error)
