package server

import (
	"context"
	"net/http"
	"net/url"

	"github.com/timer/timer/internal/webhook"
)

// requestTrace returns the trace that a request's job carries to its receiver. If the store
// has a tracer, it also returns the text by which a delivery's span joins that trace.
func (s *Server) requestTrace(r *http.Request) (trace webhook.Trace, carried string) {
	trace = webhook.TraceOf(r.Header)
	if s.backend.Tracer == nil {
		return trace, ""
	}
	// The application may have begun a span for the request.
	if own, carried := s.traceIn(r.Context()); own.Parent != "" {
		return own, carried
	}
	if trace.Parent == "" {
		return trace, ""
	}
	return trace, url.Values{"traceparent": {trace.Parent}, "tracestate": {trace.State}}.Encode()
}

// traceIn returns the trace of the span in ctx, if the store has a tracer, in both forms.
func (s *Server) traceIn(ctx context.Context) (trace webhook.Trace, carried string) {
	if s.backend.Tracer == nil {
		return trace, ""
	}
	carried = s.backend.Tracer.Carry(ctx)
	fields, _ := url.ParseQuery(carried)
	return webhook.TraceOf(http.Header{"Traceparent": fields["traceparent"], "Tracestate": fields["tracestate"]}), carried
}
