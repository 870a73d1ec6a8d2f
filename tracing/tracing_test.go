package tracing_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/timer/timer"
	"github.com/timer/timer/internal/store"
	"github.com/timer/timer/internal/testrig/redistest"
	"github.com/timer/timer/tasks"
	"github.com/timer/timer/timertest"
	"github.com/timer/timer/tracing"
)

type (
	task = tasks.Task[[]byte]
	spec = tasks.Spec[[]byte]
)

// A site is processes on one Redis, and the spans that they have ended.
type site struct {
	*testing.T
	redis    *redistest.Redis
	spans    *tracetest.InMemoryExporter
	provider *sdk.TracerProvider
}

func newSite(t *testing.T, r *redistest.Redis) *site {
	spans := tracetest.NewInMemoryExporter()
	return &site{t, r, spans, sdk.NewTracerProvider(sdk.WithSyncer(spans))}
}

func each(t *testing.T, test func(s *site)) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, r *redistest.Redis) { test(newSite(t, r)) })
}

func (s *site) store(opts ...tracing.Option) *timer.Store {
	option := tracing.OpenTelemetry(append(opts, tracing.TracerProvider(s.provider))...)
	st, err := timer.NewStore(s.redis.Client(), option, timer.Logger(slog.New(slog.DiscardHandler)))
	require.NoError(s, err)
	s.Cleanup((*store.Store)(st).Backend().Stop)
	return st
}

func (s *site) queue(st *timer.Store) *tasks.Queue[[]byte] {
	q, err := tasks.New[[]byte](st, "mail")
	require.NoError(s, err)
	return q
}

// request returns the context of a span that stays open.
func (s *site) request() (context.Context, trace.SpanContext) {
	ctx, span := s.provider.Tracer("test").Start(s.Context(), "request") //nolint:spancheck // It is not to be exported.
	return ctx, span.SpanContext()                                       //nolint:spancheck // As above.
}

// work runs so many attempts, under a span of its own, and returns theirs.
func (s *site) work(q *tasks.Queue[[]byte], attempts int, handle func(context.Context, task) error) tracetest.SpanStubs {
	s.spans.Reset()
	ctx, _ := s.request()
	ctx, stop := context.WithTimeout(ctx, time.Minute)
	defer stop()
	left := attempts
	require.NoError(s, q.Work(ctx, func(ctx context.Context, t task) error {
		left--
		if left == 0 {
			stop()
		}
		return handle(ctx, t)
	}, tasks.Concurrency(1), tasks.Backoff(func(int) time.Duration { return 0 })))
	require.Len(s, s.spans.GetSpans(), attempts)
	return s.spans.GetSpans()
}

func succeed(context.Context, task) error { return nil }

func attributes(span tracetest.SpanStub, keys ...string) (values []string) {
	for _, key := range keys {
		for _, a := range span.Attributes {
			if string(a.Key) == "timer."+key {
				values = append(values, a.Value.String())
			}
		}
	}
	return values
}

func TestEveryAttemptOfATaskIsInTheTraceThatPutIt(t *testing.T) {
	each(t, func(s *site) {
		ctx, request := s.request()
		require.NoError(s, s.queue(s.store()).After(ctx, "a\xff", 0, []byte("payload")))
		results := []error{tasks.Snooze(0), errors.New("boom"), nil}
		var seen []trace.SpanContext
		spans := s.work(s.queue(s.store()), 3, func(ctx context.Context, t task) error {
			assert.Equal(s, "payload", string(t.Payload))
			seen = append(seen, trace.SpanContextFromContext(ctx))
			return results[len(seen)-1]
		})
		for i, want := range [][]string{{"1", "snoozed"}, {"1", "error"}, {"2", "ok"}} {
			span := spans[i]
			assert.Equal(s, []any{"queue mail", trace.SpanKindConsumer, seen[i]}, []any{span.Name, span.SpanKind, span.SpanContext})
			assert.Equal(s, []any{request.TraceID(), request.SpanID()}, []any{span.SpanContext.TraceID(), span.Parent.SpanID()})
			assert.Equal(s, append(want, "mail", "a\uFFFD"), attributes(span, "attempt", "outcome", "name", "task_id"))
		}
		assert.Equal(s, []sdk.Status{{}, {Code: codes.Error, Description: "boom"}, {}}, []sdk.Status{spans[0].Status, spans[1].Status, spans[2].Status})
	})
}

