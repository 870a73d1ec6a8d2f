package server_test

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/otel/propagation"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/timer/timer/internal/testrig"
	"github.com/timer/timer/server"
	"github.com/timer/timer/tracing"
)

const traceparent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"

func TestARequestsTraceIsPassedOn(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		s, e := w.serve(server.Config{}), listen(t, nil)
		long := "a=1," + strings.Repeat("b", 600) + "=2"
		for _, c := range []struct{ parent, state, wantParent, wantState string }{
			{traceparent, `a=1,b="2"`, traceparent, `a=1,b="2"`},
			{traceparent, long, traceparent, "a=1"},
			{traceparent, "a=é", traceparent, ""},
			{"", "a=1", "", ""},
			{"nonsense", "a=1", "", ""},
			{"00-00000000000000000000000000000000-00f067aa0ba902b7-01", "", "", ""},
		} {
			header := []string{"Traceparent", c.parent, "Tracestate", c.state}
			s.ok("POST /api/enqueue", `{"webhook":"`+e.URL+`"}`, header...)
			s.ok("POST /task/c", `{"key":1,"delay":"0s","handler":"`+e.URL+`"}`, header...)
			for range 2 {
				got := e.next().Header
				assert.Equal(t, []string{c.wantParent, c.wantState}, []string{got.Get("Traceparent"), got.Get("Tracestate")})
			}
			s.ok("POST /api/enqueue", `{}`, header...)
			assert.Equal(t, c.wantParent, s.poll("")[0].Traceparent)
		}
	})
}

func TestWithATracerOneTraceRunsFromTheRequestThroughTheAttemptToTheWebhook(t *testing.T) {
	each(t, func(t *testing.T, w world) {
		spans := tracetest.NewInMemoryExporter()
		provider := sdk.NewTracerProvider(sdk.WithSyncer(spans))
		traced := tracing.OpenTelemetry(tracing.TracerProvider(provider), tracing.Propagator(propagation.TraceContext{}))
		s, e := serve(t, w.client(), server.Config{}, traced), listen(t, nil)
		check := func(parent trace.SpanContext) {
			sent := e.next().Header.Get("Traceparent")
			s.awaitQueue(isEmpty)
			testrig.Until(t, "the attempt's span", func() bool { return len(spans.GetSpans()) == 1 })
			attempt := spans.GetSpans()[0]
			assert.Equal(t, parent.SpanID(), attempt.Parent.SpanID())
			assert.Equal(t, fmt.Sprintf("00-%s-%s-01", parent.TraceID(), attempt.SpanContext.SpanID()), sent)
			spans.Reset()
		}
		body := `{"webhook":"` + e.URL + `"}`
		s.ok("POST /api/enqueue", body, "Traceparent", traceparent)
		check(trace.SpanContextFromContext(propagation.TraceContext{}.Extract(t.Context(), propagation.MapCarrier{"traceparent": traceparent})))

		ctx, own := provider.Tracer("test").Start(t.Context(), "the application's span for the request")
		defer own.End()
		s.api.ServeHTTP(httptest.NewRecorder(), localRequest("POST /api/enqueue", strings.NewReader(body), "Traceparent", traceparent).WithContext(ctx))
		check(own.SpanContext())
	})
}
