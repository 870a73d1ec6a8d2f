// Package timer runs things on time, in one process or in exactly one of many.
//
// It does not promise that work happens exactly once come what may. A process
// can die between doing a job and recording it, a frozen one can wake up after
// its successor has started, and a Redis failover can lose the latest writes.
// It promises that nothing runs early, that at most one run holds a name's
// lease, that interrupted work is taken over, and that each claim has a higher
// [Run].Token than the last, with which a database can turn a former holder
// away.
//
// # In one process
//
// [New] fires once, [Every] at a fixed rate, and [At] on a calendar from [Cron]
// or [Daily]. [Attach] ties a timer to the life of an object. A timer never
// overlaps itself, survives a panic in its callback, and ends with its context.
// A [Group] makes very many timers cheap, and shuts them down together.
//
// # In one process of many
//
// Give the same timer [NodeWide], with a [Store] on Redis, and each slot runs
// in one of the processes that started it. The slots live in Redis, so restarts
// and deploys neither reset nor repeat them.
//
// Three helpers do the same for a job that your own code calls: [RateLimit]
// runs it once per period, [Scheduled] once per slot of a calendar, and
// [SlidingWindow] once for each window of time. A [Quota] allows so much in any
// span of time, and [Store.Lead] keeps a job that never ends running in one process.
//
// [Store.Jobs] and [Job] tell how jobs are doing, and pause, run or interrupt them
// from any process. [Status.Health] says whether one needs attention.
// [Observe] hooks in traces and metrics.
//
// # Other packages
//
// Package tasks has durable delayed tasks on the same store, and package server
// offers them over HTTP. Packages dashboard, metrics and tracing show it all.
// Package timertest is a store for tests, which works inside [testing/synctest].
package timer