func TestATaskHasTheTraceOfItsLatestPut(t *testing.T) {
	each(t, func(s *site) {
		q := s.queue(s.store())
		first, _ := s.request()
		second, request := s.request()
		require.NoError(s, q.Put(first, spec{ID: "a", Lane: "x"}, spec{ID: "c"}))
		require.NoError(s, q.Put(second, spec{ID: "a", Lane: "x"}))
		_, err := q.Add(second, spec{ID: "b"})
		require.NoError(s, err)
		_, err = q.Reset(first, "b", 0)
		require.NoError(s, err)
		require.NoError(s, q.Put(s.Context(), spec{ID: "c"}))

		for _, span := range s.work(q, 3, succeed) {
			if attributes(span, "task_id")[0] == "c" {
				assert.False(s, span.Parent.IsValid(), "it begins a trace, whatever span the worker is in")
			} else {
				assert.Equal(s, request.SpanID(), span.Parent.SpanID())
			}
		}
	})
}

func TestOnlyATraceChangesAQueuesFormat(t *testing.T) {
	each(t, func(s *site) {
		q, client := s.queue(s.store()), s.redis.Client()
		traced, _ := s.request()
		for i, ctx := range []context.Context{s.Context(), traced} {
			require.NoError(s, q.Put(ctx, spec{ID: "a"}))
			meta := client.Keys(ctx, "*tasks.meta:mail").Val()[0]
			assert.Equal(s, "12"[i:i+1], client.HGet(ctx, meta, "format").Val())
		}
	})
}

func TestTheRunsOfARepeatingTaskLinkToItsPut(t *testing.T) {
	each(t, func(s *site) {
		ctx, request := s.request()
		require.NoError(s, s.queue(s.store()).Put(ctx, spec{ID: "a", Repeat: tasks.Repeat{Every: 10 * time.Millisecond}}))
		spans := s.work(s.queue(s.store()), 2, succeed)
		for _, span := range spans {
			assert.False(s, span.Parent.IsValid())
			require.Len(s, span.Links, 1)
			assert.Equal(s, request.SpanID(), span.Links[0].SpanContext.SpanID())
		}
		assert.NotEqual(s, spans[0].SpanContext.TraceID(), spans[1].SpanContext.TraceID())
	})
}

func TestBaggageIsCarriedUnlessItIsLarge(t *testing.T) {
	each(t, func(s *site) {
		q := s.queue(s.store(tracing.Propagator(propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{}))))
		for tenant, want := range map[string]string{"a%2Cb%20c": "a,b c", strings.Repeat("x", 2000): ""} {
			bag, err := baggage.Parse("tenant=" + tenant)
			require.NoError(s, err)
			ctx, request := s.request()
			require.NoError(s, q.Put(baggage.ContextWithBaggage(ctx, bag), spec{ID: "a"}))
			spans := s.work(q, 1, func(ctx context.Context, _ task) error {
				assert.Equal(s, want, baggage.FromContext(ctx).Member("tenant").Value())
				return nil
			})
			assert.Equal(s, request.SpanID(), spans[0].Parent.SpanID())
		}
	})
}

func TestAHelpersSpanIsItsCallersChildAndATimersLinksToIt(t *testing.T) {
	each(t, func(s *site) {
		st := s.store()
		ctx, request := s.request()
		_, err := st.RateLimit("digest").OnceEvery(ctx, time.Hour, func(context.Context) error { return nil })
		require.NoError(s, err)
		t, err := timer.New(ctx, time.Millisecond, func(context.Context) error { panic("boom") }, timer.NodeWide(st, "sweep"))
		require.NoError(s, err)
		<-t.Done()

		spans := s.spans.GetSpans()
		require.Len(s, spans, 2)
		assert.Equal(s, []any{"ratelimit digest", request.SpanID()}, []any{spans[0].Name, spans[0].Parent.SpanID()})
		assert.Equal(s, []any{"timer sweep", false, codes.Error}, []any{spans[1].Name, spans[1].Parent.IsValid(), spans[1].Status.Code})
		assert.Equal(s, request.SpanID(), spans[1].Links[0].SpanContext.SpanID())
	})
}

func TestTheGlobalSettingsApplyAlsoIfTheyComeAfterTheStore(t *testing.T) { //nolint:paralleltest // It sets them.
	s := newSite(t, nil)
	q := s.queue(timertest.NewStore(t, tracing.OpenTelemetry()))
	otel.SetTracerProvider(s.provider)
	otel.SetTextMapPropagator(propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{}))
	bag, err := baggage.Parse("tenant=acme")
	require.NoError(t, err)
	ctx, request := s.request()
	require.NoError(t, q.Put(baggage.ContextWithBaggage(ctx, bag), spec{ID: "a"}))
	spans := s.work(q, 1, func(ctx context.Context, _ task) error {
		assert.Equal(t, bag, baggage.FromContext(ctx))
		return nil
	})
	assert.Equal(t, request.SpanID(), spans[0].Parent.SpanID())
}
