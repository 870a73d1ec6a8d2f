package webhook

import (
	"net/http"
	"regexp"
	"strings"
)

// maxTraceState is as much as W3C Trace Context asks to be passed on.
const maxTraceState = 512

// A Trace is the W3C trace context of a request. Its zero value is none.
type Trace struct {
	Parent string `json:"traceparent"`
	State  string `json:"tracestate"`
}

// These are compiled once and never change.
var (
	traceParent = regexp.MustCompile(`^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}(-[!-~]{1,64})?$`)
	traceState  = regexp.MustCompile(`^[ -~]*$`)
)

// TraceOf reads a request's headers. As the standard says, it drops what is malformed.
func TraceOf(h http.Header) Trace {
	parents := h["Traceparent"]
	if len(parents) != 1 || !traceParent.MatchString(parents[0]) {
		return Trace{}
	}
	fields := strings.Split(parents[0], "-")
	version, trace, span := fields[0], fields[1], fields[2]
	if version == "ff" || version == "00" && len(fields) > 4 || strings.Trim(trace, "0") == "" || strings.Trim(span, "0") == "" {
		return Trace{}
	}
	state := strings.Join(h["Tracestate"], ",")
	if len(state) > maxTraceState { // the latest entries come first
		state = state[:max(strings.LastIndex(state[:maxTraceState+1], ","), 0)]
	}
	if !traceState.MatchString(state) {
		state = ""
	}
	return Trace{parents[0], state}
}

func (t Trace) addTo(h http.Header) {
	if t.Parent != "" {
		h["Traceparent"] = []string{t.Parent}
	}
	if t.State != "" {
		h["Tracestate"] = []string{t.State}
	}
}
