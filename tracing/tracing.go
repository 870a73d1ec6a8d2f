// Package tracing gives every run an OpenTelemetry span, and carries the trace of the
// call that puts a task to its handler, in whatever process. It links only the API: the
// application sets up the SDK and its exporter.
package tracing

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/run"
)

const (
	scope = "github.com/timer/timer/tracing"

	// maxField bounds a carried field, such as baggage, since every task stores its own.
	maxField = 1024
)

// An Option is a setting for [OpenTelemetry].
type Option func(*tracer)

// TracerProvider sets where spans come from. The default is the global provider.
func TracerProvider(p trace.TracerProvider) Option { return func(t *tracer) { t.provider = p } }

// Propagator sets how a trace is stored with a task. The default is the global
// propagator, or W3C Trace Context while none is set. A field of over 1 KiB is left out.
func Propagator(p propagation.TextMapPropagator) Option { return func(t *tracer) { t.propagator = p } }

// OpenTelemetry returns an option for [timer.NewStore] that gives every attempt a span,
// which the callback finds in its context. Give it to the stores that put tasks, and to
// those that work on them.
//
// A task's span is a child of the call that put it. The run of a repeating task or of a
// timer begins a trace of its own, and links to that call. A helper's is its caller's child.
func OpenTelemetry(opts ...Option) timer.StoreOption {
	t := new(tracer)
	for _, opt := range opts {
		if opt != nil {
			opt(t)
		}
	}
	return struct {
		timer.StoreOption
		run.Tracer
	}{timer.Observe(t.observe), t}
}

// A tracer looks the global settings up at each use, so they may be made after the store.
type tracer struct {
	provider   trace.TracerProvider
	propagator propagation.TextMapPropagator
}

func (t *tracer) currentProvider() trace.TracerProvider {
	if t.provider != nil {
		return t.provider
	}
	return otel.GetTracerProvider()
}

func (t *tracer) currentPropagator() propagation.TextMapPropagator {
	if t.propagator != nil {
		return t.propagator
	}
	if global := otel.GetTextMapPropagator(); len(global.Fields()) > 0 {
		return global
	}
	return propagation.TraceContext{}
}

// Carry implements [run.Tracer].
func (t *tracer) Carry(ctx context.Context) string {
	fields := url.Values{}
	t.currentPropagator().Inject(ctx, carrier{fields})
	maps.DeleteFunc(fields, func(_ string, values []string) bool { return len(values[0]) > maxField })
	return fields.Encode()
}

// A carrier is a propagation.TextMapCarrier.
type carrier struct{ url.Values }

func (c carrier) Keys() []string { return slices.Collect(maps.Keys(c.Values)) }

func (t *tracer) observe(ctx context.Context, kind timer.Kind, late time.Duration) (context.Context, func(timer.Outcome, error)) {
	r := timer.RunFrom(ctx)
	opts := []trace.SpanStartOption{trace.WithAttributes(attributes(kind, r, late)...)}
	switch kind { //nolint:exhaustive // The others run apart from the call that made them.
	case timer.KindRateLimit, timer.KindSchedule, timer.KindWindow:
	case timer.KindQueue:
		ctx, opts = t.continueTrace(ctx, append(opts, trace.WithSpanKind(trace.SpanKindConsumer)))
	default:
		opts = linkingTo(ctx, opts)
	}
	ctx, span := t.currentProvider().Tracer(scope).Start(ctx, string(kind)+" "+validUTF8(r.Name), opts...) //nolint:spancheck // The function below ends it.
	return ctx, func(outcome timer.Outcome, err error) {
		defer span.End()
		span.SetAttributes(attribute.String("timer.outcome", string(outcome)))
		if err != nil && outcome != timer.OutcomeOK && outcome != timer.OutcomeSnoozed {
			span.SetStatus(codes.Error, validUTF8(fmt.Sprint(err)))
		}
	}
}

// continueTrace ties a task's span to the call that put it, and never to the call of Work.
func (t *tracer) continueTrace(ctx context.Context, opts []trace.SpanStartOption) (context.Context, []trace.SpanStartOption) {
	origin := run.OriginOf(ctx)
	fields, _ := url.ParseQuery(origin.Trace) // what cannot be read is no trace
	ctx = trace.ContextWithSpanContext(ctx, trace.SpanContext{})
	caller := t.currentPropagator().Extract(ctx, carrier{fields})
	if origin.Repeats {
		return ctx, linkingTo(caller, opts)
	}
	return caller, opts
}

// linkingTo makes a span begin a trace, with a link to the span of ctx if there is one.
func linkingTo(ctx context.Context, opts []trace.SpanStartOption) []trace.SpanStartOption {
	if link := trace.LinkFromContext(ctx); link.SpanContext.IsValid() {
		opts = append(opts, trace.WithLinks(link))
	}
	return append(opts, trace.WithNewRoot())
}

func attributes(kind timer.Kind, r timer.Run, late time.Duration) []attribute.KeyValue {
	all := []attribute.KeyValue{
		attribute.String("timer.kind", string(kind)),
		attribute.String("timer.name", validUTF8(r.Name)),
		attribute.Int("timer.attempt", r.Attempt),
		attribute.Float64("timer.late_seconds", late.Seconds()),
	}
	if !r.Planned.IsZero() {
		all = append(all, attribute.String("timer.planned", r.Planned.Format(time.RFC3339Nano)))
	}
	if r.TaskID != "" {
		all = append(all, attribute.String("timer.task_id", validUTF8(r.TaskID)))
	}
	return all
}

// validUTF8 makes a user's text UTF-8, without which an exporter drops a whole batch of spans.
func validUTF8(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
