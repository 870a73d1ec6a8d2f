// Package tasks runs work at a later time, durably: a task is kept in Redis
// under an id, where any process can move or cancel it, until a worker has run
// it with success.
//
// A task runs exactly once when nothing fails, and at least once otherwise: if a
// worker dies after the work but before recording it, another does it again.
// Make handlers safe to repeat. Tasks last as long as Redis keeps its writes.
//
// No task runs before it is due, by Redis's clock, and the tasks of a lane are
// handed out in order of due time. Lanes take turns, within any [Limit]. One id has one run at a time; [timer.RunFrom] gives the
// handler a fencing token against a frozen process that overlaps its successor.
package tasks
