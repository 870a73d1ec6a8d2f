package tracing_test

import (
	"context"
	"fmt"

	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/timer/timer/tasks"
	"github.com/timer/timer/timertest"
	"github.com/timer/timer/tracing"
)

func ExampleOpenTelemetry() {
	provider := sdk.NewTracerProvider()
	server := timertest.NewServer()
	defer server.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	traces := tracing.OpenTelemetry(tracing.TracerProvider(provider))
	mail, _ := tasks.New[string](server.Store(traces), "mail") // or timer.NewStore(client, traces)

	request, span := provider.Tracer("shop").Start(ctx, "POST /orders")
	_ = mail.After(request, "receipt-17", 0, "ada@example.com")
	span.End()

	_ = mail.Work(ctx, func(ctx context.Context, task tasks.Task[string]) error {
		sameTrace := trace.SpanContextFromContext(ctx).TraceID() == span.SpanContext().TraceID()
		fmt.Println(task.ID, "is in the request's trace:", sameTrace)
		stop()
		return nil
	})
	// Output: receipt-17 is in the request's trace: true
}
