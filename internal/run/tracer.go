package run

import "context"

// A Tracer carries a trace from the call that puts a task to its runs.
type Tracer interface {
	// Carry returns the trace of ctx as a query string of header fields, or empty if it is in none.
	Carry(ctx context.Context) string
}

// An Origin is the trace that a task has carried to a run.
type Origin struct {
	Trace   string // as a [Tracer] gave it
	Repeats bool   // the task does, so its runs are no part of that trace
}

type originKey struct{}

// WithOrigin returns a parent for the context of a run.
func WithOrigin(ctx context.Context, o Origin) context.Context {
	return context.WithValue(ctx, originKey{}, o)
}

// OriginOf returns the origin of the task's run that ctx was made for, or the zero Origin.
func OriginOf(ctx context.Context) Origin {
	o, _ := ctx.Value(originKey{}).(Origin)
	return o
}
